"""splitters.py GROUPS REPEAT: take a fifth of the same rows with both splitters, and time it."""

import json
import sys
import time
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold

from splitgate.engine.frame import Frame
from splitgate.keys.comparison import Comparison
from splitgate.keys.labels import Strata
from splitgate.keys.rules import ColumnRule
from splitgate.policy import Policy
from splitgate.splitting.groups import group_rows
from splitgate.splitting.splitter import choose_rows

Numbers = NDArray[np.int64]
_FOLDS = 5
_CLASSES = 10


def draw(count: int) -> tuple[Numbers, Numbers]:
    """Groups of three rows on average, each mostly of one class. Some classes are rare."""
    random = np.random.default_rng(4)
    groups = random.permutation(np.repeat(np.arange(count), random.geometric(1 / 3, count)))
    shares = 1 / np.arange(1, _CLASSES + 1)
    usual, other = (
        random.choice(_CLASSES, n, p=shares / shares.sum()) for n in (count, len(groups))
    )
    return groups, np.where(random.random(len(groups)) < 0.8, usual[groups], other)


def ours(groups: Numbers, strata: Numbers) -> Numbers:
    """From the same arrays, so the time includes finding the groups and putting them in order."""
    comparison = Comparison(Policy(), (ColumnRule("group", "number", empty_is_null=False),))
    rows = comparison.index("pool", Frame.of(pa.table({"group": groups})))
    chosen = choose_rows(
        group_rows(rows, comparison), Strata(strata), len(groups) // _FOLDS, "0", 1
    )
    return np.flatnonzero(chosen)


def theirs(groups: Numbers, strata: Numbers) -> Numbers:
    return np.asarray(next(StratifiedGroupKFold(_FOLDS).split(groups, strata, groups))[1])


def compare(count: int, repeat: int) -> dict[str, dict[str, Any]]:
    splitters = {"splitgate": ours, "StratifiedGroupKFold": theirs}
    for split in splitters.values():
        split(*draw(500))  # pays for late imports and compiled code
    groups, strata = draw(count)
    results: dict[str, dict[str, Any]] = {name: {"seconds": []} for name in splitters}
    for _ in range(repeat):
        for name, split in splitters.items():
            start = time.perf_counter()
            test = split(groups, strata)
            results[name]["seconds"].append(time.perf_counter() - start)
            taken = np.bincount(strata[test], minlength=_CLASSES) / np.bincount(strata)
            results[name] |= {
                "share": len(test) / len(groups),
                "size_miss": abs(len(test) / (len(groups) // _FOLDS) - 1),
                "class_miss": np.abs(taken - 1 / _FOLDS).max(),
            }
    return results


if __name__ == "__main__":
    print(json.dumps(compare(*map(int, sys.argv[1:]))))
