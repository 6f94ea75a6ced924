"""The `erase` command: say what will go, ask if there is someone to answer, and erase."""

import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import splitgate
from splitgate.cli.flags import HERE, Engine, Json
from splitgate.cli.terminal import say, show, warn
from splitgate.errors import InputError

if TYPE_CHECKING:
    from splitgate import EraseResult


def erase(
    spec: Path = Path("splitgate.yaml"),
    /,
    *,
    id: Annotated[list[str] | None, Parameter(help="The id of a row. Repeatable.")] = None,
    group: Annotated[
        list[str] | None, Parameter(help="COLUMN=VALUE, for every row that has it. Repeatable.")
    ] = None,
    id_file: Annotated[str | None, Parameter(help="A file that lists ids.")] = None,
    group_file: Annotated[
        list[str] | None, Parameter(help="COLUMN=FILE, for a file that lists values.")
    ] = None,
    reason: Annotated[str, Parameter(help="Why, for the record. Required.")] = "",
    dry_run: Annotated[bool, Parameter(help="Only say what would be removed.")] = False,
    yes: Annotated[bool, Parameter(help="Do not ask, even at a terminal.")] = False,
    engine: Engine = HERE,
    json: Json = False,
) -> int:
    """Take rows out of every version, and keep them out of later ones. It cannot be undone.

    Example: splitgate erase --group customer=c17 --reason "request 2291"
    """
    told: list[str] = []

    def confirm(plan: "EraseResult") -> bool:
        told.extend(plan.notes)
        for note in plan.notes:
            warn(f"NOTE: {note}")
        for line in _plan(plan, "will"):
            warn(line) if json else say([line])
        if yes or not (sys.stdin and sys.stdin.isatty()):
            sys.stdout.flush()
            return True
        warn("This cannot be undone. Erase? [y/N]")
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    files = _by_column("--group-file", "FILE", group_file or [])
    if any(len(paths) > 1 for paths in files.values()):
        raise InputError("--group-file: give one file for each column")
    result = splitgate.erase(
        spec,
        id=id or (),
        group=_by_column("--group", "VALUE", group or []),
        id_file=id_file,
        group_file={column: path for column, (path,) in files.items()},
        reason=reason,
        dry_run=dry_run,
        confirm=confirm,
        **asdict(engine),
    )
    show(result, json, _outcome(result), [note for note in result.notes if note not in told])
    return int(result.status == "declined")


def _by_column(flag: str, what: str, pairs: list[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for column, equals, value in (pair.partition("=") for pair in pairs):
        if not equals or not column.strip():
            raise InputError(f"{flag}: give COLUMN={what}")
        found.setdefault(column.strip(), []).append(value)
    return found


def _plan(plan: "EraseResult", verb: str) -> Iterator[str]:
    yield f"{plan.rows} row(s) {verb} be erased from {plan.name}:"
    for version in sorted({*plan.versions, *plan.models}):
        parts = [f"{rows} of {name}" for name, rows in plan.splits.get(version, {}).items()]
        yield f"  v{version}: " + ", ".join(parts + ["the model"] * (version in plan.models))
    if plan.blocked_runs:
        yield f"  {plan.blocked_runs} blocked run(s): the lists of matches"


def _outcome(result: "EraseResult") -> Iterator[str]:
    if result.status == "erased":
        counts = f"{result.rows} row(s) from {len(result.versions)} version(s)"
        yield f"ERASED {counts} of {result.name}, as erasure {result.erasure}"
        return
    if result.status == "planned":
        yield from _plan(result, "would")
    yield "nothing was erased"


COMMANDS = (erase,)
