"""Whether an answer's value is the reference's: as a date or a number, or else as text."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Hashable, Iterable, Iterator
from functools import cache, lru_cache

from splitgate.gold.agreement import Verdict
from splitgate.gold.languages import LANGUAGES, fold, language_file, vocabulary
from splitgate.gold.records.fields import Scalar, shown
from splitgate.gold.scorer import Pair, Scorer
from splitgate.gold.values import Value, parse_value
from splitgate.keys.normalize import normalizer

KIND = "field"

_LONGEST_VALUE = 120
_READ_SIGNS = frozenset(".,:/'’-−–+()%<>≤≥=≈~°⁄")
_LOOSE_DASH = re.compile(r"^\D*[-−–]\s|\d\s*[-−–]\s*$")


@lru_cache(maxsize=2**14, typed=True)
def value_of(given: Scalar) -> Value | None:
    """None also if the parser would pass over a sign that may matter, as in ±5 or 500-."""
    if not isinstance(given, str):
        return parse_value(given)
    if len(given) > _LONGEST_VALUE or _LOOSE_DASH.search(given):
        return None
    signs = {kind for c in set(given) - _READ_SIGNS if (kind := unicodedata.category(c))[0] in "PS"}
    value = None if signs - {"Sc"} else parse_value(given)
    return None if signs and value and value.kind != "money" else value


def readings(value: Value | None) -> set[Hashable]:
    """Values that are not sure to differ have one of these in common."""
    return {one for one in (value.amount, value.alternative) if one is not None} if value else set()


@cache
def _blanks() -> frozenset[str]:
    lists = (language_file(f"records.{language}")["blanks"] for language in LANGUAGES)
    return frozenset(word for words in lists for word in ("", *words))


def is_blank(value: Scalar) -> bool:
    """Whether a text only says that it has no value."""
    return isinstance(value, str) and fold(value).strip(" .?-–—[]") in _blanks()


def _flag(value: Scalar) -> bool | None:
    word = fold(shown(value))
    return word in vocabulary("affirmative") or (False if word in vocabulary("negative") else None)


def pair_of(reference: Scalar, answer: Scalar) -> Pair:
    return Pair(KIND, shown(reference), shown(answer))


class Comparer:
    def __init__(self, scorer: Scorer, steps: Iterable[str]) -> None:
        self.scorer, self.normalize = scorer, cache(normalizer(steps))
        self.names = {self.normalize(a): self.normalize(name) for a, name in scorer.aliases}
        pairs = (pair for pair in scorer.settled if pair.kind == KIND)
        self.settled = {text for pair in pairs for text in (pair.reference, pair.answer)}

    def _text(self, value: Scalar) -> str:
        text = self.normalize(shown(value))
        return self.names.get(text, text)

    def verdict(self, reference: Scalar, answer: Scalar, *, as_text: bool = False) -> Verdict:
        if shown(reference) == shown(answer):
            return "same"
        if decided := self.scorer.decision(pair_of(reference, answer)):
            return decided
        same: bool | None = self._text(reference) == self._text(answer)
        aliased = same and self.normalize(shown(reference)) != self.normalize(shown(answer))
        if isinstance(reference, bool) or isinstance(answer, bool):
            same = same or _flag(reference) == _flag(answer)
        # Values come before text, since 5 mW and 5 MW differ only in case.
        elif not (as_text or aliased) and (one := value_of(reference)):
            same = one.agrees(other) if (other := value_of(answer)) else same
        return "undecided" if same is None else "same" if same else "different"

    def keys(self, value: Scalar) -> Iterator[Hashable]:
        """Values that are not sure to differ share one of these, which spares comparing all."""
        yield self._text(value)
        yield from readings(value_of(value))
        if (flag := _flag(value)) is not None:
            yield "flag", flag
        if self.settled and pair_of(value, value).key.answer in self.settled:
            yield ("settled",)
