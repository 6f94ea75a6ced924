"""Fill a template. Every value is escaped, and the page's own policy forbids any request."""

from __future__ import annotations

import base64
import datetime as dt
import hashlib
import json
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from splitgate.report.marking import legible
from splitgate.results import figure

REPORT = "report.html"


def write_page(path: Path, template: str, **values: Any) -> Path:
    written = f"{dt.datetime.now(dt.UTC):%Y-%m-%d %H:%M} UTC"
    page = _environment().get_template(template).render(values, written=written)
    path.write_text(page, encoding="utf-8", newline="\n")
    return path


@cache
def _environment() -> Environment:
    loader = PackageLoader("splitgate.report")
    environment = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    style, script = (loader.get_source(environment, name)[0] for name in ("page.css", "search.js"))
    environment.globals |= {
        "style": Markup(style),
        "script": Markup(script),
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    environment.filters |= {"count": "{:,}".format, "figure": _figure, "setting": _setting}
    return environment


def _shown(value: object) -> Markup:
    if value is None or isinstance(value, Markup):
        return value or Markup()
    return escape(legible(str(value)))


def _figure(value: float | str | None) -> str:
    """A manifest spells a score that is not finite as text."""
    return figure(float(value) if isinstance(value, str) else value)


def _setting(value: object) -> str:
    """A value of the spec, much as it would be typed there."""
    if isinstance(value, dict):
        pairs = (f"{name}: {_setting(item)}" for name, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_setting, value))}]"
    return value if isinstance(value, str) else json.dumps(value)
