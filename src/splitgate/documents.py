"""Read a YAML or JSON document, within limits that a file of aliases cannot get round."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from splitgate.errors import InputError, reading
from splitgate.inputs.input import MOST_LEVELS

_MOST_BYTES = 5 * 10**6
_MOST_EXPANDED = 20 * 10**6  # characters, with every alias written out
_CHARACTERS_PER_VALUE = 20
_SLIPS = {
    r" *\t": "is indented with a tab; use spaces",
    r" *([\w-]+:|-)?\xa0": "has a non-breaking space; type an ordinary one",
    r"```": "is a Markdown fence; delete it, and the one at the end",
}


def load_document(path: Path, shown: str) -> Any:
    """Read YAML 1.2, in which `no` is a word, `1e-3` is a number and JSON is valid."""
    with reading(shown), path.open("rb") as file:
        data = file.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        raise InputError(
            f"{shown}: is over the limit of 5 MB for a spec or a suite; check the path"
        )
    try:
        _require_small(data, shown)
        return YAML(typ="safe", pure=True).load(data)
    except InputError:
        raise
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        cause = getattr(error, "problem", None) or "save it as UTF-8 text"
        cause = cause.partition(" with value ")[0]  # of a repeated key, and perhaps a secret
        if mark and (slip := _typing_slip(data.splitlines()[: mark.line + 1])):
            cause += f"; {slip}"
        raise InputError(f"{shown}: invalid YAML or JSON{place}: {cause}") from None


def _typing_slip(lines: list[bytes]) -> str | None:
    """What an editor or a web page put into the lines up to an error, and is hard to see."""
    for number, line in reversed(list(enumerate(lines, start=1))):
        for pattern, advice in _SLIPS.items():
            if re.match(pattern, line.decode("utf-8-sig", "replace")):
                return f"line {number} {advice}"
    return None


def _require_small(data: bytes, shown: str) -> None:
    """Measure the document from its events, before anything is built."""
    size, opened = 0.0, []
    sizes: dict[str | None, float] = {}
    for event in YAML(typ="safe", pure=True).parse(data):
        if isinstance(event, events.CollectionStartEvent):
            opened.append((event.anchor, size))
            sizes[event.anchor] = float("inf")  # until it ends, an alias of it is a loop
            size += _CHARACTERS_PER_VALUE
        elif isinstance(event, events.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = size - start
        elif isinstance(event, events.AliasEvent):
            size += sizes.get(event.anchor, 0)
        elif isinstance(event, events.ScalarEvent):
            sizes[event.anchor] = _CHARACTERS_PER_VALUE + len(event.value)
            size += sizes[event.anchor]
        if size > _MOST_EXPANDED or len(opened) > MOST_LEVELS:
            raise InputError(
                f"{shown}: at line {event.start_mark.line + 1} it passes the limit of "
                f"{MOST_LEVELS} levels, or of 20 MB with its aliases written out; simplify it"
            )
