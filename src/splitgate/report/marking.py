"""Mark where two texts differ, and show the characters that leave no ink."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import groupby
from typing import Literal

_COMPARED = 800  # characters of each text, from the first difference on
_CONTEXT = 200
# Scripts that are written without spaces are compared a character at a time.
_WORD = re.compile(r"[^\W\u0e00-\u0eff\u2e80-\u9fff]+")
_TOKEN = re.compile(f"{_WORD.pattern}|.", re.DOTALL)
# Letters and marks by category, which are drawn as nothing.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)
_SHORT_NAMES = {"\t": "TAB", "\n": "LF", "\r": "CR"}

Kind = Literal["text", "spaces", "unseen", "cut"]


@dataclass(frozen=True)
class Span:
    text: str  # for an unseen character, its label
    kind: Kind = "text"
    differs: bool = False
    hint: str = ""  # the code points that a reader could mistake for others


def is_unseen(character: str) -> bool:
    category = unicodedata.category(character)
    if category in ("Cc", "Cf", "Cs", "Zl", "Zp", "Zs"):
        return character != " "
    return bool(_BLANK.match(character))


def legible(text: str) -> str:
    """The text with an escape for each character that would hide, or reorder others."""
    if text.isascii() and text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if is_unseen(c) else c for c in text)


def unmarked(text: str) -> list[Span]:
    return _shortened(text, _COMPARED, 0)


def passage(text: str, start: int, end: int) -> list[Span]:
    """Mark one passage, and keep a little of the text around it."""
    inside = _shortened(text[start:end], _COMPARED // 2, _COMPARED // 2)
    return [
        *_shortened(text[:start], 0, _CONTEXT),
        *(replace(span, differs=span.kind == "text") for span in inside),
        *_shortened(text[end:], _CONTEXT, 0),
    ]


def marked(a: str, b: str) -> tuple[list[Span], list[Span]]:
    """What is left out of a long text is always replaced by a span of the kind `cut`."""
    if a == b:
        return unmarked(a), unmarked(b)
    head = _shared_start(a, b)
    head = head[: len(head) - _word_length(head[::-1])]
    a, b = a[len(head) :], b[len(head) :]
    tail = _shared_start(a[::-1], b[::-1])[::-1]
    tail = tail[_word_length(tail) :]
    a, b = a[: len(a) - len(tail)], b[: len(b) - len(tail)]
    texts, starts = (a, b), (_window(a, b), _window(b, a))
    shown = [text[start : start + _COMPARED] for text, start in zip(texts, starts, strict=True)]
    first, second = (
        [
            *_shortened(head, 0, _CONTEXT),
            *_cut(start),
            *spans,
            *_cut(len(text) - start - _COMPARED),
            *_shortened(tail, _CONTEXT, 0),
        ]
        for text, start, spans in zip(texts, starts, _differences(*shown), strict=True)
    )
    return first, second


def _shared_start(a: str, b: str) -> str:
    return a[: next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), len(b))]


def _word_length(text: str) -> int:
    """A word that differs in part is marked whole."""
    word = _WORD.match(text, endpos=_CONTEXT)
    return word.end() if word else 0


def _window(text: str, other: str) -> int:
    """Where to start showing a long text, so that a passage it shares with the other is in view."""
    if len(text) <= max(_COMPARED, len(other)):
        return 0
    passage = r"\W+".join(map(re.escape, _WORD.findall(other[:_CONTEXT])[:5]))
    found = re.search(passage, text, re.IGNORECASE)
    return max(0, found.start() - _CONTEXT) if found else 0


def _differences(a: str, b: str) -> tuple[list[Span], list[Span]]:
    left, right = _TOKEN.findall(a), _TOKEN.findall(b)
    spans: tuple[list[Span], list[Span]] = [], []
    for tag, i, j, k, m in SequenceMatcher(" ".__eq__, left, right, False).get_opcodes():
        for side, tokens in zip(spans, (left[i:j], right[k:m]), strict=True):
            side += _spans("".join(tokens), differs=tag != "equal")
    return spans


def _shortened(text: str, first: int, last: int) -> list[Span]:
    if (left_out := len(text) - first - last) <= 0:
        return _spans(text)
    return [*_spans(text[:first]), *_cut(left_out), *_spans(text[len(text) - last :])]


def _cut(characters: int) -> list[Span]:
    return [Span(f"{characters:,} more", "cut")] if characters > 0 else []


def _spans(text: str, *, differs: bool = False) -> list[Span]:
    spans = []
    for unseen, group in groupby(text, is_unseen):
        run = "".join(group)
        if unseen:
            spans += [Span(_SHORT_NAMES.get(c, _code(c)), "unseen", differs, _name(c)) for c in run]
        elif not differs:
            spans.append(Span(run))
        else:
            # Spaces between two words show by themselves; others would be missed.
            for part in filter(None, re.split(r"(^ +| +$| {2,})", run)):
                odd = list(dict.fromkeys(_name(c) for c in part if not c.isascii()))
                kind: Kind = "spaces" if part.isspace() else "text"
                spans.append(Span(part, kind, differs, ", ".join(odd[:5])))
    return spans


def _code(character: str) -> str:
    return f"U+{ord(character):04X}"


def _name(character: str) -> str:
    return f"{_code(character)} {unicodedata.name(character, '')}".strip()
