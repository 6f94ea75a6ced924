"""`pack`: turn a release into a task, and check that its public files give no answer away."""

from __future__ import annotations

import os
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.competition.answer_columns import with_evident_lists, with_one_hot_label
from splitgate.competition.answers import (
    USAGE,
    USAGE_GROUP,
    USAGES,
    Answers,
    texts_for,
    usage_column,
    with_classes,
    with_plain_numbers,
)
from splitgate.competition.cells import items_in, numbers_in
from splitgate.competition.disguise import ID_LIST, Disguised, disguised, leading
from splitgate.competition.form import require_column
from splitgate.competition.grader import (
    Grader,
    Part,
    grader_for_sample,
    prediction_columns,
)
from splitgate.competition.problems import near_miss
from splitgate.competition.references import id_column_among, read_reference, require_header
from splitgate.competition.release import Release, open_release
from splitgate.competition.rules import Rules, load_rules, with_flags
from splitgate.competition.score import graded
from splitgate.competition.task_files import (
    RULES,
    SAMPLE,
    known_answers,
    read_table,
    write_checksums,
    write_predictions,
    write_table,
    write_task,
)
from splitgate.engine.arrays import Indices
from splitgate.engine.frame import Frame
from splitgate.engine.runtime import current, start_engine
from splitgate.engine.settings import EngineSettings
from splitgate.errors import BlockedError, InputError, require_count
from splitgate.inputs.cells import as_text, is_text, plain
from splitgate.inputs.columns import as_names, holds
from splitgate.inputs.derived import own_columns
from splitgate.inputs.paths import column_of
from splitgate.inputs.read import Source
from splitgate.keys.comparison import Comparison
from splitgate.keys.labels import Strata, match_classes
from splitgate.keys.rows import Rows, join_rows
from splitgate.releases.staging import new_folder
from splitgate.results import Result, figure
from splitgate.splitting.carve import Carver, check_size, rows_for
from splitgate.splitting.groups import Groups, group_rows
from splitgate.splitting.splitter import choose_rows

PUBLIC_SHARE = 0.3
_QUANTILES = 10

_REHEARSED_SHARE = 0.2  # of train, in a release with no holdout
_SEEDS = 2**64  # too many to try against a leaderboard

FEWEST_ROWS = 20  # with fewer, a column may follow the label by chance
ROWS_A_CLASS = 5
_RESCALINGS = (np.log, np.log1p, np.log10, np.log2, np.sqrt)
_ROUNDING = 0.005  # of a number written with two decimals

_READ_ROWS = 200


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
    keep_order: bool = False,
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
    keep_order
        Keep test's order and ids, even if the answers can be guessed from them.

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
        task = with_evident_lists(task, known.cells)
        train, cells = _with_ids(known, task, len(test)), _with_ids(test, task, 0)
        grader = _grader(source, _answers(source, task, train, cells, answers), renamed=not rules)
        grader.require_scorable()
        marked, drawn = with_usage(grader, group_rows(test, source.comparison), public, seed)
        train, cells, flattened = _without_records(train, cells, task, source.comparison)
        train, cells = _shown(train, cells, task, source.comparison.label, as_names(drop))
        made = Disguised(train, cells, marked, None)
        made = disguised(made, known, test, grader, source, keep=keep_order)
        train, cells, marked = made.train, made.test, made.answers
        notes += [*made.notes, *flattened]
        task, grader = replace(task, id=marked.rules.id), _grader(source, marked, renamed=not rules)
        taught = known_answers(train, task)
        require_taught_classes(grader, taught)
        warnings = [
            *made.warnings,
            *_named_classes(grader, cells),
            *_untaught_classes(grader, taught),
        ]
        write_task(staged / "public", train, cells, grader)
        (staged / "private").mkdir(0o700)
        write_table(staged / "private/answers.csv", Frame.of(marked.table))
        if made.ids:
            write_table(staged / "private" / ID_LIST, made.ids)
        (staged / "private/seed.txt").write_bytes(f"{seed}\n".encode())
        write_checksums(staged / "private")
        faults, sample_score = check_pack(staged / "public", staged / "private/answers.csv")
        if faults:
            raise BlockedError("\n".join(f"{out}: not written: {fault}" for fault in faults))
    warnings += [
        f"the release found that '{name}' gives the label away, and public/ has it"
        for name in source.giveaways
        if name in cells.columns and not (made.ids and name == task.id)
    ]
    assert marked.public is not None
    rows = len(train), int(marked.public.sum()), int((marked.scored & ~marked.public).sum())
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
    """Number the rows if they have no id column: test's from 0, as in the release's submission."""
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
        found = with_one_hot_label(release.with_spaced_tags(found), own)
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
    return with_classes(
        Answers(pa.table(columns), rules, origin, notes), known_answers(train, rules)
    )


def _grader(release: Release, answers: Answers, *, renamed: bool) -> Grader:
    """The pack's grader. Under the release's rules, columns keep the names in its submission."""
    rules = answers.rules
    if renamed and release.has_sample:
        form = release.submission()[0]
        return Grader.of(answers, form.columns, form.id_column, form.origin)
    columns = [str(rules.id), *prediction_columns(rules.parts)]
    if len(set(columns)) < len(columns):
        raise InputError(f"{answers.origin}: a class has the name of the id column, '{rules.id}'")
    return Grader.of(answers, columns, columns[0], answers.origin)


def _without_records(
    train: Frame, test: Frame, rules: Rules, comparison: Comparison
) -> tuple[Frame, Frame, list[str]]:
    """Replace each record that holds an answer by the release's other paths into it."""
    own = [name for name in train.columns if name not in comparison.paths]
    roots = {path: column_of(path, own) for path in comparison.paths}
    answers = [name for name in roots if name in (*rules.answer_columns, comparison.label)]
    records = {roots[name] for name in answers}
    kept = [
        path
        for path, root in roots.items()
        if path in (rules.id, *answers, *rules.row_columns)
        or (root in records and not any(holds(train, path, answer) for answer in answers))
    ]
    hidden = [name for name in (*roots, *filter(None, records)) if name not in kept]
    notes = [
        f"'{record}' holds the answer, so public/ has only these parts of it, as columns: "
        + ", ".join(path for path in kept if roots[path] == record)
        for record in sorted(filter(None, records))
    ]
    return own_columns(train, hidden), own_columns(test, hidden), notes


def _shown(
    train: Frame, test: Frame, rules: Rules, label: str | None, drop: Sequence[str]
) -> tuple[Frame, Frame]:
    """The public cells: no dropped columns, and in test no answers, usage or release's label."""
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


def with_usage(
    grader: Grader, groups: Groups, size: float | None, seed: int
) -> tuple[Answers, list[str]]:
    """A usage that the answers already have is kept, unless a size is asked for."""
    answers, notes, scored = grader.answers, [], grader.answers.scored
    if size is None and (public := answers.public) is not None:
        notes.append("the answers have a usage, so it was kept; give --public to draw another")
        if cut := len(np.intersect1d(groups.of_row[public], groups.of_row[scored & ~public])):
            notes.append(f"that usage puts {cut} group(s) on both sides")
    else:
        rows, groups_scored = int(scored.sum()), groups if scored.all() else groups.among(scored)
        target, public = rows_for(size or PUBLIC_SHARE, rows), np.zeros(len(scored), bool)
        if target < rows:
            strata = Strata(_strata(grader, target))
            public[scored] = choose_rows(groups_scored, strata, target, f"public:{seed}", 1)
        if public[scored].all() or not public.any():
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
    usages = np.array(USAGES)[np.where(scored, ~public, USAGES.index("ignored"))]
    added = {USAGE.title() if USAGE in table.column_names else USAGE: usages}
    if groups.count < len(public):
        added[USAGE_GROUP] = groups.of_row
    for name, values in added.items():
        table = table.append_column(name, pa.array(values).cast(pa.large_string()))
    return replace(answers, table=table), notes


def _strata(grader: Grader, target: int) -> Indices:
    """A row's class, or its bin of labels, in the smallest subtask that has it."""
    strata, rows = np.zeros(len(grader.answers.table), np.int64), int(grader.answers.scored.sum())
    for part in sorted(grader.parts, key=lambda part: -len(part.truth)):
        codes = leading(part)
        if not part.classes:
            room = min(target, rows - target) * len(codes) // rows
            shares = np.linspace(0, 1, max(1, min(_QUANTILES, room)), endpoint=False)[1:]
            codes = np.searchsorted(np.quantile(codes, shares), codes)
        strata[part.rows] = strata.max() + 1 + codes
    return np.unique(strata[grader.answers.scored], return_inverse=True)[1]


def check_pack(public: Path, answers: Path) -> tuple[list[str], float | None]:
    """Check a written pack from its files. Returns the faults, and the sample's score."""
    grader = grader_for_sample(answers, public / SAMPLE, load_rules(public / RULES))
    # Errors should not name the staging folder.
    grader = replace(grader, answers=replace(grader.answers, origin="test"))
    grader.require_sides()
    sample = grader.read(public / SAMPLE)
    test = read_table(public, "test", flat=True)
    faults = [*_labels_in(test, grader), *_short_of_full_marks(grader)]
    faults += [f"{SAMPLE} is not valid: {problem}" for problem in sample.problems]
    if not sample.problems:
        cells = sample.in_order().select(grader.sample.predictions)
        if any(len(column.unique()) > len(grader.parts) for column in cells.columns):
            faults.append(f"{SAMPLE} is not constant, so it may tell of the answers")
    return faults, graded(grader, sample).score


def _labels_in(test: pa.Table, grader: Grader) -> Iterator[str]:
    for name in test.column_names:
        cells = as_text(test[name]).filter(grader.answers.scored)
        filled = cells.drop_null()
        for label in grader.rules.answer_columns:
            labels = grader.answers.table[label].filter(grader.answers.scored)
            if name == label or _gives_away(cells, labels):
                extent = "every answer"
            elif FEWEST_ROWS <= len(filled) < len(cells) and _gives_away(
                filled, labels.filter(cells.is_valid())
            ):
                extent = f"{len(filled)} answers"
            else:
                continue
            yield (
                f"test's column '{name}' gives away {extent} in '{label}'; "
                f"leave it out with --drop {name}"
            )


def _gives_away(cells: pa.ChunkedArray, labels: pa.ChunkedArray) -> bool:
    """Whether the cells are the labels, on any usual scale, or another name for each class."""
    if (classes := pc.count_distinct(labels, "all").as_py()) < 2:
        return False
    if cells.equals(labels) or all(_same_numbers(cells[:n], labels[:n]) for n in (100, None)):
        return True
    if classes >= FEWEST_ROWS and all(_rescaled(cells[:n], labels[:n]) for n in (10_000, None)):
        return True
    if len(labels) < max(FEWEST_ROWS, ROWS_A_CLASS * classes):
        return False
    if pc.count_distinct(cells, "all").as_py() != classes:
        return False
    pairs = pa.table({"cell": cells, "label": labels}).group_by(["cell", "label"]).aggregate([])
    return bool(len(pairs) == classes)


def _same_numbers(cells: pa.ChunkedArray, labels: pa.ChunkedArray) -> bool:
    """1.50 is 1.5, and a copy may have been stored in 32 bits."""
    return np.allclose(numbers_in(cells), numbers_in(labels), rtol=2.0**-23, atol=0)


def _rescaled(cells: pa.ChunkedArray, labels: pa.ChunkedArray) -> bool:
    """Whether the cells are the logarithms or the roots of the labels."""
    own, numbers = numbers_in(cells), numbers_in(labels)
    with np.errstate(all="ignore"):
        return bool(np.ptp(own) > 10 * _ROUNDING) and any(
            np.allclose(own, scale(numbers), atol=_ROUNDING) for scale in _RESCALINGS
        )


def _short_of_full_marks(grader: Grader) -> Iterator[str]:
    perfect = [part.perfect for part in grader.parts]
    write_predictions(path := current().scratch.new_file(), grader, grader.parts, perfect)
    result = graded(grader, grader.read(path))
    yield from (f"the answers are not a valid file: {problem}" for problem in result.problems)
    if result.score is None:
        return
    if result.points is None and not grader.parts[0].metric.is_perfect(result.score):
        yield f"the answers score {figure(result.score)}, which is not perfect"
    if result.points not in (None, 100):
        yield f"the answers earn {result.points} points, not 100; make `full_at` reachable"


def _named_classes(grader: Grader, test: Frame) -> Iterator[str]:
    """Find columns that name the class, as the id `cat_17` or the path `img/cat/17.jpg` does."""
    texts = [name for name, column in test.columns.items() if is_text(column.view(plain).type)]
    for part in grader.parts:
        if not part.classes or part.subtask.columns or len(part.truth) < FEWEST_ROWS:
            continue
        some = np.linspace(0, len(part.truth) - 1, min(_READ_ROWS, len(part.truth)), dtype=int)
        truth, rows = leading(part)[some], np.flatnonzero(part.rows)[some]
        own = [_words((*part.classes, "")[code]) for code in truth]
        classes = set(own)
        for name in texts if len(classes) > 1 else ():
            cells = [_words(cell or "") for cell in test[name].take(rows).to_pylist()]
            # A question may list every class, and so tell nothing.
            if all(map(str.__contains__, cells, own)) and 2 * sum(
                sum(words in cell for words in classes) == 1 for cell in cells
            ) > len(cells):
                yield f"test's column '{name}' has each row's '{part.subtask.column}' written in it"


def _words(text: str) -> str:
    return " ".join(["", *re.findall(r"[^\W\d_]+|\d+", text.casefold()), ""])


def require_taught_classes(grader: Grader, train: Answers) -> None:
    """Refuse answers that spell train's classes another way: a right prediction would score 0."""
    for part, declared, tested, taught in _classes(grader, train):
        where = f"{grader.answers.origin}: in '{part.subtask.column}',"
        same, doubt = match_classes(tested, taught)
        miss = near_miss(sorted(tested.keys() - taught), sorted(taught - tested.keys()))
        # Rules that list a class say that it is meant.
        slips = [f"{own!r} stands for {same[own]!r}" for own in sorted(same.keys() - declared)]
        if miss or slips:
            raise InputError(f"{where} {(miss or slips)[0]}; spell each class as in train")
        if doubt and not declared:
            raise InputError(
                f"{where} {doubt}; spell each class as in train, or list the `classes` in --rules"
            )


def _classes(
    grader: Grader, train: Answers
) -> Iterator[tuple[Part, set[str], dict[str, int], set[str]]]:
    """Each part with the classes that were declared, those of test and those of train."""
    for part, asked in zip(grader.parts, train.rules.parts, strict=True):
        if (classes := part.classes) and not part.subtask.columns:
            counts = np.bincount(
                np.concatenate(part.truth).astype(int) if part.subtask.has_lists else part.truth
            )
            tested = {classes[code]: int(n) for code, n in enumerate(counts) if n}
            cells = train.table[part.subtask.column].drop_null()
            taught = items_in(cells) if part.subtask.has_lists else cells.unique().to_pylist()
            yield part, set(asked.classes), tested, set(taught)


def _untaught_classes(grader: Grader, train: Answers) -> Iterator[str]:
    for part, _, tested, taught in _classes(grader, train):
        if new := sorted(tested.keys() - taught):
            yield (
                f"{RULES} names {len(new)} class(es) of '{part.subtask.column}' that only test "
                f"has, such as '{new[0]}'"
            )
