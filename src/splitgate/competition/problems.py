"""What can be wrong with a submission, and the usual causes."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

EXAMPLES = 5
# Each kind of problem, with its fix when no cause is known.
CODES = {
    "columns": "write a comma-separated UTF-8 file with the sample's header and no index",
    "row_count": "write one row for each id of the sample",
    "duplicate_ids": "give each id once",
    "missing_ids": "add a row for each of these ids of the sample",
    "unknown_ids": "remove these ids, which the sample does not have",
    "empty_cells": "fill every cell, and remove rows that have nothing in them",
    "invalid_classes": "spell each class exactly as in train",
    "not_numeric": "write finite numbers",
    "not_list": "write the items with spaces between them, and no brackets, commas or quotes",
    "not_probability": "write numbers from 0 to 1, which add up to 1 in each row",
    "id_order": "write the rows in the sample's order",
}

GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}(,[0-9]{2,3})*,[0-9]{3}(\.[0-9]*)?")
DECIMAL_COMMA = re.compile(r"[+-]?[0-9.]*,[0-9]+([eE][+-]?[0-9]+)?")

_AS_TEXT = "read ids as text, as in pandas.read_csv(..., dtype=str)"


@dataclass(frozen=True)
class SubmissionProblem:
    code: str
    count: int
    examples: tuple[str, ...]  # ids, or column names
    fix: str

    def __str__(self) -> str:
        return f"{self.code}: {self.count}{such_as(self.examples)}; {self.fix}"


@dataclass(frozen=True)
class Change:
    """A kind of repair, how often it was made, and some of the ids or columns that it touched."""

    what: str
    count: int
    examples: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.what}: {self.count}{such_as(self.examples)}"


def such_as(examples: Sequence[str]) -> str:
    shown = (name if re.fullmatch(r"[^\s,]+", name) else repr(name) for name in examples)
    return f" (such as {', '.join(shown)})" if examples else ""


def problem(
    code: str, count: int, examples: Sequence[str] = (), fix: str | None = None
) -> SubmissionProblem:
    return SubmissionProblem(
        code, count, tuple(dict.fromkeys(examples))[:EXAMPLES], fix or CODES[code]
    )


def _without_spaces(text: str) -> str:
    return "".join(text.split())


def _without_invisibles(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(c for c in text if c.isprintable() or c.isspace())


def _without_accents(text: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))


def _without_point(text: str) -> str:
    return re.sub(r"^(-?[0-9]+)\.0+$", r"\1", text)


def _without_zeros(text: str) -> str:
    return re.sub(r"^0+(?=[0-9]+$)", "", text)


_SLIPS: dict[str, Callable[[str], str]] = {
    "spaces": _without_spaces,
    "invisible characters": _without_invisibles,
    "case": str.casefold,
    "accents": _without_accents,
    "a decimal point": _without_point,
    "leading zeros": _without_zeros,
}


def without_slips(text: str, keeping: str | None = None) -> str:
    for slip, undo in _SLIPS.items():
        text = text if slip == keeping else undo(text)
    return text


def sure_spelling(text: str) -> str:
    """Without the slips that cannot make another word, as an accent or an inner space can."""
    text = unicodedata.normalize("NFC", _without_invisibles(text).strip().casefold())
    return _without_zeros(_without_point(text))


def near_miss(wrong: Sequence[str], right: Sequence[str]) -> tuple[str, list[str]] | None:
    """A sentence on the first wrong name that is nearly a right one, and the slips in it."""
    meant = {without_slips(name): name for name in right}
    for name in wrong:
        if (other := meant.get(without_slips(name))) is not None:
            slips = [
                slip for slip in _SLIPS if without_slips(name, slip) != without_slips(other, slip)
            ]
            same = unicodedata.normalize("NFC", name) == unicodedata.normalize("NFC", other)
            how = " and ".join(slips) if slips and not same else "its Unicode form"
            return f"{name!r} differs from {other!r} in {how}", slips
    return None


def twin_spellings(names: Sequence[str]) -> str | None:
    """A sentence on the first two names that are nearly one."""
    firsts: dict[str, str] = {}
    for name in names:
        if (first := firsts.setdefault(without_slips(name), name)) != name:
            return (miss := near_miss([name], [first])) and miss[0]
    return None


def id_cause(unknown: Sequence[str], missing: Sequence[str]) -> str | None:
    if miss := near_miss(unknown, missing):
        as_numbers = {"a decimal point", "leading zeros"}.intersection(miss[1])
        fix = f"ids were turned into numbers, so {_AS_TEXT}" if as_numbers else "copy ids as given"
        return f"{miss[0]}; {fix}"
    if any(re.fullmatch(r"[0-9](\.[0-9]+)?[eE]\+[0-9]+", name) for name in unknown):
        return f"long ids were turned into rounded numbers; {_AS_TEXT}"
    if len(unknown) > 1 and list(unknown) == list(map(str, range(len(unknown)))):
        return "row numbers were written in place of the ids; write the sample's ids"
    return None


def class_cause(wrong: Sequence[str], classes: Sequence[str]) -> str:
    if miss := near_miss(wrong, classes):
        return f"{miss[0]}; {CODES['invalid_classes']}"
    more = f" and {len(classes) - 10} more" if len(classes) > 10 else ""
    listed = f"write one of {', '.join(map(repr, classes[:10]))}{more}"
    if all(re.fullmatch(r"[0-9]*\.?[0-9]+", name) for name in wrong):
        return f"these look like codes or probabilities, not classes; {listed}"
    return listed


def number_cause(wrong: Sequence[str]) -> str | None:
    commas = [cell.strip() for cell in wrong if "," in cell]
    if commas and all(map(GROUPED.fullmatch, commas)):
        return "numbers have a comma as a mark between thousands; write them without it"
    if any(map(DECIMAL_COMMA.fullmatch, commas)):
        return "numbers have a decimal comma; write a decimal point"
    if any(cell.startswith(("[", "tensor(", "np.")) for cell in wrong):
        return "arrays were written in place of numbers; flatten the predictions first"
    return None
