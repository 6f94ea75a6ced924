"""Check a written pack, from its files, for what its public part gives away."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.competition.answers import Answers
from splitgate.competition.grader import Grader, Part, grader_for_sample
from splitgate.competition.problems import near_miss
from splitgate.competition.rules import load_rules
from splitgate.competition.score import graded
from splitgate.competition.submission import numbers_in
from splitgate.competition.task_files import RULES, SAMPLE, read_table, write_predictions
from splitgate.engine.frame import Frame
from splitgate.engine.runtime import current
from splitgate.errors import InputError
from splitgate.inputs.cells import as_text, is_text, plain
from splitgate.keys.classes import match_classes
from splitgate.results import figure
from splitgate.scoring.metrics import Values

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


_READ_ROWS = 200


def pack_warnings(grader: Grader, train: Answers, test: Frame) -> list[str]:
    return [*_orders(grader), *_named_classes(grader, test), *_untaught_classes(grader, train)]


def _named_classes(grader: Grader, test: Frame) -> Iterator[str]:
    """As in the id `cat_17` or the path `img/cat/17.jpg`. Judged on rows from all over test."""
    texts = [name for name, column in test.columns.items() if is_text(column.view(plain).type)]
    for part in grader.parts:
        if not part.target.classes or len(part.truth) < FEWEST_ROWS:
            continue
        some = np.linspace(0, len(part.truth) - 1, min(_READ_ROWS, len(part.truth)), dtype=int)
        truth, rows = part.truth[some], np.flatnonzero(part.rows)[some]
        own = [_words(part.target.classes[code]) for code in truth]
        classes = set(own)
        for name in texts if len(classes) > 1 else ():
            cells = [_words(cell or "") for cell in test[name].take(rows).to_pylist()]
            # A question may list every class, and so tell nothing.
            if all(map(str.__contains__, cells, own)) and 2 * sum(
                sum(words in cell for words in classes) == 1 for cell in cells
            ) > len(cells):
                yield f"test's column '{name}' has each row's '{part.subtask.column}' written in it"


def _words(text: str) -> str:
    return " ".join(["", *re.findall(r"[^\W\d_]+|\d+", text.casefold()), ""])


def require_taught_classes(grader: Grader, train: Answers) -> None:
    """Where the answers spell train's classes another way, a right prediction would score 0."""
    for part, declared, tested, taught in _classes(grader, train):
        where = f"{grader.answers.origin}: in '{part.subtask.column}',"
        same, doubt = match_classes(tested, taught)
        miss = near_miss(sorted(tested.keys() - taught), sorted(taught - tested.keys()))
        # Rules that list a class say that it is meant.
        slips = [f"{own!r} stands for {same[own]!r}" for own in sorted(same.keys() - declared)]
        if miss or slips:
            raise InputError(f"{where} {(miss or slips)[0]}; spell each class as in train")
        if doubt and not declared:
            raise InputError(
                f"{where} {doubt}; spell each class as in train, or list the `classes` in --rules"
            )


def _classes(
    grader: Grader, train: Answers
) -> Iterator[tuple[Part, set[str], dict[str, int], set[str]]]:
    """Each part with the classes that were declared, those of test and those of train."""
    for part, asked in zip(grader.parts, train.rules.parts, strict=True):
        if classes := part.target.classes:
            tested = {classes[code]: int(n) for code, n in enumerate(np.bincount(part.truth)) if n}
            taught = train.table[part.subtask.column].drop_null().unique().to_pylist()
            yield part, set(asked.classes), tested, set(taught)


def _untaught_classes(grader: Grader, train: Answers) -> Iterator[str]:
    for part, _, tested, taught in _classes(grader, train):
        if new := sorted(tested.keys() - taught):
            yield (
                f"{RULES} names {len(new)} class(es) of '{part.subtask.column}' that only test "
                f"has, such as '{new[0]}'"
            )


def _orders(grader: Grader) -> Iterator[str]:
    ids = grader.sample.ids.load()
    # Shorter first, so that 9 comes before 10, and t9 before t10.
    keys = pa.table({"length": pc.utf8_length(ids), "id": ids})
    for part in grader.parts:
        by_id = pc.sort_indices(
            keys.filter(part.rows), [(n, "ascending") for n in keys.schema.names]
        )
        if _is_sorted(part.truth):
            yield (
                f"test is sorted by '{part.subtask.column}', so its order gives the answers away; "
                "shuffle the rows, and release them again"
            )
        if _is_sorted(part.truth[np.asarray(by_id)]):
            yield (
                f"test's ids are in the order of '{part.subtask.column}', so they give the "
                "answers away; number the rows after shuffling them, and release them again"
            )


def _is_sorted(truth: Values) -> bool:
    steps, rows = np.diff(truth), len(truth)
    runs = np.count_nonzero(steps) + 1
    if rows < FEWEST_ROWS or runs == 1:
        return False
    grouped = runs == len(np.unique(truth)) <= rows // ROWS_A_CLASS
    return bool(grouped or steps.min() >= 0 or steps.max() <= 0)
