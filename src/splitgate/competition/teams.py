"""A board's teams: their names, their invitations, and who a token stands for."""

from __future__ import annotations

import hashlib
import os
import re
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from splitgate.competition.board_store import BoardStore, RefusedError
from splitgate.errors import InputError, suggest
from splitgate.inputs.cells import as_text
from splitgate.inputs.input import ReadOptions
from splitgate.inputs.read import read_input
from splitgate.keys.normalize import normalizer
from splitgate.policy import DEFAULT_STEPS
from splitgate.results import Result, visible

LONGEST_NAME = 80
MOST_TEAMS = 10_000  # in one invitation
_TOKEN_BYTES = 32  # too many to guess, so a fast hash will do
_HEADINGS = ("team", "team name", "team names", "teamname", "teams", "name", "names", "group")
_TITLE = re.compile(
    r"\b(teams|groups|roster|list|class|course|term|semester|participants|students|competition"
    r"|20[2-9]\d)\b|:\s*$|^# ",
    re.IGNORECASE,
)
_TITLE_ROWS = 6

_folded = normalizer(DEFAULT_STEPS)


@dataclass(frozen=True)
class Invitation:
    team: str
    token: str
    link: str | None  # if the site's address was given


@dataclass(frozen=True)
class InviteResult(Result):
    """The new tokens of the `teams` and of the `organiser`. They cannot be shown again."""

    teams: tuple[Invitation, ...]
    organiser: Invitation | None
    notes: tuple[str, ...]


def token_hash(token: str) -> str:
    return hashlib.sha256(token.strip().encode(errors="replace")).hexdigest()


class Teams:
    """A board's teams by name. Names that differ in case, spacing or Unicode form are one."""

    def __init__(self, ledger: BoardStore) -> None:
        self._folder, self.invited = ledger.folder, ledger.teams()
        self._spellings = {_folded(name): name for name in reversed(self.invited)}

    def known(self, name: str) -> str | None:
        # Format 1 could have both `Owls` and `owls`, and each keeps its results.
        name = name.strip()
        return name if name in self.invited else self._spellings.get(_folded(name))

    def spelled(self, name: str) -> str:
        """A known team's name as it was first written, or else a new one."""
        if known := self.known(name):
            return known
        name = " ".join(name.split())
        # Persian words and some emoji have joiners in them.
        if not _folded(name) or not name.translate({0x200C: None, 0x200D: None}).isprintable():
            raise RefusedError("team", "give a name, in printable characters")
        if len(name) > LONGEST_NAME:
            reason = f"'{name[:20]}...' is longer than {LONGEST_NAME} characters; shorten it"
            raise RefusedError("team", reason)
        return self._spellings.setdefault(_folded(name), name)

    def submitting(self, name: str) -> str:
        if any(self.invited.values()) and not self.known(name):
            reason = f"no team '{name}' is invited; {suggest(name, self.invited)}"
            raise RefusedError(self._folder, reason)
        return self.spelled(name)


def invite(
    ledger: BoardStore,
    names: Sequence[str],
    *,
    replace: bool = False,
    organiser: bool = False,
    url: str | None = None,
) -> InviteResult:
    """A team that is already invited keeps its token, unless that is to be replaced."""

    def invitation(team: str) -> Invitation:
        # Browsers do not send what follows `#`, so no proxy can log it.
        token = secrets.token_hex(_TOKEN_BYTES)
        return Invitation(team, token, url and f"{url.rstrip('/')}/sign-in#{token}")

    if not names and not organiser:
        raise RefusedError(ledger.folder, "name a team to invite")
    if len(names) > MOST_TEAMS:
        raise RefusedError(ledger.folder, f"invite at most {MOST_TEAMS} teams at a time")
    teams = Teams(ledger)
    wanted = list(dict.fromkeys(map(teams.spelled, names)))
    if replace and (strangers := [name for name in wanted if name not in teams.invited]):
        advice = suggest(strangers[0], teams.invited)
        raise RefusedError(ledger.folder, f"no team '{strangers[0]}' is invited; {advice}")
    kept = dict.fromkeys(name for name in wanted if teams.invited.get(name) and not replace)
    notes = [f"already invited, with the same token as before: {_some(kept)}"] if kept else []
    if kept and len(kept) == len(wanted):
        raise RefusedError(
            ledger.folder, f"already invited: {_some(kept)}; if a token is lost, replace it"
        )
    invitations = tuple(invitation(name) for name in wanted if name not in kept)
    for each in invitations:
        ledger.invite(each.team, token_hash(each.token))
    own = invitation("organiser") if organiser else None
    if own:
        if ledger.board.organiser_sha256:
            notes.append("the organiser's earlier token no longer works")
        ledger.change(organiser_sha256=token_hash(own.token))
    return InviteResult(invitations, own, tuple(notes))


def _some(names: Iterable[str]) -> str:
    listed = [f"'{name}'" for name in names]
    return ", ".join(listed[:5]) + (f" and {len(listed) - 5} more" if len(listed) > 5 else "")


def read_roster(path: str | os.PathLike[str]) -> list[str]:
    """The names in a file with one a line, or in a table's column `team`."""
    found = read_input("roster", path, ReadOptions(header=False))
    columns, headed = [], dict[str, list[str | None]]()
    for name, column in found.table.columns.items():
        columns.append(cells := as_text(column.load()).to_pylist())
        # Only formats such as JSON name their columns. In the others, a row near the top may.
        for at, cell in enumerate([name, *cells[:_TITLE_ROWS]]):
            headed.setdefault(_folded(cell or "").replace("_", " ").rstrip(":"), cells[at:])
    below = [headed[heading] for heading in _HEADINGS if heading in headed][:1]
    if len(columns := below or columns) > 1:
        raise InputError(
            f"{found.origin}: has {len(columns)} columns, and none is headed `team`; "
            "put that word above the names"
        )
    if not (names := list(filter(None, columns[0]))):
        raise InputError(f"{found.origin}: names no team; write one name a line")
    if not below and (_TITLE.search(names[0]) or _starts_apart(Path(path), len(names))):
        raise InputError(
            f"{found.origin}: '{visible(names[0][:LONGEST_NAME])}' may be a title or a team; "
            "put a line with the word `team` just above the first name"
        )
    return names


def _starts_apart(path: Path, names: int) -> bool:
    """Whether a text file's first line, unlike its second, has a blank one below it."""
    text = path.read_bytes().replace(b"\0", b"") if path.is_file() else b""  # as in UTF-16
    filled = [at for at, line in enumerate(text.splitlines()) if line.strip(b' \t"')]
    return len(filled) == names > 2 and filled[1] - filled[0] > filled[2] - filled[1]
