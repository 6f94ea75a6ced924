"""What each page of the site shows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup

from splitgate.competition import quota
from splitgate.competition.board_store import DESCRIPTION, PUBLIC, BoardStore, transaction
from splitgate.competition.rules import rules_from
from splitgate.competition.site.guard import Visitor
from splitgate.competition.standings import Standing, finals_of, standings
from splitgate.releases.parts import inert
from splitgate.results import figure, visible

_LISTED_FILES = 200
_MOST_DECIMALS = 6


@cache
def templates() -> Environment:
    # The style builds on the reports'.
    loaders = [PackageLoader("splitgate.competition.site"), PackageLoader("splitgate.report")]
    environment = Environment(
        loader=ChoiceLoader(loaders),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"visible": visible, "inert": inert}
    environment.filters |= {"sentence": lambda s: f"{s[:1].upper()}{s[1:]}."}
    return environment


@dataclass(frozen=True)
class Pages:
    folder: Path
    max_upload: int  # bytes

    def render(self, name: str, visitor: Visitor, **values: Any) -> str:
        with transaction(self.folder) as ledger:
            board = ledger.board
            values |= _CONTENTS[name](ledger, visitor) if name in _CONTENTS else {}
        return (
            templates()
            .get_template(f"{name}.html")
            .render(
                page=name,
                title=board.title or "Competition",
                board=board,
                closed=quota.is_closed(board, quota.now()),
                deadline=quota.deadline_of(board),
                written=partial(quota.written, zone=quota.zone_of(board)),
                zone=quota.zone_of(board),
                visitor=visitor,
                max_upload=self.max_upload,
                **values,
            )
        )


def public_file(folder: Path, name: str) -> Path | None:
    """A file in the board's public folder. No link leads out of it, and none is hidden."""
    public = (folder / PUBLIC).resolve()
    try:
        path = (public / name).resolve()
        shown = not any(part.startswith(".") for part in path.relative_to(public).parts)
        return path if shown and path.is_file() else None
    except (OSError, ValueError, RuntimeError):
        return None


def _task(ledger: BoardStore, visitor: Visitor) -> dict[str, Any]:
    public = ledger.folder / PUBLIC
    paths = sorted(public.rglob("*"), key=lambda path: (len(path.parts), path))
    found = (path.relative_to(public).as_posix() for path in paths[:_LISTED_FILES])
    names = [name for name in found if name.isprintable() and public_file(ledger.folder, name)]
    described = public_file(ledger.folder, DESCRIPTION)
    text = described.read_text("utf-8-sig", "replace") if described else ""
    return {
        "files": {name: (public / name).stat().st_size for name in names if name != DESCRIPTION},
        "unlisted": len(paths[_LISTED_FILES:]),
        "description": Markup(MarkdownIt("js-default").render(text)),  # which escapes HTML
        "columns": ledger.form.columns,
        "rules": rules_from(ledger.form.rules, ledger.folder),
    }


def _leaderboard(ledger: BoardStore, visitor: Visitor) -> dict[str, Any]:
    result = standings(ledger)
    ranked_by = (row.private if result.revealed else row.public for row in result.ranking)
    return {"result": result, "score": _figures(ranked_by), "moves": _moves(result.ranking)}


def _submissions(ledger: BoardStore, visitor: Visitor) -> dict[str, Any]:
    own, selected = ledger.entries(visitor.team), ledger.selections().get(visitor.team, [])
    revealed = ledger.board.revealed
    rows = [
        {
            "number": entry.number,
            "time": entry.time,
            "withdrawn": entry.withdrawn,
            "public": entry.public if revealed else entry.shown,
            "private": entry.private if revealed else None,
        }
        for entry in reversed(own)
    ]
    return {
        "rows": rows,
        "selected": selected,
        "finals": [entry.number for entry in finals_of(ledger, own, selected)],
        "left": quota.Quota.of(ledger.board, own, quota.now()),
        "score": _figures(entry.shown for entry in own),
    }


def _organiser(ledger: BoardStore, visitor: Visitor) -> dict[str, Any]:
    result = standings(ledger)
    return {"result": result, "teams": ledger.teams(), "score": figure}


_CONTENTS = {
    "task": _task,
    "leaderboard": _leaderboard,
    "submissions": _submissions,
    "organiser": _organiser,
}


def _figures(scores: Iterable[float | None]) -> Callable[[float | None], str]:
    """Write scores as the commands do, or with more decimals if that tells these apart."""
    distinct = {score for score in scores if score is not None}
    writers: list[Callable[[Any], str]] = [figure]
    writers += [f"{{:.{decimals}f}}".format for decimals in range(4, _MOST_DECIMALS + 1)]
    best = max(writers, key=lambda write: len(set(map(write, distinct))))
    return lambda score: (
        "-" if score is None else f"{score:.3g}" if abs(score) > 1e9 else best(score)
    )


def _moves(ranking: Sequence[Standing]) -> list[tuple[Standing, int, int]]:
    """Each team's line in the plot: its places before and after the reveal, with ties apart."""
    before = sorted(range(len(ranking)), key=lambda at: ranking[at].public_rank)
    return [(ranking[after], place, after) for place, after in enumerate(before)]
