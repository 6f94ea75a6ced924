"""Derived columns: what a path finds, kept beside an input's own columns under the path's name.

The canonical text that a key function gives is one too, as is what an image or a clip decodes to.
Every check reads them as it reads any column, and they are left out wherever rows are written.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.arrays import one_array, valid
from splitgate.engine.frame import Column, Frame
from splitgate.errors import InputError, about
from splitgate.inputs.cells import SPELLED_LIST, any_match, as_text, is_list, joined_values, plain
from splitgate.inputs.input import Input
from splitgate.inputs.names import Medium
from splitgate.inputs.paths import column_of, follow, is_path

DECODED: dict[Medium, str] = {"image": "decoded_image", "audio": "decoded_audio"}
THUMBNAIL = "image_thumbnail"
SUMMARY: dict[Medium, str] = {"image": "image_summary", "audio": "audio_summary"}  # for models
MEDIUM_OF_FORM: dict[str, Medium] = {
    THUMBNAIL: "image",
    **{form: medium for forms in (DECODED, SUMMARY) for medium, form in forms.items()},
}
_MADE = re.compile(rf"(key_function|{'|'.join(MEDIUM_OF_FORM)})\((.*)\)", re.DOTALL)


def with_paths(
    found: Input,
    paths: Mapping[str, str],
    single: Collection[str] = (),
    *,
    keep_empty: bool = False,
) -> Input:
    """Add what each path finds, under its name in `paths`. One that finds nothing is left out.

    The names in `single` become plain values, if no row has more than one.
    """
    own, added, untyped = found.table, dict[str, Column](), set(found.untyped)
    wanted = {name: path for name, path in paths.items() if name != path or name not in own.columns}
    for name, path in wanted.items():
        root = column_of(path, own.columns)
        untyped.discard(name)
        if root == path:
            added[name] = own[path]
            untyped |= {name} if path in found.untyped else set()
        elif root and is_path(path):
            cells = _followed(found, root, path)
            if cells is not None and (keep_empty or cells.has_values):
                added[name] = (name in single and as_single(cells)) or cells
    if not added:
        return found
    table, derived = Frame(own.columns | added), (*found.derived, *added)
    return replace(found, table=table, derived=derived, untyped=frozenset(untyped))


def _followed(found: Input, root: str, path: str) -> Column | None:
    cells = found.table[root]
    with about(found.origin):
        if follow(path, pa.table({root: pa.nulls(0, cells.type)})) is None:
            return None
        return Column.joined(cells.map_pieces(partial(_follow_in, root, path)))


def _follow_in(root: str, path: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return follow(path, pa.table({root: cells}))


def canonical_name(column: str) -> str:
    """Of the derived column that holds what the key function makes of this one."""
    return f"key_function({column})"


def decoded_name(form: str, column: str) -> str:
    """Of the derived column that holds this form of each file, such as its THUMBNAIL."""
    return f"{form}({column})"


def source_of(name: str) -> str:
    """The reverse of `canonical_name` and `decoded_name`, and any other name as it is."""
    made = _MADE.fullmatch(name)
    return made[2] if made else name


def with_source(name: str, source: str) -> str:
    """The name that a column has when it is made in the same way from another source."""
    made = _MADE.fullmatch(name)
    return f"{made[1]}({source})" if made else source


def is_canonical(name: str) -> bool:
    return name == canonical_name(source_of(name))


def is_decoded(name: str) -> bool:
    return source_of(name) != name and not is_canonical(name)


def own_columns(cells: Frame, derived: Iterable[str]) -> Frame:
    left_out = set(derived)
    return cells.select(name for name in cells.columns if name not in left_out)


def is_flat_list(kind: pa.DataType) -> bool:
    return is_list(kind) and not pa.types.is_nested(kind.value_type)


def as_single(cells: Column) -> Column | None:
    """Lists of at most one item as that item, or None if they are no such lists."""
    if not is_flat_list(cells.type) or cells.first(has_several) is not None:
        return None
    return Column.joined(cells.map_pieces(_only_items))


def has_several(lists: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.greater(pc.list_value_length(lists), 1).fill_null(False)


def _only_items(lists: pa.ChunkedArray) -> pa.ChunkedArray:
    counts = np.asarray(pc.list_value_length(lists).fill_null(0))
    return plain(pc.list_flatten(lists)).take(pa.array(np.cumsum(counts) - 1, mask=counts == 0))


def _as_lists(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    filled = valid(cells)
    offsets, items = np.append(0, np.cumsum(filled)), one_array(plain(cells).drop_null())
    return pa.chunked_array([pa.LargeListArray.from_arrays(offsets, items, mask=pa.array(~filled))])


def as_features(cells: Frame, derived: Collection[str]) -> Frame:
    """A model sees the list or record that a path finds as one text."""
    nested = (n for n, c in cells.columns.items() if n in derived and pa.types.is_nested(c.type))
    return Frame(cells.columns | {name: cells[name].view(as_one_text) for name in nested})


def as_one_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pa.types.is_nested(cells.type):
        return cells
    texts = [None if cell is None else joined_values(cell) for cell in cells.to_pylist()]
    return pa.chunked_array([texts], pa.large_string())


def shaped_alike(inputs: Sequence[Input], names: Iterable[str]) -> list[Input]:
    """Make a list of one item equal that item, for inputs that are compared and never stored.

    Where a text may stand for a whole list, as its spelling or as its words, the types still clash.
    """
    inputs = list(inputs)
    for name in names:
        columns = [found.table[name] for found in inputs]
        lists = [is_flat_list(column.type) for column in columns]
        nested = [pa.types.is_nested(column.type) for column in columns]
        is_derived = any(name in found.derived for found in inputs)
        if lists != nested or not any(lists) or (all(lists) and not is_derived):
            continue
        pairs = list(zip(columns, lists, strict=True))
        texts = (column.view(as_text) for column, listed in pairs if not listed)
        if any(any_match(column, SPELLED_LIST) for column in texts):
            continue
        shaped = [as_single(column) if listed else column for column, listed in pairs]
        if None in shaped:
            if not is_derived:
                continue
            shaped = [column if listed else column.view(_as_lists) for column, listed in pairs]
        inputs = [
            found if not cells or cells is found.table[name] else with_derived(found, name, cells)
            for found, cells in zip(inputs, shaped, strict=True)
        ]
    return inputs


def with_derived(found: Input, name: str, cells: Column) -> Input:
    untyped = found.untyped - {name} if pa.types.is_nested(cells.type) else found.untyped
    derived = tuple(dict.fromkeys((*found.derived, name)))
    table = found.table.with_column(name, cells)
    return replace(found, table=table, derived=derived, untyped=untyped)


def stored_paths(inputs: Sequence[Input]) -> tuple[str, ...]:
    """The derived columns of inputs whose rows are to be stored, perhaps together."""
    reached = {name: found for found in inputs for name in found.derived}
    for found in inputs:
        for name in reached.keys() & found.table.columns.keys() - set(found.derived):
            raise InputError(
                f"{found.origin}: '{name}' is a column here and a path in {reached[name].origin}; "
                "give the files one layout"
            )
    return tuple(reached)
