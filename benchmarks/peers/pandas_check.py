"""pandas_check.py FILE SAMPLE CLASSES: count a submission's problems with set differences."""

import json
import sys

import pandas as pd

if __name__ == "__main__":
    file, sample = (pd.read_csv(path, dtype=str, keep_default_na=False) for path in sys.argv[1:3])
    given, wanted = set(file["id"].to_numpy()), set(sample["id"].to_numpy())
    empty = file["label"] == ""
    counts = {
        "columns": len(set(file.columns) ^ set(sample.columns)),
        "row_count": abs(len(file) - len(sample)),
        "duplicate_ids": len(file) - len(given),
        "missing_ids": len(wanted - given),
        "unknown_ids": len(given - wanted),
        "empty_cells": int(empty.sum()),
        "invalid_classes": int((~empty & ~file["label"].isin(sys.argv[3].split(","))).sum()),
    }
    print(json.dumps({code: count for code, count in counts.items() if count}))
