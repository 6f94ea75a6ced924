"""The part that each column plays, and the choice of a key when none is given."""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from numbers import Integral
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from splitgate._errors import InputError, suggest
from splitgate.tables._cells import as_text, finite_number, first_misfit
from splitgate.tables._input import Input, ReadOptions, with_unconfirmed_names

Names = str | Sequence[str] | None
Task = Literal["classification", "regression"]

ID_NAME = re.compile(
    r"(?i:unnamed: ?\d+|__index_level_\d+__|level_0|index|idx|row|row[ _]?(num|number|no)"
    r"|(.*[ _.-])?(id|uid|uuid|guid)|id[ _.-].*|rowid|#)|.*[a-z](Id|ID)"
)
# From these many rows on, never repeating a code or a whole number is unlikely to be chance.
_UNIQUE_CODES = 10
_UNIQUE_NUMBERS = 50
_INSPECTED_ROWS = 200_000  # of each input; to read fewer can only find more ids


@dataclass(frozen=True)
class Columns:
    key: tuple[str, ...]
    id: str | None = None
    label: str | None = None
    group: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    time: str | None = None

    def __post_init__(self) -> None:
        if not self.key:
            raise InputError("key: name at least one column")
        for role, name in (("id", self.id), ("label", self.label)):
            if name in self.key:
                raise InputError(
                    f"key: '{name}' is the {role}, and inside the key it would hide matches; "
                    "take it out of the key"
                )
        if self.label in self.features:
            raise InputError(f"features: '{self.label}' is the label; take it out of the features")
        if self.label is not None and self.label == self.id:
            raise InputError(f"label: '{self.label}' is also the id; name another column")
        for role in ("key", "group", "features"):
            object.__setattr__(self, role, tuple(dict.fromkeys(getattr(self, role))))

    @property
    def model_inputs(self) -> tuple[str, ...]:
        return self.features or self.key


def expecting(
    options: ReadOptions, *, id: str | None, group: Names, **others: Names
) -> ReadOptions:
    """Tell the reader which columns the user named."""
    values = [name for given in others.values() for name in as_names(given)]
    codes = tuple(name for name in (*as_names(id), *as_names(group)) if name not in values)
    return replace(options, names=(*values, *codes), verbatim=codes)


def require_columns(inputs: Sequence[Input], columns: Columns) -> None:
    """Every input needs every named column, except that test may have no label."""
    for found in inputs:
        label = None if found.name == "test" else columns.label
        _require(found, (*columns.key, *columns.group, *columns.features))
        _require(found, (columns.id, columns.time, label))
        for name in (columns.id, columns.label):
            if name in found.table.column_names and pa.types.is_nested(found.table[name].type):
                raise InputError(
                    f"{found.origin}: column '{name}' holds lists or records, "
                    "but an id or a label must be a single value"
                )


def _require(found: Input, names: Iterable[str | None]) -> None:
    present = found.table.column_names
    for name in names:
        if name is None or name in present:
            continue
        # In a file with no header the "names" are cells, so only a near miss is shown.
        near = [other for other in present if _resembles(name, other)]
        if found.headerless and present[0] == "0":
            advice = (
                f"it was read with no header, so its columns are 0 to {len(present) - 1}; name "
                "them so, or use --header (data.header) if it has one"
            )
        elif near:
            advice = suggest(name, near)
        else:
            advice = (
                f"it has {len(present)} column(s); check the name, and that the first line is "
                "a header (else use --no-header, data.header)"
            )
        raise InputError(f"{found.origin}: there is no column '{name}'; {advice}")


def _resembles(name: str, other: str) -> bool:
    return SequenceMatcher(None, name.casefold(), other.casefold()).ratio() >= 0.6


def choose_columns(
    inputs: Sequence[Input],
    command: str,
    *,
    key: Names,
    id: str | None,
    label: str | None,
    group: Names,
    time: str | None,
) -> tuple[Columns, list[str]]:
    """Turn a command's column flags into Columns, with a note if the key had to be inferred."""
    keys, groups = as_names(key), as_names(group)
    notes: list[str] = []
    if not keys:
        flags = [
            ("id", id),
            ("label", label),
            ("time", time),
            *(("group", name) for name in groups),
        ]
        keys, notes = _infer_key(inputs, command, [(f, n) for f, n in flags if n is not None])
    columns = Columns(keys, id, label, groups, time=time)
    require_columns(inputs, columns)
    return columns, notes


def as_names(given: Names) -> tuple[str, ...]:
    if given is None:
        return ()
    return tuple(map(str, [given] if isinstance(given, str | Integral) else given))


def _infer_key(
    inputs: Sequence[Input], command: str, flags: list[tuple[str, str]]
) -> tuple[tuple[str, ...], list[str]]:
    first = inputs[0]
    named = [name for _, name in flags]
    _require(first, named)
    shared = [
        name
        for name in first.table.column_names
        if name not in named and all(name in found.table.column_names for found in inputs)
    ]
    if not shared:
        is_json = any(how.get("format") == "json" for how in inputs[-1].read_as)
        cause = "expected nonempty strings, or a field" if is_json else "has no column left"
        raise InputError(
            f"{inputs[-1].origin}: {cause} to compare with {first.origin}; give the "
            "files the same column names, or use --no-header if they have none"
        )
    if all(found.width == 1 for found in inputs):
        return tuple(shared), []
    if "text" in shared:
        return ("text",), []
    if doubtful := with_unconfirmed_names(inputs):
        raise InputError(
            f"{doubtful.origin}: name the columns that make two rows the same example with --key; "
            "if its first row is not a header, add --no-header and name them 0, 1, ..."
        )
    _require_no_renaming(inputs, [*shared, *named])
    ids = [name for name in shared if looks_like_an_id(name, inputs)]
    marks = [name for name in shared if marks_the_split(name, inputs)]
    if flags and not ids and not marks:
        return tuple(shared), [f"key: {', '.join(shared)}"]
    words = ["splitgate", command, *(found.origin for found in inputs)]
    for flag, name in [*(("key", name) for name in shared if name not in ids + marks), *flags]:
        words += [f"--{flag}", name]
    causes = [
        *(f"'{name}' looks like an id or an index, which" for name in ids),
        *(f"'{name}' only tells the splits apart, which" for name in marks),
        "an id or a label among them",
    ]
    raise InputError(
        f"{first.origin}: the key would be {', '.join(shared)}, and {causes[0]} would hide every "
        "match; name the columns that make two rows the same example, leaving out any id or "
        f"label: {shlex.join(words)}"
    )


def _require_no_renaming(inputs: Sequence[Input], known: list[str]) -> None:
    """A column with a name of its own in each input would be left out of the key."""
    spare = [
        next((n for n in found.table.columns if n not in known and not ID_NAME.fullmatch(n)), None)
        for found in inputs
    ]
    if len(inputs) > 1 and all(spare):
        raise InputError(
            f"{inputs[-1].origin}: has '{spare[-1]}' where {inputs[0].origin} has '{spare[0]}', "
            "and neither would be compared; give them one name, or name the key with --key"
        )


def marks_the_split(name: str, inputs: Sequence[Input]) -> bool:
    """Whether each input has one value of its own there, such as `train` or an export date."""
    if len(inputs) < 2 or len(inputs[0].table) < _UNIQUE_CODES:
        return False
    if any(pa.types.is_nested(found.table[name].type) for found in inputs):
        return False
    values = [pc.unique(as_text(found.table[name].head(_INSPECTED_ROWS))) for found in inputs]
    if any(len(own) > 1 for own in values):
        return False
    texts = (own[0].as_py() or "" for own in values)
    return len({t if math.isnan(n := finite_number(t)) else n for t in texts}) > 1


def looks_like_an_id(name: str, inputs: Sequence[Input]) -> bool:
    """By its name, or because it gives every row its own serial number or code."""
    if ID_NAME.fullmatch(name):
        return True
    if any(pa.types.is_nested(found.table[name].type) for found in inputs):
        return False
    heads = [as_text(found.table[name].head(_INSPECTED_ROWS)) for found in inputs]
    own, cells = heads[0], pa.chunked_array([chunk for head in heads for chunk in head.chunks])
    if pc.count_distinct(own).as_py() < len(own):
        return False
    if first_misfit(cells, r"^[0-9]{1,18}$") is None:
        numbers = cells.cast(pa.int64())
        is_serial = 2 < pc.max(numbers).as_py() - pc.min(numbers).as_py() + 1 <= len(numbers)
        return bool(is_serial or len(own) >= _UNIQUE_NUMBERS)
    is_code = first_misfit(cells, r"^\S*[0-9]\S*$") is None and first_misfit(cells) is not None
    return is_code and len(own) >= _UNIQUE_CODES
