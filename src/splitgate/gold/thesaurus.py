"""The words of a short text: their dictionary forms, their senses and their parts in it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

from splitgate.gold.languages import LANGUAGES, language_file, language_of, stem, vocabulary
from splitgate.gold.values import Token, Value
from splitgate.gold.wording import tokens_of

Aliases = tuple[tuple[str, str], ...]  # each alias, with the text that it stands for
Phrase = tuple[Token, ...]

_LIKELY = 0.1  # of the likeliest reading of a Russian word
_CASES = {"datv": "to", "ablt": "by", "gent": "of"}
# A stemmer would make a recruiter a recruit, and an accountant an account.
_PERSON = re.compile(r"(.{3,}(?:er|or|ant|ee|ist))(?:s|r?ed|r?ing|(?<=ee)d)?")


@dataclass(frozen=True)
class Word:
    """A word, a verb with its particle, or a value.

    Attributes
    ----------
    lemmas
        The dictionary forms that it can have. For English, its stem.
    role
        What its preposition or case makes of it: a key of `roles` in the thesaurus, or "".
    """

    text: str
    lemmas: frozenset[str]
    value: Value | None = None
    role: str = ""
    noun: bool = True
    owner: bool = False  # as in "customer's"
    after_article: bool = False
    voice: str = ""  # "active" or "passive", where a verb's form shows it

    def is_a(self, kind: str) -> bool:
        return not self.lemmas.isdisjoint(_listed(kind))

    def senses(self, table: str) -> frozenset[int]:
        """The groups that it is in, among the "synonyms", "actions" or "families"."""
        return _senses(self.lemmas, table)

    def means(self, other: Word, table: str = "") -> bool:
        """Whether the two are one word or share a sense: in `table`, or else as any word."""
        tables = [table] if table else ["synonyms", "actions"]
        shared = any(self.senses(name) & other.senses(name) for name in tables)
        return shared or not self.lemmas.isdisjoint(other.lemmas)

    @property
    def is_participle(self) -> bool:
        return self.voice == "passive" or self.text.partition(" ")[0].endswith("ed")

    def contradicts(self, other: Word) -> bool:
        return any(self.lemmas & _contraries().get(lemma, set()) for lemma in other.lemmas)

    @property
    def is_negation(self) -> bool:
        return self.text in vocabulary("negation")


def word_of(text: str) -> Word:
    return Word(text, _lemmas(text))


def _files() -> list[Any]:
    return [language_file(f"thesaurus.{language}") for language in LANGUAGES]


@cache
def _morphology() -> Any:
    import pymorphy3

    return pymorphy3.MorphAnalyzer()


@lru_cache(maxsize=2**16)
def _readings(word: str) -> list[Any]:
    found = _morphology().parse(word) if language_of(word) == "ru" else []
    return [reading for reading in found if reading.score >= _LIKELY * found[0].score]


@lru_cache(maxsize=2**16)
def _lemmas(word: str) -> frozenset[str]:
    if language_of(word) == "ru":
        forms = (reading.normal_form.replace("ё", "е") for reading in _readings(word))
        return frozenset(map(_entry, (word, *forms)))
    return frozenset([_entry(word)])


@lru_cache(maxsize=2**16)
def _entry(word: str) -> str:
    """The key of a word that is in its dictionary form, if Russian."""
    if language_of(word) == "ru":
        return re.sub("(?<=т[ьи])с[яь]$", "", word)
    person = _PERSON.fullmatch(word)
    return person[1] if person else stem(word)


def _entries(listing: str) -> list[str]:
    phrases = (p.split() if " " not in p else tokens_of(p) for p in listing.split(", "))
    return [" ".join(_entry(str(token)) for token in phrase) for phrase in phrases]


@cache
def _listed(kind: str) -> frozenset[str]:
    return frozenset(entry for file in _files() for entry in _entries(file[kind]))


@cache
def _spelled(kind: str) -> frozenset[str]:
    return frozenset(word for file in _files() for word in file[kind].split(", "))


def groups(table: str) -> list[str]:
    """The groups of words in one table, each as a listing with commas."""
    lines = [line for file in _files() for line in file[table.replace("families", "actions")]]
    if table == "families":
        return [line.replace(" | ", ", ") for line in lines]
    return [group for line in lines for group in line.split(" | ")]


@cache
def _index(table: str) -> dict[str, set[int]]:
    index: dict[str, set[int]] = {}
    for number, group in enumerate(groups(table)):
        for entry in _entries(group):
            index.setdefault(entry, set()).add(number)
    return index


@lru_cache(maxsize=2**16)
def _senses(lemmas: frozenset[str], table: str) -> frozenset[int]:
    return frozenset(sense for lemma in lemmas for sense in _index(table).get(lemma, ()))


@cache
def _contraries() -> dict[str, set[str]]:
    tables = (file["contraries"] for file in _files())
    return {_entry(word): set(_entries(others)) for t in tables for word, others in t.items()}


@cache
def _roles() -> dict[str, str]:
    tables = (file["roles"] for file in _files())
    return {word: role for t in tables for role, words in t.items() for word in words.split(", ")}


@lru_cache(maxsize=16)
def _rewrites(aliases: Aliases) -> list[tuple[Phrase, Phrase]]:
    """Longest first. A name stands for itself, or "manager" would be found in "store manager"."""
    tables = (file["aliases"] for file in _files())
    usual = [(alias, name) for t in tables for name in t for alias in t[name].split(", ")]
    pairs = [(prior, prior) for prior in _roles() if " " in prior] + [*aliases, *usual]
    pairs += [(name, name) for _, name in pairs]
    phrases = [(tokens_of(alias), tokens_of(name)) for alias, name in pairs]
    return sorted((pair for pair in phrases if pair[0]), key=lambda pair: -len(pair[0]))


def _is_form_of(token: Token, other: Token) -> bool:
    if isinstance(token, str) and isinstance(other, str) and min(len(token), len(other)) > 2:
        return not _lemmas(token).isdisjoint(_lemmas(other))
    return token == other


def _rewritten(tokens: Phrase, aliases: Aliases) -> Iterator[Token]:
    at = 0
    while at < len(tokens):
        found, name = next(
            (
                (alias, name)
                for alias, name in _rewrites(aliases)
                if len(alias) <= len(tokens) - at
                and all(map(_is_form_of, tokens[at : at + len(alias)], alias))
            ),
            (tokens[at : at + 1],) * 2,
        )
        joined = " ".join(map(str, name))
        yield from [joined] if joined in _roles() else name
        at += len(found)


def _with_particles(tokens: Sequence[Token]) -> Iterator[Token | Word]:
    """Make one word of "write off", and of the same in "write the item off"."""
    rest = list(tokens)
    while rest:
        token = rest.pop(0)
        apart = [
            place
            for place, later in enumerate(rest[:8])
            if later in _spelled("particles") and (later not in _roles() or place == len(rest) - 1)
        ]
        for place in [0, *apart] if rest and isinstance(token, str) else []:
            phrase = f"{_entry(str(token))} {_entry(str(rest[place]))}"
            if phrase in _index("actions"):
                yield Word(f"{token} {rest.pop(place)}", frozenset([phrase]))
                break
        else:
            yield token


@lru_cache(maxsize=2**14)
def words_of(text: str, aliases: Aliases = (), *, verbs: bool = True) -> tuple[Word, ...]:
    """The words that carry meaning. Without `verbs`, the text is the name of a thing."""
    tokens = list(_rewritten(tokens_of(text), aliases))
    items: list[Token | Word] = list(_with_particles(tokens)) if verbs else [*tokens]
    words: list[Word] = []
    role = preposition = ""
    for place, item in enumerate(items):
        previous = items[place - 1] if place else None
        following = items[place + 1] if place + 1 < len(items) else None
        # To pay for someone is not to pay them.
        of_the_verb = verbs and place == 1 and item == "for"
        if isinstance(item, Word):
            words.append(replace(item, role=role))
        elif isinstance(item, Value):
            words.append(Word(str(item), frozenset([str(item)]), item, role, noun=False))
        elif item == "s" and words:
            words[-1] = replace(words[-1], owner=True)
        elif item in _roles() and following and following not in _roles() and not of_the_verb:
            role, preposition = _roles()[item], item
        elif not _is_unspoken(item, following):
            parse = _russian if _readings(item) else _english
            words.append(parse(Word(item, _lemmas(item), role=role), previous, preposition))
    return tuple(words) or tuple(word_of(str(token)) for token in tokens)


def _is_unspoken(word: str, following: Token | Word | None) -> bool:
    if word == "a":  # "Form A" is not "Form"
        return following is not None
    auxiliary = word == "do" and following is not None and following == "not"
    forms = {word, *(reading.normal_form for reading in _readings(word)[:1])}
    return auxiliary or not _spelled("unspoken").isdisjoint(forms)


def _english(word: Word, previous: object, _: str) -> Word:
    after_article = previous in ("a", "an", "the")
    passive = previous in ("is", "are", "was", "were", "been") and not word.text.endswith("ing")
    active = previous and not after_article and word.text.endswith("s") and word.senses("actions")
    voice = "passive" if passive else "active" if active else ""
    return replace(word, after_article=after_article, voice=voice)


def _russian(word: Word, previous: object, preposition: str) -> Word:
    tags = [reading.tag for reading in _readings(word.text)]
    cases = {str(tag.case) for tag in tags}
    role = word.role or (_CASES.get(min(cases), "") if len(cases) == 1 else "")
    if preposition in ("с", "со") and "gent" in cases and "ablt" not in cases:
        role = "from"
    elif (
        not role and "gent" in cases and any(r.tag.POS == "NOUN" for r in _readings(str(previous)))
    ):
        role = "of"
    active = {"VERB", "tran", "sing"} in tags[0]
    voice = "passive" if tags[0].POS == "PRTS" else "active" if active else ""
    return replace(word, role=role, noun=any(tag.POS == "NOUN" for tag in tags), voice=voice)
