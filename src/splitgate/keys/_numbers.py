"""Numbers that two inputs write so differently that equal rows would not match."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import permutations

import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine._column import Column
from splitgate.tables._cells import any_match, as_text, first_misfit, is_text, matches
from splitgate.tables._input import Input

_LOOKED_AT = 1000
_TELLING = 10  # so many longer numbers are not all missing by chance
_AMOUNT = r"[-+]?\d[\d.,]*"
_WITH_UNIT = rf"^\s*([-+]?\p{{Sc}} ?{_AMOUNT}|{_AMOUNT}(\p{{Zs}}?[%\p{{Sc}}]| \pL{{1,3}}))?\s*$"


def has_units(column: Column) -> bool:
    """Whether every value is like `$5`, `5%` or `5 kg`."""
    if not is_text(column.type) or first_misfit(column, _WITH_UNIT) is not None:
        return False
    return any_match(column, r"\d")


def rounding_notes(name: str, cells: Sequence[tuple[Input, Column]]) -> list[str]:
    """Workbooks keep 15 or 16 digits, and pandas writes JSON with 10 decimals."""
    formats = {how["format"] for found, _ in cells for how in found.read_as}
    if len(cells) < 2 or formats <= {"parquet", "arrow"}:
        return []
    digits = [(found, _digits(column)) for found, column in cells]
    for (found, own), (other, theirs) in permutations(digits, 2):
        most = max(own, default=0)
        if theirs and len(own) * sum(n > most for n in theirs) >= _TELLING * len(theirs):
            return [
                f"{found.origin}: the numbers in column '{name}' have at most {most} digits, and "
                f"up to {max(theirs)} in {other.origin}; rows that were rounded cannot match, so "
                "save both the same way"
            ]
    return []


def _digits(column: Column) -> list[int]:
    """How many significant digits the first distinct fractions have."""
    if not (is_text(column.type) or pa.types.is_floating(column.type)):
        return []
    texts = as_text(column.head(_LOOKED_AT))
    fractions = pc.unique(texts.filter(matches(texts, r"\.\d*[1-9]")))
    bare = pc.replace_substring_regex(fractions, r"[eE].*|\D", "")
    return list(pc.binary_length(pc.ascii_trim(bare, "0")).to_pylist())
