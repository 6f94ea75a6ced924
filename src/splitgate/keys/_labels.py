"""Read labels as classes or as numbers, and turn them into strata."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from splitgate.keys._rows import Indices, Rows
from splitgate.tables._cells import finite_number
from splitgate.tables._columns import Task

_QUANTILES = 10


def label_numbers(rows: Rows) -> NDArray[np.float64]:
    """Labels as numbers, with NaN for one that is missing or is not a finite number."""
    distinct = pc.unique(rows.facts["label"]).drop_null().to_pylist()
    return np.array([*map(finite_number, distinct), math.nan])[rows.codes("label")]


def class_names(splits: Sequence[Rows], task: Task = "classification") -> list[str]:
    """A regression has none."""
    if task != "classification":
        return []
    names = (pc.unique(rows.facts["label"]).drop_null().to_pylist() for rows in splits)
    return sorted(set().union(*names))


def look_alike_classes(splits: Sequence[Rows], task: Task) -> list[str]:
    """Note classes that differ only in case, spaces, a full stop or a number's spelling."""
    first: dict[str | float, str] = {}
    for name in class_names(splits, task):
        number = finite_number(name)
        gist = "".join(name.casefold().split()).rstrip(".") if math.isnan(number) else number
        if first.setdefault(gist, name) != name:
            return [f"the classes '{first[gist]}' and '{name}' look alike but count as different"]
    return []


def class_codes(rows: Rows, classes: Sequence[str]) -> Indices:
    """Each row's position in `classes`; a missing label comes after them all."""
    distinct = pc.unique(rows.facts["label"]).drop_null().to_pylist()
    position = {name: i for i, name in enumerate(classes)}
    return np.array([*(position[name] for name in distinct), len(classes)])[rows.codes("label")]


def strata_of(rows: Rows, classes: Sequence[str], most_bins: int) -> Indices:
    """Each row's class. With no classes, bins of labels by rank, where equal labels share one."""
    if classes:
        return class_codes(rows, classes)
    numbers = label_numbers(rows)
    bins = max(1, min(_QUANTILES, most_bins))
    rank = np.searchsorted(np.sort(numbers), numbers)
    strata = np.where(np.isnan(numbers), bins, rank * bins // len(rows))
    return np.unique(strata, return_inverse=True)[1]
