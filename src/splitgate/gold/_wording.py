"""Compare short texts in any shipped language, without taking "not done" for "done"."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby

from splitgate.gold._amounts import COMPARISONS
from splitgate.gold._languages import listed, spellings
from splitgate.gold._meaning import Meaning, fold, listed_stems, meaning_of, meanings_of, tokens_of

_JOINT = re.compile(r"(?<=[^\W\d])[ -](?=[^\W\d])")


@lru_cache(maxsize=2**14)
def _trigrams(stems: tuple[str, ...]) -> frozenset[str]:
    return frozenset(f" {stem} "[start : start + 3] for stem in stems for start in range(len(stem)))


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
    """In digits, and a duration in minutes."""
    return {stem for stem in meaning_of(text).stems if stem[0].isdigit()}


def alternatives(text: str) -> list[str]:
    """The values in "A or B", "A and B", "A / B" and "A, B"."""
    joints = "|".join(spellings("joining"))
    return [part for part in re.split(rf"[/;()]|, | (?:{joints}) ", text) if part.strip()] or [text]


def states(text: str, value: str) -> bool:
    """Whether the words of `value` stand together in `text`, in any of their forms."""
    wanted, found = (" ".join(meaning_of(words).stems) for words in (value, text))
    return bool(wanted) and f" {wanted} " in f" {found} "


def _agreement(one: str, other: str) -> float:
    """1 for the same words, less if one text only adds words to the other, else 0."""
    if _JOINT.sub("", fold(one)) == _JOINT.sub("", fold(other)):  # "web shop" is "webshop"
        return 1.0
    first, second = meanings_of(one, other)
    fewer, more = sorted((set(first.stems), set(second.stems)), key=len)
    if first.negated != second.negated or first.amounts != second.amounts or not fewer <= more:
        return 0.0
    if not fewer or 2 * len(fewer) < len(more) or _crossed(first, second):
        return 0.0
    return len(fewer) / len(more) if _clauses_agree(one, other) else 0.0


def _crossed(one: Meaning, other: Meaning) -> bool:
    """As "stock < demand" and "demand < stock" are."""
    (left, right), (their_left, their_right) = one.sides, other.sides
    swapped = (left - right) & their_right and (right - left) & their_left
    return bool(swapped) and one.amounts <= COMPARISONS.keys() and bool(one.amounts)


def _clauses_agree(one: str, other: str) -> bool:
    """Else "not signed and not paid" would be "signed and paid", and "and" would be "or"."""
    (ours, our_joints), (theirs, their_joints) = _clauses(one), _clauses(other)
    if len(ours) < 2 or len(theirs) < 2:
        return True
    return our_joints == their_joints and all(any(_agreement(a, b) for b in theirs) for a in ours)


def _clauses(text: str) -> tuple[list[str], set[str | None]]:
    runs = [(joint, " ".join(run)) for joint, run in groupby(tokens_of(text), _joining)]
    return [words for joint, words in runs if not joint], {joint for joint, _ in runs}


def _joining(token: str) -> str | None:
    return spellings("joining").get(token)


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
