"""Each stage's artifact: the policy, the file hashes and its counts, as one flat table."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from prefect.artifacts import create_table_artifact

from splitgate.pipeline.state import Run
from splitgate.results import as_json
from splitgate.tasks.markup import code_if_needed


def log_artifact(run: Run, stage: str) -> None:
    log_table(
        run.spec.name,
        stage,
        # The news first, since the UI shows ten rows at a time.
        blocked=dict(enumerate(run.problems)),
        counts=run.counts.get(stage, {}),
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
