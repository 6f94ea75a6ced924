"""When a board takes submissions, and how many a team has left."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Sequence
from dataclasses import dataclass
from zoneinfo import ZoneInfo, available_timezones

from splitgate.competition.board_store import Entry, StoredBoard
from splitgate.errors import InputError, suggest

_DEADLINE = re.compile(r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]*) ?(.*)", re.IGNORECASE)
_OFFSET = re.compile(r"Z|[+-]\d\d(:?\d\d)?", re.IGNORECASE)
_EXAMPLES = "as in '2031-05-30 17:00 Europe/Oslo' or 2031-05-30T15:00Z"


def now() -> dt.datetime:
    return dt.datetime.now(dt.UTC)


def parse_deadline(text: str) -> dt.datetime:
    """A date, a time and a zone, which is an offset or a name."""
    if not (found := _DEADLINE.fullmatch(" ".join(text.split()))):
        raise InputError(f"deadline: '{text}' is not a date, a time and a zone, {_EXAMPLES}")
    clock, zone = found.groups()
    if not zone:
        raise InputError(f"deadline: '{text}' has no time zone; add one, {_EXAMPLES}")
    try:
        if _OFFSET.fullmatch(zone):
            return dt.datetime.fromisoformat((clock + zone).upper())
        local = dt.datetime.fromisoformat(clock.upper())
    except ValueError as error:
        raise InputError(f"deadline: '{text}' is not a time: {error}") from None
    deadline = local.replace(tzinfo=_zone_named(zone))
    if deadline.utcoffset() != deadline.replace(fold=1).utcoffset():
        raise InputError(
            f"deadline: the clocks change at '{text}', which comes twice or never; "
            "give an offset such as +02:00 in place of the zone"
        )
    return deadline


def _zone_named(name: str) -> dt.tzinfo:
    if name.upper() == "UTC":
        return dt.UTC
    # People say EST or CET all the year, and the database means something else by them.
    if "/" not in name:
        raise InputError(f"deadline: give the zone as a place or an offset, {_EXAMPLES}")
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        advice = suggest(name, available_timezones())
        raise InputError(f"deadline: there is no time zone '{name}'; {advice}") from None


def deadline_text(deadline: str | dt.datetime) -> str:
    """A deadline as a board stores it."""
    if isinstance(deadline, dt.datetime):
        deadline = deadline.isoformat()
    parse_deadline(deadline)
    return deadline


def deadline_of(board: StoredBoard) -> dt.datetime | None:
    return parse_deadline(board.deadline) if board.deadline else None


def zone_of(board: StoredBoard) -> dt.tzinfo:
    """The zone of the board's days and clocks."""
    deadline = deadline_of(board)
    return (deadline and deadline.tzinfo) or dt.UTC


def written(time: dt.datetime | str, zone: dt.tzinfo) -> str:
    time = dt.datetime.fromisoformat(time) if isinstance(time, str) else time
    return f"{time.astimezone(zone):%Y-%m-%d %H:%M} {zone}"


def is_closed(board: StoredBoard, time: dt.datetime) -> bool:
    deadline = deadline_of(board)
    return board.closed or bool(deadline and time >= deadline)


def spends(board: StoredBoard, entry: Entry) -> bool:
    return entry.public is not None or not board.free_rejections


@dataclass(frozen=True)
class Quota:
    """What a team has left. None is no limit."""

    in_all: int | None
    today: int | None
    tomorrow: str  # when the next day starts

    @classmethod
    def of(cls, board: StoredBoard, own: Sequence[Entry], time: dt.datetime) -> Quota:
        zone = zone_of(board)
        today = time.astimezone(zone).date()
        days = [
            dt.datetime.fromisoformat(entry.time).astimezone(zone).date()
            for entry in own
            if spends(board, entry)
        ]
        return cls(
            board.limit - len(days) if board.limit else None,
            board.daily_limit - days.count(today) if board.daily_limit else None,
            written(dt.datetime.combine(today + dt.timedelta(1), dt.time(), zone), zone),
        )

    @property
    def remaining(self) -> int:
        return min(left for left in (self.in_all, self.today) if left is not None)

    @property
    def notes(self) -> tuple[str, ...]:
        if self.today == 0 and self.in_all != 0:
            return (f"today's submissions are spent; there are more from {self.tomorrow}",)
        return ()
