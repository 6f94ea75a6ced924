instruction: Read the text, and fill in a record from it. Reply with one JSON object and nothing else.
keys: "It has these keys:"
schema: "It follows this JSON Schema:"
leave_empty: If the text does not give a value, write null. Do not guess it or work it out.
example: "Example {number}:"
task: "Write the record for this text:"
# Answers that only say that there is no value. "None" and "NA" may be values.
blanks: ["null", n/a, unknown, unspecified, not given, not stated, not specified, not mentioned,
  not provided, not available]
