"""The commands and their flags. Each imports what it needs late, to start quickly."""

from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

from cyclopts import App, CycloptsError, Parameter

import splitgate
from splitgate._errors import InputError
from splitgate.cli import _summaries
from splitgate.cli._audit_command import run_audit
from splitgate.cli._flags import AuditFlags, EngineFlags, TableFlags
from splitgate.cli._terminal import flow_output, say, show
from splitgate.engine._memory import limit_notes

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


Table = Annotated[TableFlags, Parameter(name="*")]
Engine = Annotated[EngineFlags, Parameter(name="*")]

_NO_FLAGS, _PLAIN_AUDIT, _HERE = TableFlags(), AuditFlags(), EngineFlags()


def run(arguments: Sequence[str]) -> int:
    if not arguments:
        raise InputError("splitgate: name a command; see splitgate --help")
    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        raise InputError(f"splitgate: {' '.join(str(error).split())} See --help.") from None
    return int(command(*bound.args, **bound.kwargs) or 0)


@app.command
def audit(
    train: str,
    test: str,
    /,
    *,
    flags: Table = _NO_FLAGS,
    own: Annotated[AuditFlags, Parameter(name="*")] = _PLAIN_AUDIT,
    engine: Engine = _HERE,
) -> int:
    """Find test rows that are also in train. Exits 1 if there are any.

    Example: splitgate audit train.csv test.csv --key text --label intent
    """
    return run_audit(train, test, flags, own, engine)


@app.command
def split(
    pool: str,
    /,
    *,
    out: Annotated[str, Parameter(help="A new or empty folder for the splits.")],
    test: Annotated[str, Parameter(help="A fraction of the pool, or a row count.")],
    holdout: Annotated[str | None, Parameter(help="A size, as for --test.")] = None,
    seed: Annotated[int, Parameter(help="Another seed gives another split.")] = 0,
    flags: Table = _NO_FLAGS,
    engine: Engine = _HERE,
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
    notes = (*result.notes, *limit_notes(engine.memory_limit))
    show(result.to_dict() if json else None, _summaries.split(result), notes)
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
    engine: Engine = _HERE,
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
    notes = (*result.notes, *limit_notes(engine.memory_limit or loaded.engine.memory_limit))
    show(result.to_dict() if json else None, _summaries.release(result, texts), notes)
    return int(result.status == "blocked")


@app.command
def verify(release: str, /, *, engine: Engine = _HERE, json: Json = False) -> int:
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
