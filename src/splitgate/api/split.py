"""`split`: group a pool, then divide it by whole groups."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from splitgate.engine.runtime import require_room, start_engine
from splitgate.engine.settings import EngineSettings
from splitgate.inputs.column_flags import choose_columns
from splitgate.inputs.columns import Task, as_names, expecting
from splitgate.inputs.input import DateOrder, Quoting, ReadOptions
from splitgate.inputs.read import Source, read_inputs
from splitgate.inputs.ready_made import require_one_split
from splitgate.inputs.stored_types import assign_types, settle_task
from splitgate.keys.classes import settle_labels
from splitgate.keys.comparison import index_inputs, settle_comparison
from splitgate.keys.hidden_matches import require_no_hidden_match
from splitgate.keys.rows import QUARANTINE, Rows, join_rows
from splitgate.policy import DEFAULT_STEPS, Blank, Tokenizer, blocking_policy
from splitgate.releases.damage import find_damage
from splitgate.releases.manifest import SplitManifest, StoredInput, now, write_manifest
from splitgate.releases.parts import SplitFolder, split_folders, write_splits
from splitgate.releases.staging import new_folder, require_sound
from splitgate.releases.stored_rules import StoredComparison, StoredLabels
from splitgate.results import Result, as_json
from splitgate.splitting.carve import Carver, check_seed, check_size, rows_for
from splitgate.splitting.group_report import GroupReport, report_groups
from splitgate.splitting.groups import group_rows

_BASE_BYTES, _ROW_BYTES = 450 * 10**6, 24


@dataclass(frozen=True)
class SplitResult(Result):
    """What `split` wrote: each split's folder and rows, and a summary of the pool's groups."""

    splits: dict[str, SplitFolder]
    groups: dict[str, Any]
    notes: tuple[str, ...]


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
    time: str | None = None,
    gap: str | float | None = None,
    timezone: str | None = None,
    near: float | None = None,
    tokenizer: Tokenizer = "words",
    contained: int | None = None,
    task: Task | None = None,
    normalize: str | Sequence[str] = DEFAULT_STEPS,
    blank: Blank = "warn",
    encoding: str | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    date_order: DateOrder | None = None,
    quoting: Quoting | None = None,
    mix_splits: bool = False,
    memory_limit: str | int | None = None,
    dask: str | None = None,
    scratch: str | os.PathLike[str] | None = None,
) -> SplitResult:
    """Divide a pool into train, test and optionally holdout, keeping matching rows together.

    Parameters
    ----------
    pool
        A file, folder, pattern or URL, or a table in memory.
    out
        A new or empty folder for the splits and their manifest.
    test, holdout
        Each is a fraction of the pool or a row count. By default there is no holdout.
    seed
        Another seed gives another split.
    key
        The columns that make two rows the same example. By default they are inferred.
    id, label
        The columns of ids and of labels.
    group
        Columns, such as a customer, whose values must stay on one side.
    time
        A time column. With it, train comes first and test last.
    gap
        The time to leave between splits, such as "7d".
    timezone
        The zone, such as "Europe/Oslo", of times that name none.
    near
        Also match keys whose token sets have at least this Jaccard similarity.
    tokenizer
        The tokens of `near`: "words", or "characters", which also catches typos.
    contained
        Also match texts that share a run of this many tokens.
    task
        "classification" or "regression". By default it is inferred from the labels.
    normalize
        The steps that are applied to keys before they are compared, or "none".
    blank
        "warn" or "error", for a row whose key is blank.
    encoding, delimiter, header, date_order, quoting
        How to read text files, as under a spec's `data`.
    mix_splits
        Allow a pool of files that are named as different splits.
    memory_limit, dask, scratch
        The most memory to use, such as "2GB"; the address of a Dask scheduler, or "local"; and the
        folder that rows spill to.

    Returns
    -------
    SplitResult
        Where each split is, and how many rows it has.

    Raises
    ------
    BlockedError
        If whole groups cannot come near a size.

    Examples
    --------
    >>> result = splitgate.split("pool.csv", "splits", test=0.2, key="text", group="customer")
    >>> list(result.splits)
    ['train', 'test']
    """
    sizes = {"test": test, **({"holdout": holdout} if holdout else {})}
    for name, size in sizes.items():
        check_size(name, size)
    check_seed(seed)
    with start_engine(EngineSettings.of(memory_limit, dask, scratch)), new_folder(out) as staged:
        if not mix_splits:
            require_one_split(pool, "check them with `splitgate audit`, or add --mix-splits")
        options = ReadOptions(encoding, delimiter, header, date_order, quoting)
        options = expecting(options, key=key, id=id, label=label, group=group, time=time)
        inputs = read_inputs({"pool": pool}, options)
        require_room(inputs[0].origin, len(inputs[0].table), _BASE_BYTES, _ROW_BYTES)
        fuzzy = bool(near or contained)
        columns, notes = choose_columns(
            inputs, "split", key=key, id=id, label=label, group=group, time=time, fuzzy=fuzzy
        )
        if not key:
            require_no_hidden_match(inputs, columns, "--key")
        policy = blocking_policy(
            as_names(normalize), blank, near, tokenizer, contained, gap, timezone
        )
        comparison, assumed = settle_comparison(inputs, columns, policy)
        task, inferred = settle_task(task, inputs[0], label)
        (rows,), blanks = index_inputs(assign_types(inputs, columns, task)[0], comparison)
        (rows,), labels, classes = settle_labels(inputs, [rows], label, task)
        notes += [*assumed, *blanks, *inferred, *classes]
        if label and (unlabelled := rows.facts["label"].null_count):
            notes.append(f"{unlabelled} row(s) have no label, and are shared out like a class")

        carver = Carver(comparison, task, seed)
        parts, report, remarks = _divide(rows, carver, sizes)
        notes += remarks

        manifest = SplitManifest(
            splits=write_splits(staged, parts, task, labels),
            created=now(),
            split={**sizes, "seed": seed},
            task=task,
            comparison=StoredComparison.of(comparison),
            labels=StoredLabels.of(labels),
            inputs={"pool": StoredInput.of(inputs[0].files)},
            rows_in=len(rows),
            groups=as_json(report),
            notes=tuple(notes),
        )
        write_manifest(staged, manifest)
        require_sound(out, find_damage(staged))
    folders = split_folders(Path(out).resolve().joinpath, manifest)
    return SplitResult(folders, manifest.groups, tuple(notes))


def _divide(
    pool: Rows, carver: Carver, sizes: dict[str, float]
) -> tuple[list[Rows], GroupReport, list[str]]:
    groups = group_rows(pool, carver.comparison)
    report, train = report_groups(groups), pool
    parts: list[Rows] = []
    aside: list[Rows] = []
    notes: list[str] = []
    for done, (name, size) in enumerate(sizes.items(), start=1):
        groups = groups if train is pool else group_rows(train, carver.comparison)
        target = rows_for(size, len(pool))
        carved = carver.carve(groups, name, target, splits_to_come=len(sizes) - done)
        train, parts, aside = carved.train, [carved.part, *parts], [*aside, *carved.aside]
        notes += carved.notes
    return [train, *parts, *([join_rows(QUARANTINE, aside)] if aside else [])], report, notes
