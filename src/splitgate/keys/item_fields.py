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
    return frozenset(text.split())


_QUESTIONS = _names(
    "question query prompt problem instruction input text sentence premise hypothesis claim goal "
    "stem turn message conversation content ctx q"
)
_OPTIONS = _names("choice option ending distractor candidate alternative opa opb opc opd")
_ANSWERS = _names(
    "answer label target output response completion solution sol gold reference correct "
    "incorrect explanation rationale alias aliase"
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
_CODE = re.compile(r"(?=\S*\d)[\w./:#-]+", re.ASCII)
_UNSPACED = "".join(map("-".join, UNSPACED_RANGES))
_HAS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_WORD = re.compile(f"[{_UNSPACED}]{{1,2}}|[^\\s{_UNSPACED}]+")


@dataclass(frozen=True)
class _Sketch:
    """Of a sample of one field's texts."""

    words: float  # on average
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
            len(set(cells)) / (len(cells) or 1) if sample else 0,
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
    filled = [field for field, sketch in enumerate(sketches) if sketch.variety]
    # Every item has a text of its own. If no name says where, it is in the likeliest field.
    varied = [field for field in filled if sketches[field].variety > 0.1] or filled
    if varied and not any(roles[field] == Role.QUESTION for field in varied):
        has_question = any(roles[field] == Role.QUESTION for field in filled)

        def likeliest(field: int) -> tuple[bool, bool, bool, Role]:
            sketch = sketches[field]
            is_code = sketch.are_addresses or sketch.are_codes
            return (
                is_code,
                roles[field] in (Role.OPTION, Role.ANSWER),
                sketch.words < 3,
                roles[field],
            )

        main = min(varied, key=likeliest)
        # Beside a question that many rows repeat, ids and answers are still ids and answers.
        if not has_question or not any(likeliest(main)[:2]):
            roles[main] = Role.QUESTION
    for field, sketch in enumerate(sketches):
        if (roles[field] == Role.OTHER and sketch.words < 3) or (
            roles[field] == Role.METADATA and chosen
        ):
            roles[field] = Role.OTHER if sketch.words >= 3 else Role.ANSWER
    return roles


def _role(path: Path, sketch: _Sketch) -> Role:
    parts = [
        [word.lower().removesuffix("s") for word in _NAME_WORDS.findall(name)] or [""]
        for name in path
    ]
    words = {word for part in parts for word in part}
    is_labelled = any(part[-1] in _METADATA for part in parts)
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
