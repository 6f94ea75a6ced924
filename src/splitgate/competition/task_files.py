"""Write submissions and the files that a participant gets, so that every cell reads back."""

from __future__ import annotations

import csv
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pyarrow import csv as arrow_csv

from splitgate.competition.answers import Answers, texts_for
from splitgate.competition.form import Sample, Target, require_column
from splitgate.competition.grader import Grader, Part
from splitgate.competition.rules import Rules, is_disputed, rules_document
from splitgate.engine.arrays import positions
from splitgate.engine.frame import Column, Frame
from splitgate.engine.joins import join_equal
from splitgate.errors import BlockedError, reading
from splitgate.inputs.cells import any_match, as_text, is_numeric, is_text, plain
from splitgate.inputs.files import sha256_of
from splitgate.releases.parts import with_features
from splitgate.scoring.metrics import Values, constant_prediction, top_codes


def spelled(
    target: Target, predicted: NDArray[Any], classes: Sequence[str]
) -> dict[str, NDArray[Any]]:
    """The cells of each of the target's columns, from predictions that refer to `classes`."""
    if target.holds_lists:
        if predicted.dtype.kind == "f":
            predicted = top_codes(predicted, target.k)
        rows = predicted if predicted.dtype == object else map(np.flatnonzero, predicted)
        lists = [" ".join(classes[int(code)] for code in row) for row in rows]
        return {target.columns[0]: np.array(lists, object)}
    if target.kind != "probabilities" and predicted.ndim == 2:
        numbers = predicted.astype(int) if classes else predicted
        return dict(zip(target.columns, numbers.T, strict=True))
    if target.kind != "probabilities":
        cells = np.array(classes, object)[predicted] if classes else predicted
        return {target.columns[0]: cells}
    shares = dict(zip(classes, predicted.T, strict=True))
    named = zip(target.columns, target.classes[-len(target.columns) :], strict=True)
    return {column: shares.get(name, np.zeros(len(predicted))) for column, name in named}


def write_submission(
    path: Path, sample: Sample, ids: Column, cells: Mapping[str, NDArray[Any]]
) -> None:
    """Write each id with its cells, in the sample's order; ids that it lacks go last."""
    texts = {str(c) for values in cells.values() if values.dtype == object for c in set(values)}
    has_return = any_match(ids, "\r") or any("\r" in text for text in texts)
    known, rows = join_equal(ids, sample.ids)
    ordered = Column.joined([sample.ids.filter(rows >= 0), ids.filter(~known)])
    rows = np.concatenate([rows[rows >= 0], positions(~known)])

    def pieces() -> Iterator[Iterable[list[Any]]]:
        for span, chunk in zip(ordered.spans, ordered.chunks(), strict=True):
            piece = {name: values[rows[span]].tolist() for name, values in cells.items()}
            piece[sample.id_column] = chunk.to_pylist()
            yield [piece[name] for name in sample.columns]

    _write_csv(path, sample.columns, pieces(), has_return)


def write_table(path: Path, table: Frame) -> None:
    if path.suffix == ".parquet":
        table = Frame({name: column.view(plain) for name, column in table.columns.items()})
        schema = pa.schema((name, column.type) for name, column in table.columns.items())
        schema = with_features(schema, table, {})
        with path.open("wb") as file, pq.ParquetWriter(file, schema) as parquet:
            for piece in table.tables():
                parquet.write_table(piece)
        return
    table = Frame({name: column.view(_as_written) for name, column in table.columns.items()})
    has_return = any(any_match(column, "\r") for column in table.columns.values())
    pieces = (piece.to_pydict().values() for piece in table.tables())
    _write_csv(path, table.column_names, pieces, has_return)


def _as_written(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = plain(cells)
    return cells if is_text(cells.type) else as_text(cells)


def _write_csv(
    path: Path, header: Sequence[str], pieces: Iterable[Iterable[list[Any]]], has_return: bool
) -> None:
    """Each piece is its columns. The writer quotes only the line breaks that it uses itself."""
    end = "\r\n" if has_return or "\r" in "".join(header) else "\n"
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator=end)
        writer.writerow(header)
        for columns in pieces:
            writer.writerows(zip(*columns, strict=True))


SAMPLE, RULES, CHECKSUMS = "sample_submission.csv", "rules.json", "SHA256SUMS"


def known_answers(train: Frame, rules: Rules) -> Answers:
    """Train need not have the columns that choose the rows of subtasks."""
    for name in rules.answer_columns:
        require_column(name, train.column_names, "train")
    absent = dict.fromkeys(rules.row_columns, pa.nulls(len(train), pa.large_string()))
    return Answers(pa.table(absent | texts_for(rules, train, "train")), rules, "train")


def write_task(folder: Path, train: Frame, test: Frame, grader: Grader) -> None:
    """`test` must be without its answers already. The sample comes from train alone."""
    kinds = [
        column.view(plain).type for table in (train, test) for column in table.columns.values()
    ]
    flat = all(is_text(kind) or is_numeric(kind) or pa.types.is_temporal(kind) for kind in kinds)
    folder.mkdir(exist_ok=True)
    for name, table in (("train", train), ("test", test)):
        write_table(folder / f"{name}.{'csv' if flat else 'parquet'}", table)
    known, targets = known_answers(train, grader.rules), [part.target for part in grader.parts]
    # A constant for each subtask could show which rows it has, so only where one will not do.
    parts = [
        part
        for at, part in enumerate(grader.parts)
        if part.target not in targets[:at] or is_disputed(part.target, targets)
    ]
    write_predictions(folder / SAMPLE, grader, parts, [_constant(part, known) for part in parts])
    rules = json.dumps(rules_document(grader.rules), indent=2, ensure_ascii=False)
    (folder / RULES).write_text(f"{rules}\n", encoding="utf-8")
    write_checksums(folder)


def _constant(part: Part, known: Answers) -> Values:
    labelled = known.table
    for column in () if part.subtask.has_lists else part.subtask.answer_columns:
        labelled = labelled.filter(labelled[column].is_valid())
    truth = Answers(labelled, known.rules, known.origin).truth(part.subtask, part.classes)
    if not len(truth):
        truth = np.zeros_like(part.truth[:1], int if part.truth.dtype == object else None)
    name, classes = part.subtask.metric_name, len(part.classes)
    return constant_prediction(name, truth, classes, len(part.truth))


def write_predictions(
    path: Path, grader: Grader, parts: Sequence[Part], predictions: Sequence[Values]
) -> None:
    """Rows that are in no subtask repeat the first prediction, and columns in none are 0."""
    cells: dict[str, Values] = {}
    for part, predicted in zip(parts, predictions, strict=True):
        for name, values in spelled(part.target, predicted, part.classes).items():
            cells.setdefault(name, np.full(len(part.rows), values[0], object))[part.rows] = values
    unscored = dict.fromkeys(grader.sample.predictions, np.zeros(len(grader.sample.ids), int))
    write_submission(path, grader.sample, grader.sample.ids, unscored | cells)


def read_table(folder: Path, name: str, *, flat: bool = False) -> pa.Table:
    """What `write_task` wrote, cell for cell. With `flat`, no lists, records or files."""
    if (path := folder / f"{name}.parquet").exists():
        with path.open("rb") as file:
            schema = (parquet := pq.ParquetFile(file)).schema_arrow
            kept = [field.name for field in schema if not pa.types.is_nested(field.type)]
            return parquet.read(kept if flat else None)
    with reading(path := folder / f"{name}.csv"), path.open(encoding="utf-8", newline="") as text:
        types = dict.fromkeys(next(csv.reader(text)), pa.large_string())
    return arrow_csv.read_csv(
        path,
        arrow_csv.ReadOptions(block_size=2**26),
        arrow_csv.ParseOptions(newlines_in_values=True),
        arrow_csv.ConvertOptions(column_types=types),
    )


def write_checksums(folder: Path) -> None:
    """Write the files' hashes, in the format of `sha256sum`."""
    lines = [f"{sha256_of(path)}  {path.name}\n" for path in sorted(folder.iterdir())]
    (folder / CHECKSUMS).write_bytes("".join(lines).encode())


def require_checksums(folder: Path) -> None:
    with reading(folder / CHECKSUMS):
        lines = (folder / CHECKSUMS).read_text(encoding="utf-8", errors="replace").splitlines()
    listed = {name: digest for digest, _, name in (line.partition("  ") for line in lines)}
    tables = [f"{split}.{kind}" for split in ("train", "test") for kind in ("csv", "parquet")]
    for name in (*tables, SAMPLE, RULES):
        path = folder / name
        if (sha256_of(path) if path.is_file() else None) != listed.get(name):
            raise BlockedError(f"{path}: does not match {CHECKSUMS}; get the pack again")
