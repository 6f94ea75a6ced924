"""Labelled pools to split and release. 1% of the rows repeat a stock text, from all over."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.data.files import write_parquet
from benchmarks.data.text import ASCII, CYRILLIC, LATIN, Prose

_LABELS = ["billing", "delivery", "refund", "account", "other"]
_LABEL_SHARES = [0.4, 0.3, 0.15, 0.1, 0.05]


def pool(folder: Path, rows: int) -> dict[str, object]:
    return _write(folder / "pool.parquet", rows, ["id", "text", "label"])


def customers(folder: Path, rows: int) -> dict[str, object]:
    """In shards, with about ten scattered rows for each customer. 1% more arrive later."""
    return _write(folder / "pool", rows, ["id", "text", "label", "customer"], folder / "later")


def _write(
    path: Path, total: int, columns: list[str], later: Path | None = None
) -> dict[str, object]:
    random = np.random.default_rng(2)
    prose = Prose({ASCII: 0.9, LATIN: 0.05, CYRILLIC: 0.05}, characters=97)

    def labelled(rows: int) -> pa.Table:
        labels = pa.array(_LABELS).take(random.choice(len(_LABELS), rows, p=_LABEL_SHARES))
        # The text names its label, so that a model has something to learn.
        texts = pc.binary_join_element_wise(prose.draw(random, rows), labels, " ")
        return pa.table({"text": texts, "label": labels})

    stock = labelled(max(total // 200, 1))
    uses, sizes = np.zeros(len(stock), np.int64), []

    def draw(rows: range) -> pa.Table:
        repeats = np.flatnonzero(random.random(len(rows)) < 0.01)
        picks = random.integers(len(stock), size=len(repeats))
        np.add.at(uses, picks, 1)
        order = np.arange(len(rows))
        order[repeats] = len(rows) + np.arange(len(repeats))
        drawn = pa.concat_tables([labelled(len(rows)), stock.take(picks)]).take(order)
        customer = random.integers(max(total // 10, 1), size=len(rows))
        if rows.start >= total:  # half of the later rows are of new customers
            customer[::2] += total
        drawn = drawn.append_column("id", [np.arange(rows.start, rows.stop)])
        drawn = drawn.append_column("customer", [customer]).select(columns)
        sizes.append(drawn.nbytes)
        return drawn

    write_parquet(path, draw, total)
    truth: dict[str, object] = {"distinct": total - int(uses.sum()) + int(np.count_nonzero(uses))}
    truth["bytes"] = sum(sizes)  # uncompressed
    if later:
        write_parquet(
            later, lambda at: draw(range(total + at.start, total + at.stop)), total // 100
        )
    return truth
