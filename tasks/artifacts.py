"""Prefect's artifacts: a table for each stage, and one page of Markdown for a release run."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from prefect.artifacts import create_markdown_artifact, create_table_artifact

from splitgate.checks.contamination import BENCHMARK
from splitgate.pipeline.result import ReleaseResult
from splitgate.pipeline.state import Run
from splitgate.releases.counts import of_stage, scored_on
from splitgate.releases.markdown import code, code_if_needed, table, table_cell
from splitgate.results import as_json, figure
from splitgate.tasks.announcing import warn

_MOST_LISTED = 20


def log_artifact(run: Run, stage: str) -> None:
    log_table(
        run.spec.name,
        stage,
        # The news first, since the UI shows ten rows at a time.
        blocked=dict(enumerate(run.problems)),
        counts=dict(of_stage(run.counts, stage)),
        sha256={file.path: file.sha256 for files in run.inputs.values() for file in files},
        policy={"key": list(run.spec.columns.key), **as_json(run.spec.policy)},
    )


def log_table(subject: str, stage: str, **sections: dict[Any, Any]) -> None:
    table = [
        {"section": section, "name": _as_text(name), "value": _as_text(value)}
        for section, entries in sections.items()
        for name, value in _flatten(entries)
    ]
    description = f"Policy, file hashes and counts: {stage}"
    create_table_artifact(table, key=artifact_key(subject, stage), description=description)


def artifact_key(subject: str, part: str) -> str:
    dataset = re.sub(r"[^a-z0-9]+", "-", subject.lower()).strip("-") or "dataset"
    return f"{dataset}-{part}"


def _as_text(cell: Any) -> Any:
    return code_if_needed(cell) if isinstance(cell, str) else cell


def _flatten(entries: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in entries.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            value = dict(enumerate(value))
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            shown = json.dumps(value, ensure_ascii=False) if isinstance(value, list) else value
            yield f"{prefix}{name}", shown


def log_summary(result: ReleaseResult) -> None:
    version = f" v{result.version}" if result.version else ""
    try:
        create_markdown_artifact(
            "\n".join(summary(result)),
            key=artifact_key(result.name, "summary"),
            description=f"{result.status.capitalize()}{version}",
        )
    except Exception as error:  # the verdict is in the store by now, and this is only a view
        warn(f"Prefect: the summary artifact was not logged: {type(error).__name__}")


def summary(result: ReleaseResult) -> Iterator[str]:
    if result.status == "blocked":
        yield from (f"## Blocked: {code(result.name)}", "", "Nothing was published.", "")
        yield from _listed(result.problems)
        yield from (f"Evidence: {code(result.path)}", "")
    else:
        yield from (f"## {result.status.capitalize()}: {code(result.name)} v{result.version}", "")
        yield from ("No match under this policy, which is not proof of no leak.", "")
        yield from (f"Folder: {code(result.path)}", "")
        yield from _table(["split", "rows"], [[n, s.rows] for n, s in result.splits.items()])
    found: list[list[object]] = [
        [c.kind, table_cell(c.column) if c.column else "", _pair(c.pair), c.action, c.rows]
        for c in result.checks
        if c.rows
    ]
    yield from _table(["check", "column", "splits", "action", "rows"], found)
    benchmarks: list[list[object]] = [
        [table_cell(b["name"]), b["items"], b["matched_items"], b["matched_rows"]]
        for b in result.stages.get("overlap", {}).get("benchmarks", ())
    ]
    yield from _table(["benchmark", "items", "matched items", "matched rows"], benchmarks)
    scores: list[list[object]] = [
        [
            table_cell(c.name) + " (chosen)" * (c.name == result.chosen),
            "failed" if c.score is None else figure(c.score),
            " to ".join(map(figure, c.interval or ())),
        ]
        for c in result.candidates
    ]
    measured = f"{result.metric} on {scored_on(result.stages)}"
    yield from _table(["candidate", measured, "95% interval"], scores)
    if result.notes:
        yield from ("Notes:", "", *_listed(result.notes))


def _pair(names: tuple[str, str]) -> str:
    """A benchmark's name is the user's text."""
    return " and ".join(table_cell(name) if name.startswith(BENCHMARK) else name for name in names)


def _listed(texts: tuple[str, ...]) -> Iterator[str]:
    yield from (f"- {code(text)}" for text in texts[:_MOST_LISTED])
    if len(texts) > _MOST_LISTED:
        yield f"- and {len(texts) - _MOST_LISTED} more, in the manifest"
    yield ""


def _table(header: list[str], rows: list[list[object]]) -> Iterator[str]:
    if rows:
        yield from (table(header, rows), "")
