"""The normalization steps, defined by Python's own Unicode tables."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable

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


_CP1252_BYTES = {
    ord(shown): byte
    for byte in range(0x80, 0xA0)
    for shown in bytes([byte]).decode("cp1252", "ignore")
}
# What Latin-1 and cp1252 show for the bytes that continue a character of UTF-8, or for a lost one.
CONTINUATIONS = frozenset(map(chr, [*range(0x80, 0xC0), *_CP1252_BYTES, 0xFFFD]))
_NEXT = f"[{''.join(sorted(CONTINUATIONS))}]"
_SIGN = (
    f"[{''.join(sorted(CONTINUATIONS - set('ŠšŽžŒœ')))}]"  # real words, such as PÍŠE, have those
)
# A whole sequence, or the start of one whose last byte was lost or became a plain space.
GARBLED = re.compile(
    f"[Â-ß]{_SIGN}|[ÃÄÅÐÑ]{_NEXT}|[à-ô]({_SIGN}{_NEXT}|{_NEXT}{_SIGN})|â€|Ã(\\s|$)"
)
_GARBLED_LATIN, _GARBLED_WORD = re.compile(f"[Â-È]{_NEXT}"), re.compile(f"([Â-ß]{_NEXT}){{2}}")
_SHOUTED = re.compile("[A-Z][Â-ß]|[Â-ß].[A-Z]")


def _mend_mojibake(text: str) -> str:
    if text.isascii() or not GARBLED.search(text):
        return text
    # Real words in capitals, such as IRMÃ or NÄ…, look garbled, and must match their lower case.
    if text.isupper() and _SHOUTED.search(text) and not _GARBLED_WORD.search(text):
        mended = _as_utf8(text)
        return mended if mended.isupper() and all(map(_is_latin, mended)) else text
    # ftfy would take a lone Ä™ or ÅŸ for real text.
    is_sure = _GARBLED_WORD.search(text) or (_GARBLED_LATIN.search(text) and not text.isupper())
    if is_sure and not GARBLED.search(text := _as_utf8(text)):
        return text
    import ftfy  # slow to import, and to run

    return ftfy.fix_encoding(text)


def _as_utf8(text: str) -> str:
    """The text that these bytes spell, if they are UTF-8 throughout."""
    try:
        return text.translate(_CP1252_BYTES).encode("latin-1").decode()
    except UnicodeError:
        return text


def _is_latin(character: str) -> bool:
    """A letter of the Latin script, or a sign that is at home among them."""
    code = ord(character)
    return code < 0x80 or 0xA0 <= code < 0x180 or 0x1E00 <= code < 0x20D0 or code >= 0x1F000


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
