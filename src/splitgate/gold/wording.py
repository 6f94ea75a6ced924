"""Compare short texts in any shipped language, without taking "not done" for "done"."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import groupby

import snowballstemmer

from splitgate.gold.languages import language_file, language_of, listed, spellings, vocabulary
from splitgate.keys.normalize import normalizer

AT_MOST = "≤"
COMPARISONS = {"<": "≥", ">": "≤", "≤": ">", "≥": "<"}  # each with its negation
_OR_EQUAL = {"<": "≤", ">": "≥"}

_normalize = normalizer(("invisible", "nfkc", "casefold", "whitespace"))
_NOT = re.compile(r"(?:ca|wo)?n['’]t\b|\bout of\b|!=|≠|<>|!(?=\w)")
_THOUSANDS = re.compile(r"(?<=\d)[ ,](?=\d{3}\b)")
_TOKEN = re.compile(r"\d+(?:[.,]\d+)?|[^\W\d_]+|[<>≤≥%]")
_SHORTEST_ROOT = 3  # else "into" would be the negation of "to"

_JOINT = re.compile(r"(?<=[^\W\d])[ -](?=[^\W\d])")


@cache
def _factors(kind: str) -> dict[str, float]:
    return {word: float(factor) for word, factor in spellings(kind).items()}


def _number(token: str) -> float | None:
    return float(token.replace(",", ".")) if token[:1].isdecimal() else None


def _normalize_amounts(tokens: list[str]) -> list[str]:
    """Numbers in digits, a duration in minutes, and a comparison as its sign."""
    spelled = _numbers(tokens)
    counted = any(_number(token) is not None for token in spelled)
    spelled = _durations(_comparisons(spelled) if counted else spelled)
    # A deadline is an upper limit whether or not it says so, and "up to the manager" is no limit.
    unsaid = ("<", AT_MOST) if "minute" in spelled else () if counted else (AT_MOST,)
    return [token for token in spelled if token not in unsaid]


def _numbers(words: list[str]) -> list[str]:
    spelled: list[str] = []
    for before, word in zip(["", *words], words, strict=False):
        token = spellings("same").get(word, word)
        last, number = _number(spelled[-1]) if spelled else None, _number(token)
        if last and word in _factors("multiples"):  # "5 thousand"
            spelled[-1] = f"{last * _factors('multiples')[word]:.15g}"
        elif last and number and before.isalpha() and word.isalpha() and _continues(last, number):
            spelled[-1] = f"{last + number:.15g}"
        else:
            spelled.append(token)
    return spelled


def _continues(first: float, second: float) -> bool:
    """Whether a number goes on from the last, as "four" does from "twenty"."""
    return any(first % place == 0 and 1 <= second < place for place in (10, 100, 1000))


def _comparisons(tokens: list[str]) -> list[str]:
    spelled: list[str] = []
    for token in tokens:
        last = spelled[-1] if spelled else ""
        if token in COMPARISONS and last in vocabulary("negation"):  # "not over 5"
            spelled[-1] = COMPARISONS[token]
        elif token in _OR_EQUAL and _is_joined(spelled, tokens):  # "5 or more"
            spelled[-1] = _OR_EQUAL[token]
        elif token == "=" and (sign := _open_sign(spelled)) is not None:  # "over or equal to 5"
            spelled[sign:] = [_OR_EQUAL[spelled[sign]]]
        else:
            spelled.append(token)
    return spelled


def _is_joined(spelled: list[str], tokens: list[str]) -> bool:
    """Whether `spelled` ends with "or", and every number stands before that."""
    before, all_told = (sum(_number(t) is not None for t in some) for some in (spelled, tokens))
    return before == all_told and spelled[-1] in spellings("joining")


def _open_sign(spelled: list[str]) -> int | None:
    """The place of the "<" or ">" that `spelled` ends with, filler aside."""
    places = [n for n, token in enumerate(spelled) if token not in vocabulary("filler")]
    return places[-1] if places and spelled[places[-1]] in _OR_EQUAL else None


def _durations(tokens: list[str]) -> list[str]:
    units = _factors("minutes")
    content = [token for token in tokens if token not in vocabulary("filler")]
    if len(content) == 1 and len(content[0]) > 1 and content[0] in units:
        tokens = ["1", *content]
    spelled: list[str] = []
    for token, following in zip(tokens, [*tokens[1:], ""], strict=False):
        if token in ("a", "an") and following in units:
            if spelled and _number(spelled[-1]):  # "half an hour"
                continue
            token = "1"
        if token not in units or not _add_duration(spelled, units[token]):
            spelled.append(token)
    return spelled


def _add_duration(spelled: list[str], unit: float) -> bool:
    """Turn the number that `spelled` ends with, as in "2" or "2 working", into minutes."""
    between = spelled[-1:] if spelled and spelled[-1] in vocabulary("of_time") else []
    place = len(spelled) - len(between) - 1
    if place < 0 or (count := _number(spelled[place])) is None:
        return False
    minutes = count * unit
    end = place - (place > 0 and spellings("joining").get(spelled[place - 1]) == "and")
    if end >= 2 and spelled[end - 1] == "minute" and (more := _number(spelled[end - 2])):
        minutes, place = minutes + more, end - 2  # "1 hour and 30 minutes"
    spelled[place:] = [f"{min(minutes, 1e12):.0f}", "minute", *between]
    return True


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
        """The meaning with "invalid" read as "not valid", if the other text has "valid"."""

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
        """The meaning with one word for every outcome, so "approved" opposes "rejected"."""
        outcomes = listed_stems("success", "failure")
        return replace(self, stems=tuple("***" if s in outcomes else s for s in self.stems))


def tokens_of(text: str) -> list[str]:
    plain = re.sub(rf"\b({'|'.join(listed('limits'))})\b", AT_MOST, fold(text))
    plain = plain.replace("<=", AT_MOST).replace(">=", "≥")
    return _normalize_amounts(_TOKEN.findall(_THOUSANDS.sub("", _NOT.sub(" not ", plain))))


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
    """The numbers in a text, in digits, with a duration in minutes."""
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
    """Whether two texts swap their sides, as "stock < demand" and "demand < stock" do."""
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
