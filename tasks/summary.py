"""A release run on one page of Markdown, for Prefect's UI."""

from __future__ import annotations

from collections.abc import Iterator

from prefect.artifacts import create_markdown_artifact

from splitgate.pipeline.result import ReleaseResult
from splitgate.releases.markdown import code, table
from splitgate.results import figure
from splitgate.tasks.announcing import warn
from splitgate.tasks.artifacts import artifact_key
from splitgate.tasks.markup import table_cell

_MOST_LISTED = 20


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
        [c.kind, table_cell(c.column) if c.column else "", " and ".join(c.pair), c.action, c.rows]
        for c in result.checks
        if c.rows
    ]
    yield from _table(["check", "column", "splits", "action", "rows"], found)
    scores: list[list[object]] = [
        [
            table_cell(c.name) + " (chosen)" * (c.name == result.chosen),
            "failed" if c.score is None else figure(c.score),
            " to ".join(map(figure, c.interval or ())),
        ]
        for c in result.candidates
    ]
    yield from _table(["candidate", f"{result.metric} on the holdout", "95% interval"], scores)
    if result.notes:
        yield from ("Notes:", "", *_listed(result.notes))


def _listed(texts: tuple[str, ...]) -> Iterator[str]:
    yield from (f"- {code(text)}" for text in texts[:_MOST_LISTED])
    if len(texts) > _MOST_LISTED:
        yield f"- and {len(texts) - _MOST_LISTED} more, in the manifest"
    yield ""


def _table(header: list[str], rows: list[list[object]]) -> Iterator[str]:
    if rows:
        yield from (table(header, rows), "")
