"""How alike two short texts look, and whether one negates or states the other."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache

from splitgate.gold.languages import fold, listed, spellings, stem, vocabulary
from splitgate.gold.values import NEGATED, Token, Value, read

SHORTEST_ROOT = 3  # else "into" would be the negation of "to"

_NOT = re.compile(r"(?:ca|wo)?n['’]t\b|\bout of\b|!=|≠|<>|!(?=\w)", re.IGNORECASE)
_JOINT = re.compile(r"(?<=[^\W\d])[ -](?=[^\W\d])")


@cache
def listed_stems(*kinds: str) -> frozenset[str]:
    return frozenset(stem(word) for kind in kinds for word in listed(kind))


@dataclass(frozen=True)
class Meaning:
    words: tuple[str, ...]
    stems: tuple[str, ...]
    negated: bool

    @classmethod
    def of(cls, words: Sequence[str], negations: int) -> Meaning:
        return cls(tuple(words), tuple(map(stem, words)), bool(negations % 2))

    def beside(self, other: Meaning) -> Meaning:
        """The meaning with "invalid" read as "not valid", if the other text has "valid"."""

        prefixes = listed("negating_prefixes")
        if not any(word.startswith(prefixes) for word in self.words):
            return self

        def root(word: str) -> str:
            roots = (word.removeprefix(prefix) for prefix in ("", *prefixes))
            shared = (r for r in roots if len(r) >= SHORTEST_ROOT and stem(r) in other.stems)
            return next(shared, word)

        roots = list(map(root, self.words))
        return Meaning.of(roots, self.negated + sum(map(str.__ne__, roots, self.words)))

    @property
    def amounts(self) -> set[str]:
        return {s for s in self.stems if s.lstrip("-")[:1].isdigit() or s in NEGATED}

    @property
    def neutral(self) -> Meaning:
        """The meaning with one word for every outcome, so "approved" opposes "rejected"."""
        outcomes = listed_stems("success", "failure")
        return replace(self, stems=tuple("***" if s in outcomes else s for s in self.stems))


def tokens_of(text: str) -> tuple[Token, ...]:
    joined = re.sub("&&?", " and ", text).replace("||", " or ")
    return read(_NOT.sub(" not ", joined))


def run_together(text: str) -> str:
    """The same for "web shop" and "Webshop"."""
    return _JOINT.sub("", fold(text))


def _spelled(token: Token) -> list[str]:
    if not isinstance(token, Value):
        return [token]
    return list(filter(None, (token.as_deadline().relation, str(replace(token, relation="")))))


@lru_cache(maxsize=2**14)
def meaning_of(text: str) -> Meaning:
    tokens = [word for token in tokens_of(text) for word in _spelled(token)]
    kept = [token for token in tokens if token not in vocabulary("negation")]
    content = [token for token in kept if token not in vocabulary("filler")]
    if len(kept) > 1 and kept[-1] == "a":  # "Form A" is not "Form"
        content.append("a")
    failures = sum(stem(word) in listed_stems("failure") for word in content)
    return Meaning.of(content or kept, len(tokens) - len(kept) + failures)


def meanings_of(one: str, other: str) -> tuple[Meaning, Meaning]:
    first, second = meaning_of(one), meaning_of(other)
    return first.beside(second), second.beside(first)


@lru_cache(maxsize=2**14)
def _trigrams(stems: tuple[str, ...]) -> frozenset[str]:
    return frozenset(f" {s} "[start : start + 3] for s in stems for start in range(len(s)))


def _dice(one: Meaning, other: Meaning) -> float:
    first, second = _trigrams(one.stems), _trigrams(other.stems)
    return 2 * len(first & second) / (len(first) + len(second)) if first and second else 0.0


def similarity(one: str | None, other: str | None) -> float:
    """The Dice coefficient of the character trigrams of the stems, from 0 to 1."""
    if not one or not other:
        return 0.0
    return 1.0 if one == other else _dice(meaning_of(one), meaning_of(other))


def opposed(one: str | None, other: str | None, alike: float = 0.75) -> bool:
    """Whether only one of the two is negated, and the rest is at least this `alike`."""
    if not one or not other:
        return False
    first, second = meanings_of(one, other)
    if first.negated == second.negated:
        return False
    return max(_dice(first, second), _dice(first.neutral, second.neutral)) >= alike


def mentions_failure(task: str | None) -> bool:
    """Whether a word after the verb tells of a failure, as in "Request the missing papers"."""
    return not listed_stems("failure").isdisjoint(meaning_of(task or "").stems[1:])


def polarity(text: str | None, others: Iterable[str | None] = (), alike: float = 0) -> int:
    """-1 if it is negated, 1 if one of `others` is its negation, else 0."""
    for other in others:
        if text and other and opposed(text, other, alike):
            return -1 if meanings_of(text, other)[0].negated else 1
    return -meaning_of(text or "").negated


def echoes(text: str, value: str) -> bool:
    """Whether `text` has all the words of `value`, in any order, and is negated if it is."""
    found, wanted = meanings_of(text, value)
    same = found.negated == wanted.negated
    return same and bool(wanted.stems) and set(wanted.stems) <= set(found.stems)


def is_placeholder(text: str | None) -> bool:
    """Whether a value only says that there is none, as "not stated" and "no deadline" do."""
    bare = re.sub(r"(?<=\w) \(.*", "", fold(text or "")).strip(" .?-–—()[]<>")
    return not bare or bool(re.fullmatch("|".join((*listed("unknown"), *listed("absent"))), bare))


def numbers(text: str) -> set[str]:
    """The amounts in a text, without their units and comparisons."""
    values = (token for token in tokens_of(text) if isinstance(token, Value))
    return {str(replace(value, relation="", unit="")) for value in values}


def alternatives(text: str) -> list[str]:
    """The values in "A or B", "A and B", "A / B" and "A, B"."""
    joints = "|".join(spellings("joining"))
    return [part for part in re.split(rf"[/;()]|, | (?:{joints}) ", text) if part.strip()] or [text]


def states(text: str, value: str) -> bool:
    """Whether the words of `value` stand together in `text`, in any of their forms."""
    wanted, found = (" ".join(meaning_of(words).stems) for words in (value, text))
    return bool(wanted) and f" {wanted} " in f" {found} "


def overlaps(one: str, other: str) -> bool:
    """Whether one only adds a few words to the other, so that a reader could mix them up."""
    first, second = meanings_of(one, other)
    fewer, more = sorted((set(first.stems), set(second.stems)), key=len)
    alike = first.negated == second.negated and first.amounts == second.amounts
    within = bool(fewer) and fewer <= more and 2 * len(fewer) >= len(more)
    return (alike and within) or run_together(one) == run_together(other)
