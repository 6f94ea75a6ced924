"""The files that a participant gets: in a pack's public/, and in a rehearsal."""

from __future__ import annotations

import csv
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv as arrow_csv

from splitgate._errors import BlockedError, reading
from splitgate.competition._answers import Answers, texts_for
from splitgate.competition._form import require_column
from splitgate.competition._grader import Grader, Part
from splitgate.competition._rules import Rules, is_disputed, rules_document
from splitgate.competition._writing import spelled, write_submission, write_table
from splitgate.engine._frame import Frame
from splitgate.scoring._metrics import constant_prediction
from splitgate.scoring._tally import Values
from splitgate.tables._cells import is_numeric, is_text, plain
from splitgate.tables._files import sha256_of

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
    labelled = known.table.filter(known.table[part.subtask.column].is_valid())
    truth = Answers(labelled, known.rules, known.origin).truth(part.subtask, part.target.classes)
    truth = truth if len(truth) else np.zeros(1, truth.dtype)
    name, classes = part.subtask.metric_name, len(part.target.classes)
    return constant_prediction(name, truth, classes, len(part.truth))


def write_predictions(
    path: Path, grader: Grader, parts: Sequence[Part], predictions: Sequence[Values]
) -> None:
    """Rows that are in no subtask repeat the first prediction, and columns in none are 0."""
    cells: dict[str, Values] = {}
    for part, predicted in zip(parts, predictions, strict=True):
        for name, values in spelled(part.target, predicted, part.target.classes).items():
            cells.setdefault(name, np.full(len(part.rows), values[0], object))[part.rows] = values
    unscored = dict.fromkeys(grader.sample.predictions, np.zeros(len(grader.sample.ids), int))
    write_submission(path, grader.sample, grader.sample.ids, unscored | cells)


def read_table(folder: Path, name: str) -> pa.Table:
    """What `write_task` wrote, cell for cell."""
    if (path := folder / f"{name}.parquet").exists():
        with path.open("rb") as file:
            return pq.ParquetFile(file).read()
    with reading(path := folder / f"{name}.csv"), path.open(encoding="utf-8", newline="") as text:
        types = dict.fromkeys(next(csv.reader(text)), pa.large_string())
    return arrow_csv.read_csv(
        path,
        arrow_csv.ReadOptions(block_size=2**26),
        arrow_csv.ParseOptions(newlines_in_values=True),
        arrow_csv.ConvertOptions(column_types=types),
    )


def write_checksums(folder: Path) -> None:
    """In the format of `sha256sum`."""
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
