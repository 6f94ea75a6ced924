# The shipped cards, read by the rule-based baseline. It needs no account and no key.
name: baseline
model: baseline
seeds: [0, 1]
min_score: 0.8
max_invented: 0
