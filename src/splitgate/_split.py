"""`split`: group a pool, then divide it by whole groups."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from splitgate._errors import InputError
from splitgate._policy import DEFAULT_STEPS, Blank, Policy
from splitgate._records import as_json
from splitgate.keys._comparison import index_inputs, settle_comparison
from splitgate.keys._rows import Rows
from splitgate.splitting._carve import carve, check_seed, check_size, rows_for
from splitgate.splitting._groups import report_groups
from splitgate.store._manifest import write_manifest
from splitgate.store._parts import SplitFolder, split_folders, write_splits
from splitgate.store._staging import audit_staged, commit, staging
from splitgate.tables._columns import Task, as_names, choose_columns
from splitgate.tables._input import ReadOptions
from splitgate.tables._read import Source, read_inputs
from splitgate.tables._typing import assign_types, infer_task


@dataclass(frozen=True)
class SplitResult:
    splits: dict[str, SplitFolder]
    groups: dict[str, Any]
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return as_json(self)


def split(
    pool: Source,
    out: str | os.PathLike[str],
    *,
    test: float,
    holdout: float | None = None,
    seed: int = 0,
    key: str | Sequence[str] | None = None,
    id: str | None = None,
    label: str | None = None,
    group: str | Sequence[str] | None = None,
    task: Task | None = None,
    normalize: str | Sequence[str] = DEFAULT_STEPS,
    blank: Blank = "warn",
    encoding: str | None = None,
    delimiter: str | None = None,
    header: bool = True,
) -> SplitResult:
    """Write train, test and optionally holdout under `out`, which must be new or empty.

    A size is a fraction of the pool or a row count. Raises BlockedError if whole groups
    cannot come near it.
    """
    sizes = {"test": test, **({"holdout": holdout} if holdout else {})}
    for name, size in sizes.items():
        check_size(name, size)
    check_seed(seed)
    if task not in (None, *get_args(Task)):
        raise InputError(f"task: '{task}' is neither 'classification' nor 'regression'")
    folder = Path(out).resolve()
    occupied = InputError(f"{out}: exists and is not an empty folder; choose a new one")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise occupied

    inputs = read_inputs({"pool": pool}, ReadOptions(encoding, delimiter, header))
    columns, notes = choose_columns(inputs, "split", key=key, id=id, label=label, group=group)
    comparison, assumed = settle_comparison(inputs, columns, Policy(as_names(normalize), blank))
    task, inferred = (task, []) if task else infer_task(inputs[0], label)
    (rows,), blanks = index_inputs(assign_types(inputs, columns, task)[0], comparison)
    notes += [*assumed, *blanks, *inferred]
    if label and (unlabelled := rows.facts["label"].null_count):
        notes.append(f"{unlabelled} row(s) have no label, and are shared out like a class")

    report, train, parts = report_groups(rows), rows, list(sizes)
    carved: list[Rows] = []
    for position, name in enumerate(parts, start=1):
        target = rows_for(sizes[name], len(rows))
        result = carve(train, name, target, task, seed, splits_to_come=len(parts) - position)
        train, carved = result.train, [result.part, *carved]
        notes += result.notes

    with staging(folder.parent) as staged:
        record = {
            "split": {**sizes, "seed": seed},
            "task": task,
            "comparison": comparison,
            "inputs": {"pool": inputs[0].files},
            "rows_in": len(rows),
            "splits": write_splits(staged, [train, *carved], task),
            "files": [],
            "groups": report,
            "notes": notes,
        }
        manifest = write_manifest(staged, "split", record)
        audit_staged(staged)
        if not commit(staged, folder):
            raise occupied
    return SplitResult(split_folders(folder, manifest), manifest["groups"], tuple(notes))
