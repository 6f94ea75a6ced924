"""Turn the column flags of `audit` and `split` into Columns, and choose a key if none is given."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from splitgate.errors import InputError
from splitgate.inputs.columns import (
    ID_NAME,
    Columns,
    expecting,
    is_a_file_of_lines,
    looks_like_an_id,
    marks_the_split,
    require_columns,
    require_names,
)
from splitgate.inputs.input import Input, ReadOptions, with_unconfirmed_names


@dataclass(frozen=True)
class ColumnFlags:
    """The columns that a command was given. Unlike `Columns`, they may lack a key."""

    key: tuple[str, ...] = ()
    id: str | None = None
    label: str | None = None
    group: tuple[str, ...] = ()
    time: str | None = None

    def expected_in(self, options: ReadOptions) -> ReadOptions:
        return expecting(options, **asdict(self))


def choose_columns(
    inputs: Sequence[Input], command: str, named: ColumnFlags, *, fuzzy: bool = False
) -> tuple[Columns, list[str]]:
    """With a note if the key had to be inferred. `fuzzy` checks, such as `near`, read only it."""
    keys, groups = named.key, named.group
    notes: list[str] = []
    if not keys:
        flags = [
            ("id", named.id),
            ("label", named.label),
            ("time", named.time),
            *(("group", name) for name in groups),
        ]
        keys, ties = _infer_key(inputs, command, [(f, n) for f, n in flags if n is not None])
        if fuzzy and (unread := [name for name in ties if name not in keys]):
            raise InputError(
                f"{inputs[0].origin}: both '{keys[0]}' and '{unread[0]}' may be the main text, and "
                "--near and --contained read only the key; name it with --key"
            )
        groups = (*groups, *ties)
        if ties or (keys != ("text",) and any(found.width > 1 for found in inputs)):
            notes.append(f"key: {', '.join(keys)}")
        notes += [
            f"'{name}' may be the main text, so it is also checked as a group; --key settles it"
            for name in ties
        ]
    columns = Columns(keys, named.id, named.label, groups, time=named.time)
    require_columns(inputs, columns)
    return columns, notes


def _infer_key(
    inputs: Sequence[Input], command: str, flags: list[tuple[str, str]]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The key, and other texts that match by themselves."""
    first = inputs[0]
    named = [name for _, name in flags]
    require_names(first, named)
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
        return tuple(shared), ()
    if shared == ["text"]:
        return ("text",), ()
    from splitgate.inputs.default_key import choose_key, mostly_repeats

    if "text" in shared:
        return ("text",), choose_key(inputs, shared, main="text").ties
    if doubtful := with_unconfirmed_names(inputs):
        raise InputError(
            f"{doubtful.origin}: name the columns that make two rows the same example with --key; "
            "if its first row is not a header, add --no-header and name them 0, 1, ..."
        )
    _require_no_renaming(inputs, [*shared, *named])
    lines = any(is_a_file_of_lines(first, name) for name in shared)
    ids = [name for name in shared if looks_like_an_id(name, inputs)]
    marks = [name for name in shared if marks_the_split(name, inputs)]
    chosen = choose_key(inputs, [name for name in shared if name not in ids + marks] or shared)
    if (flags or (lines and chosen.is_text)) and not ids and not marks:
        if chosen.left_out and mostly_repeats(first, chosen.key):
            (name, why), *_ = chosen.left_out.items()
            raise InputError(
                f"{first.origin}: '{name}' would hide matches as part of the key, since {why}, "
                "but most rows repeat without it; name the columns that make two rows the same "
                "example with --key"
            )
        return chosen.key, chosen.ties
    words = ["splitgate", command, *(found.origin for found in inputs if found.name != "holdout")]
    places = [("holdout", found.origin) for found in inputs if found.name == "holdout"]
    keys = [("key", name) for name in chosen.key if name not in ids + marks]
    for flag, name in [*places, *keys, *(("group", name) for name in chosen.ties), *flags]:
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
