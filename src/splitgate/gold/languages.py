"""The files that hold each language's templates, vocabulary and instruction."""

from __future__ import annotations

import re
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal, get_args

import snowballstemmer

from splitgate.documents import load_document
from splitgate.keys.normalize import normalizer

Language = Literal["en", "ru"]
LANGUAGES: tuple[Language, ...] = get_args(Language)

_normalize = normalizer(("invisible", "nfkc", "casefold", "whitespace"))


@cache
def language_file(name: str) -> Any:
    path = Path(__file__).parent / "languages" / f"{name}.yaml"
    return load_document(path, path.name)


@cache
def listed(kind: str) -> tuple[str, ...]:
    """The words of one kind, in every language."""
    lists = (language_file(language)["words"][kind] for language in LANGUAGES)
    return tuple(w for words in lists for w in (words.split() if type(words) is str else words))


@cache
def vocabulary(kind: str) -> frozenset[str]:
    return frozenset(listed(kind))


@cache
def spellings(kind: str) -> dict[str, str]:
    """What each word in a table of one kind stands for, in every language."""
    tables = (language_file(language)["words"][kind] for language in LANGUAGES)
    return {w: usual for table in tables for usual, words in table.items() for w in words.split()}


def language_of(text: str) -> Language:
    cyrillic, latin = (len(re.findall(letter, text.lower())) for letter in ("[а-я]", "[a-z]"))
    return "ru" if cyrillic > latin else "en"


@lru_cache(maxsize=2**14)
def fold(text: str) -> str:
    return _normalize(text).replace("ё", "е")


@lru_cache(maxsize=2**16)
def stem(word: str) -> str:
    # A stemmer keeps state, so threads cannot share one.
    stemmer = snowballstemmer.stemmer(language_file(language_of(word))["stemmer"])
    return str(stemmer.stemWord(word))
