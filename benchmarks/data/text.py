"""Made-up prose with a Zipf vocabulary."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.random import Generator

_WORDS = 50_000
_ZIPF_SLOTS = 2**21  # drawing through a table is many times as fast as a binary search


@dataclass(frozen=True)
class Script:
    letters: str
    stretch: float = 1.0  # of a word's length
    space: str = " "
    comma: str = ", "
    stop: str = "."


_A_TO_Z = "abcdefghijklmnopqrstuvwxyz"
_HAN_AND_KANA = "".join(map(chr, [*range(0x4E00, 0x59B8), *[*range(0x3041, 0x3094)] * 12]))
# No ß or sigma: lower-casing does not undo their upper case, so the peers would miss copies.
ASCII = Script(_A_TO_Z)
LATIN = Script(_A_TO_Z * 3 + "áàâäçéèêíñóöúüłš")
CYRILLIC = Script("абвгдеёжзийклмнопрстуфхцчшщыьэюя")
GREEK = Script("αβγδεζηθικλμνξοπρτυφχψωάέήίόύώ")
CJK = Script(_HAN_AND_KANA, stretch=0.35, space="", comma="，", stop="。")  # NFKC changes the comma


class Prose:
    """Rows of about `characters` characters, each in one script, with these shares of the rows."""

    def __init__(self, shares: Mapping[Script, float], characters: int = 105) -> None:
        ranks = np.arange(1, _WORDS + 1)
        reached = np.cumsum(1 / ranks) / np.sum(1 / ranks)
        slots = (np.arange(_ZIPF_SLOTS) + 0.5) / _ZIPF_SLOTS
        self._zipf = np.searchsorted(reached, slots).astype(np.uint16)
        self._shares = list(shares.values())
        self._forms = pa.array([form for script in shares for form in _forms(script)])
        lengths = pc.utf8_length(self._forms).to_numpy()[self._zipf]
        self._words_per_row = characters / lengths.mean()

    def draw(self, random: Generator, rows: int) -> pa.Array:
        counts = np.rint(self._words_per_row * random.uniform(0.7, 1.3, rows)).astype(np.int32)
        offsets = np.concatenate([[0], np.cumsum(counts)]).astype(np.int32)
        form = (random.integers(16, size=offsets[-1], dtype=np.int8) == 0).astype(np.int32)
        form[offsets[:-1]], form[offsets[1:] - 1] = 2, 3
        script = random.choice(len(self._shares), rows, p=self._shares).astype(np.int32)
        rank = self._zipf[random.integers(_ZIPF_SLOTS, size=offsets[-1], dtype=np.int32)]
        words = self._forms.take((4 * np.repeat(script, counts) + form) * _WORDS + rank)
        return pc.binary_join(pa.ListArray.from_arrays(offsets, words), "")


def vocabulary(script: Script) -> list[str]:
    """Words by rank. As in a real language, the frequent ones are short."""
    random = np.random.default_rng(0)
    lengths = 2 + 0.5 * np.log(np.arange(1, _WORDS + 1)) + random.uniform(0, 2.5, _WORDS)
    ends = np.cumsum(np.maximum(script.stretch * lengths, 1).round().astype(int)).tolist()
    letters = "".join(random.choice(list(script.letters), ends[-1]).tolist())
    return [letters[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def disguise(texts: pa.Array) -> pa.Array:
    """Other case and spacing, with the same key."""
    spaced = pc.replace_substring(pc.utf8_upper(texts), " ", " \t", max_replacements=2)
    return pc.binary_join_element_wise("  ", spaced, " ", "")


def _forms(script: Script) -> list[str]:
    """Every word inside a row, then before a comma, then first in a row, then last."""
    words = vocabulary(script)
    return [
        *(word + script.space for word in words),
        *(word + script.comma for word in words),
        *(word.capitalize() + script.space for word in words),
        *(word + script.stop for word in words),
    ]
