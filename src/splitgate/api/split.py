"""`split`: group a pool, then divide it by whole groups."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import InitVar, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from splitgate.checks.overlap import find_overlap, is_blocking
from splitgate.engine.arrays import Indices
from splitgate.engine.runtime import start_engine
from splitgate.engine.settings import EngineSettings
from splitgate.errors import InputError
from splitgate.inputs.columns import ColumnFlags, Task, as_names
from splitgate.inputs.derived import own_columns
from splitgate.inputs.input import DateOrder, Quoting, ReadOptions, TextFormat
from splitgate.inputs.memory import held, is_location, rows_where, splits_like
from splitgate.inputs.read import Source
from splitgate.inputs.ready_made import require_one_split
from splitgate.keys.rows import FOLD, SPLITS, Rows
from splitgate.keys.waivers import Waiver, unused, unused_notes
from splitgate.pipeline.prepare import SPLIT, Request, prepare
from splitgate.policy import DEFAULT_STEPS, Blank, MatchMode, Tokenizer, blocking_policy
from splitgate.releases.counts import GroupCounts, counts_of
from splitgate.releases.manifest import SplitManifest, StoredInput, now, write_manifest
from splitgate.releases.parts import SplitFolder, split_folders, write_canonical, write_splits
from splitgate.releases.staging import new_folder, require_sound
from splitgate.releases.stored_rules import StoredComparison, StoredLabels
from splitgate.releases.verify import find_damage
from splitgate.results import UNLESS_DEFAULT, Plot, Result, shares
from splitgate.splitting.carve import Carver, check_seed, check_size
from splitgate.splitting.folds import assign_folds, check_folds, require_no_fold_column, with_folds
from splitgate.splitting.group_report import report_groups
from splitgate.splitting.groups import group_rows
from splitgate.waiver_file import read_waivers


@dataclass(frozen=True)
class _InMemory:
    tables: dict[str, Any]
    folds: Indices | None


@dataclass(frozen=True)
class SplitResult(Result):
    """What `split` made: each split's folder and rows, the pool's groups, and the folds' sizes.

    Without a folder, each split's `path` is None and the rows are in `tables`.
    """

    splits: dict[str, SplitFolder]
    groups: GroupCounts
    notes: tuple[str, ...]
    fold_rows: tuple[int, ...] = field(default=(), metadata={UNLESS_DEFAULT: True})
    waived: int = 0  # rows whose matches in an earlier split are all waived
    unused_waivers: tuple[Waiver, ...] = ()
    in_memory: InitVar[_InMemory | None] = None  # no field, since it is not part of the JSON

    def __post_init__(self, in_memory: _InMemory | None) -> None:
        object.__setattr__(self, "_in_memory", in_memory)

    @property
    def tables(self) -> dict[str, Any]:
        """Each split's rows in the pool's order, as the kind of table that the pool was.

        A Dataset gives a DatasetDict, and files give Arrow tables.
        """
        return self._kept().tables

    @property
    def folds(self) -> Indices | None:
        """The fold of each row of `tables["train"]`, or None if no folds were asked for."""
        return self._kept().folds

    def _kept(self) -> _InMemory:
        kept: _InMemory | None = vars(self)["_in_memory"]
        if kept is None:
            raise InputError("the splits are in their folder; leave out `out` to get tables")
        return kept

    def _overview(self) -> dict[str, Any]:
        return {name: own.rows for name, own in self.splits.items()} | super()._overview()

    def _plot(self) -> Plot:
        return {"Rows": shares({name: own.rows for name, own in self.splits.items()})}


def split(
    pool: Source,
    out: str | os.PathLike[str] | None = None,
    *,
    test: float,
    holdout: float | None = None,
    folds: int | None = None,
    seed: int = 0,
    key: str | Sequence[str] | None = None,
    key_function: str | Callable[[Any], str | None] | None = None,
    match: MatchMode = "all",
    id: str | None = None,
    label: str | None = None,
    label_separator: str | None = None,
    group: str | Sequence[str] | None = None,
    time: str | None = None,
    gap: str | float | None = None,
    timezone: str | None = None,
    near: float | None = None,
    tokenizer: Tokenizer = "words",
    contained: int | None = None,
    similar: float | Literal["off"] | None = None,
    task: Task | None = None,
    normalize: str | Sequence[str] = DEFAULT_STEPS,
    blank: Blank = "warn",
    encoding: str | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    date_order: DateOrder | None = None,
    quoting: Quoting | None = None,
    format: TextFormat | None = None,
    path_columns: str | None = None,
    media_root: str | None = None,
    mix_splits: bool = False,
    waivers: str | os.PathLike[str] | None = None,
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
        A new or empty folder for the splits and their manifest. Without it nothing is written,
        and the result has the splits as `tables`.
    test, holdout
        Each is a fraction of the pool or a row count. By default there is no holdout.
    folds
        Give train a `fold` column with this many folds, numbered from 0.
    seed
        Another seed gives another split.
    key
        The columns that make two rows the same example. By default they are inferred. Wherever a
        column is named, a path such as "translation.en" reaches into records and lists.
    key_function
        A function from a key's cell to its canonical text, in place of `normalize`: a callable,
        or "MODULE:NAME" with the module in the current folder. None from it means blank.
    match
        How two keys match: in "all" of their columns; in "any" one text, whichever column or turn
        of a chat holds it; or "unordered", with their cells and their lists' items in any order.
    id, label
        The columns of ids and of labels.
    label_separator
        What stands between the tags of a label, such as ",". A list of tags needs none.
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
    similar
        How alike an image and an edited copy must be, from 0.5 to 1, or "off". For a key with
        images the default is 0.9.
    task
        "classification" or "regression". By default it is inferred from the labels.
    normalize
        The steps that are applied to keys before they are compared, or "none".
    blank
        "warn" or "error", for a row whose key is blank.
    encoding, delimiter, header, date_order, quoting, format
        How to read text files, as under a spec's `data`.
    path_columns
        A pattern, such as "{label}_{speaker}_{take}.wav", that makes columns of the names of images
        or clips.
    media_root
        The folder where a table's paths of images or clips start, if it is not beside the table.
        With "none", only the paths are compared.
    mix_splits
        Allow a pool of files that are named as different splits.
    waivers
        A waivers.yaml, as `waive` writes it. The matches that it covers tie no rows together.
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
    if folds is not None:
        check_folds(folds)
    steps = as_names(normalize)
    policy = blocking_policy(
        steps, blank, near, tokenizer, contained, gap, timezone, match, similar
    )
    named = ColumnFlags(as_names(key), id, label, as_names(group), time)
    reading = ReadOptions(encoding, delimiter, header, date_order, quoting, format=format)
    reading = replace(reading, path_columns=path_columns, media_root=media_root)
    reading = replace(reading, label_separator=label_separator)
    options = named.expected_in(reading)
    if out is not None and not is_location(out):
        raise InputError(f"out: expected the path of a folder, not {type(out).__name__}")
    pool, folder = held("pool", pool), nullcontext() if out is None else new_folder(out)
    with start_engine(EngineSettings.of(memory_limit, dask, scratch)), folder as staged:
        if not mix_splits:
            require_one_split(pool, "check them with `splitgate audit`, or add --mix-splits")
        request = Request({"pool": pool}, options, named, policy, task, key_function=key_function)
        request = replace(request, waivers=() if waivers is None else read_waivers(waivers))
        prepared = prepare(request, SPLIT)
        (rows,), comparison, labels = prepared.splits, prepared.comparison, prepared.labels
        task, assumed = prepared.task, prepared.notes
        notes = [*assumed.key, *assumed.reading, *assumed.blanks, *assumed.task, *assumed.classes]
        if label and (unlabelled := rows.attributes["label"].null_count):
            notes.append(f"{unlabelled} row(s) have no label, and are shared out like a class")

        if folds:
            require_no_fold_column([rows])

        groups = group_rows(rows, comparison)
        report = report_groups(groups)
        parts, remarks = Carver(comparison, task, seed, sizes).divide(groups)
        idle = unused(comparison.waivers, groups.waivers)
        notes += [*remarks, *unused_notes(idle)]
        waived = 0
        if used := tuple(waiver for waiver in comparison.waivers if waiver.name in groups.waivers):
            sides = [part for part in parts if part.name in SPLITS and len(part)]
            waived = find_overlap(sides, comparison, is_blocking, inputs=False).waived
        fold_rows = []
        if folds:
            own, remarks = assign_folds(group_rows(parts[0], comparison), task, folds, seed)
            parts[0], fold_rows = with_folds(parts[0], own), np.bincount(own).tolist()
            notes += remarks

        counts = counts_of(GroupCounts, report)
        found = counts, tuple(notes), tuple(fold_rows), waived, idle
        if out is None or staged is None:
            if is_location(pool):
                pool = own_columns(rows.cells, comparison.paths).load()
            made = {part.name: SplitFolder(None, len(part)) for part in parts if len(part)}
            return SplitResult(made, *found, _in_memory(pool, len(rows), parts, bool(folds)))

        manifest = SplitManifest(
            splits=write_splits(staged, parts, task, labels, comparison.paths),
            files=tuple(write_canonical(staged, parts, comparison.paths)),
            created=now(),
            split={**sizes, **({"folds": folds} if folds else {}), "seed": seed},
            task=task,
            comparison=StoredComparison.of(replace(comparison, waivers=used)),
            labels=StoredLabels.of(labels),
            inputs={"pool": StoredInput.of(prepared.inputs[0].files)},
            rows_in=len(rows),
            groups=counts,
            notes=tuple(notes),
        )
        write_manifest(staged, manifest)
        require_sound(out, find_damage(staged))
    folders = split_folders(Path(out).resolve().joinpath, manifest)
    return SplitResult(folders, *found)


def _in_memory(pool: Any, size: int, parts: Sequence[Rows], has_folds: bool) -> _InMemory:
    places = {part.name: part.attributes["row"].load().to_numpy() for part in parts if len(part)}
    tables = {name: rows_where(pool, np.isin(np.arange(size), own)) for name, own in places.items()}
    order = np.argsort(places["train"])
    folds = parts[0].attributes[FOLD].load().to_numpy()[order] if has_folds else None
    return _InMemory(splits_like(pool, tables), folds)
