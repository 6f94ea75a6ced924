"""`audit`: a read-only overlap check of one test set against one training set."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Literal

from splitgate._errors import InputError
from splitgate._policy import (
    DEFAULT_MODEL,
    DEFAULT_STEPS,
    Blank,
    Policy,
    SemanticCheck,
    Tokenizer,
    blocking_policy,
)
from splitgate._records import Result, as_json
from splitgate.engine._column import SMALL_ROWS
from splitgate.engine._engine import current, in_background, require_room, start_engine
from splitgate.engine._settings import EngineSettings
from splitgate.engine._twins import count_distinct
from splitgate.keys._comparison import Comparison, index_inputs, settle_comparison
from splitgate.keys._labels import look_alike_classes
from splitgate.keys._rows import KEY, Mask, Rows
from splitgate.leaks._finding import Check
from splitgate.leaks._overlap import Reason, RowMatch, find_overlap
from splitgate.leaks._repeats import Repeats, chance_notes, count_repeats
from splitgate.leaks._target import find_target_leaks
from splitgate.scoring._scores import MAX_ROWS, Impact, check_max_rows
from splitgate.tables._column_flags import choose_columns
from splitgate.tables._columns import Columns, Task, as_names, expecting
from splitgate.tables._input import DateOrder, Input, InputFile, ReadOptions
from splitgate.tables._read import Source, copied, open_inputs
from splitgate.tables._ready_made import train_and_test
from splitgate.tables._typing import assign_types, settle_task

_BASE_BYTES, _ROW_BYTES = 350 * 10**6, 10


@dataclass(frozen=True)
class Match(Reason):
    """A matched test row and the first train row that it matches."""

    test: int
    train: int
    test_id: str | None
    train_id: str | None


@dataclass(frozen=True)
class AuditResult(Result):
    verdict: Literal["clean", "overlap"]
    train_rows: int
    test_rows: int
    matched_test_rows: int
    matched_distinct: int
    blank_rows: int
    label_conflicts: int
    matches: tuple[Match, ...]
    reported: tuple[Match, ...]  # other test rows, that a check reports without blocking
    checks: tuple[Check, ...]
    train_repeats: Repeats
    impact: Impact | None
    policy: dict[str, Any]
    files: tuple[InputFile, ...]
    notes: tuple[str, ...]


def audit(
    train: Source,
    test: Source | None = None,
    *,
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
    semantic: float | None = None,
    model: str = DEFAULT_MODEL,
    impact: bool = False,
    task: Task | None = None,
    normalize: str | Sequence[str] = DEFAULT_STEPS,
    blank: Blank = "warn",
    encoding: str | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    date_order: DateOrder | None = None,
    max_rows: int = MAX_ROWS,
    memory_limit: str | int | None = None,
    dask: str | None = None,
    scratch: str | os.PathLike[str] | None = None,
) -> AuditResult:
    """Find the test rows that train gives away.

    Equal keys always block, and `group`, `time`, `near` and `contained` do when given. Shared
    ids, target leakage and `semantic` matches are only reported. Overlap is a verdict, not an
    exception. Without `test`, `train` is a folder of ready-made splits. Raises InputError if
    there is nothing to check.
    """
    policy = blocking_policy(as_names(normalize), blank, near, tokenizer, contained, gap, timezone)
    if semantic is not None:
        policy = replace(policy, semantic=SemanticCheck(semantic, model))
    if impact and not label:
        raise InputError("impact: scoring a model needs labels; name them with --label")
    check_max_rows(max_rows)
    sources, chosen = train_and_test(train, test)
    options = ReadOptions(encoding, delimiter, header, date_order)
    options = expecting(options, key=key, id=id, label=label, group=group, time=time)
    with start_engine(EngineSettings.of(memory_limit, dask, scratch)):
        # Keys alone take one pass over train, which is cheaper than copying it.
        streamed = [] if any((id, label, group, time, near, contained, semantic)) else ["train"]
        # With a label, every column is searched for leaks of it.
        only = options.names if key and not label else None
        inputs = open_inputs(sources, options, only=only, streamed=streamed)
        require_room(inputs[0].origin, sum(len(f.table) for f in inputs), _BASE_BYTES, _ROW_BYTES)
        columns, inferred = choose_columns(
            inputs, "audit", key=key, id=id, label=label, group=group, time=time
        )
        inputs = [f if label else f.with_only({*columns.key, *options.names}) for f in inputs]
        inputs = [found if found.name in streamed else copied(found) for found in inputs]
        impact_rows = max_rows if impact else None
        return _check(inputs, columns, policy, task, impact_rows, [*chosen, *inferred])


def _check(
    inputs: list[Input],
    columns: Columns,
    policy: Policy,
    task: Task | None,
    impact_rows: int | None,
    inferred: list[str],
) -> AuditResult:
    label = columns.label
    comparison, assumed = settle_comparison(inputs, columns, policy)
    task, guessed = settle_task(task, inputs[0], label)
    # Only the checks that predict the label need numbers stored as numbers.
    typed = assign_types(inputs, columns, task)[0] if label else inputs
    splits, blanks = index_inputs(typed, comparison)
    large = len(splits[0]) > SMALL_ROWS
    counted = in_background(partial(count_repeats, splits[0]), wanted=large and not current().limit)
    overlap = find_overlap(splits, comparison)
    matches, reported = (tuple(map(_as_match, overlap.matches(a))) for a in ("block", "report"))
    leaked = overlap.matched(splits[1])
    repeats = counted()
    notes = [*inferred, *assumed, *blanks, *overlap.notes()]
    if inputs[0].untyped or inputs[0].width > 1:  # not a bare list of texts
        notes += chance_notes(overlap.findings[0], repeats)
    notes += look_alike_classes(splits, task)
    cost = None
    if impact_rows:
        cost, failure = _impact(splits, leaked, comparison, columns, task, impact_rows)
        notes += [*guessed, *failure]
    return AuditResult(
        verdict="overlap" if overlap.rows else "clean",
        train_rows=len(splits[0]),
        test_rows=len(splits[1]),
        matched_test_rows=overlap.rows,
        matched_distinct=count_distinct(splits[1].facts[KEY].filter(leaked)),
        blank_rows=sum(rows.blank_rows for rows in splits),
        label_conflicts=sum(match.conflicts for match in matches),
        matches=matches,
        reported=reported,
        checks=(*overlap.checks, *find_target_leaks(splits, comparison, task)),
        train_repeats=repeats,
        impact=cost,
        policy=_describe(comparison, columns),
        files=tuple(file for found in inputs for file in found.files),
        notes=tuple(notes),
    )


def _as_match(match: RowMatch) -> Match:
    reason = {field.name: getattr(match, field.name) for field in fields(Reason)}
    assert match.earlier_row is not None
    return Match(match.row, match.earlier_row, match.id, match.earlier_id, **reason)


def _describe(comparison: Comparison, columns: Columns) -> dict[str, Any]:
    policy = as_json(comparison.policy)
    for release_only in ("duplicates", "repair", "max_set_aside", "history"):
        del policy[release_only]
    policy["group"]["columns"], policy["time"]["column"] = list(columns.group), columns.time
    return {"key": list(columns.key), **policy}


def _impact(
    splits: list[Rows],
    leaked: Mask,
    comparison: Comparison,
    columns: Columns,
    task: Task,
    most: int,
) -> tuple[Impact | None, list[str]]:
    # Imported here because scikit-learn takes seconds to load.
    from splitgate.scoring._fitting import Trial
    from splitgate.scoring._impact import measure_impact
    from splitgate.scoring._metrics import DEFAULT_METRICS

    trial = Trial.of(columns, DEFAULT_METRICS[task], splits, seed=0)
    return measure_impact(splits[0], splits[1], leaked, comparison, trial, most)
