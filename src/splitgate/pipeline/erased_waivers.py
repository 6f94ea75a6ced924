"""Take erased rows out of the waivers that a release records, whose hashes would test a guess."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from splitgate.checks.registry import checkers
from splitgate.engine.hashing import Words
from splitgate.inputs.derived import own_columns
from splitgate.keys.comparison import Comparison
from splitgate.keys.marks import fields_of, marks_of, marks_of_texts, text_waivers_of
from splitgate.keys.rows import Rows
from splitgate.keys.texts import texts_of
from splitgate.keys.waivers import EVERY_FIELD, Waiver, fields_in, halves_of, one_sided
from splitgate.pipeline.benchmarks import all_texts
from splitgate.releases.folders import Folder
from splitgate.releases.traces import ERASED


def erased_waivers(
    folders: Sequence[Folder], waivers: Sequence[Waiver]
) -> dict[str, Waiver | None]:
    """By name, what is left of each waiver that names an erased row and no row that stays.

    The other row of a pair keeps its half, since the history may still match it.
    """
    gone = _named(folders, waivers, erased=True)
    touched = [waiver for waiver in waivers if gone & _parts(waiver)]
    kept, left = _named(folders, touched, erased=False), dict[str, Waiver | None]()
    for waiver in (waiver for waiver in touched if (gone - kept) & _parts(waiver)):
        half = next(iter(kept & _parts(waiver)), None)
        left[waiver.name] = replace(waiver, match=one_sided(half), reason=ERASED) if half else None
    return left


def _parts(waiver: Waiver) -> set[str]:
    return {*halves_of(waiver.match)} if waiver.match else {waiver.name}


def _named(folders: Sequence[Folder], waivers: Sequence[Waiver], *, erased: bool) -> set[str]:
    """The text digests and the halves of ids that stand for rows that go, or for rows that stay."""
    found = set[str]()
    halves = {h: fields_in(w.match) for w in waivers if w.match for h in halves_of(w.match)}
    words = np.array([int(half.ljust(16, "0"), 16) for half in halves], np.uint64)
    names, own_fields = np.array(list(halves)), np.array(list(halves.values()), np.uint64)
    for folder in folders if waivers else ():
        # A stored label may be spelled as the input had it, and not as the run read it.
        comparison = replace(folder.comparison, label=None, waivers=tuple(waivers))
        for cells in folder.cells(erased=erased):
            rows = comparison.index(folder.name, cells)
            found |= {
                waivers[at].name for at in np.unique(text_waivers_of(rows, comparison)) if at >= 0
            }
            for marks, fields in _marks(folder, rows, comparison) if halves else ():
                for shared in np.unique(masks := own_fields & np.uint64(fields)):
                    found.update(names[(masks == shared) & np.isin(words & shared, marks & shared)])
    return found


def _marks(folder: Folder, rows: Rows, comparison: Comparison) -> Iterator[tuple[Words, int]]:
    """The rows' marks for each column that is checked, and for benchmarks; each with its fields."""
    for column in {None, *(checker.column for checker in checkers(comparison))}:
        yield marks_of(rows, comparison, column).words, fields_of(comparison)
    if folder.manifest.spec.get("benchmarks"):
        added = [
            name for own in folder.manifest.splits.values() for name in own.added_columns or ()
        ]
        cells = own_columns(rows.cells, added)
        yield np.concatenate([*cells.each(partial(_text_marks, comparison.paths))]), EVERY_FIELD


def _text_marks(derived: Sequence[str], cells: pa.Table) -> Words:
    return marks_of_texts(texts_of(all_texts(derived, cells)))
