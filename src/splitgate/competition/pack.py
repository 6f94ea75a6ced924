"""`pack`: turn a release into a task, with public files and private answers."""

from __future__ import annotations

import os
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from splitgate.competition.answers import (
    USAGE,
    USAGE_GROUP,
    Answers,
    settled,
    texts_for,
    usage_column,
    with_plain_numbers,
)
from splitgate.competition.form import require_column
from splitgate.competition.grader import Grader, prediction_columns
from splitgate.competition.pack_checks import check_pack, pack_warnings, require_taught_classes
from splitgate.competition.references import id_column_among, read_reference, require_header
from splitgate.competition.release import Release, open_release
from splitgate.competition.rules import Rules, load_rules, with_flags
from splitgate.competition.task_files import known_answers, write_checksums, write_table, write_task
from splitgate.engine.arrays import Indices
from splitgate.engine.frame import Frame
from splitgate.engine.runtime import start_engine
from splitgate.engine.settings import EngineSettings
from splitgate.errors import BlockedError, InputError, require_count
from splitgate.inputs.columns import as_names
from splitgate.inputs.read import Source
from splitgate.keys.rows import Rows, join_rows
from splitgate.policy import ROW_ORDER
from splitgate.releases.staging import new_folder
from splitgate.results import Result
from splitgate.splitting.carve import Carver, check_size, rows_for
from splitgate.splitting.groups import Groups, group_rows
from splitgate.splitting.splitter import choose_rows

# Decide which test rows are public: whole groups, with each class in proportion.

PUBLIC_SHARE = 0.3
_QUANTILES = 10


def with_usage(
    grader: Grader, groups: Groups, size: float | None, seed: int
) -> tuple[Answers, list[str]]:
    """A usage that the answers already have is kept, unless a size is asked for."""
    answers, notes = grader.answers, []
    if size is None and (public := answers.public) is not None:
        notes.append("the answers have a usage, so it was kept; give --public to draw another")
        if cut := len(np.intersect1d(groups.of_row[public], groups.of_row[~public])):
            notes.append(f"that usage puts {cut} group(s) on both sides")
    else:
        target, rows = rows_for(size or PUBLIC_SHARE, len(groups.of_row)), len(groups.of_row)
        public = np.zeros(rows, bool)
        if target < rows:
            public = choose_rows(groups, _strata(grader, target), target, f"public:{seed}", 1)
        if public.all() or not public.any():
            raise BlockedError(
                f"test: {rows} rows in {groups.count} group(s) cannot be divided into about "
                f"{target} public rows and some private ones; change --public"
            )
        if abs(public.sum() - target) > target // 100:
            notes.append(
                f"{public.sum()} rows are public, not {target}: the nearest found for whole "
                "groups with every class on both sides"
            )
    names = answers.table.column_names
    replaced = (usage_column(names, answers.rules), USAGE_GROUP)
    table = answers.table.drop_columns([name for name in names if name in replaced])
    added = {
        USAGE.title() if USAGE in table.column_names else USAGE: np.where(
            public, "public", "private"
        )
    }
    if groups.count < len(public):
        added[USAGE_GROUP] = groups.of_row
    for name, values in added.items():
        table = table.append_column(name, pa.array(values).cast(pa.large_string()))
    return replace(answers, table=table), notes


def _strata(grader: Grader, target: int) -> Indices:
    """A row's class, or its bin of labels, in the smallest subtask that has it."""
    strata = np.zeros(len(grader.answers.table), np.int64)
    for part in sorted(grader.parts, key=lambda part: -len(part.truth)):
        codes = part.truth
        if not part.target.classes:
            room = min(target, len(strata) - target) * len(codes) // len(strata)
            shares = np.linspace(0, 1, max(1, min(_QUANTILES, room)), endpoint=False)[1:]
            codes = np.searchsorted(np.quantile(codes, shares), codes)
        strata[part.rows] = strata.max() + 1 + codes
    return np.unique(strata, return_inverse=True)[1]


_REHEARSED_SHARE = 0.2  # of train, in a release with no holdout
_SEEDS = 2**64  # too many to try against a leaderboard


@dataclass(frozen=True)
class PackResult(Result):
    """Where `pack` wrote, how many rows each part has, and what the sample submission scores."""

    path: Path
    metric: str
    train_rows: int
    public_rows: int
    private_rows: int
    sample_score: float | None
    warnings: tuple[str, ...]
    notes: tuple[str, ...]


def pack(
    release: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    answers: Source | None = None,
    public: float | None = None,
    seed: int | None = None,
    rules: str | os.PathLike[str] | None = None,
    time_limit: float | None = None,
    drop: str | Sequence[str] | None = None,
) -> PackResult:
    """Make a competition of a release: public/ for participants, and private/ with the answers.

    Parameters
    ----------
    release
        The folder or URL of a release, or a folder that `split` wrote.
    out
        A new or empty folder.
    answers
        The answers, if test has no labels.
    public
        How much of test gives the public score: a fraction or a row count, by default 0.3.
    seed
        Decides which rows are public. By default it is drawn, and only private/ has it.
    rules
        A file with a metric or subtasks, in place of the release's metric.
    time_limit
        The seconds that a rehearsal may take.
    drop
        Columns to leave out of train and test.

    Returns
    -------
    PackResult
        The pack's folder and sizes.

    Raises
    ------
    BlockedError
        If the release is damaged or the pack fails a check. Nothing is written.

    Examples
    --------
    >>> splitgate.pack("releases/tickets/v1", "task").metric
    'f1_macro'
    """
    seed = secrets.randbelow(_SEEDS) if seed is None else seed
    require_count("seed", seed, 0, _SEEDS - 1)
    if public is not None:
        check_size("public", public)
    given = with_flags(load_rules(rules), time_limit=time_limit)
    with start_engine(EngineSettings()), new_folder(out) as staged:
        source = open_release(release)
        splits = source.splits()
        test = splits["test"]
        known, holdout_rows, notes = _known_rows(source, splits)
        task = replace(source.completed(given, [known, test]), holdout_rows=holdout_rows)
        train, cells = _with_ids(known, task, len(test)), _with_ids(test, task, 0)
        grader = _grader(source, _answers(source, task, train, cells, answers), renamed=not rules)
        grader.require_scorable()
        marked, drawn = with_usage(grader, group_rows(test, source.comparison), public, seed)
        train, cells = _shown(train, cells, task, source.comparison.label, as_names(drop))
        taught = known_answers(train, task)
        require_taught_classes(grader, taught)
        warnings = pack_warnings(grader, taught, cells)
        write_task(staged / "public", train, cells, grader)
        (staged / "private").mkdir(0o700)
        write_table(staged / "private/answers.csv", Frame.of(marked.table))
        (staged / "private/seed.txt").write_bytes(f"{seed}\n".encode())
        write_checksums(staged / "private")
        faults, sample_score = check_pack(staged / "public", staged / "private/answers.csv")
        if faults:
            raise BlockedError("\n".join(f"{out}: not written: {fault}" for fault in faults))
    warnings += [
        f"the release found that '{name}' gives the label away, and public/ has it"
        for name in source.giveaways
        if name in (*cells.columns, ROW_ORDER)
    ]
    assert marked.public is not None
    rows = len(train), int(marked.public.sum()), int((~marked.public).sum())
    said = (*dict.fromkeys(warnings),), (*notes, *drawn, *grader.notes)
    return PackResult(Path(out).absolute(), grader.metric, *rows, sample_score, *said)


def _known_rows(release: Release, splits: Mapping[str, Rows]) -> tuple[Rows, int | None, list[str]]:
    """Train and then the holdout, on which a rehearsal is scored, and the holdout's size."""
    train = splits["train"]
    if holdout := splits.get("holdout"):
        return join_rows("train", [train, holdout]), len(holdout), []
    # Not with the pack's seed, which the order of the public rows would then give away.
    carver = Carver(release.comparison, release.manifest.task, 0, {"holdout": _REHEARSED_SHARE})
    with suppress(BlockedError, InputError):
        carved = carver.carve(group_rows(train, release.comparison), "holdout", len(train))
        if not any(map(len, carved.aside)):
            return join_rows("train", [carved.train, carved.part]), len(carved.part), []
    return train, None, ["no holdout could be carved from train, so the pack cannot be rehearsed"]


def _with_ids(rows: Rows, rules: Rules, first: int) -> Frame:
    """Without an id column, rows are numbered; test's from 0, as in the release's submission."""
    if rules.id in rows.cells.columns:
        return rows.cells
    numbers = rows.cells.any.beside(lambda at: pa.array(range(first + at.start, first + at.stop)))
    return Frame({str(rules.id): numbers, **rows.cells.columns})


def _answers(
    release: Release, rules: Rules, train: Frame, test: Frame, given: Source | None
) -> Answers:
    origin, notes = f"{release.shown}/test", tuple[str, ...]()
    columns = texts_for(rules, test, origin)
    if given is not None:
        ids = Answers(pa.table(columns), rules, origin).ids
        found = with_plain_numbers(read_reference("answers", given, rules.named_columns), rules)
        require_header(found, rules.id)
        own = replace(rules, id=id_column_among(found.table, rules.id, rules.label))
        table = pa.table(texts_for(own, found.table, found.origin))
        table = Answers(table, own, found.origin).in_order_of(ids, origin).table
        if not set(rules.answer_columns) & set(table.column_names):
            require_column(rules.answer_columns[0], found.table.column_names, found.origin)
        columns |= {name: table[name] for name in table.column_names if name != own.id}
        origin, notes = found.origin, found.notes
    for name in (*rules.answer_columns, *rules.row_columns):
        if name not in columns or columns[name].null_count == len(test):
            raise InputError(
                f"{origin}: there is nothing in '{name}'; give a file with the ids and that "
                "column as --answers"
            )
    return settled(Answers(pa.table(columns), rules, origin, notes), known_answers(train, rules))


def _grader(release: Release, answers: Answers, *, renamed: bool) -> Grader:
    """Under the release's own rules, columns keep the names that its submission gave them."""
    rules = answers.rules
    if renamed and release.has_sample:
        form = release.submission()[0]
        return Grader.of(answers, form.columns, form.id_column, form.origin)
    columns = [str(rules.id), *prediction_columns(rules.parts)]
    if len(set(columns)) < len(columns):
        raise InputError(f"{answers.origin}: a class has the name of the id column, '{rules.id}'")
    return Grader.of(answers, columns, columns[0], answers.origin)


def _shown(
    train: Frame, test: Frame, rules: Rules, label: str | None, drop: Sequence[str]
) -> tuple[Frame, Frame]:
    """Without the dropped columns, and test without its answers, usage and release's label."""
    for name in drop:
        require_column(name, [*train.columns, *test.columns], "drop")
        if name in (rules.id, *rules.answer_columns):
            raise InputError(f"drop: the task needs the column '{name}'")
    hidden = [*drop, *rules.answer_columns, label, USAGE_GROUP]
    if Answers(pa.table(texts_for(rules, test, "test")), rules, "test").public is not None:
        hidden.append(usage_column(test.column_names, rules))
    return (
        train.select(name for name in train.columns if name not in drop),
        test.select(name for name in test.columns if name not in hidden),
    )
