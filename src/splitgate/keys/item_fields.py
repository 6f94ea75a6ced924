"""What each field of a benchmark's items is: a question, options, an answer or metadata."""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pyarrow as pa

from splitgate.engine.arrays import as_arrow
from splitgate.keys.texts import Path, Texts
from splitgate.keys.tokens import UNSPACED_RANGES


class Role(IntEnum):
    QUESTION = 0
    OTHER = 1  # such as a passage, or whatever has a name that tells nothing
    OPTION = 2
    ANSWER = 3
    SYSTEM = 4
    METADATA = 5


def _names(text: str) -> frozenset[str]:
    """Of fields. A name's words are compared without a final s."""
    return frozenset(text.split())


_QUESTIONS = _names(
    "question query prompt problem instruction input text sentence premise hypothesi claim goal "
    "stem turn message conversation content ctx q"
)
_OPTIONS = _names("choice option ending distractor candidate alternative opa opb opc opd")
_ANSWERS = _names(
    "answer label target output response completion solution sol gold reference correct "
    "incorrect explanation rationale reasoning proof generation prediction reply alia aliase"
)
_METADATA = _names(
    "id idx index uid uuid guid qid key hash url uri link source src origin subject category "
    "categorie subcategory topic domain field subfield discipline task dataset subset split config "
    "type level difficulty grade language lang locale license licence copyright citation author "
    "annotator title date time timestamp year version file filename path repo tag meta metadata"
)
_SAMPLE = 100  # texts of each field
_HEAD = 400  # characters of each
_NAME_WORDS = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_ADDRESS = re.compile(r"([a-z0-9+]+://|www\.)\S+")
_CODE = re.compile(r"[\w./:#-]{0,40}\d|(?=.*\d)[0-9a-fA-F-]{16,64}", re.ASCII)
_UNSPACED = "".join(map("-".join, UNSPACED_RANGES))
_HAS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_WORD = re.compile(f"[{_UNSPACED}]{{1,2}}|[^\\s{_UNSPACED}]+")


@dataclass(frozen=True)
class _Sketch:
    """Of a sample of one field's texts."""

    words: float  # on average
    distinct: int
    variety: float  # the share of them that differ
    are_addresses: bool
    are_codes: bool
    are_questions: bool

    @classmethod
    def of(cls, texts: Texts, field: int) -> _Sketch:
        places = np.flatnonzero(texts.field == field)
        places = places[:: len(places) // _SAMPLE + 1]
        cells = texts.values.take(as_arrow(places)).cast(pa.large_binary()).to_pylist()
        sample = [text for cell in cells if (text := cell.decode(errors="replace").strip())]
        count = len(sample) or 1
        return cls(
            sum(_count_words(text[:_HEAD]) for text in sample) / count,
            len(set(sample)),
            len(set(sample)) / count,
            2 * sum(bool(_ADDRESS.fullmatch(text)) for text in sample) > count,
            2 * sum(bool(_CODE.fullmatch(text[:_HEAD])) for text in sample) > count,
            2 * sum(text.endswith(("?", "？", "؟")) for text in sample) > count,
        )

    @property
    def is_prose(self) -> bool:
        """So it is an item's own text even under a name such as `source`."""
        return self.words >= 30 or (self.words >= 8 and self.variety > 0.5) or self.are_questions


def _count_words(text: str) -> int:
    return len(_WORD.findall(text) if _HAS_UNSPACED.search(text) else text.split())


def roles_of(texts: Texts, *, chosen: bool) -> list[Role]:
    """For each of `texts.paths`. Nothing is metadata if the user has `chosen` the fields."""
    sketches = [_Sketch.of(texts, field) for field in range(len(texts.paths))]
    roles = [_role(*both) for both in zip(texts.paths, sketches, strict=True)]
    if (main := _unnamed_question(roles, sketches)) is not None:
        roles[main] = Role.QUESTION
    for field, sketch in enumerate(sketches):
        if (roles[field] == Role.OTHER and sketch.words < 3) or (
            roles[field] == Role.METADATA and chosen
        ):
            roles[field] = Role.OTHER if sketch.words >= 3 else Role.ANSWER
    return roles


def _unnamed_question(roles: list[Role], sketches: list[_Sketch]) -> int | None:
    """The likeliest field, unless one that is named as a question differs from item to item."""
    filled = [field for field, sketch in enumerate(sketches) if sketch.distinct]
    named = [sketches[field] for field in filled if roles[field] == Role.QUESTION]
    if any(sketch.distinct > 1 and sketch.variety > 0.1 for sketch in named):
        return None
    # Beside a question that the items repeat, ids and answers are still ids and answers.
    fields = [field for field in filled if roles[field] == Role.OTHER]

    def unlikeliness(field: int) -> tuple[bool, ...]:
        sketch, is_metadata = sketches[field], roles[field] == Role.METADATA
        is_code = sketch.are_addresses or sketch.are_codes
        is_same = sketch.distinct == 1 or sketch.variety <= 0.1
        return is_code, is_same, sketch.words < 3, is_metadata

    return min(fields if fields or named else filled, key=unlikeliness, default=None)


def _role(path: Path, sketch: _Sketch) -> Role:
    parts = [
        [word.lower().removesuffix("s") for word in _NAME_WORDS.findall(name)] or [""]
        for name in path
    ]
    words = {word for part in parts for word in part}
    is_labelled = any(part[-1] in _METADATA for part in parts)
    if parts[-1][-1] in ("source", "src", "task") and sketch.words >= 3 and sketch.variety > 0.5:
        is_labelled = False  # as in a benchmark of translation
    if parts[-1][0] in ("system", "sy") and {*parts[-1][1:]} <= _QUESTIONS:
        return Role.SYSTEM
    if sketch.are_addresses or (is_labelled and not sketch.is_prose):
        return Role.METADATA
    if parts[-1][-1] in ("question", "prompt"):
        return Role.QUESTION
    # Options are named A to J, or `answer_a` and `sol1`; a lone `a` may be any first text.
    is_lettered = re.fullmatch("[A-J]", path[-1]) or re.search(r"(\d|_[a-j]|[a-z][A-J])$", path[-1])
    if words & _OPTIONS or (is_lettered and (words & _ANSWERS or len(path[-1]) == 1)):
        return Role.OPTION
    if words & _ANSWERS:
        return Role.ANSWER
    if words & _QUESTIONS or sketch.are_questions:
        return Role.QUESTION
    return Role.METADATA if sketch.are_codes else Role.OTHER
