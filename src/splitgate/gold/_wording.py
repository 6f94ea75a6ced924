"""Compare short texts in any shipped language, without taking "not done" for "done"."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import snowballstemmer

from splitgate._policy import DEFAULT_STEPS
from splitgate.gold._languages import LANGUAGES, language_file, language_of
from splitgate.keys._normalize import normalizer

_normalize = normalizer(("invisible", *DEFAULT_STEPS))
_NOT = re.compile(r"(?:ca)?n['’]t\b|\bout of\b|!=|≠|<>|!(?=\w)")
_THOUSANDS = re.compile(r"(?<=\d)[ ,](?=\d{3}\b)")
_TOKEN = re.compile(r"\d+(?:[.,]\d+)?|[^\W\d_]+|[<>]")
_SHORTEST_ROOT = 3  # else "into" would be the negation of "to"
_ALIKE = 0.75  # of two texts without their negations, for one to be the other's opposite


@cache
def _listed(kind: str) -> tuple[str, ...]:
    lists = (language_file(language)["words"][kind] for language in LANGUAGES)
    return tuple(w for words in lists for w in (words.split() if type(words) is str else words))


@cache
def vocabulary(kind: str) -> frozenset[str]:
    return frozenset(_listed(kind))


@cache
def _failures() -> frozenset[str]:
    return frozenset(map(_stem, _listed("failure")))


@cache
def _synonyms() -> dict[str, str]:
    tables = (language_file(language)["words"]["same"] for language in LANGUAGES)
    return {w: usual for table in tables for usual, words in table.items() for w in words.split()}


def fold(text: str) -> str:
    return _normalize(text).replace("ё", "е")


@lru_cache(maxsize=2**16)
def _stem(word: str) -> str:
    word = _synonyms().get(word, word)
    # A stemmer keeps state, so threads cannot share one.
    stemmer = snowballstemmer.stemmer(language_file(language_of(word))["stemmer"])
    return str(stemmer.stemWord(word))


@dataclass(frozen=True)
class _Meaning:
    words: tuple[str, ...]
    stems: tuple[str, ...]
    negated: bool

    @classmethod
    def of(cls, words: Sequence[str], negations: int) -> _Meaning:
        return cls(tuple(words), tuple(map(_stem, words)), bool(negations % 2))

    def beside(self, other: _Meaning) -> _Meaning:
        """With "invalid" read as "not valid", if the other text has "valid"."""

        def root(word: str) -> str:
            roots = (word.removeprefix(prefix) for prefix in ("", *_listed("negating_prefixes")))
            shared = (r for r in roots if len(r) >= _SHORTEST_ROOT and _stem(r) in other.stems)
            return next(shared, word)

        roots = list(map(root, self.words))
        return _Meaning.of(roots, self.negated + sum(map(str.__ne__, roots, self.words)))

    @property
    def amounts(self) -> set[str]:
        return {stem for stem in self.stems if stem[0].isdigit() or stem in "<>"}


@lru_cache(maxsize=2**14)
def _meaning(text: str) -> _Meaning:
    plain = re.sub(rf"\b({'|'.join(_listed('limits'))})\b", " ", fold(text))
    tokens = _TOKEN.findall(_THOUSANDS.sub("", _NOT.sub(" not ", plain)))
    kept = [token for token in tokens if token not in vocabulary("negation")]
    content = [token for token in kept if token not in vocabulary("filler")]
    if len(kept) > 1 and kept[-1] == "a":  # "Form A" is not "Form"
        content.append("a")
    failures = sum(_stem(word) in _failures() for word in content)
    return _Meaning.of(content or kept, len(tokens) - len(kept) + failures)


def _meanings(one: str, other: str) -> tuple[_Meaning, _Meaning]:
    first, second = _meaning(one), _meaning(other)
    return first.beside(second), second.beside(first)


@lru_cache(maxsize=2**14)
def _trigrams(stems: tuple[str, ...]) -> frozenset[str]:
    return frozenset(f" {stem} "[start : start + 3] for stem in stems for start in range(len(stem)))


def _dice(one: _Meaning, other: _Meaning) -> float:
    first, second = _trigrams(one.stems), _trigrams(other.stems)
    return 2 * len(first & second) / (len(first) + len(second)) if first and second else 0.0


def similarity(one: str | None, other: str | None) -> float:
    """The Dice coefficient of the character trigrams of the stems, from 0 to 1."""
    if not one or not other:
        return 0.0
    return 1.0 if one == other else _dice(_meaning(one), _meaning(other))


def opposed(one: str | None, other: str | None) -> bool:
    """Whether the two say the same but for a negation."""
    if not one or not other or not similarity(one, other):
        return False
    first, second = _meanings(one, other)
    return first.negated != second.negated and _dice(first, second) >= _ALIKE


def states(text: str, value: str) -> bool:
    """Whether the words of `value` stand together in `text`, in any of their forms."""
    wanted, found = (" ".join(_meaning(words).stems) for words in (value, text))
    return bool(wanted) and f" {wanted} " in f" {found} "


def _agreement(one: str, other: str) -> float:
    """1 for the same words, less if one text only adds words to the other, else 0."""
    if fold(one) == fold(other):
        return 1.0
    first, second = _meanings(one, other)
    fewer, more = sorted((set(first.stems), set(second.stems)), key=len)
    if first.negated != second.negated or first.amounts != second.amounts or not fewer <= more:
        return 0.0
    return len(fewer) / len(more) if fewer and 2 * len(fewer) >= len(more) else 0.0


def means(given: str, wanted: str, rivals: Iterable[str] = ()) -> bool:
    """Whether `given` names `wanted`, and does not also name another of the card's values."""
    agreement = _agreement(given, wanted)
    if agreement in (0, 1):
        return bool(agreement)
    return not any(
        _agreement(given, rival) >= agreement
        or (states(given, rival) and not states(wanted, rival))
        for rival in rivals
        if _agreement(rival, wanted) < 1
    )
