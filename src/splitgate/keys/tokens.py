"""Cut normalized keys into tokens."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Sequence

import pyarrow as pa

from splitgate.inputs.cells import as_text, is_text, joined_values, plain
from splitgate.keys.rules import ColumnRule

_BATCH_ROWS = 256  # small, since a row may be a whole document
# Thai, Lao, Myanmar, Khmer, kana and Han: the scripts written without spaces.
UNSPACED_RANGES = re.findall(
    "(.)-(.)",
    "\u0e00-\u0eff\u1000-\u109f\ua9e0-\ua9ff\uaa60-\uaa7f\u1780-\u17ff"
    "\u3040-\u30ff\u31f0-\u31ff\uff66-\uff9f\U0001aff0-\U0001b16f"
    "\u3005-\u3007\u3021-\u3029\u3038-\u303b\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
    "\U00020000-\U0003ffff",
)
_UNSPACED = re.compile(f"([{''.join(map('-'.join, UNSPACED_RANGES))}]+)")


class _Separators(dict[int, int]):
    """A table for str.translate that blanks all but letters, marks and digits, built on demand."""

    def __missing__(self, code: int) -> int:
        self[code] = code if unicodedata.category(chr(code))[0] in "LMN" else ord(" ")
        return self[code]


_SEPARATORS = _Separators()


def blank_separators(text: str) -> str:
    return text.translate(_SEPARATORS)


def words(text: str) -> list[str]:
    """Runs of letters, marks and digits. An unspaced stretch gives its overlapping pairs."""
    runs = blank_separators(text)
    if runs.isascii():
        return runs.split()
    tokens: list[str] = []
    for position, stretch in enumerate(_UNSPACED.split(runs)):
        tokens += _ngrams(stretch, 2) if position % 2 else stretch.split()
    return tokens


def is_lone_character(token: str) -> bool:
    """Of an unspaced script: inside a longer text it would be half of a pair."""
    return len(token) == 1 and bool(_UNSPACED.match(token))


def character_ngrams(text: str, size: int) -> list[str]:
    joined = " ".join(blank_separators(text).split())
    return _ngrams(joined, size) if joined else []


def _ngrams(text: str, size: int) -> list[str]:
    return [text[start : start + size] for start in range(max(len(text) - size, 0) + 1)]


def text_rules(rules: Sequence[ColumnRule]) -> list[ColumnRule]:
    """The key columns that hold text, lists and records included."""
    return [rule for rule in rules if rule.kind in ("text", "nested")]


def stream_texts(column: pa.ChunkedArray) -> Iterator[str]:
    """Each cell's text, a batch at a time. A list or record gives the values in it."""
    for start in range(0, len(column), _BATCH_ROWS):
        batch = plain(column.slice(start, _BATCH_ROWS))
        if not is_text(batch.type) and not pa.types.is_nested(batch.type):
            batch = as_text(batch)
        yield from map(joined_values, batch.to_pylist())
