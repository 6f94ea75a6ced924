"""The normalization steps, defined by Python's own Unicode tables."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress

# Characters that draw nothing but are not in the format category: the grapheme joiner,
# Hangul fillers and variation selectors.
_UNSEEN = re.compile(
    "[\u034f\u115f\u1160\u3164\uffa0\u180b-\u180f\ufe00-\ufe0f\U000e0100-\U000e01ef]"
)
# Diacritics, Hebrew points and Arabic vowel marks. Other marks, such as Indic and Thai vowels
# or kana voicing, are spelling, and removing them would merge different words.
_ACCENTS = re.compile(
    "[\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\ufe20-\ufe2f"
    "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u064b-\u0652\u0670]"
)


# What Latin-1 and cp1252 show for the bytes that continue a character of UTF-8.
CONTINUATIONS = frozenset(
    bytes(range(0x80, 0xC0)).decode("latin-1")
    + bytes(range(0x80, 0xA0)).decode("cp1252", "replace")
)
_NEXT = f"[{''.join(sorted(CONTINUATIONS))}]"
# A whole sequence, or the start of one whose last byte was lost or became a plain space.
GARBLED = re.compile(f"[Â-ß]{_NEXT}|[à-ô]{_NEXT}{{2}}|â€|[ÂÃ]")
_SURELY_GARBLED = re.compile(f"[Â-È]{_NEXT}|([Â-ß]{_NEXT}){{2}}")


def _mend_mojibake(text: str) -> str:
    if text.isascii() or not GARBLED.search(text):
        return text
    import ftfy  # slow to import, and to run

    # ftfy takes a lone Ä™ or ÅŸ for real text, which it is only in capitals, as in "NÄ…".
    if _SURELY_GARBLED.search(text) and not text.isupper():
        with suppress(UnicodeError):
            text = text.encode("sloppy-windows-1252").decode()
    return ftfy.fix_encoding(text)


def _drop_invisible(text: str) -> str:
    if text.isascii():
        return text
    text = _UNSEEN.sub("", text)
    return (
        text if text.isprintable() else "".join(c for c in text if unicodedata.category(c) != "Cf")
    )


def _drop_accents(text: str) -> str:
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", text)))


def _drop_punctuation(text: str) -> str:
    return "".join(c for c in text if not unicodedata.category(c).startswith("P"))


_STEPS: dict[str, Callable[[str], str]] = {
    "mojibake": _mend_mojibake,
    "invisible": _drop_invisible,
    "nfkc": lambda text: unicodedata.normalize("NFKC", text),
    "casefold": str.casefold,
    "renormalize": lambda text: unicodedata.normalize("NFKC", text),  # folding can decompose
    "accents": _drop_accents,
    "punctuation": _drop_punctuation,
    "whitespace": lambda text: " ".join(text.split()),
}


def normalizer(steps: Iterable[str]) -> Callable[[str], str]:
    functions = [_STEPS[step] for step in steps]

    def normalize(text: str) -> str:
        for function in functions:
            text = function(text)
        return text

    return normalize
