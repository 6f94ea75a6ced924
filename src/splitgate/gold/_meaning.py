"""Read a short text in any shipped language as its stems, and whether it is negated."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache

import snowballstemmer

from splitgate.gold._amounts import AT_MOST, COMPARISONS, settle_amounts
from splitgate.gold._languages import language_file, language_of, listed, vocabulary
from splitgate.keys._normalize import normalizer

_normalize = normalizer(("invisible", "nfkc", "casefold", "whitespace"))
_NOT = re.compile(r"(?:ca|wo)?n['’]t\b|\bout of\b|!=|≠|<>|!(?=\w)")
_THOUSANDS = re.compile(r"(?<=\d)[ ,](?=\d{3}\b)")
_TOKEN = re.compile(r"\d+(?:[.,]\d+)?|[^\W\d_]+|[<>≤≥%]")
_SHORTEST_ROOT = 3  # else "into" would be the negation of "to"


@cache
def listed_stems(*kinds: str) -> frozenset[str]:
    return frozenset(_stem(word) for kind in kinds for word in listed(kind))


@lru_cache(maxsize=2**14)
def fold(text: str) -> str:
    return _normalize(text).replace("ё", "е")


@lru_cache(maxsize=2**16)
def _stem(word: str) -> str:
    # A stemmer keeps state, so threads cannot share one.
    stemmer = snowballstemmer.stemmer(language_file(language_of(word))["stemmer"])
    return str(stemmer.stemWord(word))


@dataclass(frozen=True)
class Meaning:
    words: tuple[str, ...]
    stems: tuple[str, ...]
    negated: bool

    @classmethod
    def of(cls, words: Sequence[str], negations: int) -> Meaning:
        return cls(tuple(words), tuple(map(_stem, words)), bool(negations % 2))

    def beside(self, other: Meaning) -> Meaning:
        """With "invalid" read as "not valid", if the other text has "valid"."""

        prefixes = listed("negating_prefixes")
        if not any(word.startswith(prefixes) for word in self.words):
            return self

        def root(word: str) -> str:
            roots = (word.removeprefix(prefix) for prefix in ("", *prefixes))
            shared = (r for r in roots if len(r) >= _SHORTEST_ROOT and _stem(r) in other.stems)
            return next(shared, word)

        roots = list(map(root, self.words))
        return Meaning.of(roots, self.negated + sum(map(str.__ne__, roots, self.words)))

    @property
    def amounts(self) -> set[str]:
        return {stem for stem in self.stems if stem[0].isdigit() or stem in COMPARISONS}

    @property
    def sides(self) -> tuple[set[str], set[str]]:
        """What stands before its comparison, and what stands after it."""
        place = next((n for n, stem in enumerate(self.stems) if stem in COMPARISONS), 0)
        return set(self.stems[:place]), set(self.stems[place + 1 :])

    @property
    def neutral(self) -> Meaning:
        """With one word for every outcome, so that "approved" is the opposite of "rejected"."""
        outcomes = listed_stems("success", "failure")
        return replace(self, stems=tuple("***" if s in outcomes else s for s in self.stems))


def tokens_of(text: str) -> list[str]:
    plain = re.sub(rf"\b({'|'.join(listed('limits'))})\b", AT_MOST, fold(text))
    plain = plain.replace("<=", AT_MOST).replace(">=", "≥")
    return settle_amounts(_TOKEN.findall(_THOUSANDS.sub("", _NOT.sub(" not ", plain))))


@lru_cache(maxsize=2**14)
def meaning_of(text: str) -> Meaning:
    tokens = tokens_of(text)
    kept = [token for token in tokens if token not in vocabulary("negation")]
    content = [token for token in kept if token not in vocabulary("filler")]
    if len(kept) > 1 and kept[-1] == "a":  # "Form A" is not "Form"
        content.append("a")
    failures = sum(_stem(word) in listed_stems("failure") for word in content)
    return Meaning.of(content or kept, len(tokens) - len(kept) + failures)


def meanings_of(one: str, other: str) -> tuple[Meaning, Meaning]:
    first, second = meaning_of(one), meaning_of(other)
    return first.beside(second), second.beside(first)
