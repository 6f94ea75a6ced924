"""tag_splitters.py FILE SEEDS: take a fifth of GoEmotions with both splitters, for each seed."""

import json
import sys
import time
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from iterstrat.ml_stratifiers import MultilabelStratifiedShuffleSplit
from numpy.typing import NDArray
from sklearn.preprocessing import MultiLabelBinarizer

from splitgate.engine.frame import Frame
from splitgate.keys.comparison import Comparison
from splitgate.keys.normalize import normalizer
from splitgate.keys.rules import ColumnRule
from splitgate.keys.tags import TagRule
from splitgate.policy import DEFAULT_STEPS, Policy
from splitgate.splitting.carve import Carver
from splitgate.splitting.groups import group_rows

Numbers = NDArray[np.int64]
_SHARE = 0.2


def indicators(pool: pd.DataFrame) -> Numbers:
    return np.asarray(MultiLabelBinarizer().fit_transform(pool["tags"].str.split(",")))


def ours(pool: pd.DataFrame, seed: int) -> Numbers:
    """The time includes normalizing the texts and finding their groups."""
    key = (ColumnRule("text", "text", empty_is_null=True),)
    comparison = Comparison(Policy(), key, label="tags", tags=TagRule(","))
    rows = comparison.index("pool", Frame.of(pa.table(pool[["text", "tags"]])))
    carver = Carver(comparison, "classification", seed, {"test": _SHARE})
    test = carver.carve(group_rows(rows, comparison), "test", len(rows)).part
    return np.asarray(test.attributes["row"].load())


def theirs(pool: pd.DataFrame, seed: int) -> Numbers:
    splitter = MultilabelStratifiedShuffleSplit(1, test_size=_SHARE, random_state=seed)
    return np.asarray(next(splitter.split(pool, indicators(pool)))[1])


def compare(file: str, seeds: int) -> dict[str, list[dict[str, Any]]]:
    pool = pd.read_csv(file, sep="\t", names=["text", "tags", "id"], dtype=str, na_filter=False)
    marks, keys = indicators(pool), pool["text"].map(normalizer(DEFAULT_STEPS))
    splitters = {"splitgate": ours, "iterative-stratification": theirs}
    results: dict[str, list[dict[str, Any]]] = {name: [] for name in splitters}
    for split in splitters.values():
        split(pool, seeds)  # pays for late imports and compiled code
    for seed in range(seeds):
        for name, split in splitters.items():
            start = time.perf_counter()
            test = split(pool, seed)
            seconds = time.perf_counter() - start
            misses = np.abs(marks[test].sum(axis=0) / marks.sum(axis=0) - _SHARE)
            run = {
                "seconds": seconds,
                "size_miss": abs(len(test) - round(_SHARE * len(pool))),
                "worst_miss": misses.max(),
                "mean_miss": misses.mean(),
                "leaked": int(keys.iloc[test].isin(keys.drop(index=test)).sum()),
            }
            results[name].append(run)
    return results


if __name__ == "__main__":
    print(json.dumps(compare(sys.argv[1], int(sys.argv[2]))))
