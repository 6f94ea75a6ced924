"""Numbers that arrive as text, among the stray words that real columns have."""

from __future__ import annotations

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.frame import Column
from splitgate.errors import InputError
from splitgate.inputs.cells import (
    EXACT_DIGITS,
    GROUPED_NUMBER,
    as_text,
    is_list,
    is_missing,
    is_text,
    matches,
    number_mask,
    plain,
    ungrouped,
)
from splitgate.inputs.input import Input
from splitgate.inputs.separators import AMOUNT

Cells = Sequence[tuple[Input, Column]]

PADDED = r"^\s*[+-]?0\d{1,300}(\.\d*)?\s*$"
_TRUTH = r"(?i)^\s*(true|false)\s*$"
_PROSE = r"(\S+\s+){3}\S"
_LONG = r"^\s*-?[1-9](\d{7,30}(\.0*)?|\.\d+e\+[01]\d)\s*$"
_SCIENTIFIC = r"(?i)^\s*-?\d(\.\d+e\+?|e\+)\d\d?\s*$"
_TELLING = 3  # distinct values; fewer may look stripped by chance
_CHANCE = 0.01
_LOOKED_AT = 1000


class Census(NamedTuple):
    """How many cells of a text column are of each sort."""

    numbers: int = 0
    missing: int = 0  # with a mark such as NA, and not empty
    words: int = 0  # the rest, of which the next two are parts
    amounts: int = 0  # with a unit, or with separators that could not be read
    prose: int = 0

    @classmethod
    def of(cls, column: Column) -> Census:
        return cls(*map(sum, zip(*column.each(_count), strict=True)))

    @property
    def is_numeric(self) -> bool:
        return self.numbers >= max(self.words, 1) and not self.is_prose

    @property
    def is_prose(self) -> bool:
        """Beside a few notes or totals. Near and contained checks need its words."""
        return self.prose > max(_TELLING, (self.numbers + self.words) / 10)


def _count(cells: pa.ChunkedArray) -> Census:
    cells = cells.drop_null()
    others = cells.filter(pc.invert(number_mask(cells)))
    numbers = len(cells) - len(others) - _sum(matches(cells, r"(?i)^\s*(nan)?\s*$"))
    if len(others) > _LOOKED_AT > numbers and _sum(matches(others[:100], _PROSE)) > 50:
        return Census(numbers, words=len(others), prose=len(others))  # which saves four passes
    others = _with_plain_digits(others)
    others, count = others.filter(pc.invert(number_mask(others))), len(others)
    numbers += count - len(others)
    words = others.filter(pc.invert(matches(others, f"{PADDED}|^{GROUPED_NUMBER}$|{_TRUTH}")))
    numbers, missing = numbers + len(others) - len(words), _sum(is_missing(words))
    amounts, prose = (_sum(matches(words, pattern)) for pattern in (AMOUNT, _PROSE))
    return Census(numbers, missing, len(words) - missing, amounts, prose)


def _sum(mask: pa.ChunkedArray) -> int:
    return int(pc.sum(mask, min_count=0).as_py())


def _with_plain_digits(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """A number may have full-width digits, a typographer's minus or an invisible character."""
    if pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        return cells
    tidy = pc.replace_substring_regex(pc.utf8_normalize(cells, "NFKC"), r"\p{Cf}", "")
    tidy = pc.utf8_trim_whitespace(pc.replace_substring(tidy, "\u2212", "-"))
    return pc.if_else(pc.or_(number_mask(tidy), matches(tidy, PADDED)), tidy, cells)


def split_numbers(
    cells: pa.ChunkedArray, *, padded: bool
) -> tuple[pa.ChunkedArray, pa.ChunkedArray | None]:
    """The numbers, plainly spelled, and the words if there are any. A missing cell is neither."""
    cells = pc.utf8_trim_whitespace(cells)
    is_number = pc.and_(number_mask(cells), pc.not_equal(cells, ""))
    if pc.all(is_number, min_count=0).as_py():
        return cells, None
    cells = ungrouped(_with_plain_digits(cells))
    for word, digit in (("true", "1"), ("false", "0")):
        cells = pc.if_else(pc.equal(pc.ascii_lower(cells), word), digit, cells)
    cells = pc.if_else(is_missing(cells), None, cells)
    is_number = pc.or_(number_mask(cells), matches(cells, PADDED)) if padded else number_mask(cells)
    words = pc.if_else(is_number, None, cells)
    return pc.if_else(is_number, cells, None), words if words.null_count < len(words) else None


def lost_their_zeros(cells: Cells) -> bool:
    """Whether one input has codes of one width, such as 02139, and another has them as numbers."""
    found = [_padding(column) for _, column in cells]
    widths = [shortest for padded, shortest in found if padded >= _TELLING]
    return any(not padded and 0 < shortest < max(widths, default=0) for padded, shortest in found)


def _padding(column: Column) -> tuple[int, int]:
    """How many distinct cells are padded, at least, and the fewest digits of a whole number."""
    parts = list(column.view(as_text).each(_padding_of_piece))
    return max(n for n, _ in parts), min(filter(None, (width for _, width in parts)), default=0)


def _padding_of_piece(cells: pa.ChunkedArray) -> tuple[int, int]:
    cells = pc.replace_substring_regex(cells, r"^\s+|(\.0*)?\s*$", "")
    whole = cells.filter(matches(cells, r"^\d+$"))
    shortest = pc.min(pc.binary_length(whole)).as_py() or 0
    return len(pc.unique(whole.filter(matches(whole, PADDED)))), shortest


def require_unrounded_ids(name: str, cells: Cells) -> None:
    """An id that lost its last digits can equal no other spelling of it."""
    cells = [(found, _items(column)) for found, column in cells]
    kinds = {column.type for _, column in cells}
    # Floats of one type all lost the same digits.
    for found, column in cells if len(kinds) > 1 or any(map(is_text, kinds)) else ():
        if column.first(_is_rounded_id) is not None:
            raise _rounded(name, found, "it holds floats with too few digits for such long ids")
    require_unrounded_integers(name, cells, least=2**24)


def _items(column: Column) -> Column:
    while is_list(column.type):
        column = Column.joined(column.map_pieces(pc.list_flatten))
    return column


def _is_rounded_id(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = plain(cells)
    if pa.types.is_floating(cells.type):
        limit = 2.0 ** (24 if cells.type.bit_width == 32 else 53)
        return pc.and_(pc.is_finite(cells), pc.greater(pc.abs(cells), limit))
    if not is_text(cells.type):
        return pa.chunked_array([pa.nulls(len(cells), pa.bool_())])
    spelled = pc.unique(cells.filter(matches(cells, _SCIENTIFIC))).to_pylist()
    return pc.is_in(cells, pa.array(filter(_is_cut_short, spelled), cells.type))


def _is_cut_short(text: str) -> bool:
    """R writes 100000 as 1e+05, which is whole. A spreadsheet's 1.23457E+11 is not."""
    number = Decimal(text)
    _, digits, exponent = number.as_tuple()
    return abs(number) > 2**53 or (int(exponent) > 0 and (len(digits) > 4 or abs(number) >= 10**11))


def require_unrounded_integers(name: str, cells: Cells, least: int = 2**56) -> None:
    """Long whole numbers that were floats on the way look exact, until they meet the originals."""
    chances = [(found, _chances(column, least)) for found, column in cells if len(cells) > 1]
    exact = next((found for found, own in chances if 1 in own), None)
    for found, own in chances:
        if exact and len(own) > 1 and 1 not in own and math.prod(own) < _CHANCE:
            cause = f"its long numbers all lack last digits, which those of {exact.origin} have"
            raise _rounded(name, found, cause)


def _chances(column: Column, least: int) -> list[float]:
    """For each long whole number, how often one looks as rounded as it does; 1 if it does not."""
    is_float = pa.types.is_floating(column.type) and least < 2**53
    if not (is_float or is_text(column.type) or pa.types.is_integer(column.type)):
        return []
    cells = as_text(column.head(_LOOKED_AT))
    texts = pc.unique(cells.filter(matches(cells, _LONG))).to_pylist()
    is_float = is_float or any("." in text for text in texts)
    numbers = (abs(int(Decimal(text))) for text in texts)
    return [_chance(number, is_float) for number in numbers if number > least]


def _chance(number: int, is_float: bool) -> float:
    """As a float is written in full or at its shortest, or as a spreadsheet keeps it."""
    chances = [1.0]
    if len(str(number).rstrip("0")) <= EXACT_DIGITS < len(str(number)):
        chances.append(10.0 ** (EXACT_DIGITS - len(str(number))))
    for narrow in (np.float64(number), np.float32(number))[: 1 + is_float]:
        if number in (int(narrow), Decimal(str(narrow))):
            chances.append(1 / float(np.spacing(narrow)))
    return min(chances)


def _rounded(name: str, found: Input, cause: str) -> InputError:
    return InputError(
        f"{found.origin}: column '{name}' seems to have been rounded, so that it could not match: "
        f"{cause}; export it again from its source, as text"
    )
