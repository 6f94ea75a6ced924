"""decon_scan.py CORPUS EVALS: the items that allenai's decon finds, with its default settings."""

import json
import os
import sys
from pathlib import Path

import decon

corpus, evals = sys.argv[1:]
results = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)  # it prints its progress
reports = Path(decon.detect(decon.Config(corpus, evals, "reports")))
lines = (line for file in reports.rglob("*.jsonl") for line in file.read_text().splitlines())
with results:
    json.dump(sorted({json.loads(line)["eval_instance_index"] for line in lines}), results)
