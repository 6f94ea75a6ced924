"""Write a train and a test in which 1% of the test rows are disguised copies of train rows."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.random import Generator

from benchmarks.data.files import write_parquet
from benchmarks.data.text import disguise


def write_planted(
    folder: Path,
    draw: Callable[[Generator, int], pa.Table],
    train_rows: int,
    test_rows: int,
    extension: str = ".parquet",
) -> dict[str, object]:
    """`draw` must never repeat a row. Returns the key and the planted [test, train] rows."""
    random = np.random.default_rng(1)
    count = max(test_rows // 100, 1)
    sources = np.sort(random.choice(train_rows, count, replace=False))
    places = random.choice(test_rows, count, replace=False)
    originals = []

    def train(rows: range) -> pa.Table:
        drawn = draw(random, len(rows))
        here = sources[(rows.start <= sources) & (sources < rows.stop)]
        originals.append(drawn.take(here - rows.start))
        return drawn

    write_parquet(folder / f"train{extension}", train, train_rows)
    copies = _disguised(pa.concat_tables(originals))

    def test(rows: range) -> pa.Table:
        here = np.flatnonzero((rows.start <= places) & (places < rows.stop))
        order = np.arange(len(rows))
        order[places[here] - rows.start] = len(rows) + np.arange(len(here))
        return pa.concat_tables([draw(random, len(rows)), copies.take(here)]).take(order)

    write_parquet(folder / f"test{extension}", test, test_rows)
    pairs = sorted(np.column_stack([places, sources]).tolist())
    return {"key": copies.column_names, "pairs": pairs}


def _disguised(table: pa.Table) -> pa.Table:
    columns = [disguise(each) if each.type == pa.string() else each for each in table.columns]
    return pa.table(columns, schema=table.schema).combine_chunks()
