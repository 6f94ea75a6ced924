"""Cut texts into words, keeping only their letters and digits, end to end.

With no space or punctuation left between them, `1,000` and `1000` are the same bytes.
"""

from __future__ import annotations

import sys
import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from splitgate.engine.arrays import Mask
from splitgate.engine.compile import Kernel
from splitgate.engine.hashing import Bytes, Places, read_only, spans_of, word_at_each_byte
from splitgate.keys.fold import fold
from splitgate.keys.garbled import mended
from splitgate.keys.texts import text_array
from splitgate.keys.tokens import UNSPACED_RANGES

Weights = NDArray[np.uint8]

PADDING = 48  # bytes after the letters, so that loops may read ahead
WORD = 12  # the weight of a word, of which a character of an unspaced script is a part
PROSE, FIGURE, PREDICTABLE = 0, 1, 2  # a figure is a number or a single letter

# A character's class. A word's mark has those of its first character and of the gap before it.
_LETTER, _STOP, _SPACE, _LINE, _HAN, _KANA, _ABUGIDA, _KNOWN = 1, 2, 4, 8, 16, 32, 48, 64
_UNSPACED, _APOSTROPHE = 48, 128
_GAP = _STOP | _SPACE | _LINE | _APOSTROPHE
TEXT_START = 1  # in a mark
_BLOCK = 64  # characters classed at a time
_classes = np.zeros(sys.maxunicode + 1, np.uint8)  # filled as they are met; threads write alike


@dataclass(frozen=True)
class Words:
    letters: Bytes
    starts: Places  # of each word in `letters`, and then the end of the last
    marks: Bytes  # as many
    firsts: Places  # each text's first word, and then the number of words

    def __len__(self) -> int:
        return len(self.starts) - 1

    def weights(self) -> Weights:
        """A word is about two Chinese characters, three of kana, or four of Thai."""
        weights = np.array([WORD, WORD // 2, WORD // 3, WORD // 4], np.uint8)
        scripts = self.marks[:-1] >> 4 & 3
        return weights[scripts] if scripts.any() else np.full(len(self), WORD, np.uint8)

    def breaks(self) -> Places:
        """The words that start a text, a line or a sentence, and then the number of words."""
        marks = self.marks
        after_stop: Mask = (marks & _STOP > 0) & (marks & (_SPACE | _UNSPACED) > 0)
        return np.flatnonzero(after_stop | (marks & (_LINE | TEXT_START) > 0))

    def endings(self) -> Mask:
        """The words that only end a contraction, as the t of don't."""
        return self.marks[:-1] == np.uint8(_APOSTROPHE)  # type: ignore[no-any-return]

    def kinds(self) -> Bytes:
        """PROSE, FIGURE or PREDICTABLE: it counts on from the words before it, or repeats them."""
        kinds = np.zeros(len(self), np.uint8)
        loop = _CLASSIFY.sized(len(self) * 8e-6)
        loop(eights(self.letters), self.starts, self.firsts, _NAMED_NUMBERS, kinds)
        return kinds


def eights(letters: Bytes) -> Places:
    """The eight bytes at each place, signed, since numba makes a float of mixed integers."""
    return word_at_each_byte(letters).view(np.int64)


def words_of(texts: pa.Array, steps: tuple[str, ...]) -> Words:
    """Runs of letters, marks and digits, after `steps`. Each unspaced character is by itself."""
    try:
        folded = _folded(texts, steps)
    except UnicodeDecodeError:
        cells = texts.cast(pa.large_binary()).to_pylist()
        folded = _folded(text_array([cell.decode(errors="replace") for cell in cells]), steps)
    data, starts, ends = spans_of(folded)
    size = int(ends[-1] - starts[0]) if len(starts) else 0
    most = size // 2 + len(starts) + 2  # a word and the gap after it take two bytes, or more
    letters, marks = _allocate(size + PADDING, np.uint8), _allocate(most, np.uint8)
    places, firsts = _allocate(most, np.int64), np.zeros(len(starts) + 1, np.int64)
    missed, loop = np.zeros(len(_classes) // _BLOCK, np.uint8), _CUT.sized(size * 2e-6)
    _learn([block for block in range(0x80 // _BLOCK) if not _classes[block * _BLOCK]])
    while True:
        loop(data, starts, ends, _classes, missed, letters, places, marks, firsts)
        if not missed.any():
            break
        _learn(np.flatnonzero(missed).tolist())
        missed[:] = 0
    count = firsts[-1] + 1
    marks[firsts] |= TEXT_START
    letters[places[count - 1] :][:PADDING] = 0
    return Words(letters[: places[count - 1] + PADDING], places[:count], marks[:count], firsts)


def _folded(texts: pa.Array, steps: tuple[str, ...]) -> pa.Array:
    """With the ends of lines left in."""
    others = tuple(step for step in steps if step not in ("mojibake", "whitespace"))
    return fold(mended(texts) if "mojibake" in steps else texts, others)


def words_as_given(texts: list[list[str]]) -> Words:
    """Words that were cut elsewhere, each closed by a space so that only equal words match."""
    spelled = [f"{word} ".encode() for words in texts for word in words]
    firsts = np.cumsum([0, *map(len, texts)], dtype=np.int64)
    marks = np.zeros(len(spelled) + 1, np.uint8)
    marks[firsts] = TEXT_START
    letters = np.frombuffer(bytearray(b"".join([*spelled, bytes(PADDING)])), np.uint8)
    return Words(letters, np.cumsum([0, *map(len, spelled)], dtype=np.int64), marks, firsts)


def _allocate(count: int, kind: type[np.generic]) -> NDArray[Any]:
    """From Arrow's pool, which reuses pages where NumPy would ask the system for new ones."""
    return np.frombuffer(pa.allocate_buffer(count * np.dtype(kind).itemsize), kind)


def _learn(blocks: list[int]) -> None:
    for start in (block * _BLOCK for block in blocks):
        _classes[start : start + _BLOCK] = [_class_of(chr(start + n)) for n in range(_BLOCK)]


def _class_of(character: str) -> int:
    if unicodedata.category(character)[0] not in "LMN":
        is_stop = _STOP * (character in ".?!:؟।")
        is_line = _LINE * (character in "\n\r\u2028\u2029。")
        is_apostrophe = _APOSTROPHE * (character in "'’")
        return _KNOWN | is_stop | is_line | is_apostrophe | _SPACE * character.isspace()
    if not any(low <= character <= high for low, high in UNSPACED_RANGES):
        return _KNOWN | _LETTER
    script = unicodedata.name(character, "")
    if "KANA" in script or "HIRAGANA" in script:
        return _KNOWN | _LETTER | _KANA
    is_abugida = script.startswith(("THAI", "LAO", "MYANMAR", "KHMER"))
    return _KNOWN | _LETTER | (_ABUGIDA if is_abugida else _HAN)


def _cut(
    data: Bytes,
    starts: Places,
    ends: Places,
    classes: Bytes,
    missed: Bytes,
    letters: Bytes,
    places: Places,
    marks: Bytes,
    firsts: Places,
) -> None:
    """Everything is written as if a word began, and kept if one did: no branch to mispredict."""
    out = count = 0
    for text in range(len(starts)):
        at, end, between, gap = starts[text], ends[text], 1, 0
        while at < end:
            while at < end:
                byte = data[np.uint64(at)]
                if byte >= 0x80:
                    break
                kind: Any = np.int64(classes[byte])
                is_letter = kind & _LETTER
                letters[np.uint64(out)] = byte
                places[np.uint64(count)], marks[np.uint64(count)] = out, gap
                at, out, count = at + 1, out + is_letter, count + (is_letter & between)
                between, gap = is_letter ^ 1, (gap | kind) & (is_letter - 1) & _GAP
            if at == end:
                break
            lead: Any = np.int64(data[at])
            width = min(1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0), end - at)
            code = lead & (0x7F >> width)
            for place in range(1, width):
                code = code << 6 | np.int64(data[np.uint64(at + place)]) & 0x3F
            code = min(code, len(classes) - 1) if width > 1 else 0
            kind = np.int64(classes[np.uint64(code)])
            if not kind:
                missed[code // _BLOCK] = 1
            if kind & _LETTER:
                if between or kind & _UNSPACED:
                    places[count], marks[count] = out, gap | kind & _UNSPACED
                    count += 1
                for place in range(width):
                    letters[np.uint64(out + place)] = data[np.uint64(at + place)]
                out, between, gap = out + width, 1 if kind & _UNSPACED else 0, 0
            else:
                between, gap = 1, gap | kind & _GAP
            at += width
        firsts[text + 1] = count
    places[count], marks[count] = out, 0


_CUT = Kernel(_cut)

# Words that count: numbers, letters, and the names of numbers, months and days.

_COUNTING = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen twenty",
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth",
    "january february march april may june july august september october november december",
    "jan feb mar apr - jun jul aug sep oct nov dec",
    "monday tuesday wednesday thursday friday saturday sunday",
    "mon tue wed thu fri sat sun",
)
_SLOTS = 1021
_NO_VALUE, _FIRST_LETTER = -1, 2**52


def _slot_of(named: Places, key: int) -> int:
    slot = key % _SLOTS
    while named[slot, 0] and named[slot, 0] != key:
        slot = (slot + 1) % _SLOTS
    return slot


def _named_numbers() -> Places:
    """A hash table from a name's length and first seven letters to its value."""
    named = np.full((_SLOTS, 2), [0, _NO_VALUE], np.int64)
    for series in _COUNTING:
        for value, name in enumerate(series.split()):
            key = int.from_bytes(name.encode()[:7], "little") | len(name) << 56
            named[_slot_of(named, key)] = key, value
    return read_only(named)


_NAMED_NUMBERS = _named_numbers()


def same_letters(ours: Places, at: int, theirs: Places, other: int, length: int) -> bool:
    """Both are `eights`."""
    while length >= 8:
        if ours[np.uint64(at)] != theirs[np.uint64(other)]:
            return False
        at, other, length = at + 8, other + 8, length - 8
    return not (ours[np.uint64(at)] ^ theirs[np.uint64(other)]) & ((1 << 8 * length) - 1)


def _repeats(letters: Places, starts: Places, word: int, earlier: int) -> bool:
    length = starts[word + 1] - starts[word]
    if starts[earlier + 1] - starts[earlier] != length:
        return False
    return same_letters(letters, starts[word], letters, starts[earlier], length)


def _classify(letters: Places, starts: Places, firsts: Places, named: Places, kinds: Bytes) -> None:
    """A word is predictable from the two before it, or from the second and fourth before it."""
    for text in range(len(firsts) - 1):
        one = two = three = four = _NO_VALUE  # of the words so far back
        first, key_one, key_two = firsts[text], 0, 0
        for word in range(first, firsts[text + 1]):
            at, end = starts[np.uint64(word)], starts[np.uint64(word + 1)]
            head, kind = letters[np.uint64(at)], PROSE
            key = head & ((1 << 8 * min(end - at, 7)) - 1) | min(end - at, 100) << 56
            value = named[_slot_of(named, key), 1]
            if head & 0xF0 == 0x30:
                value = 0
                while at < end and letters[at] & 0xF0 == 0x30:
                    at, value = at + 1, (value * 10 + (letters[at] & 0xF)) % 10**15
                kind, value = (FIGURE, value) if at == end else (PROSE, _NO_VALUE)
            elif end - at == 1:
                kind, value = FIGURE, _FIRST_LETTER + (head & 0xFF)
            if value >= 0:
                if (min(one, two) >= 0 and value - one == one - two) or (
                    min(two, four) >= 0 and value - two == two - four
                ):
                    kind = PREDICTABLE
            elif key in (key_one, key_two):
                for step in range(1, min(2, (word - first) // 2) + 1):
                    if _repeats(letters, starts, word, word - step) and _repeats(
                        letters, starts, word, word - 2 * step
                    ):
                        kind = PREDICTABLE
            kinds[np.uint64(word)] = kind
            one, two, three, four, key_one, key_two = value, one, two, three, key, key_one


_CLASSIFY = Kernel(_classify, _slot_of, same_letters, _repeats)
