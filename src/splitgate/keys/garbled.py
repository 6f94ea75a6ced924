"""Mend the mojibake in long texts, a stretch of garbled words at a time.

ftfy takes milliseconds over a whole document, and a corpus has many with one garbled word. A word
that is mended by itself also comes out the same in whatever text it is quoted.
"""

from __future__ import annotations

import re
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.arrays import Mask
from splitgate.engine.compile import Kernel
from splitgate.engine.hashing import Bytes, Places, spans_of
from splitgate.keys.normalize import CONTINUATIONS, GARBLED, normalizer
from splitgate.keys.texts import text_array

_mend_stretch = lru_cache(maxsize=2**14)(normalizer(["mojibake"]))
# Only these spaces part words, since a no-break space is a byte of many garbled characters.
_WORD_END = re.compile("[^ \t\r\n]*")
_GOES_ON = re.compile(" +[^ \t\r\n]*?[Â-ô\x80-\xbf][^ \t\r\n]*")
_CONTINUES = np.isin(np.arange(256), [character.encode()[0] for character in CONTINUATIONS])
_BLOCK = 64  # bytes


def mend(text: str) -> str:
    parts, done = list[str](), 0
    while found := GARBLED.search(text, done):
        start = max(done, *(text.rfind(space, done, found.start()) + 1 for space in " \t\r\n"))
        end = _WORD_END.match(text, found.end()).end()  # type: ignore[union-attr]
        while more := _GOES_ON.match(text, end):
            end = more.end()
        parts += text[done:start], _mend_stretch(text[start:end])
        done = end
    return "".join([*parts, text[done:]])


def mended(texts: pa.Array) -> pa.Array:
    """What `mend` gives for each text of a large_string array."""
    data, starts, ends = spans_of(texts)
    suspects = np.zeros(len(texts), bool)
    _SUSPECT.sized(texts.nbytes * 2e-7)(data, starts, ends, _CONTINUES, suspects)
    if not suspects.any():
        return texts
    mask = pa.array(suspects)
    replacements = text_array([mend(text) for text in texts.filter(mask).to_pylist()])
    return pc.replace_with_mask(texts, mask, replacements)


def _suspect(data: Bytes, starts: Places, ends: Places, continues: Mask, suspects: Mask) -> None:
    """Mark each text that GARBLED may match: it has Ã, or Â to ô before enough signs."""
    for text in range(len(starts)):
        end = ends[text]
        for start in range(starts[text], end, _BLOCK):
            block, has_lead = data[start : min(start + _BLOCK, end - 1)], False
            for place in range(len(block)):  # with no branch, so it is vectorized
                has_lead |= block[place] == 0xC3
            for at in range(start, start + len(block) if has_lead else start):
                if data[at] != 0xC3 or not 0x82 <= data[at + 1] <= 0xB4:
                    continue
                letter, after = data[at + 1], at + 2
                if letter >= 0xA0 and letter != 0xA2 and after < end and continues[data[after]]:
                    after += 2 if data[after] < 0xE0 else 3
                if letter == 0x83 or (after < end and continues[data[after]]):
                    suspects[text] = True


_SUSPECT = Kernel(_suspect)
