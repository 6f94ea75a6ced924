"""Rows of twenty words that share a template and differ in a few serial numbers."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.data.files import write_parquet

_WORDS = 20
_POOL_TEMPLATES = 5  # a pool that is one cluster could not be split


def cluster(folder: Path, train: int, test: int) -> dict[str, object]:
    """Any two rows of a template have a similarity of 18/22."""
    _write(folder, train, test, slots=2, pool_templates=_POOL_TEMPLATES)
    return {"audit": list(range(test)), "split": {"rows": train, "groups": _POOL_TEMPLATES}}


def near_misses(folder: Path, train: int, test: int) -> dict[str, object]:
    """Any two rows have a similarity of 17/23, or 0.739."""
    _write(folder, train, test, slots=3, pool_templates=1)
    return {"audit": [], "split": {"rows": train, "groups": train}}


def _write(folder: Path, train: int, test: int, slots: int, pool_templates: int) -> None:
    def fill(rows: range, first: int = 0, templates: int = 1) -> pa.Table:
        numbers = np.arange(rows.start, rows.stop) + first
        fixed = [" ".join(f"t{t}w{w}" for w in range(_WORDS - slots)) for t in range(templates)]
        serials = [pa.array(numbers * slots + slot).cast(pa.string()) for slot in range(slots)]
        shared = pa.array(fixed).take(numbers % templates)
        return pa.table({"text": pc.binary_join_element_wise(shared, *serials, " ")})

    write_parquet(folder / "train.parquet", fill, train)
    write_parquet(folder / "test.parquet", lambda rows: fill(rows, first=train), test)
    write_parquet(folder / "pool.parquet", lambda rows: fill(rows, 0, pool_templates), train)
