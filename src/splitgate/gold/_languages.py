"""The files that hold each language's templates, vocabulary and instruction."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args

from splitgate.spec._load import load_document

Language = Literal["en", "ru"]
LANGUAGES: tuple[Language, ...] = get_args(Language)


@cache
def language_file(name: str) -> Any:
    path = Path(__file__).parent / "languages" / f"{name}.yaml"
    return load_document(path, path.name)


def language_of(text: str) -> Language:
    cyrillic, latin = (len(re.findall(letter, text.lower())) for letter in ("[а-я]", "[a-z]"))
    return "ru" if cyrillic > latin else "en"
