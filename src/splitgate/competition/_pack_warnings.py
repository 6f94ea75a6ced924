"""What a pack's public files may tell of the answers, short of holding them."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate._errors import InputError
from splitgate.competition._answers import Answers
from splitgate.competition._grader import Grader, Part
from splitgate.competition._pack_checks import FEWEST_ROWS, ROWS_A_CLASS
from splitgate.competition._problems import near_miss
from splitgate.competition._task_files import RULES
from splitgate.engine._frame import Frame
from splitgate.keys._classes import match_classes
from splitgate.scoring._tally import Values
from splitgate.tables._cells import is_text, plain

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
