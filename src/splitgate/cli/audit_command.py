"""The audit command, and a shortcut to it: loading the full parser would double a small audit."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, fields
from functools import partial
from typing import Any

import splitgate
from splitgate.cli import summaries
from splitgate.cli.flags import AuditFlags, EngineFlags, TableFlags
from splitgate.cli.terminal import show
from splitgate.engine.runtime import limit_notes

Arguments = tuple[str, str, TableFlags, AuditFlags, EngineFlags]

_GROUPS = (TableFlags, AuditFlags, EngineFlags)
_OF_OUTPUT = ("json", "show_text", "junit", "markdown")
_READERS: dict[Any, Callable[[str], Any]] = {
    str: str,
    str | None: str,
    list[str] | None: lambda text: [text],
    float | None: float,
}


def run_audit(
    train: str, test: str | None, flags: TableFlags, own: AuditFlags, engine: EngineFlags
) -> int:
    audit = partial(_audit_and_show, train, test, flags, own, engine)
    if own.junit is None and own.markdown is None:
        result = audit()
    else:
        from splitgate.cli.ci_reports import with_reports

        inputs = [place for place in (train, own.holdout, test) if place is not None]
        result = with_reports(audit, inputs, {"--junit": own.junit, "--markdown": own.markdown})
    return int(result.verdict != "clean")


def _audit_and_show(
    train: str, test: str | None, flags: TableFlags, own: AuditFlags, engine: EngineFlags
) -> splitgate.AuditResult:
    options = {name: value for name, value in asdict(own).items() if name not in _OF_OUTPUT}
    result = splitgate.audit(train, test, **options, **flags.arguments(), **asdict(engine))
    texts: summaries.Texts = {}
    if own.show_text:
        from splitgate.cli.cell_text import audit_texts

        texts = audit_texts(result, train, test, own.holdout, flags.arguments(), engine.settings())
    notes = (*result.notes, *limit_notes(engine.memory_limit))
    show(result, own.json, summaries.audit(result, texts), notes)
    return result


def parse_plain_audit(arguments: Sequence[str]) -> Arguments | None:
    """`audit TRAIN TEST --flag VALUE ...`. Anything else, and any mistake, is the parser's job."""
    if len(arguments) < 3 or arguments[0] != "audit":
        return None
    known = {f"--{f.name.replace('_', '-')}": (g, f) for g in _GROUPS for f in fields(g)}
    given: dict[type, dict[str, Any]] = {group: {} for group in _GROUPS}
    paths, words = [], iter(arguments[1:])
    for word in words:
        if not word.startswith("-"):
            paths.append(word)
            continue
        flag, joined, text = word.partition("=")
        if flag not in known:
            return None
        group, field = known[flag]
        value: Any = True
        if joined or field.type is not bool:
            text = text if joined else next(words, "")
            if field.type not in _READERS or not re.match(r"[\w./]", text):
                return None
            try:
                value = _READERS[field.type](text)
            except ValueError:
                return None
        if field.name in given[group]:
            if not isinstance(value, list):
                return None
            value = given[group][field.name] + value
        given[group][field.name] = value
    if len(paths) != 2:
        return None
    table, own, engine = (group(**given[group]) for group in _GROUPS)
    return paths[0], paths[1], table, own, engine  # type: ignore[return-value]
