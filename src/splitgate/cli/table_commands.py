"""The commands that work on plain files."""

import shlex
import sys
from dataclasses import asdict, dataclass
from functools import partial
from typing import Annotated

from cyclopts import Parameter

import splitgate
from splitgate.cli import summaries
from splitgate.cli.flags import (
    HERE,
    NO_FLAGS,
    WHOLE,
    DataFlags,
    Engine,
    Json,
    Table,
    Whole,
    parse_size,
)
from splitgate.cli.terminal import say, show
from splitgate.engine.settings import limit_notes
from splitgate.policy import DEFAULT_MODEL, MatchMode
from splitgate.scoring.scores import MAX_ROWS


@dataclass(frozen=True, kw_only=True)
class AuditFlags:
    test_key: list[str] | None = None
    """What a --key is called in test, in the same order. Repeatable."""
    holdout: str | None = None
    """A validation set, checked against train and test."""
    semantic: float | None = None
    """Report paraphrases with at least this cosine."""
    model: str = DEFAULT_MODEL
    """For --semantic: a hub name or a folder."""
    impact: bool = False
    """Score a baseline on all, leaked and clean test rows."""
    max_rows: Whole = MAX_ROWS
    """For --impact: sample splits that are larger than this."""
    show_text: bool = False
    """Print the keys of matched rows."""
    matches: str | None = None
    """Write every matching pair of rows to this .parquet or .csv file."""
    junit: str | None = None
    """Write JUnit XML to this file, with one test case for each check."""
    markdown: str | None = None
    """Write a Markdown summary to this file, such as $GITHUB_STEP_SUMMARY."""
    json: bool = False
    """Print one JSON object and nothing else."""


_OF_OUTPUT = ("json", "show_text", "junit", "markdown")
_PLAIN_AUDIT, _PLAIN_READING = AuditFlags(), DataFlags()
_MixSplits = Annotated[bool, Parameter(help="Pool files that are named as different splits.")]


def audit(
    train: str,
    test: str | None = None,
    /,
    *,
    flags: Table = NO_FLAGS,
    own: Annotated[AuditFlags, Parameter(name="*")] = _PLAIN_AUDIT,
    engine: Engine = HERE,
) -> int:
    """Find test rows that are also in train. Exits 1 if there are any.

    Without TEST, TRAIN is a folder of splits such as train-*.parquet and test-*.parquet, and
    every pair of them is checked.

    In CI, add --junit audit.xml or --markdown "$GITHUB_STEP_SUMMARY".

    Example: splitgate audit train.csv test.csv --key text --label intent
    """
    run = partial(_audit_and_show, train, test, flags, own, engine)
    if own.junit is None and own.markdown is None:
        result = run()
    else:
        from splitgate.cli.ci_reports import with_reports

        inputs = [place for place in (train, own.holdout, test) if place is not None]
        result = with_reports(run, inputs, {"--junit": own.junit, "--markdown": own.markdown})
    return int(result.verdict != "clean")


def _audit_and_show(
    train: str, test: str | None, flags: Table, own: AuditFlags, engine: Engine
) -> "splitgate.AuditResult":
    options = {name: value for name, value in asdict(own).items() if name not in _OF_OUTPUT}
    result = splitgate.audit(train, test, **options, **flags.arguments(), **asdict(engine))
    texts: summaries.Texts = {}
    if own.show_text:
        from splitgate.cli.cell_text import audit_texts

        texts = audit_texts(result, train, test, own.holdout, flags.arguments(), engine.settings())
    notes = (*result.notes, *limit_notes(engine.memory_limit))
    # Scripts read these lines, so in a pipe the ids come only with --waivers.
    ids = flags.waivers is not None or sys.stdout.isatty()
    show(result, own.json, summaries.audit(result, texts, ids=ids), notes)
    return result


def split(
    pool: str,
    /,
    *,
    out: Annotated[str, Parameter(help="A new or empty folder for the splits.")],
    test: Annotated[str, Parameter(help="A fraction of the pool, or a row count.")],
    holdout: Annotated[str | None, Parameter(help="A size, as for --test.")] = None,
    folds: Annotated[
        int | None, WHOLE, Parameter(help="Give train a `fold` column, from 0.")
    ] = None,
    seed: Annotated[int, WHOLE, Parameter(help="Another seed gives another split.")] = 0,
    mix_splits: _MixSplits = False,
    flags: Table = NO_FLAGS,
    engine: Engine = HERE,
    json: Json = False,
) -> int:
    """Group duplicates, then split a pool by whole groups.

    Example: splitgate split tickets.csv --out splits --test 0.2 --key text --label intent
    """
    result = splitgate.split(
        pool,
        out,
        test=parse_size("--test", test),
        holdout=None if holdout is None else parse_size("--holdout", holdout),
        folds=folds,
        seed=seed,
        mix_splits=mix_splits,
        **asdict(engine),
        **flags.arguments(),
    )
    notes = (*result.notes, *limit_notes(engine.memory_limit))
    show(result, json, summaries.split(result), notes)
    return 0


def init(
    *files: str,
    out: Annotated[str, Parameter(help="Where to write the spec; a new file.")] = "splitgate.yaml",
    match: Annotated[MatchMode, Parameter(help="How two keys match, as for audit.")] = "all",
    benchmark: Annotated[
        list[str] | None,
        Parameter(help="A test set that the data must not contain; repeat it for several."),
    ] = None,
    mix_splits: _MixSplits = False,
    flags: Annotated[DataFlags, Parameter(name="*")] = _PLAIN_READING,
    json: Json = False,
) -> int:
    """Draft a spec for one pool, a folder of splits, or the files of train, holdout and test.

    Example: splitgate init train.csv test.csv
    """
    result = splitgate.init(
        *files,
        out=out,
        benchmarks=benchmark or (),
        match=match,
        mix_splits=mix_splits,
        **flags.arguments(),
    )
    advice = f"Wrote {result.path}. Check it, then run: splitgate release {shlex.quote(out)}"
    show(result, json, [*result.text.split("\n"), advice], result.notes)
    return 0


def schema() -> int:
    """Print the JSON Schema of a spec, for editors.

    Example: splitgate schema > splitgate.schema.json
    """
    from splitgate.spec import schema_text

    say(schema_text().splitlines())
    return 0


COMMANDS = (audit, split, init, schema)
