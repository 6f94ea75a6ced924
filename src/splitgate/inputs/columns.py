"""The part that each column plays, as the user names it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from difflib import SequenceMatcher
from numbers import Integral
from typing import Literal

import pyarrow as pa

from splitgate.engine.frame import Frame
from splitgate.errors import InputError, suggest
from splitgate.inputs.derived import is_flat_list
from splitgate.inputs.input import Input, ReadOptions
from splitgate.inputs.paths import column_of, fields_of, is_path, lies_in, listed, no_such_path
from splitgate.results import UNLESS_DEFAULT

Names = str | Sequence[str] | None
Task = Literal["classification", "regression"]

_LOOKED_AT = 100  # rows
_SEQUENCES = {"conll": "tokens", "fasta": "sequence"}

ID_NAME = re.compile(
    r"(?i:unnamed: ?\d+|__index_level_\d+__|level_0|index|idx|row|row[ _]?(num|number|no)"
    r"|(.*[ _.-])?(id|uid|uuid|guid)|id[ _.-].*|rowid|#)|.*[a-z](Id|ID)"
)


@dataclass(frozen=True)
class Columns:
    key: tuple[str, ...]
    id: str | None = None
    label: str | None = None
    group: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    time: str | None = None
    key_function: str | None = field(default=None, metadata={UNLESS_DEFAULT: True})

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


@dataclass(frozen=True)
class ColumnFlags:
    """The columns that a command was given. Unlike `Columns`, they may lack a key."""

    key: tuple[str, ...] = ()
    id: str | None = None
    label: str | None = None
    group: tuple[str, ...] = ()
    time: str | None = None

    def expected_in(self, options: ReadOptions, test_key: Sequence[str] = ()) -> ReadOptions:
        if test_key and not self.key:
            raise InputError("test-key: it says what --key is called in test, so give --key too")
        if test_key and not len(test_key) == len(self.key) == len(set(self.key)):
            raise InputError(
                f"test-key: there are {len(test_key)} for {len(set(self.key))} column(s) of the "
                "key; give one --test-key for each --key, in the same order"
            )
        for role, name in (("id", self.id), ("label", self.label)):
            if name in test_key:
                raise InputError(f"test-key: '{name}' is the {role}; take it out of the key")
        return replace(expecting(options, **asdict(self)), test_key=tuple(test_key))


def expecting(
    options: ReadOptions, *, id: str | None, group: Names, **others: Names
) -> ReadOptions:
    """Tell the reader which columns the user named."""
    values = [name for given in others.values() for name in as_names(given)]
    codes = tuple(name for name in (*as_names(id), *as_names(group)) if name not in values)
    single = tuple(filter(None, (id, *as_names(others["label"]), *as_names(others["time"]))))
    names, has_key = (*values, *codes), bool(others["key"])
    tagged = as_names(others["label"]) if options.label_separator else ()  # 8,20 is no number
    return replace(options, names=names, verbatim=(*codes, *tagged), single=single, has_key=has_key)


def require_columns(inputs: Sequence[Input], columns: Columns) -> None:
    """Every input needs every named column, except that test may have no label."""
    for found in inputs:
        label = None if found.name == "test" else columns.label
        require_names(found, (*columns.key, *columns.group, *columns.features))
        require_names(found, (columns.id, columns.time, label))
        for name in (n for n in (columns.id, columns.label) if n and n in found.table.columns):
            kind = found.table[name].type
            if pa.types.is_nested(kind) and not (name == columns.label and is_flat_list(kind)):
                raise InputError(
                    f"{found.origin}: column '{name}' holds lists or records, but an id must be "
                    "a single value, and a label one value or a list of tags"
                )
        _require_nothing_inside(found, columns)


def _require_nothing_inside(found: Input, columns: Columns) -> None:
    """As `Columns` does for equal names, where the id or the label is part of a record."""
    for role, inner, outers, fault in (
        ("id", columns.id, columns.key, "it would hide matches"),
        ("label", columns.label, columns.key, "it would hide matches"),
        ("label", columns.label, columns.features, "a model would be given the answer"),
    ):
        for outer in outers if inner in found.derived else ():
            if inner and holds(found.table, outer, inner):
                raise InputError(
                    f"{found.origin}: '{outer}' holds the {role}, '{inner}', so {fault}; name the "
                    f"paths that are wanted, among {listed(outer, _fields(found))}"
                )


def holds(cells: Frame, outer: str, inner: str) -> bool:
    """Whether the values at the path `inner` are part of those at `outer`."""
    return lies_in(inner, outer, cells.select([inner, outer]).tables())


def _fields(found: Input) -> list[pa.Field]:
    own = found.table.select(n for n in found.table.columns if n not in found.derived)
    return [*fields_of(own.head(_LOOKED_AT)), *(pa.field(n, pa.null()) for n in found.unread)]


def require_names(found: Input, names: Iterable[str | None]) -> None:
    present = found.table.column_names
    for name in names:
        if name is None or name in found.table.columns:
            continue
        # In a file with no header the "names" are cells, so only a near miss is shown.
        near = [other for other in present if _resembles(name, other)]
        if is_path(name) and column_of(name, present) and not found.doubtful_names:
            raise no_such_path(found.origin, name, _fields(found))
        if found.headerless and present[0] == "0":
            advice = (
                f"it was read with no header, so its columns are 0 to {len(present) - 1}; name "
                "them so, or use --header (data.header) if it has one"
            )
        elif near:
            advice = suggest(name, near)
        elif _has_sure_names(found):
            advice = f"it has {listed(name, _fields(found))}"
        else:
            advice = (
                f"it has {len(present)} column(s); check the name, and that the first line is "
                "a header (else use --no-header, data.header)"
            )
        raise InputError(f"{found.origin}: there is no column '{name}'; {advice}")


def _has_sure_names(found: Input) -> bool:
    """Whether its names cannot be the cells of a first row."""
    return not found.doubtful_names and not found.headerless


def _resembles(name: str, other: str) -> bool:
    return SequenceMatcher(None, name.casefold(), other.casefold()).ratio() >= 0.6


def as_names(given: Names) -> tuple[str, ...]:
    if given is None:
        return ()
    return tuple(map(str, [given] if isinstance(given, str | Integral) else given))


def sequence_column(inputs: Sequence[Input]) -> str | None:
    """The example itself, where a format such as CoNLL says which column that is."""
    formats = {str(how.get("format")) for found in inputs for how in found.read_as}
    names = (name for kind, name in _SEQUENCES.items() if kind in formats)
    return next((n for n in names if all(n in found.table.columns for found in inputs)), None)


def is_a_file_of_lines(found: Input, name: str) -> bool:
    """As `en` is, when train.en and train.vi are paired."""
    return any(how.get("column") == name for how in found.read_as)
