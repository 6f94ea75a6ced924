"""Group values. They compare loosely, since a missed customer costs more than a merged one."""

from __future__ import annotations

import re
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.arrays import Indices, as_arrow, one_array
from splitgate.inputs.cells import (
    QUOTED,
    SPELLED_LIST,
    as_text,
    is_list,
    is_missing,
    is_text,
    joined_values,
    matches,
    plain,
    ungrouped,
)
from splitgate.keys.fold import fold
from splitgate.policy import DEFAULT_STEPS

_ITEM = re.compile(rf"{QUOTED}|[^\s,'\"][^,'\"]*")
_NUMPY = re.compile(rf"np\.\w+\(({QUOTED}|[^()]*)\)")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)")
# A bare 12E3 is more often a code than a number.
_FRACTION = r"^[+-]?(\d{0,300}\.\d{1,300}(e[+-]?\d\d?)?|\d{1,300}e[+-]\d\d?)$"
_BETWEEN_ITEMS = "\x1f"  # normalization turns it into a space, so no item has it


def identifiers(column: pa.ChunkedArray, *, marks_are_null: bool) -> pa.Array:
    """One spelling for each value, whatever its type, case, Unicode form or leading zeros."""
    if pa.types.is_integer(column.type):  # which has one spelling already
        return one_array(column.cast(pa.large_string()))
    texts = fold(one_array(_spelled(column)), DEFAULT_STEPS)
    texts = pc.if_else(is_missing(texts) if marks_are_null else pc.equal(texts, ""), None, texts)
    if not pc.any(matches(texts, r"^[+-]?0|^\+|^-?\d*[.,e]|^(true|false)$")).as_py():
        return texts
    texts = one_array(ungrouped(pa.chunked_array([texts])))
    for pattern, plainly in (
        (r"^(?:\+|(-))?0*(\d+?)(\.0*)?$", r"\1\2"),
        ("^true$", "1"),
        ("^(false|-0)$", "0"),
    ):
        texts = pc.replace_substring_regex(texts, pattern, plainly)
    is_fraction = matches(texts, _FRACTION).fill_null(False)
    fractions = [f"{Decimal(text):f}" for text in texts.filter(is_fraction).to_pylist()]
    fractions = [text.rstrip("0").rstrip(".") if "." in text else text for text in fractions]
    return pc.replace_with_mask(texts, is_fraction, pa.array(fractions, texts.type))


def _spelled(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pa.types.is_nested(column.type):
        return as_text(column)
    values = [joined_values(cell, str.casefold) for cell in column.to_pylist()]
    return pa.chunked_array([values], pa.large_string())


def list_items(column: pa.ChunkedArray, *, marks_are_null: bool) -> tuple[Indices, pa.Array]:
    """Each identifier in a column of lists, after its row. Any other cell is a list of one."""
    cells = one_array(plain(column))
    if is_text(cells.type):
        is_spelled = matches(cells, SPELLED_LIST).to_pylist()
        pairs = zip(cells.to_pylist(), is_spelled, strict=True)
        lists = [parse_list(cell) if spelled else [cell] for cell, spelled in pairs]
        cells = pa.array(lists, pa.large_list(pa.large_string()))
    rows = np.arange(len(cells))
    while is_list(cells.type):
        rows = np.repeat(rows, np.asarray(pc.list_value_length(cells).fill_null(0)))
        cells = pc.list_flatten(cells)
    items = identifiers(pa.chunked_array([cells]), marks_are_null=marks_are_null)
    return rows[np.asarray(items.is_valid())], items.drop_null()


def parse_list(text: str) -> list[str]:
    items = []
    for item in _ITEM.findall(_NUMPY.sub(r"\1", text.strip()[1:-1])):
        if item[0] in "'\"":
            unescaped = _ESCAPE.sub(_unescape, item[1:-1])
            items.append(unescaped.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
        elif item.strip() not in ("None", "null", "nan"):
            items += item.split() if re.fullmatch(r"[-\d.\s]+", item) else [item]  # as NumPy's
    return items


def _unescape(found: re.Match[str]) -> str:
    return chr(int(found[1][1:], 16)) if len(found[1]) > 1 else found[1]


def item_sets(column: pa.ChunkedArray, *, marks_are_null: bool) -> pa.Array:
    """A text for each row's items in any order. For one item it is that identifier."""
    rows, items = list_items(column, marks_are_null=marks_are_null)
    pairs = pa.table({"row": as_arrow(rows), "item": items}).group_by(["row", "item"]).aggregate([])
    pairs = pairs.sort_by([("row", "ascending"), ("item", "ascending")])
    ends = np.searchsorted(np.asarray(pairs["row"]), np.arange(len(column) + 1))
    lists = pa.LargeListArray.from_arrays(as_arrow(ends), one_array(pairs["item"]))
    joined = pc.binary_join(lists, pa.scalar(_BETWEEN_ITEMS, items.type))
    return pc.if_else(pc.equal(joined, ""), None, joined)
