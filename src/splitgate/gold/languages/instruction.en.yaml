instruction: |
  Turn a person's account of a business process into a process card. Reply with one JSON object
  and nothing else. It has these keys:
  - "name": what the process is called.
  - "steps": a list. A step has "id", "name", "description", "type" (start, task, decision,
    parallel, event or end), "actor", "system", "documents" (a list) and "deadline".
  - "transitions": a list. A transition has "from" and "to", which are ids of steps, and
    "condition".
  - "questions": what you would ask the speaker. A question has "step", an id, and "text".
  Use the speaker's language. A fact that you do not know is null or absent.
leave_empty: If the account is silent on a branch of a decision, leave that branch out, and ask about it.
keep_original: If the account contradicts itself, keep what was said first, and ask which is right.
split_steps: Split a sentence into several steps when its parts differ in place, actor or result.
example: "Example {number}:"
task: "Write the card for this account:"
