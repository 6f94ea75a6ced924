# Eight model-written invoices of made-up firms, read by the rule-based baseline. It needs no key.
name: invoices
model: baseline
records: invoices.jsonl
schema: schema.json
seeds: [0, 1]
