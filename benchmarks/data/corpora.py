"""Pairs of inputs for the exact overlap check."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from numpy.random import Generator

from benchmarks.data.planting import write_planted
from benchmarks.data.text import ASCII, CJK, CYRILLIC, GREEK, LATIN, Prose, vocabulary


def mostly_ascii(folder: Path, train: int, test: int) -> dict[str, object]:
    return _write(folder, _european(0.9), train, test)


def rarely_ascii(folder: Path, train: int, test: int) -> dict[str, object]:
    return _write(folder, _european(0.01), train, test)


def cjk(folder: Path, train: int, test: int) -> dict[str, object]:
    return _write(folder, Prose({CJK: 1}), train, test)


def documents(folder: Path, train: int, test: int) -> dict[str, object]:
    return _write(folder, _european(0.9, characters=5000), train, test)


def sharded(folder: Path, train: int, test: int) -> dict[str, object]:
    return _write(folder, _european(0.9), train, test, extension="")


def small_files(folder: Path, train: int, test: int) -> dict[str, object]:
    truth = mostly_ascii(folder, train, test)
    for name in ("train", "test"):
        rows = pq.read_table(folder / f"{name}.parquet")
        pyarrow.csv.write_csv(rows, folder / f"{name}.csv")
        (folder / f"{name}.json").write_text(json.dumps(rows.to_pylist()))
    return truth


def text_files(folder: Path, train: int, test: int) -> dict[str, object]:
    """The rows of `mostly_ascii` beside a number, as pandas writes CSV and JSON Lines."""
    truth = mostly_ascii(folder, train, test)
    for name in ("train", "test"):
        source, start = folder / f"{name}.parquet", 0
        for batch in pq.ParquetFile(source).iter_batches():
            rows = batch.to_pandas().assign(number=range(start, start + len(batch)))
            rows.to_csv(source.with_suffix(".csv"), index=False, header=not start, mode="a")
            rows.to_json(source.with_suffix(".jsonl"), orient="records", lines=True, mode="a")
            start += len(batch)
        source.unlink()
    return truth


def wide(folder: Path, train: int, test: int, columns: int = 200) -> dict[str, object]:
    """Measurements of three decimals and a label, in CSV."""

    def draw(random: Generator, rows: int) -> pa.Table:
        cells = {f"gene_{n}": random.normal(size=rows).round(3) for n in range(columns)}
        return pa.table({**cells, "label": random.integers(2, size=rows)})

    truth = write_planted(folder, draw, train, test)
    for source in folder.glob("*.parquet"):
        pq.read_table(source).to_pandas().to_csv(source.with_suffix(".csv"), index=False)
    return truth


def table(folder: Path, train: int, test: int) -> dict[str, object]:
    """Seven columns of integers, seven of floats and six of words, from few values to many."""
    words = pa.array([word.capitalize() for word in vocabulary(ASCII)])

    def draw(random: Generator, rows: int) -> pa.Table:
        columns: dict[str, object] = {}
        columns |= {f"count_{n}": random.integers(10 ** (n + 1), size=rows) for n in range(7)}
        columns |= {f"measure_{n}": random.uniform(1, 100, rows).round(n) for n in range(7)}
        for n, distinct in enumerate((3, 10, 50, 500, 5000, len(words))):
            columns[f"name_{n}"] = words.take(random.integers(distinct, size=rows))
        return pa.table(columns)

    return write_planted(folder, draw, train, test)


def _european(ascii_share: float, characters: int = 105) -> Prose:
    others = dict.fromkeys((LATIN, CYRILLIC, GREEK), (1 - ascii_share) / 3)
    return Prose({ASCII: ascii_share, **others}, characters)


def _write(
    folder: Path, prose: Prose, train: int, test: int, extension: str = ".parquet"
) -> dict[str, object]:
    def draw(random: Generator, rows: int) -> pa.Table:
        return pa.table({"text": prose.draw(random, rows)})

    return write_planted(folder, draw, train, test, extension)
