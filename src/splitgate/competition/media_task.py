"""Give out images and clips without their names or their order, which both tell the class."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.competition.answers import Answers
from splitgate.engine.frame import Column, Frame
from splitgate.inputs.media import holds_files, medium_of
from splitgate.inputs.media_files import FILE
from splitgate.inputs.media_tables import naming_columns
from splitgate.keys.fingerprints import first_words
from splitgate.keys.rows import KEY, Rows

FILE_LIST = "files.csv"


class Disguised(NamedTuple):
    train: Frame
    test: Frame
    rows: Rows  # of test, in its new order
    answers: Answers
    files: Frame | None  # what the release calls each row, if the pack has other ids


def media_columns(cells: Frame) -> list[str]:
    return [name for name, column in cells.columns.items() if medium_of(column)]


def disguised(
    train: Frame, test: Frame, rows: Rows, answers: Answers, *, keep_ids: bool, new_id: str
) -> Disguised:
    """Test goes in the order of its fingerprints. Unless they are kept, ids become `new_id`."""
    media, old_id = media_columns(test), str(answers.rules.id)
    order = np.argsort(rows.attributes[KEY].gather(first_words, np.uint64), kind="stable")
    test, table, files = test.pick(order, media), answers.table.take(order), None
    hidden = {*naming_columns(train), *naming_columns(test)} - {*answers.table.column_names}
    if not keep_ids:
        numbers = pa.array(range(len(test))).cast(pa.large_string())
        files = Frame.of(pa.table({new_id: numbers, f"release_{old_id}": table[old_id]}))
        table = table.drop_columns([old_id]).add_column(0, new_id, numbers)
        train, test = (
            _numbered(train, old_id, new_id, len(test)),
            _numbered(test, old_id, new_id, 0),
        )
        answers = replace(answers, rules=replace(answers.rules, id=new_id))
    train, test = (
        Frame({n: _nameless(c) if n in media else c for n, c in own.items() if n not in hidden})
        for own in (train.columns, test.columns)
    )
    return Disguised(train, test, rows.pick(order), replace(answers, table=table), files)


def _numbered(cells: Frame, old: str, new: str, first: int) -> Frame:
    numbers = cells.any.beside(lambda at: pa.array(range(first + at.start, first + at.stop)))
    return Frame({new: numbers, **{n: own for n, own in cells.columns.items() if n != old}})


def _nameless(files: Column) -> Column:
    return files.view(_without_paths) if holds_files(files.type) else files


def _without_paths(files: pa.ChunkedArray) -> pa.ChunkedArray:
    data = pc.struct_field(files, "bytes").cast(pa.binary()).combine_chunks()
    fields = [data, pa.nulls(len(data), pa.string())]
    return pa.chunked_array([pa.StructArray.from_arrays(fields, FILE.names, mask=data.is_null())])
