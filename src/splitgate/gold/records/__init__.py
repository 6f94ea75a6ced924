"""Gold sets of records: any JSON object that a model is to read out of a text."""
