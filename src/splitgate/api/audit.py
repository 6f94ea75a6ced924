"""`audit`: a read-only overlap check of every split against the earlier ones."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import InitVar, dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from splitgate.checks.overlap import (
    Overlap,
    Reason,
    Repeats,
    RowMatch,
    chance_notes,
    count_repeats,
    find_overlap,
)
from splitgate.checks.pairs import PAIRS, list_pairs
from splitgate.checks.protocol import Check
from splitgate.checks.registry import examine_columns
from splitgate.engine.joins import count_distinct
from splitgate.engine.runtime import current, in_background, start_engine
from splitgate.engine.settings import EngineSettings
from splitgate.errors import InputError, require_choice
from splitgate.inputs.columns import ColumnFlags, Columns, Task, as_names
from splitgate.inputs.files import locate_files
from splitgate.inputs.input import DateOrder, InputFile, Quoting, ReadOptions, TextFormat
from splitgate.inputs.memory import rows_where, table_like
from splitgate.inputs.read import Source, open_inputs
from splitgate.inputs.ready_made import audit_sources
from splitgate.inputs.remote import is_remote
from splitgate.keys.comparison import Comparison
from splitgate.keys.rows import Mask
from splitgate.keys.waivers import Waiver, unused, unused_notes
from splitgate.pipeline.prepare import AUDIT, Prepared, Request, prepare
from splitgate.policy import (
    DEFAULT_MODEL,
    DEFAULT_STEPS,
    Blank,
    MatchMode,
    SemanticCheck,
    Tokenizer,
    blocking_policy,
)
from splitgate.results import Bar, Plot, Result, as_json
from splitgate.scoring.scores import MAX_ROWS, Impact, check_max_rows
from splitgate.waiver_file import read_waivers

_AddPairs = Callable[[pa.Table], None]
_OF_REASON = tuple(field.name for field in fields(Reason))
_MATCHES = pa.schema(
    {
        **dict.fromkeys(("test", "train"), pa.int64()),
        **dict.fromkeys(("split", "earlier_split", "test_id", "train_id"), pa.string()),
        **dict.fromkeys(("kind", "action", "column"), pa.string()),
        "labels_agree": pa.bool_(),
        "similarity": pa.float64(),
        **dict.fromkeys(("steps", "differs_in"), pa.list_(pa.string())),
        "id": pa.string(),
    }
)


@dataclass(frozen=True)
class Match(Reason):
    """Row `test` of `split`, and row `train` of `earlier_split`, the first that it matches."""

    test: int
    train: int
    test_id: str | None
    train_id: str | None
    split: str = "test"
    earlier_split: str = "train"


@dataclass(frozen=True)
class _Audited:
    """What an audit was given, so that its result can return rows."""

    sources: dict[str, Source]
    options: ReadOptions
    files: dict[str, tuple[InputFile, ...]]

    def rows_of(self, split: str) -> Any:
        if not isinstance(self.sources[split], str | os.PathLike):
            return self.sources[split]
        with start_engine(EngineSettings()):
            # All of them, since one input can settle how another's columns are named.
            inputs = open_inputs(self.sources, self.options, streamed=self.sources, derive=False)
            found = next(found for found in inputs if found.name == split)
            if [f.sha256 for f in found.files] != [f.sha256 for f in self.files[split]]:
                raise InputError(f"{found.origin}: has changed since the audit; audit it again")
            return found.table.load()


@dataclass(frozen=True)
class AuditResult(Result):
    """What `audit` found. `to_dict` gives it as `--json` prints it.

    Attributes
    ----------
    verdict
        "overlap" if any row has a blocking match in an earlier split, and else "clean".
    train_rows, holdout_rows, test_rows
        The rows that were read.
    matched_test_rows, matched_holdout_rows
        The rows with a blocking match, counted once each.
    matched_distinct
        The distinct keys among the matched test rows.
    blank_rows
        The rows of all splits whose key is blank, which no key matches.
    label_conflicts
        The matches that are one example under two labels.
    matches, reported
        Each blocked row with the first earlier row that it matches, and the same for the other
        rows that a check only reports. Rows are numbered from 0, and each match has an `id`.
    waived, unused_waivers
        How many rows have blocking matches that are all waived, and the waivers that cover nothing.
    checks
        What each check found between each pair of splits.
    train_repeats
        How often keys repeat inside train.
    impact
        The baseline's scores, if `impact` was asked for.
    policy, files
        The settings that were used, and each file with its hash.
    notes
        What was assumed on the way.

    Examples
    --------
    >>> import pandas as pd
    >>> import splitgate
    >>> train, test = pd.DataFrame({"q": ["one", "two"]}), pd.DataFrame({"q": ["six", "TWO"]})
    >>> result = splitgate.audit(train, test, key="q")
    >>> [(match.test, match.train, match.kind) for match in result.matches]
    [(1, 1, 'normalized')]
    >>> result.clean_rows()["q"].tolist()
    ['six']
    """

    verdict: Literal["clean", "overlap"]
    train_rows: int
    test_rows: int
    matched_test_rows: int
    matched_distinct: int
    blank_rows: int
    label_conflicts: int
    matches: tuple[Match, ...]
    reported: tuple[Match, ...]  # other rows, that a check reports without blocking
    checks: tuple[Check, ...]
    train_repeats: Repeats
    impact: Impact | None
    policy: dict[str, Any]
    files: tuple[InputFile, ...]
    notes: tuple[str, ...]
    holdout_rows: int = 0
    matched_holdout_rows: int = 0
    waived: int = 0
    unused_waivers: tuple[Waiver, ...] = ()
    audited: InitVar[_Audited | None] = None  # no field, since it is not part of the JSON

    def __post_init__(self, audited: _Audited | None) -> None:
        object.__setattr__(self, "_audited", audited)

    @property
    def summary(self) -> str:
        """The last line that the command prints."""
        line = f"overlap={self.matched_test_rows}/{self.test_rows} test rows"
        holdout = f", {self.matched_holdout_rows}/{self.holdout_rows} holdout rows"
        return line + holdout * bool(self.holdout_rows)

    def clean_rows(self, split: Literal["test", "holdout"] = "test") -> Any:
        """Return the rows of test, or of the holdout, that have no blocking match.

        A table comes back as the same kind of table, and a pandas frame keeps its index. Files
        give an Arrow table. They are read again, and raise InputError if they have changed.

        Parameters
        ----------
        split
            "test" or "holdout".
        """
        audited: _Audited = vars(self)["_audited"]
        require_choice("split", split, [name for name in audited.sources if name != "train"])
        rows = audited.rows_of(split)
        keep = np.ones(len(rows), bool)
        keep[[match.test for match in self.matches if match.split == split]] = False
        return rows_where(rows, keep)

    def match_table(self) -> Any:
        """Return `matches` and then `reported` as a table, of the kind that test was.

        Its `action` column tells the two apart. A list gives a pandas frame, and a file Arrow.
        """
        rows = [vars(match) for match in (*self.matches, *self.reported)]
        test = vars(self)["_audited"].sources["test"]
        return table_like(test, pa.Table.from_pylist(rows, _MATCHES))

    def _plot(self) -> Plot:
        bars = [Bar("test", self.matched_test_rows, self.test_rows)]
        if self.holdout_rows:
            bars.insert(0, Bar("holdout", self.matched_holdout_rows, self.holdout_rows))
        return {"Rows with a blocking match": bars}


def audit(
    train: Source,
    test: Source | None = None,
    *,
    holdout: Source | None = None,
    key: str | Sequence[str] | None = None,
    test_key: str | Sequence[str] | None = None,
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
    quoting: Quoting | None = None,
    format: TextFormat | None = None,
    path_columns: str | None = None,
    media_root: str | None = None,
    max_rows: int = MAX_ROWS,
    matches: str | os.PathLike[str] | None = None,
    waivers: str | os.PathLike[str] | None = None,
    memory_limit: str | int | None = None,
    dask: str | None = None,
    scratch: str | os.PathLike[str] | None = None,
) -> AuditResult:
    """Find the rows that an earlier split gives away, in the order train, holdout, test.

    Equal keys always block, and `group`, `time`, `near` and `contained` do when given. Shared
    ids, target leakage and `semantic` matches are only reported. Overlap is a verdict, not an
    exception.

    Parameters
    ----------
    train, test, holdout
        Each is a file, a folder, a glob, a URL or a table in memory. Without `test`,
        `train` is a folder of ready-made splits, or a dict of them such as a DatasetDict.
    key
        The columns that make two rows the same example. By default they are chosen from the
        data, and a note names them. Wherever a column is named, a path such as
        "messages[role=user].content" reaches into records and lists.
    test_key
        What the columns of `key` are called in test, in the same order. A holdout may have
        either names.
    key_function
        A function from a key's cell to its canonical text, in place of `normalize`: a callable,
        or "MODULE:NAME" with the module in the current folder. None from it means blank.
    match
        How two keys match: in "all" of their columns; in "any" one text, whichever column or turn
        of a chat holds it; or "unordered", with their cells and their lists' items in any order.
    id
        The id column.
    label
        The label column. With it, label conflicts and target leakage are reported.
    label_separator
        What stands between the tags of a label, such as ",". A list of tags needs none.
    group
        Columns, such as a customer, whose values must stay on one side.
    time
        A time column. Each split must come after the earlier ones.
    gap
        The time to leave between splits, such as "7d" or "12h".
    timezone
        The zone, such as "Europe/Oslo", of times that name none.
    near
        Match keys whose token sets have at least this Jaccard similarity.
    tokenizer
        The tokens of `near`. "characters" gives trigrams, which also catch typos.
    contained
        Match a text that shares a run of this many tokens with another.
    similar
        How alike an image and an edited copy must be, from 0.5 to 1, or "off". For a key with
        images the default is 0.9.
    semantic
        Report paraphrases whose embeddings have at least this cosine.
    model
        The embedding model of `semantic`: a hub name or a folder.
    impact
        Score a baseline on all, leaked and clean test rows. It needs `label`.
    task
        "classification" or "regression". By default it is inferred from the labels.
    normalize
        The steps that text goes through before it is compared, or "none".
    blank
        Whether a row with a blank key gets a note ("warn") or is refused ("error").
    encoding, delimiter, header
        How to read text files, where their contents do not show it. The delimiter "none" keeps
        lines whole, and without a header the columns are named 0, 1, and so on.
    date_order
        Whether 03/04/2025 has the day first ("dmy") or the month ("mdy").
    quoting
        Whether quotes in TSV files enclose cells ("csv") or are text ("none").
    format
        "conll" or "fasta", for text files whose extension and content do not show it.
    path_columns
        A pattern, such as "{label}_{speaker}_{take}.wav", that makes columns of the names of images
        or clips.
    media_root
        The folder where a table's paths of images or clips start, if it is not beside the table.
        With "none", only the paths are compared.
    max_rows
        For `impact`, splits that are larger than this are sampled.
    matches
        A .parquet or .csv file for every matching pair of rows, with its `test` row, its `train`
        row and its `kind`. The result's own `matches` has one pair for each matched row.
    waivers
        A waivers.yaml, as `waive` writes it. The matches that it covers do not count.
    memory_limit
        The most memory to use, such as "2GB".
    dask
        The address of a Dask scheduler, or "local".
    scratch
        The folder, or the prefix on S3, that rows spill to. Dask workers must share it.

    Returns
    -------
    AuditResult
        Its `verdict` is "clean" or "overlap".

    Raises
    ------
    InputError
        If an input cannot be read, or a check has nothing to compare.

    Examples
    --------
    >>> import pandas as pd
    >>> import splitgate
    >>> train = pd.DataFrame({"text": ["Where is my card?", "Close my account"]})
    >>> test = pd.DataFrame({"text": ["where is my  card?", "Raise my limit"]})
    >>> splitgate.audit(train, test, key="text").summary
    'overlap=1/2 test rows'
    """
    steps = as_names(normalize)
    policy = blocking_policy(
        steps, blank, near, tokenizer, contained, gap, timezone, match, similar
    )
    if semantic is not None:
        policy = replace(policy, semantic=SemanticCheck(semantic, model))
    if impact and not label:
        raise InputError("impact: scoring a model needs labels; name them with --label")
    check_max_rows(max_rows)
    sources, folder = audit_sources(train, test, holdout)
    named = ColumnFlags(as_names(key), id, label, as_names(group), time)
    reading = ReadOptions(encoding, delimiter, header, date_order, quoting, format=format)
    reading = replace(reading, path_columns=path_columns, media_root=media_root)
    reading = replace(reading, label_separator=label_separator)
    options = named.expected_in(reading, as_names(test_key))
    request = Request(
        sources, options, named, policy, task, strays=folder.doubtful if folder else ()
    )
    request = replace(request, waivers=() if waivers is None else read_waivers(waivers))
    engine = EngineSettings.of(memory_limit, dask, scratch)
    with start_engine(engine), _pair_writer(matches, [train, *sources.values()]) as add_pairs:
        prepared = prepare(replace(request, key_function=key_function, fits_models=impact), AUDIT)
        result = _check(prepared, max_rows if impact else None, add_pairs)
        if folder:
            taken = ", ".join(f"{place} as {name}" for name, place in folder.splits.items())
            result = replace(result, notes=(f"{train}: took {taken}", *folder.notes, *result.notes))
        if test_key:
            result = replace(result, policy=result.policy | {"test_key": [*options.test_key]})
        files = {found.name: found.files for found in prepared.inputs}
        return replace(result, audited=_Audited(sources, options, files))


def _pair_writer(
    output: str | os.PathLike[str] | None, sources: Sequence[Source]
) -> AbstractContextManager[_AddPairs | None]:
    if output is None:
        return nullcontext()
    from splitgate.releases.outputs import pair_file, require_no_input  # seldom needed

    places = [os.fspath(source) for source in sources if isinstance(source, str | os.PathLike)]
    local = (place for place in places if not is_remote(place))
    files = (file for place in local for file in locate_files(place, Path()))
    require_no_input("--matches", os.fspath(output), places, files)
    return pair_file(os.fspath(output), PAIRS)


def _check(prepared: Prepared, impact_rows: int | None, add_pairs: _AddPairs | None) -> AuditResult:
    inputs, splits, comparison = prepared.inputs, prepared.splits, prepared.comparison
    labels, assumed = prepared.labels, prepared.notes
    if impact_rows and labels.doubts:
        raise InputError(
            f"{labels.doubts[0]}; write each class as train does, or leave out --impact"
        )
    large = len(splits[0]) > current().sizes.small_rows
    counted = in_background(partial(count_repeats, splits[0]), wanted=large and not current().limit)
    overlap = find_overlap(splits, comparison)
    matches, reported = (tuple(map(_as_match, overlap.matches(a))) for a in ("block", "report"))
    if add_pairs:
        for pairs in list_pairs(overlap.findings):
            add_pairs(pairs)
    train, *holdout, test = splits
    leaked = overlap.matched(test)
    of_train = tuple(f for f in overlap.findings if f.earlier is train and f.later is test)
    repeats = counted()
    notes = [*assumed.key, *assumed.reading, *assumed.blanks, *overlap.notes()]
    if inputs[0].untyped or inputs[0].width > 1:  # not a bare list of texts
        notes += chance_notes(of_train[0], repeats)
    idle = unused(comparison.waivers, overlap.waivers)
    notes += [*assumed.classes, *unused_notes(idle)]
    of_columns = examine_columns(splits, comparison, prepared.types, prepared.task, labels.name_of)
    cost = None
    if impact_rows:
        learned = Overlap(of_train, 0).matched(test)  # the model never sees the holdout
        cost, failure = _impact(prepared, learned, impact_rows)
        notes += [*assumed.task, *failure]
    return AuditResult(
        verdict="overlap" if overlap.rows else "clean",
        train_rows=len(train),
        test_rows=len(test),
        matched_test_rows=int(leaked.sum()),
        matched_distinct=count_distinct(test.attributes[test.example].filter(leaked)),
        blank_rows=sum(rows.blank_rows for rows in splits),
        label_conflicts=sum(match.conflicts for match in matches),
        matches=matches,
        reported=reported,
        checks=(*overlap.checks, *of_columns),
        train_repeats=repeats,
        impact=cost,
        policy=_describe(comparison, prepared.columns),
        files=tuple(file for found in inputs for file in found.files),
        notes=tuple(notes),
        holdout_rows=sum(map(len, holdout)),
        matched_holdout_rows=sum(int(overlap.matched(rows).sum()) for rows in holdout),
        waived=overlap.waived,
        unused_waivers=idle,
    )


def _as_match(match: RowMatch) -> Match:
    reason = {name: getattr(match, name) for name in _OF_REASON}
    assert match.earlier_row is not None
    places = match.row, match.earlier_row, match.row_id, match.earlier_id
    return Match(*places, match.split, match.earlier_split, **reason)


def _describe(comparison: Comparison, columns: Columns) -> dict[str, Any]:
    policy = as_json(comparison.policy)
    for release_only in ("duplicates", "repair", "max_set_aside", "history"):
        del policy[release_only]
    policy["group"]["columns"], policy["time"]["column"] = list(columns.group), columns.time
    if comparison.key_function:
        policy["key_function"] = as_json(comparison.key_function)
    return {"key": list(columns.key), **policy}


def _impact(prepared: Prepared, leaked: Mask, most: int) -> tuple[Impact | None, list[str]]:
    # Imported here because scikit-learn takes seconds to load.
    from splitgate.scoring.fitting import Trial
    from splitgate.scoring.impact import measure_impact
    from splitgate.scoring.metrics import DEFAULT_METRICS

    train, *_, test = prepared.splits
    metric = DEFAULT_METRICS[prepared.task]
    trial = Trial.of(prepared.columns, prepared.types, metric, [train, test], seed=0)
    trial = replace(trial, paths=prepared.comparison.paths)
    return measure_impact(train, test, leaked, prepared.comparison, trial, most)
