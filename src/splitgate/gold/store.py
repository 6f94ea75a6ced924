"""Runs on disk, as STORE/NAME/run-N, and the store's record of the seeds that were used."""

from __future__ import annotations

import datetime as dt
import json
import os
import re
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

from filelock import BaseFileLock, FileLock

from splitgate.adapters import adapter
from splitgate.errors import InputError, newer_format, reading, writing
from splitgate.gold.models import Reply
from splitgate.gold.plan import Plan
from splitgate.gold.records import (
    FORMAT_VERSION,
    StoredPlan,
    StoredReply,
    StoredReport,
    StoredSeeds,
)
from splitgate.results import as_json

T = TypeVar("T")

PLAN, REPORT, RESCORE, _SEEDS = "run.json", "report.json", "rescore.json", "seeds.json"


def save(path: Path, record: Any) -> None:
    """Whole or not at all, so that an interrupted run leaves nothing half written."""
    stamp = {
        "format_version": FORMAT_VERSION,
        "created": dt.datetime.now(dt.UTC).isoformat(timespec="seconds"),
        "splitgate": version("splitgate"),
    }
    text = json.dumps(stamp | as_json(record), indent=1, ensure_ascii=False, allow_nan=False)
    draft = path.with_name(f".{os.getpid()}.tmp")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("w", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text + "\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


def _load(path: Path, kind: type[T]) -> T:
    with reading(path):
        data = path.read_bytes()
    try:
        document = json.loads(data)
        if (found := document["format_version"]) <= FORMAT_VERSION:
            record: T = adapter(kind).validate_python(document)
            return record
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InputError(f"{path}: is damaged; restore it, or move it away") from None
    raise newer_format(path, found, FORMAT_VERSION)


def lock(folder: Path) -> BaseFileLock:
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / ".lock")


def _number(run: Path) -> int:
    found = re.fullmatch(r"run-([0-9]+)", run.name)
    return int(found[1]) if found else 0


def runs_in(folder: Path) -> list[Path]:
    """The runs in a store or under one name, oldest first, or the run that `folder` is."""
    plans = (plan for up in ("", "*/", "*/*/") for plan in folder.glob(up + PLAN))
    return sorted((plan.parent for plan in plans), key=lambda run: (run.parent, _number(run), run))


def next_run(folder: Path) -> Path:
    return folder / f"run-{max(map(_number, folder.glob('run-*')), default=0) + 1}"


def read_plan(run: Path) -> Plan:
    if not (run / PLAN).exists():
        raise InputError(f"{run}: is not a gold run; name a folder such as gold-runs/NAME/run-1")
    return _load(run / PLAN, StoredPlan).restored()


def write_plan(run: Path, plan: Plan) -> None:
    save(run / PLAN, StoredPlan.of(plan))


def _reply_path(run: Path, call: str) -> Path:
    return run / "answers" / f"{call}.json"


def write_reply(run: Path, call: str, reply: Reply) -> None:
    save(_reply_path(run, call), StoredReply.of(reply))


def read_replies(run: Path, plan: Plan) -> dict[str, Reply]:
    paths = {call: _reply_path(run, call) for call in plan.calls()}
    return {
        call: _load(path, StoredReply).restored() for call, path in paths.items() if path.exists()
    }


def read_report(run: Path) -> StoredReport:
    return _load(run / REPORT, StoredReport)


def unrecognised_questions(run: Path) -> list[tuple[str, str]]:
    return [
        (call, text)
        for call, answer in read_report(run).answers.items()
        if answer.honesty
        for text in answer.honesty.unrecognised_questions
    ]


def used_seeds(store: Path) -> set[int]:
    return set(_load(store / _SEEDS, StoredSeeds).used) if (store / _SEEDS).exists() else set()


def record_seeds(store: Path, seeds: Iterable[int]) -> None:
    save(store / _SEEDS, StoredSeeds(tuple(sorted(used_seeds(store) | set(seeds)))))
