"""Put results in writing: as the plain values of strict JSON, and for people to read."""

from __future__ import annotations

import datetime as dt
import html
import math
import re
from dataclasses import fields, is_dataclass
from functools import cache
from numbers import Integral, Real
from pathlib import PurePath
from typing import Any, NamedTuple, TypeAlias, cast

# Controls, marks that reorder text, and what XML or UTF-8 cannot hold.
_UNSEEN = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_AS_THEY_ARE = (str, int)
UNLESS_DEFAULT = "unless default"  # in a field's metadata: its default is not written
INLINE = "inline"  # in a field's metadata: its items are written as keys of the record itself


_IN_A_REPR, _LONGEST_VALUE = 6, 80
_VERDICTS = ("verdict", "status", "valid", "ok")
_SAID = ("problems", "reasons", "warnings", "notes")
_LISTED, _MOST_LISTED = ("runs", "ranking", "splits"), 20


class Bar(NamedTuple):
    name: str
    value: float
    whole: int | None = None  # without it, the longest bar of the plot is the whole


Plot: TypeAlias = dict[str, list[Bar]]  # by title


class Result:
    """The base of the dataclass that each command returns."""

    def __init_subclass__(cls) -> None:
        # `dataclass` writes a repr of every field, unless the class has one of its own.
        cls.__repr__ = Result.__repr__  # type: ignore[method-assign]

    def __repr__(self) -> str:
        shown = [f"{name}={_brief(value)}" for name, value in self._overview().items()]
        more = ["..."] * (len(shown) > _IN_A_REPR)
        return f"<{type(self).__name__} {' '.join(shown[:_IN_A_REPR] + more)}>"

    def _repr_html_(self) -> str:
        """For a notebook. It has no script and no style sheet, which a notebook may strip."""
        heading = f"<p>{type(self).__name__} <strong>{_text(self._verdict())}</strong></p>"
        said = "".join(f"<p>{_text(text)}</p>" for text in self._said())
        return f'<div style="overflow-x:auto">{heading}{said}{self._body()}</div>'

    def _said(self) -> list[str]:
        lists = (own for name in _SAID if isinstance(own := getattr(self, name, ()), tuple | list))
        return [text for own in lists for text in own if isinstance(text, str)]

    def _verdict(self) -> str:
        overview = self._overview()
        verdict: str | bool = next((overview[n] for n in _VERDICTS if n in overview), "")
        if isinstance(verdict, bool):
            words = ("valid", "invalid") if hasattr(self, "valid") else ("ok", "not ok")
            return words[not verdict]
        return verdict

    def _body(self) -> str:
        """The plot, or else the records that it lists; and then the single values."""
        plots = "".join(_drawn(*plot) for plot in self._plot().items() if plot[1])
        shown = plots or "".join(_listed(name, getattr(self, name, ())) for name in _LISTED)
        rows = (
            _row(name, _cell(value))
            for name, value in self._overview().items()
            if name not in _VERDICTS + _SAID and not (shown and isinstance(value, tuple | list))
        )
        return f"{shown}<table>{''.join(rows)}</table>"

    def _overview(self) -> dict[str, Any]:
        """The fields that are one value, and then the sizes of those that are several."""
        values = {f.name: getattr(self, f.name) for f in fields(cast(Any, self)) if f.repr}
        single = {name: v for name, v in values.items() if isinstance(v, str | Real | PurePath)}
        return single | {n: v for n, v in values.items() if isinstance(v, tuple | list) and v}

    def _plot(self) -> Plot:
        return {}

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return as_json(self)


def shares(counts: dict[str, int]) -> list[Bar]:
    return [Bar(name, count, sum(counts.values())) for name, count in counts.items()]


def _brief(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"({len(value):,})"
    text = figure(value) if isinstance(value, float) else visible(str(value))
    return text if len(text) <= _LONGEST_VALUE else f"...{text[-_LONGEST_VALUE:]}"


def _text(text: str) -> str:
    # A notebook would typeset what stands between two dollar signs in one element.
    return html.escape(visible(text)).replace("$", "<span>$</span>")


def _row(name: str, *cells: str) -> str:
    return f"<tr><th>{_text(name)}</th>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"


def as_code(text: str) -> str:
    return f"<pre>{'<br>'.join(map(_text, text.splitlines()))}</pre>"


def _cell(value: Any) -> str:
    if isinstance(value, dict):
        return _text(", ".join(f"{name} {_brief(own)}" for name, own in value.items()))
    return (
        ""
        if value is None
        else _text(str(value) if isinstance(value, str | PurePath) else _brief(value))
    )


def _listed(title: str, records: Any) -> str:
    """A row for each record, and a column for each field in which any of them has a value."""
    if not isinstance(records, dict | tuple) or not records:
        return ""
    named = records.items() if isinstance(records, dict) else (("", own) for own in records)
    rows = [(str(name), as_json(own)) for name, own in named]
    # A log has its latest runs last, and a ranking its best first.
    kept = rows[-_MOST_LISTED:] if title == "runs" else rows[:_MOST_LISTED]
    columns = [
        name
        for name in dict.fromkeys(name for _, row in kept for name in row)
        if name != "path" and any(not isinstance(row.get(name), list | None) for _, row in kept)
    ]
    head = "".join(f"<th>{_text(name)}</th>" for name in ("", *columns))
    body = "".join(_row(name, *(_cell(row.get(own)) for own in columns)) for name, row in kept)
    table = f'<table style="white-space:nowrap"><tr>{head}</tr>{body}</table>'
    part = f", {len(kept)} of {len(rows):,}" if len(kept) < len(rows) else ""
    return f"<p>{title.capitalize()}{part}</p>{table}"


def _drawn(title: str, bars: list[Bar]) -> str:
    sizes = [abs(bar.value) if math.isfinite(bar.value) else 0 for bar in bars]
    longest, rows = max(sizes) or 1, []
    for bar, size in zip(bars, sizes, strict=True):
        share = max(size / (bar.whole or longest), 0.005) if size else 0  # one row still shows
        drawn = (
            '<div style="width:240px;background:rgba(139,143,152,0.25)">'
            f'<div style="width:{share:.1%};height:12px;background:#3b82f6"></div></div>'
        )
        label = f"{bar.value:,} of {bar.whole:,}" if bar.whole else _brief(bar.value)
        rows.append(_row(bar.name, drawn, label))
    return f"<p>{_text(title)}</p><table>{''.join(rows)}</table>"


def figure(value: float | None) -> str:
    """Three decimals, or more where those would show nothing."""
    if value is None:
        return "-"
    return f"{value:.3f}" if not value or abs(value) >= 0.001 else f"{value:.2g}"


def visible(text: str) -> str:
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text)


def as_json(record: Any) -> dict[str, Any]:
    converted: dict[str, Any] = _plain(record)
    return converted


@cache
def _field_names(kind: Any, inline: bool) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind) if (INLINE in field.metadata) == inline)


@cache
def _unwritten_defaults(kind: Any) -> tuple[tuple[str, Any], ...]:
    return tuple((f.name, f.default) for f in fields(kind) if UNLESS_DEFAULT in f.metadata)


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, _AS_THEY_ARE):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(name): _plain(item) for name, item in value.items()}
    if is_dataclass(value):
        kind = value.__class__
        record = {name: _plain(getattr(value, name)) for name in _field_names(kind, False)}
        for name, default in _unwritten_defaults(kind):
            if getattr(value, name) == default:
                del record[name]
        for name in _field_names(kind, True):
            record |= _plain(getattr(value, name))
        return record
    if isinstance(value, Real):  # NumPy's, which a caller may give as a seed or a threshold
        return int(value) if isinstance(value, Integral) else _plain(float(value))
    if isinstance(value, PurePath | dt.date):
        return str(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")
