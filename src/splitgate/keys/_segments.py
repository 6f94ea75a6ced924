"""Where a text can be cut so that normalizing the pieces equals normalizing the whole."""

from __future__ import annotations

import sys
import unicodedata
from functools import cache

import numpy as np

from splitgate.keys._normalize import CONTINUATIONS, GARBLED, normalizer
from splitgate.keys._tokens import blank_separators

# The steps that look across characters, and how each decomposes. The others map one at a time.
_FORMS = {"nfkc": "NFKD", "renormalize": "NFKD", "accents": "NFD"}
_SCAN_CHARACTERS = 256


class SegmentFolder:
    """The reference, a step at a time. It leaves runs of spaces for the kernel to collapse."""

    def __init__(self, steps: tuple[str, ...], words_only: bool) -> None:
        self.collapses = words_only or "whitespace" in steps
        self._words_only = words_only
        self._mends = "mojibake" in steps
        local = (step for step in steps if step not in ("mojibake", "whitespace"))
        self._steps = [(step, normalizer([step])) for step in local]

    def needs_whole_text(self, segment: str) -> bool:
        """Mojibake is judged by its context, so a text that may hold some goes to the reference."""
        return self._mends and bool(GARBLED.search(segment))

    def __call__(self, segment: str) -> tuple[bytes, bool]:
        """The folded segment, and whether it is sure to leave any text before it alone."""
        is_boundary = not (self._mends and segment[0] in CONTINUATIONS)
        for step, apply in self._steps:
            if step in _FORMS and is_boundary:
                first = unicodedata.normalize(_FORMS[step], segment)[:1]  # type: ignore[arg-type]
                is_boundary = _is_barrier(first) and (step != "accents" or bool(apply(first)))
            segment = apply(segment)
        if self._words_only:
            segment = blank_separators(segment)
        elif self.collapses:
            segment = "".join([" " if c.isspace() else c for c in segment])
        return segment.encode(), is_boundary


def _is_barrier(character: str) -> bool:
    """Marks are not reordered across it, and nothing composes across it or onto its left."""
    return (
        bool(character)
        and not unicodedata.combining(character)
        and character not in _composing_backwards()
    )


@cache
def _composing_backwards() -> frozenset[str]:
    """No category tells these: they include Hangul vowels and, since Unicode 16, other letters."""
    codes = np.arange(sys.maxunicode + 1, dtype="<u4")
    everything = codes.tobytes().decode("utf-32-le", "surrogatepass")
    found: set[str] = set()
    for start in range(0, len(everything), _SCAN_CHARACTERS):
        block = everything[start : start + _SCAN_CHARACTERS]
        if not unicodedata.is_normalized("NFD", block):
            for character in block:
                parts = unicodedata.normalize("NFD", character)
                if len(parts) > 1 and unicodedata.normalize("NFC", parts) != parts:
                    found.update(parts[1:])
    return frozenset(found)
