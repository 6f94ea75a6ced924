"""Write a spec as YAML, with the reason for each key beside it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

_HEADING = "# Drafted by `splitgate init`. Check the key: an id or a label in it hides every match."
_FOOTING = "# To keep near copies of a text on one side too, set `near: 0.75` under `policy`."
_PLAIN = re.compile(r"(?ai)(?!(true|false|null|yes|no|on|off)$)(\.\./)*[a-z_/][\w./-]*")
_COMMENT_COLUMN = 30


def spec_text(keys: Mapping[str, Any], reasons: Mapping[str, str], remarks: Sequence[str]) -> str:
    """Keys with no value are left out. The remarks go under `columns`."""
    lines = [_HEADING]
    for name, value in keys.items():
        lines += _lines(name, value, reasons, "")
        lines += (f"  # {remark}" for remark in remarks if name == "columns")
    # A line break in a column's name must not start a key of its own.
    return "".join(f"{_printable(line)}\n" for line in (*lines, _FOOTING))


def _lines(name: str, value: Any, reasons: Mapping[str, str], indent: str) -> Iterator[str]:
    if value in (None, []):
        return
    is_section = isinstance(value, dict) and not indent
    written = f"{indent}{name}:" + ("" if is_section else f" {_inline(value)}")
    yield f"{written:<{_COMMENT_COLUMN}}  # {reasons[name]}" if name in reasons else written
    for inner, given in value.items() if is_section else ():
        yield from _lines(inner, given, reasons, "  ")


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name}: {_inline(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    if isinstance(value, str) and _PLAIN.fullmatch(value):
        return value
    return json.dumps(value, ensure_ascii=False)


def _printable(line: str) -> str:
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in line)
