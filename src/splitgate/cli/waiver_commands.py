"""The commands that record false alarms: `waive`, and `review`, which asks about each in turn."""

import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import splitgate
from splitgate.cli.flags import HERE, Engine, Json
from splitgate.cli.summaries import short
from splitgate.cli.terminal import say, show
from splitgate.errors import InputError
from splitgate.results import visible

if TYPE_CHECKING:
    from rich.table import Table
    from rich.text import Text

    from splitgate.api.review import Case, Review
    from splitgate.report.marking import Span

_Reason = Parameter(help="Why this is no leak. Releases publish it.")
_SKIP, _QUIT = (b"s", b" ", b"\n"), (b"q", b"\x04", b"")


def waive(
    spec: Path | None = None,
    /,
    *,
    reason: Annotated[str, _Reason],
    text: Annotated[
        list[str] | None,
        Parameter(help="A key that may be on every side. Repeat it for each column of the key."),
    ] = None,
    match: Annotated[str | None, Parameter(help="The id of a match that is no leak.")] = None,
    file: Annotated[
        str | None, Parameter(help="An image or a clip that may be on every side.")
    ] = None,
    waivers: Annotated[
        str | None, Parameter(help="In place of SPEC: a file for audit, split or scan.")
    ] = None,
    normalize: Annotated[
        str | None, Parameter(help="With --waivers and --text: as for audit.")
    ] = None,
    key_function: Annotated[
        str | None, Parameter(help="With --waivers and --text: as for audit.")
    ] = None,
    json: Json = False,
) -> int:
    """Record a false alarm in waivers.yaml, beside SPEC, which is splitgate.yaml by default.

    Example: splitgate waive --text "ok thanks" --reason "a stock reply"
    """
    result = splitgate.waive(
        spec,
        reason=reason,
        text=text,
        match=match,
        file=file,
        waivers=waivers,
        normalize=None if normalize is None else normalize.replace(",", " ").split(),
        key_function=key_function,
    )
    done = "Added to" if result.added else "Already in"
    show(result, json, [f"{done} {short(result.path)}: {result.waiver}"])
    return 0


def review(
    spec: Path = Path("splitgate.yaml"),
    /,
    *,
    reason: Annotated[
        str | None, Parameter(help="The reason for every waiver, so that none is asked for.")
    ] = None,
    engine: Engine = HERE,
) -> int:
    """Go through the matches of the latest blocked run, and waive false alarms with a keystroke.

    Example: splitgate review splitgate.yaml
    """
    from splitgate.api.review import open_review
    from splitgate.api.waive import require_reason

    if reason is not None:
        require_reason(reason)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("review: it needs a terminal; in a script, use `splitgate waive`")
    with open_review(spec, engine.settings()) as opened:
        if opened is None:
            say(["there is no blocked run to review"])
            return 0
        say(f"- {problem}" for problem in opened.manifest.problems)
        before = len(opened.waived)
        asked = _ask(opened, reason)
        if added := len(opened.waived) - before:
            again = f"splitgate release {shlex.quote(str(spec))}"
            say(["", f"Added {added} waiver(s) to {short(opened.path)}. Now run: {again}"])
        else:
            say(["", "Nothing was waived." if asked else "This run has nothing left to waive."])
    return 0


def _ask(opened: "Review", fixed: str | None) -> bool:
    """Returns whether there was anything to ask."""
    from rich.console import Console

    console, last, asked = Console(highlight=False, markup=False, emoji=False), "", False
    for case in opened.cases():
        asked = True
        console.print()
        console.print(visible(case.title), style="bold")
        console.print(_side_by_side(case))
        choices = {b"w": "waive this pair"} if case.match else {}
        choices |= {b"t": "waive this key on every side"} if case.text else {}
        offered = {**choices, b"s": "skip", b"q": "quit"}
        prompt = "  ".join(f"[{key.decode()}] {meaning}" for key, meaning in offered.items())
        if (key := _keystroke(prompt, [*choices, *_SKIP, *_QUIT])) in _QUIT:
            break
        if key in _SKIP:
            continue
        if not (reason := fixed or _typed_reason(last)):
            say(["A waiver needs a reason, so this one was skipped."])
            continue
        is_pair, last = key == b"w", reason
        opened.waive(
            reason, match=case.match if is_pair else None, text=None if is_pair else case.text
        )
    return asked


def _typed_reason(last: str) -> str:
    print(f"Reason [{visible(last)}]: " if last else "Reason: ", end="", flush=True)
    line = sys.stdin.buffer.readline().decode(sys.stdin.encoding, "replace")
    return (line.strip() or last) if line else ""


def _keystroke(prompt: str, known: Sequence[bytes]) -> bytes:
    with _unbuffered(sys.stdin.fileno()):
        print(prompt, flush=True)
        # An arrow key or a paste comes as several bytes at once, and is no answer.
        while (key := os.read(sys.stdin.fileno(), 4096)) not in known:
            pass
    return key


@contextmanager
def _unbuffered(terminal: int) -> Iterator[None]:
    """What was typed ahead is dropped, so that nothing is waived unseen."""
    import termios
    import tty

    before = termios.tcgetattr(terminal)
    try:
        tty.setcbreak(terminal, termios.TCSAFLUSH)
        yield
    finally:
        termios.tcsetattr(terminal, termios.TCSADRAIN, before)


def _side_by_side(case: "Case") -> "Table":
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, expand=True, show_edge=False)
    table.add_column(style="dim", max_width=20, overflow="fold")
    for side in case.sides:
        table.add_column(Text(visible(side)), ratio=1, overflow="fold")
    for column, *sides in case.cells:
        table.add_row(
            Text(visible(column)), *(_text(spans) for spans in sides if spans is not None)
        )
    return table


def _text(spans: "Sequence[Span]") -> "Text":
    """Brackets mark a difference too, for a terminal with no colours."""
    from itertools import groupby

    from rich.text import Text

    text = Text()
    for differs, run in groupby(spans, lambda span: span.differs):
        said = "".join(f"<{s.text}>" if s.kind in ("unseen", "cut") else s.text for s in run)
        text.append(visible(f"[{said}]" if differs else said), "reverse" if differs else "")
    return text


COMMANDS = (waive, review)
