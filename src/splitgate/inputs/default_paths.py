"""The paths that take the place of a chosen key, where its cells are chats or translations.

A whole chat differs from its copy as soon as the reply does, and a pair if either side does.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product

import pyarrow as pa

from splitgate.errors import InputError
from splitgate.inputs.cells import is_text, plain
from splitgate.inputs.columns import Columns
from splitgate.inputs.derived import with_paths
from splitgate.inputs.paths import follow
from splitgate.inputs.schema import Schema

_ASKERS = ("role=user", "from=human", "from=user", "role=human")
_CONTENTS = ("content", "value", "text")
_LANGUAGE = re.compile(r"[a-z]{2,3}([-_][A-Za-z]{2,4})?")


def paths_for(schema: Schema, name: str, *, sides: bool = True) -> tuple[str, ...]:
    """The path of a chat's user turns, or those of a translation's `sides`, or else the name."""
    first = pa.table({name: plain(schema.inputs[0].table[name].head(1))})
    with suppress(InputError, UnicodeError):  # it only looks like records
        for paths in _candidates(name, first, sides=sides):
            # A row with nothing there would have a blank key, where its whole cell could match.
            found = (with_paths(f, {paths[0]: paths[0]}).table.columns for f in schema.inputs)
            if all(paths[0] in own and not own[paths[0]].null_count for own in found):
                return paths
    return (name,)


def _candidates(name: str, first: pa.Table, *, sides: bool) -> Iterator[tuple[str, ...]]:
    kind = first[name].type
    if sides and pa.types.is_struct(kind) and name.lower().startswith("translation"):
        if all(is_text(side.type) and _LANGUAGE.fullmatch(side.name) for side in kind):
            yield tuple(f"{name}.{side.name}" for side in kind)
    elif is_text(kind) or pa.types.is_nested(kind):
        for asker, content in product(_ASKERS, _CONTENTS):
            cells = follow(path := f"{name}[{asker}].{content}", first)
            if cells is not None and not cells.null_count:
                yield (path,)


def with_default_paths(schema: Schema, columns: Columns, *, sides: bool) -> tuple[Schema, Columns]:
    """The other `sides` of a translation become groups, so that each matches by itself."""
    if len(columns.key) > 1:
        return schema, columns
    paths = paths_for(schema, columns.key[0], sides=sides)
    if paths == columns.key:
        return schema, columns
    inputs = [with_paths(found, {path: path for path in paths}) for found in schema.inputs]
    key, *others = (p for p in paths if all(p in found.table.columns for found in inputs))
    return schema.over(inputs), replace(columns, key=(key,), group=(*columns.group, *others))
