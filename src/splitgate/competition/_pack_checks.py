"""Check a written pack, from its files, before it appears."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate._records import figure
from splitgate.competition._grader import Grader
from splitgate.competition._grader_files import grader_for_sample
from splitgate.competition._rules import load_rules
from splitgate.competition._score import graded
from splitgate.competition._submission import numbers_in
from splitgate.competition._task_files import RULES, SAMPLE, read_table, write_predictions
from splitgate.engine._engine import current
from splitgate.tables._cells import as_text

FEWEST_ROWS = 20  # with fewer, a column may follow the label by chance
ROWS_A_CLASS = 5
_RESCALINGS = (np.log, np.log1p, np.log10, np.log2, np.sqrt)
_ROUNDING = 0.005  # of a number written with two decimals


def check_pack(public: Path, answers: Path) -> tuple[list[str], float | None]:
    """Returns the faults, and the sample's score."""
    grader = grader_for_sample(answers, public / SAMPLE, load_rules(public / RULES))
    # Errors should not name the staging folder.
    grader = replace(grader, answers=replace(grader.answers, origin="test"))
    grader.require_sides()
    sample = grader.read(public / SAMPLE)
    faults = [*_labels_in(read_table(public, "test"), grader), *_short_of_full_marks(grader)]
    faults += [f"{SAMPLE} is not valid: {problem}" for problem in sample.problems]
    if not sample.problems:
        cells = sample.in_order().select(grader.sample.predictions)
        if any(len(column.unique()) > len(grader.parts) for column in cells.columns):
            faults.append(f"{SAMPLE} is not constant, so it may tell of the answers")
    return faults, graded(grader, sample).score


def _labels_in(test: pa.Table, grader: Grader) -> Iterator[str]:
    flat = (n for n in test.column_names if not pa.types.is_nested(test[n].type))
    for name in flat:
        cells = as_text(test[name])
        filled = cells.drop_null()
        for label in grader.rules.answer_columns:
            labels = grader.answers.table[label]
            if name == label or _gives_away(cells, labels):
                extent = "every answer"
            elif FEWEST_ROWS <= len(filled) < len(cells) and _gives_away(
                filled, labels.filter(cells.is_valid())
            ):
                extent = f"{len(filled)} answers"
            else:
                continue
            yield (
                f"test's column '{name}' gives away {extent} in '{label}'; "
                f"leave it out with --drop {name}"
            )


def _gives_away(cells: pa.ChunkedArray, labels: pa.ChunkedArray) -> bool:
    """Whether the cells are the labels, on any usual scale, or another name for each class."""
    if (classes := pc.count_distinct(labels, "all").as_py()) < 2:
        return False
    if cells.equals(labels) or all(_same_numbers(cells[:n], labels[:n]) for n in (100, None)):
        return True
    if classes >= FEWEST_ROWS and all(_rescaled(cells[:n], labels[:n]) for n in (10_000, None)):
        return True
    if len(labels) < max(FEWEST_ROWS, ROWS_A_CLASS * classes):
        return False
    if pc.count_distinct(cells, "all").as_py() != classes:
        return False
    pairs = pa.table({"cell": cells, "label": labels}).group_by(["cell", "label"]).aggregate([])
    return bool(len(pairs) == classes)


def _same_numbers(cells: pa.ChunkedArray, labels: pa.ChunkedArray) -> bool:
    """1.50 is 1.5, and a copy may have been stored in 32 bits."""
    return np.allclose(numbers_in(cells), numbers_in(labels), rtol=2.0**-23, atol=0)


def _rescaled(cells: pa.ChunkedArray, labels: pa.ChunkedArray) -> bool:
    """Whether the cells are the logarithms or the roots of the labels."""
    own, numbers = numbers_in(cells), numbers_in(labels)
    with np.errstate(all="ignore"):
        return bool(np.ptp(own) > 10 * _ROUNDING) and any(
            np.allclose(own, scale(numbers), atol=_ROUNDING) for scale in _RESCALINGS
        )


def _short_of_full_marks(grader: Grader) -> Iterator[str]:
    perfect = [
        np.eye(len(part.target.classes))[part.truth] if part.metric.probabilities else part.truth
        for part in grader.parts
    ]
    write_predictions(path := current().scratch.new_file(), grader, grader.parts, perfect)
    result = graded(grader, grader.read(path))
    yield from (f"the answers are not a valid file: {problem}" for problem in result.problems)
    if result.score is None:
        return
    if result.points is None and not grader.parts[0].metric.is_perfect(result.score):
        yield f"the answers score {figure(result.score)}, which is not perfect"
    if result.points not in (None, 100):
        yield f"the answers earn {result.points} points, not 100; make `full_at` reachable"
