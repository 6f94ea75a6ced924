"""The commands and their flags. Each imports what it needs late, to start quickly."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, CycloptsError, Parameter

import splitgate
from splitgate._errors import InputError
from splitgate._policy import DEFAULT_MODEL, DEFAULT_STEPS, Blank, Tokenizer
from splitgate.cli import _summaries
from splitgate.cli._progress_bar import progress_bars
from splitgate.cli._terminal import flow_output, say, show
from splitgate.scoring._scores import MAX_ROWS

app = App(
    name="splitgate",
    help="Publish train, holdout and test splits only when they share nothing.",
    version=lambda: version("splitgate"),
    default_parameter=Parameter(negative=()),
    help_format="plaintext",
)

Json = Annotated[bool, Parameter(help="Print one JSON object and nothing else.")]
ShowText = Annotated[bool, Parameter(help="Print the keys of matched rows.")]
Verbose = Annotated[bool, Parameter(help="Print Prefect's log.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class TableFlags:
    key: list[str] | None = None
    """A column that makes two rows the same example. Repeatable."""
    id: str | None = None
    """The id column."""
    label: str | None = None
    """The label column."""
    group: list[str] | None = None
    """A column, such as a customer, whose values must stay on one side. Repeatable."""
    time: str | None = None
    """A time column. Test must come after train."""
    gap: str | None = None
    """The time to leave between splits, such as 7d or 12h."""
    timezone: str | None = None
    """The zone, such as Europe/Oslo, of times that name none."""
    near: float | None = None
    """Match keys whose token sets have at least this Jaccard similarity."""
    tokenizer: Tokenizer = "words"
    """The tokens of --near. Character trigrams also catch typos."""
    contained: int | None = None
    """Match a text that shares a run of this many tokens with another."""
    task: Literal["classification", "regression"] | None = None
    """Whether labels are classes or quantities. Inferred from them."""
    normalize: str = ",".join(DEFAULT_STEPS)
    """Steps, with commas, or none. Also: invisible, accents, punctuation."""
    blank: Blank = "warn"
    """What to do about a row whose key is blank."""
    encoding: str | None = None
    """The encoding of text files, if not UTF-8."""
    delimiter: str | None = None
    """The delimiter of text files, if it is not found by itself."""
    no_header: bool = False
    """Text files have no header; their columns are named 0, 1, ..."""

    def arguments(self) -> dict[str, Any]:
        named = asdict(self)
        named["normalize"] = self.normalize.replace(",", " ").split()
        named["header"] = not named.pop("no_header")
        return named


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class EngineFlags:
    memory_limit: str | None = None
    """The most memory to use, such as 2GB."""
    dask: str | None = None
    """Run on the Dask scheduler at this address, or on a `local` cluster."""
    scratch: str | None = None
    """The folder that rows spill to, which Dask workers must share."""


_NO_FLAGS, _HERE = TableFlags(), EngineFlags()


def run(arguments: Sequence[str]) -> int:
    if not arguments:
        raise InputError("splitgate: name a command; see splitgate --help")
    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        raise InputError(f"splitgate: {' '.join(str(error).split())} See --help.") from None
    with progress_bars():
        return int(command(*bound.args, **bound.kwargs) or 0)


@app.command
def audit(
    train: str,
    test: str,
    /,
    *,
    flags: TableFlags = _NO_FLAGS,
    semantic: Annotated[
        float | None, Parameter(help="Report paraphrases with at least this cosine.")
    ] = None,
    model: Annotated[
        str, Parameter(help="For --semantic: a hub name or a folder.")
    ] = DEFAULT_MODEL,
    impact: Annotated[
        bool, Parameter(help="Score a baseline on all, leaked and clean test rows.")
    ] = False,
    max_rows: Annotated[int, Parameter(help="For --impact: sample larger splits.")] = MAX_ROWS,
    engine: EngineFlags = _HERE,
    show_text: ShowText = False,
    json: Json = False,
) -> int:
    """Find test rows that are also in train. Exits 1 if there are any.

    Example: splitgate audit train.csv test.csv --key text --label intent
    """
    from splitgate.cli._cell_text import audit_texts

    result = splitgate.audit(
        train,
        test,
        semantic=semantic,
        model=model,
        impact=impact,
        max_rows=max_rows,
        **flags.arguments(),
        **asdict(engine),
    )
    texts = audit_texts(result, train, test, flags.arguments()) if show_text else {}
    show(result.to_dict() if json else None, _summaries.audit(result, texts), result.notes)
    return int(result.verdict != "clean")


@app.command
def split(
    pool: str,
    /,
    *,
    out: Annotated[str, Parameter(help="A new or empty folder for the splits.")],
    test: Annotated[str, Parameter(help="A fraction of the pool, or a row count.")],
    holdout: Annotated[str | None, Parameter(help="A size, as for --test.")] = None,
    seed: Annotated[int, Parameter(help="Another seed gives another split.")] = 0,
    flags: TableFlags = _NO_FLAGS,
    engine: EngineFlags = _HERE,
    json: Json = False,
) -> int:
    """Group duplicates, then split a pool by whole groups.

    Example: splitgate split tickets.csv --out splits --test 0.2 --key text --label intent
    """
    result = splitgate.split(
        pool,
        out,
        test=_size("--test", test),
        holdout=None if holdout is None else _size("--holdout", holdout),
        seed=seed,
        **asdict(engine),
        **flags.arguments(),
    )
    show(result.to_dict() if json else None, _summaries.split(result), result.notes)
    return 0


def _size(flag: str, text: str) -> float:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise InputError(f"{flag}: '{text}' is not a fraction or a row count") from None


@app.command
def release(
    spec: Path = Path("splitgate.yaml"),
    /,
    *,
    engine: EngineFlags = _HERE,
    show_text: ShowText = False,
    verbose: Verbose = False,
    json: Json = False,
) -> int:
    """Check, split, score and publish a dataset. Exits 1 if the release is blocked.

    Example: splitgate release splitgate.yaml
    """
    from splitgate.cli._cell_text import release_texts
    from splitgate.spec._load import load_spec

    loaded = load_spec(spec)  # before Prefect's slow import
    with flow_output(verbose):
        result = splitgate.release(spec, **asdict(engine))
    texts = release_texts(result, loaded, spec.parent) if show_text else {}
    show(result.to_dict() if json else None, _summaries.release(result, texts), result.notes)
    return int(result.status == "blocked")


@app.command
def verify(release: str, /, *, engine: EngineFlags = _HERE, json: Json = False) -> int:
    """Rehash a release and audit its splits again. Exits 1 on any damage.

    Example: splitgate verify releases/tickets/v1
    """
    result = splitgate.verify(release, **asdict(engine))
    show(result.to_dict() if json else None, _summaries.verify(result, release))
    return int(not result.ok)


@app.command
def demo(folder: Path = Path("splitgate-demo"), /, *, verbose: Verbose = False) -> int:
    """Release made-up support tickets: blocked first, then repaired and published.

    Example: splitgate demo
    """
    from splitgate.cli._demo import write_demo

    leaky, repaired = write_demo(folder)
    say([f"$ splitgate release {leaky} --show-text"])
    blocked = release(leaky, show_text=True, verbose=verbose)
    say(["", f"$ splitgate release {repaired}"])
    if release(repaired, verbose=verbose) or not blocked:
        raise splitgate.SplitgateError(f"{folder}: the demo should block once, then publish")
    return 0
