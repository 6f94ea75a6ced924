# The same accounts with the three rules switched off, to compare with gold.yaml.
name: without-rules
model: baseline
seeds: [0, 1]
rules: {leave_empty: false, keep_original: false, split_steps: false}
