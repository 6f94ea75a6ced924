"""Give out a task's rows without the order, the ids or the file names that tell their answers."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.competition.agreement import beats_shuffles, is_constant
from splitgate.competition.answers import Answers
from splitgate.competition.grader import Grader, Part
from splitgate.competition.references import ID_NAME
from splitgate.competition.release import Release, name_for_numbers
from splitgate.competition.submission import is_index
from splitgate.engine.arrays import Indices, one_array
from splitgate.engine.frame import Column, Frame
from splitgate.inputs.cells import as_text, is_text, plain
from splitgate.inputs.media import holds_files, medium_of
from splitgate.inputs.media_files import FILE
from splitgate.inputs.media_tables import naming_columns
from splitgate.keys.fingerprints import first_words
from splitgate.keys.rows import KEY, Rows
from splitgate.policy import ROW_ORDER
from splitgate.scoring.metrics import Values

ID_LIST = "ids.csv"

_SHUFFLES = 9_999  # so many that the ids of an honest task are seldom replaced
_TESTED_ROWS, _TESTED_COLUMNS = 5_000, 10
_BINS = 10  # of a numeric answer


class Disguised(NamedTuple):
    train: Frame
    test: Frame
    answers: Answers
    ids: Frame | None  # what the release calls each row, if the pack has other ids
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def disguised(
    task: Disguised, known: Rows, test: Rows, grader: Grader, release: Release, *, keep: bool
) -> Disguised:
    """Shuffle test and number the rows anew, if that hides something. With `keep`, only warn."""
    old_id, media = str(task.answers.rules.id), _media_columns(task.test)
    is_own, comparison = old_id in test.cells.columns, release.comparison
    order_tells = ROW_ORDER in release.giveaways or _tells(grader, np.arange(len(test)))
    time = comparison.time and comparison.time.name
    meant = {*comparison.columns, *task.answers.table.column_names} - {old_id}
    telling = [
        name
        for name, column in task.test.columns.items()
        if (name == old_id or (name not in meant and _numbers_rows(name, column)))
        and (order_tells if name not in test.cells.columns else _ids_tell(grader, column))
    ]
    told = [
        *["order"] * order_tells,
        *(f"column '{name}'" for name in telling if name in test.cells.columns),
    ]
    subject = f"the answers can be guessed from test's {' and '.join(told)}"
    if media:
        task = _nameless(task, media)
    if keep:
        return task._replace(warnings=(f"{subject}; leave out --keep-order",) if told else ())
    notes = ["public/ has the files without their names"] if media else []
    if order_tells or media:
        task = _shuffled(task, test, media)
    if others := [name for name in telling if name != old_id]:
        train, cells = (own.select(n for n in own.columns if n not in others) for own in task[:2])
        task = task._replace(train=train, test=cells)
    names_files = media and (not is_own or old_id in naming_columns(test.cells))
    if old_id in telling or (names_files and not release.has_sample):
        if not order_tells and not media:
            task = _shuffled(task, test, media)
        is_other = is_own and (names_files or old_id == time)
        new_id = name_for_numbers([known, test]) if is_other else old_id
        task = _renumbered(task, new_id, keep_old=old_id == time)
    if told or media:
        done = ["test is shuffled"] if order_tells or media or task.ids else []
        done += [f"the rows have new ids, which private/{ID_LIST} lists"] if task.ids else []
        done += [f"'{name}' is left out" for name in others]
        notes.append(f"{subject}, so " * bool(told) + ", and ".join(done))
    return task._replace(notes=tuple(notes))


# Whether an order or a column of ids tells the answers.


def leading(part: Part) -> Values:
    """One value a row: its answer, its first target, or its rarest tag."""
    if not part.subtask.has_tags:
        return part.truth[:, 0] if part.truth.ndim == 2 else part.truth
    tags = part.truth if part.truth.dtype == object else list(map(np.flatnonzero, part.truth))
    counts = Counter(code for row in tags for code in row)
    return np.array([min(row, key=counts.__getitem__, default=len(part.classes)) for row in tags])


def _numbers_rows(name: str, column: Column) -> bool:
    """Whether a column that is not the release's id looks like one."""
    if not (name.lower() in ("id", "idx") or ID_NAME.search(name) or is_index(name)):
        return False
    kind = column.view(plain).type
    if not (is_text(kind) or pa.types.is_integer(kind)):
        return False
    return len(as_text(column.load()).unique()) == len(column)


def _ids_tell(grader: Grader, column: Column) -> bool:
    ids = as_text(column.load()).fill_null("")
    keys = pa.table({"length": pc.utf8_length(ids), "id": ids})
    # Shorter first, so that 9 comes before 10, and then as text.
    orders = [
        np.asarray(pc.sort_indices(keys, [(name, "ascending") for name in names]), np.int64)
        for names in (("length", "id"), ("id",))
    ]
    digits = pc.struct_field(pc.extract_regex(ids, r"(?P<n>[0-9]{1,18})[^0-9]*$"), "n")
    numbers = np.asarray(digits.fill_null("0").cast(pa.int64()))
    pieces = pc.replace_substring_regex(ids, "[0-9]+", ""), pc.utf8_slice_codeunits(ids, -1)
    marks = [np.asarray(one_array(piece).dictionary_encode().indices) for piece in pieces]
    return _tells(grader, orders[0], numbers, marks) or (
        not np.array_equal(orders[0], orders[1]) and _tells(grader, orders[1])
    )


def _tells(
    grader: Grader, order: Indices, numbers: Indices | None = None, marks: Sequence[Indices] = ()
) -> bool:
    """Whether rows that share a cue share an answer more often than chance allows. The cues are
    a row's stretch of the order, the answer before it, its turn in a cycle, and its `marks`."""
    places = np.argsort(order)
    for part in grader.parts:
        own = np.argsort(places[part.rows])
        rows, count = np.flatnonzero(part.rows)[own], len(own)
        some = np.random.default_rng(0).permutation(count)[:_TESTED_ROWS]
        for codes in _codes(part):
            codes, classes = codes[own], int(codes.max()) + 1
            cues = [np.arange(count) * stretches // count for stretches in (2, 8, count // 8)]
            cues += [np.roll(codes, 1), (places if numbers is None else numbers)[rows] % classes]
            for cue in (*cues, *(mark[rows] for mark in marks)):
                if is_constant(cue := cue[some].astype(np.int64)) or classes == 1:
                    continue
                if beats_shuffles(_pairs, cue * classes, codes[some], _SHUFFLES):
                    return True
    return False


def _codes(part: Part) -> Iterator[Indices]:
    """A part's answers as classes, in each way that rows may have been sorted by them."""
    columns = [leading(part)] if part.truth.ndim == 1 or part.subtask.has_tags else []
    columns += list(part.truth.T[:_TESTED_COLUMNS]) if part.truth.ndim == 2 else []
    for values in columns:
        if not part.classes and len(np.unique(values)) > _BINS:
            bins = max(2, min(_BINS, len(values) // _BINS))
            values = np.searchsorted(np.quantile(values, np.arange(1, bins) / bins), values)
        yield np.unique(values, return_inverse=True)[1]


def _pairs(cues: Values, codes: Values) -> float:
    counts = np.unique(cues + codes, return_counts=True)[1]
    return float(counts @ counts)


# Hiding them.


def _shuffled(task: Disguised, test: Rows, media: Sequence[str]) -> Disguised:
    """The seed is a hash of what is to be hidden, so nobody can undo the shuffle, and a release
    always gives the same public files."""
    digest = hashlib.sha256(test.attributes[KEY].gather(first_words, np.uint64).tobytes())
    for name in task.answers.rules.answer_columns:
        digest.update(repr(task.answers.table[name].to_pylist()).encode())
    order = np.random.default_rng(int.from_bytes(digest.digest())).permutation(len(test))
    answers = replace(task.answers, table=task.answers.table.take(order))
    return task._replace(test=task.test.pick(order, media), answers=answers)


def _renumbered(task: Disguised, new_id: str, *, keep_old: bool) -> Disguised:
    """The numbers differ from the release's ids, so that a file with those is refused."""
    table, old_id = task.answers.table, str(task.answers.rules.id)
    first = 10 ** len(str(len(task.train) + len(table)))
    while pc.any(pc.equal(table[old_id], str(first))).as_py():
        first *= 10
    numbers = pa.array(range(first, first + len(table))).cast(pa.large_string())
    ids = Frame.of(pa.table({new_id: numbers, f"release_{old_id}": table[old_id]}))
    table = table.drop_columns([old_id]).add_column(0, new_id, numbers)

    def numbered(cells: Frame, start: int) -> Frame:
        column = cells.any.beside(lambda at: pa.array(range(start + at.start, start + at.stop)))
        kept = {name: own for name, own in cells.columns.items() if keep_old or name != old_id}
        return Frame({new_id: column, **kept})

    answers = replace(task.answers, table=table, rules=replace(task.answers.rules, id=new_id))
    return Disguised(
        numbered(task.train, first + len(table)), numbered(task.test, first), answers, ids
    )


def _media_columns(cells: Frame) -> list[str]:
    return [name for name, column in cells.columns.items() if medium_of(column)]


def _nameless(task: Disguised, media: Sequence[str]) -> Disguised:
    hidden = {*naming_columns(task.train), *naming_columns(task.test)}
    hidden -= {*task.answers.table.column_names}
    train, test = (
        Frame(
            {
                name: own.view(_without_paths) if name in media and holds_files(own.type) else own
                for name, own in cells.columns.items()
                if name not in hidden
            }
        )
        for cells in (task.train, task.test)
    )
    return task._replace(train=train, test=test)


def _without_paths(files: pa.ChunkedArray) -> pa.ChunkedArray:
    data = pc.struct_field(files, "bytes").cast(pa.binary()).combine_chunks()
    fields = [data, pa.nulls(len(data), pa.string())]
    return pa.chunked_array([pa.StructArray.from_arrays(fields, FILE.names, mask=data.is_null())])
