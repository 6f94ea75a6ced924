"""Digests: what a release remembers of a key, a group value or an id.

They must stay equal while the files change around them, so they are blind to two things that a
column's type decides: an empty text is a null, and a text that spells a number is that number.
Nothing here may change under this encoding's name.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.arrays import one_array
from splitgate.engine.frame import Column, Frame, kept_column
from splitgate.engine.pieces import free
from splitgate.engine.sha256 import sha256_each
from splitgate.inputs.cells import matches
from splitgate.keys.comparison import Comparison
from splitgate.keys.encoding import BLANK, TRIM, Steps, encode_cells, encode_columns
from splitgate.keys.rows import KEY, Rows, digest_of, group_tie
from splitgate.keys.rules import ColumnRule

DIGEST_ENCODING = "splitgate-digest-1"
DIGEST = pa.binary(16)

_INTEGER = r"^s[0-9]+:(0|-?[1-9][0-9]{0,300})$"
_DIGITS = r"((0|[1-9][0-9]{0,300})(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]{1,3})?"
_NUMBER = rf"(?i)^s[0-9]+:\s*([+-]?({_DIGITS}|inf|infinity|nan)|true|false)?\s*$"
_LONGER_THAN_BLANK = 1 + max(map(len, BLANK))
_AS_NUMBER = ColumnRule("", "number", empty_is_null=True)


@dataclass(frozen=True)
class Tie:
    """Something that keeps rows on one side: the key, a group column, or the id."""

    attribute: str
    rules: tuple[ColumnRule, ...]
    steps: Steps = TRIM

    @property
    def column(self) -> str | None:
        return None if self.attribute == KEY else self.rules[0].name

    @property
    def names(self) -> list[str]:
        return sorted(rule.name for rule in self.rules)


def ties_of(comparison: Comparison) -> list[Tie]:
    """The key comes first, and the id, if there is one, last."""
    ids = [ColumnRule(comparison.id, "text", empty_is_null=True)] if comparison.id else []
    return [
        Tie(KEY, comparison.key, comparison.policy.normalize),
        *(Tie(group_tie(rule.name), (rule,)) for rule in comparison.groups),
        *(Tie("id", (rule,)) for rule in ids),
    ]


def with_digests(rows: Rows, ties: Sequence[Tie]) -> tuple[Rows, bool]:
    """Also returns whether a key holds a code point that this Python's Unicode has not assigned."""
    unassigned = False
    for tie in ties:
        cells = (
            Frame({tie.names[0]: rows.attributes["id"]}) if tie.attribute == "id" else rows.cells
        )
        digests, odd = digest_column(cells, tie)
        rows, unassigned = rows.with_attribute(digest_of(tie.attribute), digests), unassigned or odd
    return rows, unassigned


def digested(splits: Sequence[Rows], ties: Sequence[Tie]) -> tuple[list[Rows], bool]:
    """`with_digests`, for several splits."""
    made = [with_digests(rows, ties) for rows in splits]
    return [rows for rows, _ in made], any(unassigned for _, unassigned in made)


def with_id_digests_freed(rows: Rows, tie: Tie) -> Rows:
    """From now on they are worked out as they are read, which suits a few rows."""
    free(rows.attributes[digest_of("id")].pieces)
    return rows.with_attribute(digest_of("id"), rows.attributes["id"].view(partial(_of_ids, tie)))


def _of_ids(tie: Tie, ids: pa.ChunkedArray) -> pa.ChunkedArray:
    return pa.chunked_array([digests_of(pa.table({tie.names[0]: ids}), tie)])


def digest_column(cells: Frame, tie: Tie) -> tuple[Column, bool]:
    pieces = list(cells.select(tie.names).each(partial(_digest_piece, tie), "digesting"))
    return Column.joined([column for column, _ in pieces]), any(odd for _, odd in pieces)


def _digest_piece(tie: Tie, table: pa.Table) -> tuple[Column, bool]:
    keys, blank = _encoded(table, tie)
    unassigned = tie.steps not in ((), TRIM) and _holds_unassigned(keys)
    return kept_column(_hashed(keys, blank)), unassigned


def digests_of(table: pa.Table, tie: Tie) -> pa.Array:
    """Like `digest_column`, for a few rows that are at hand."""
    return _hashed(*_encoded(table, tie))


def _encoded(table: pa.Table, tie: Tie) -> tuple[pa.Array, pa.Array]:
    """What is hashed for each row, and whether that is blank."""
    rules = sorted(tie.rules, key=lambda rule: rule.name)
    cells = encode_columns(table, [replace(r, empty_is_null=True) for r in rules], tie.steps)
    starts = pa.chunked_array([pc.binary_slice(column, 0, _LONGER_THAN_BLANK) for column in cells])
    blanks = pc.is_in(starts, value_set=pa.array(sorted(BLANK), pa.large_binary()))
    blank = pa.array(np.asarray(blanks, bool).reshape(len(cells), len(table)).all(axis=0))
    cells = [_as_numbers(c) if r.kind == "text" else c for c, r in zip(cells, rules, strict=True)]
    return one_array(pc.binary_join_element_wise(*cells, pa.scalar(b"", pa.large_binary()))), blank


def _hashed(keys: pa.Array, blank: pa.Array) -> pa.Array:
    data = pa.py_buffer(sha256_each(keys)[:, : DIGEST.byte_width].tobytes())
    return pc.if_else(blank, None, pa.Array.from_buffers(DIGEST, len(keys), [None, data]))


def _as_numbers(cells: pa.Array) -> pa.Array:
    if not pc.any(numeric := matches(cells, _NUMBER)).as_py():
        return cells
    whole = matches(cells, _INTEGER)
    cells = pc.if_else(whole, pc.binary_replace_slice(cells, 0, 1, b"i"), cells)
    others = pc.and_not(numeric, whole)
    texts = [cell.partition(b":")[2].decode() for cell in cells.filter(others).to_pylist()]
    numbers = encode_cells(pa.chunked_array([texts], pa.large_string()), _AS_NUMBER, ())
    return pc.replace_with_mask(cells, others, pa.array(numbers, cells.type))


def _holds_unassigned(keys: pa.Array) -> bool:
    """Normalization passes such a code point through, and a later Unicode may not."""
    beyond_ascii = keys.filter(pc.invert(pc.string_is_ascii(keys.view(pa.large_string()))))
    text = b"".join(beyond_ascii.to_pylist()).decode(errors="ignore")
    points = np.frombuffer(text.encode("utf-32-le"), "<u4")
    return any(
        unicodedata.category(chr(point)) == "Cn" and not _is_noncharacter(point)
        for point in np.flatnonzero(np.bincount(points[points > 127])).tolist()
    )


def _is_noncharacter(point: int) -> bool:
    """Unicode will never assign these."""
    return 0xFDD0 <= point <= 0xFDEF or point & 0xFFFE == 0xFFFE
