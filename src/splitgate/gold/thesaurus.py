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
_NAMES = {"Name", "Surn", "Patr"}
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
    preposition
        The one that gave it its role, or that its case stands for.
    """

    text: str
    lemmas: frozenset[str]
    value: Value | None = None
    role: str = ""
    preposition: str = ""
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

    def acts_like(self, other: Word, objects: Sequence[Word]) -> bool:
        """Whether the two are one action on these: "raise" is "create" only for paperwork."""
        shared = self.senses("actions") & other.senses("actions")
        for lemma in (self.lemmas | other.lemmas) & _ambiguous().keys():
            kinds = _ambiguous()[lemma].items()
            meant = (verb for verb, kind in kinds if any(word.is_a(kind) for word in objects))
            shared &= frozenset[int]().union(*(_index("actions")[verb] for verb in meant))
        return bool(shared) or not self.lemmas.isdisjoint(other.lemmas)

    def is_governed_like(self, other: Word) -> bool:
        """Whether one's preposition can stand for the other's, if both have one."""
        both = {self.preposition, other.preposition}
        return "" in both or len(both) == 1 or any(both <= own for own in _interchangeable())

    @property
    def is_known(self) -> bool:
        """Whether the thesaurus has it, and so it is no proper name."""
        listed = any(map(self.is_a, ("people", "paperwork", "quantities", "things")))
        return listed or bool(self.senses("synonyms") or self.senses("actions"))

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
        if (first := _readings(word)[0]).tag.grammemes & _NAMES:
            # "Иванова" may be a woman, and so is no form of "Иванов".
            genders = {reading.tag.gender for reading in _morphology().parse(word)} - {None}
            return frozenset([f"{first.normal_form} {min(genders)}" if len(genders) == 1 else word])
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
def _ambiguous() -> dict[str, dict[str, str]]:
    """For a verb with several senses: a verb of each, and the kind of object that it takes."""
    return {
        entry: {_entries(verb)[0]: kind for verb, kind in senses.items()}
        for file in _files()
        for verbs, senses in file["ambiguous"].items()
        for entry in _entries(verbs)
    }


@cache
def _interchangeable() -> list[set[str]]:
    return [{*group.split(", ")} for group in groups("interchangeable")]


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
        of_the_verb = verbs and place == 1 and item in ("for", "about", "against")
        if isinstance(item, Word):
            words.append(replace(item, role=role, preposition=preposition))
        elif isinstance(item, Value):
            text = str(item)
            words.append(Word(text, frozenset([text]), item, role, preposition, noun=False))
        elif item == "s" and words:
            words[-1] = replace(words[-1], owner=True)
        elif item in _roles() and following and following not in _roles() and not of_the_verb:
            preposition = _preposition(item, following, words[0] if verbs and words else None)
            role = _roles().get(preposition, _roles()[item])
        elif not _is_unspoken(item, following):
            parse = _russian if _readings(item) else _english
            words.append(parse(Word(item, _lemmas(item), None, role, preposition), previous))
    return tuple(words) or tuple(word_of(str(token)) for token in tokens)


def _preposition(word: str, following: Token | Word, verb: Word | None) -> str:
    """To enter it into a book is to enter it in one. In Russian, the case tells which."""
    cases = {reading.tag.case for reading in _readings(following)} if type(following) is str else ()
    if word in ("в", "во", "на") and "accs" in cases and {"loct", "loc2"}.isdisjoint(cases):
        word = "into"
    return "in" if word in ("into", "onto") and verb and verb.is_a("placing") else word


def _is_unspoken(word: str, following: Token | Word | None) -> bool:
    if word == "a":  # "Form A" is not "Form"
        return following is not None
    auxiliary = word == "do" and following is not None and following == "not"
    forms = {word, *(reading.normal_form for reading in _readings(word)[:1])}
    return auxiliary or not _spelled("unspoken").isdisjoint(forms)


def _english(word: Word, previous: object) -> Word:
    after_article = previous in ("a", "an", "the")
    passive = previous in ("is", "are", "was", "were", "been") and not word.text.endswith("ing")
    active = previous and not after_article and word.text.endswith("s") and word.senses("actions")
    voice = "passive" if passive else "active" if active else ""
    return replace(word, after_article=after_article, voice=voice)


def _russian(word: Word, previous: object) -> Word:
    tags = [reading.tag for reading in _readings(word.text)]
    cases = {str(tag.case) for tag in tags}
    role = word.role or (_CASES.get(min(cases), "") if len(cases) == 1 else "")
    if word.preposition in ("с", "со") and "gent" in cases and "ablt" not in cases:
        role = "from"
    elif (
        not role and "gent" in cases and any(r.tag.POS == "NOUN" for r in _readings(str(previous)))
    ):
        role = "of"
    active = {"VERB", "tran", "sing"} in tags[0]
    voice = "passive" if tags[0].POS == "PRTS" else "active" if active else ""
    preposition = word.preposition or (role if role in ("to", "by") else "")
    noun = any(tag.POS == "NOUN" for tag in tags)
    return replace(word, role=role, preposition=preposition, noun=noun, voice=voice)
