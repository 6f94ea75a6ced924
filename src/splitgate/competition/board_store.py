"""A board on disk: its SQLite ledger, its answers, its public files and every submitted file."""

from __future__ import annotations

import json
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, astuple, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np
import pyarrow.parquet as pq

from splitgate.adapters import adapter
from splitgate.competition.answers import Answers
from splitgate.competition.form import Layout
from splitgate.competition.grader import Grader
from splitgate.competition.rules import rules_document, rules_from
from splitgate.engine.arrays import Floats
from splitgate.errors import BlockedError, InputError, newer_format, reading
from splitgate.inputs.files import sha256_of
from splitgate.releases.staging import staging, sync

FORMAT_VERSION = 2

_LEDGER, _ANSWERS, _FILES = "board.sqlite", "answers.parquet", "submissions"
PUBLIC, DESCRIPTION = "public", "README.md"  # what the site gives out, and shows as the task
_PATIENCE = 3600  # seconds to wait for other writers, which take turns
_FORMAT_1 = """
CREATE TABLE board (
    format_version INTEGER NOT NULL, "limit" INTEGER NOT NULL, free_rejections INTEGER NOT NULL,
    ladder INTEGER NOT NULL, closed INTEGER NOT NULL, metric TEXT NOT NULL, sign INTEGER NOT NULL,
    form TEXT NOT NULL, answers_sha256 TEXT NOT NULL
);
CREATE TABLE entries (
    number INTEGER PRIMARY KEY, team TEXT NOT NULL, time TEXT NOT NULL, sha256 TEXT NOT NULL,
    public REAL, private REAL, shown REAL
);
CREATE TABLE selections (team TEXT PRIMARY KEY, number INTEGER NOT NULL REFERENCES entries);
"""
_TO_FORMAT_2 = """
ALTER TABLE board ADD revealed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE board ADD daily_limit INTEGER;
ALTER TABLE board ADD final INTEGER NOT NULL DEFAULT 1;
ALTER TABLE board ADD deadline TEXT;
ALTER TABLE board ADD title TEXT;
ALTER TABLE board ADD organiser_sha256 TEXT;
UPDATE board SET format_version = 2, revealed = closed;
ALTER TABLE entries ADD cells_sha256 TEXT;
ALTER TABLE entries ADD withdrawn TEXT;
CREATE TABLE finals (turn INTEGER PRIMARY KEY, team TEXT NOT NULL, number INTEGER NOT NULL UNIQUE);
INSERT INTO finals (team, number) SELECT team, number FROM selections;
DROP TABLE selections;
CREATE TABLE teams (name TEXT PRIMARY KEY, token_sha256 TEXT UNIQUE);
INSERT INTO teams (name) SELECT team FROM entries GROUP BY team ORDER BY min(number);
CREATE TABLE draws (
    number INTEGER NOT NULL REFERENCES entries, side TEXT NOT NULL, groups INTEGER NOT NULL,
    scores BLOB NOT NULL, PRIMARY KEY (number, side)
)
"""

Side = Literal["public", "private"]


class RefusedError(InputError):
    """The board's rules forbid a request. The `reason` is fit for a participant to read."""

    def __init__(self, subject: object, reason: str) -> None:
        super().__init__(f"{subject}: {reason}")
        self.reason = reason


@dataclass(frozen=True)
class StoredForm:
    """What a submission must look like, and how it is scored."""

    columns: tuple[str, ...]
    id_column: str
    rules: dict[str, Any]  # as in a pack's rules.json, which has a version of its own
    layout: Layout | None = None


@dataclass(frozen=True, kw_only=True)
class BoardRules:
    """What an organiser chooses for a board."""

    limit: int  # 0: only the daily one
    daily_limit: int | None
    final: int
    deadline: str | None  # as `parse_deadline` reads it
    free_rejections: bool
    ladder: bool
    title: str | None


@dataclass(frozen=True, kw_only=True)
class StoredBoard(BoardRules):
    """The one row of `board`."""

    format_version: int = FORMAT_VERSION
    closed: bool = False
    revealed: bool = False
    metric: str
    sign: int
    form: str  # a StoredForm as JSON
    answers_sha256: str
    organiser_sha256: str | None = None


@dataclass(frozen=True)
class Entry:
    """A row of `entries`. A rejected file has no scores; `shown` is what its team was told."""

    number: int
    team: str
    time: str
    sha256: str
    public: float | None = None
    private: float | None = None
    shown: float | None = None
    cells_sha256: str | None = None  # the same however the file was ordered or compressed
    withdrawn: str | None = None  # the reason

    @property
    def is_ranked(self) -> bool:
        return self.public is not None and self.withdrawn is None


@dataclass(frozen=True)
class Draws:
    """An entry's bootstrap scores on one side. Every entry has the same draws, so they pair up."""

    groups: int
    scores: Floats


class BoardStore:
    """One transaction on a board."""

    def __init__(self, folder: Path, connection: sqlite3.Connection) -> None:
        self.folder, self._run = folder, connection.execute
        connection.row_factory = sqlite3.Row
        try:
            row = dict(self._run("SELECT * FROM board").fetchone() or {})
            self.board = adapter(StoredBoard).validate_python(row)
            self.form = adapter(StoredForm).validate_python(json.loads(self.board.form))
        except ValueError:
            raise InputError(f"{folder / _LEDGER}: is damaged; restore it") from None
        self.sign = self.board.sign

    @cached_property
    def grader(self) -> Grader:
        path, form = self.folder / _ANSWERS, self.form
        _require_intact(path, self.board.answers_sha256)
        with path.open("rb") as file:
            table = pq.ParquetFile(file).read()
        answers = Answers(table, rules_from(form.rules, self.folder / _LEDGER), str(path))
        grader = Grader.of(answers, form.columns, form.id_column, str(self.folder))
        return replace(grader, sample=replace(grader.sample, layout=form.layout))

    def entries(self, team: str | None = None) -> list[Entry]:
        query = "SELECT * FROM entries WHERE team = coalesce(?, team) ORDER BY number"
        return [Entry(*row) for row in self._run(query, (team,))]

    def entry(self, number: int) -> Entry | None:
        query = "SELECT * FROM entries WHERE number = ?"
        row = self._run(query, (number,)).fetchone() if 0 < number < 2**63 else None
        return Entry(*row) if row else None

    def next_number(self) -> int:
        return int(self._run("SELECT count(*) + 1 FROM entries").fetchone()[0])

    def add(self, entry: Entry) -> None:
        """Add an entry, or replace the one with its number."""
        self._run("INSERT OR IGNORE INTO teams (name) VALUES (?)", (entry.team,))
        self._run("REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", astuple(entry))

    def draws(self, number: int, side: Side) -> Draws | None:
        """None for an entry that format 1 stored, until they are needed."""
        query = "SELECT groups, scores FROM draws WHERE number = ? AND side = ?"
        row = self._run(query, (number, side)).fetchone()
        return Draws(row[0], np.frombuffer(row[1], "<f8")) if row else None

    def add_draws(self, number: int, drawn: dict[Side, Draws]) -> None:
        for side, draws in drawn.items():
            row = number, side, draws.groups, draws.scores.astype("<f8").tobytes()
            self._run("REPLACE INTO draws VALUES (?, ?, ?, ?)", row)

    def selections(self) -> dict[str, list[int]]:
        """Each team's, from the earliest made."""
        selected: dict[str, list[int]] = {}
        for team, number in self._run("SELECT team, number FROM finals ORDER BY turn"):
            selected.setdefault(team, []).append(number)
        return selected

    def select(self, team: str, numbers: Sequence[int]) -> None:
        self._run("DELETE FROM finals WHERE team = ?", (team,))
        for number in numbers:
            self._run("INSERT INTO finals (team, number) VALUES (?, ?)", (team, number))

    def teams(self) -> dict[str, bool]:
        """Whether each team is invited."""
        rows = self._run("SELECT name, token_sha256 FROM teams ORDER BY rowid")
        return {name: bool(token) for name, token in rows}

    def team_with(self, token_sha256: str) -> str | None:
        row = self._run("SELECT name FROM teams WHERE token_sha256 = ?", (token_sha256,)).fetchone()
        return row[0] if row else None

    def invite(self, team: str, token_sha256: str) -> None:
        self._run("INSERT OR IGNORE INTO teams (name) VALUES (?)", (team,))
        self._run("UPDATE teams SET token_sha256 = ? WHERE name = ?", (token_sha256, team))

    def change(self, **columns: Any) -> None:
        """Set fields of `board`."""
        self.board = replace(self.board, **columns)
        for name, value in columns.items():
            self._run(f'UPDATE board SET "{name}" = ?', (value,))

    def keep(self, received: Path, number: int) -> None:
        """Save a file before its entry. The next submit replaces what a killed one left."""
        sync(received)
        received.replace(self._file(number))
        sync(self.folder / _FILES)

    def kept(self, entry: Entry) -> Path:
        _require_intact(self._file(entry.number), entry.sha256)
        return self._file(entry.number)

    def _file(self, number: int) -> Path:
        return self.folder / _FILES / f"{number}.csv"


def _require_intact(path: Path, sha256: str) -> None:
    if not path.is_file() or sha256_of(path) != sha256:
        raise BlockedError(f"{path}: is missing or was changed; restore the board's own copy")


@contextmanager
def receiving(folder: Path, file: BinaryIO) -> Iterator[Path]:
    """The board's own copy, which is hashed and scored whatever becomes of the team's file."""
    with staging(folder / _FILES) as staged:
        with (received := staged / "submission.csv").open("wb") as copy:
            shutil.copyfileobj(file, copy)
        yield received


def write_board(folder: Path, grader: Grader, rules: BoardRules) -> None:
    with (folder / _ANSWERS).open("wb") as file:
        pq.write_table(grader.answers.table, file)
    for name in (_FILES, PUBLIC):
        (folder / name).mkdir(exist_ok=True)
    sample = grader.sample
    form = StoredForm(sample.columns, sample.id_column, rules_document(grader.rules), sample.layout)
    board = StoredBoard(
        **asdict(rules),
        metric=grader.metric,
        sign=grader.sign,
        form=json.dumps(asdict(form)),
        answers_sha256=sha256_of(folder / _ANSWERS),
    )
    with closing(sqlite3.connect(folder / _LEDGER)) as connection, connection:
        connection.executescript(_FORMAT_1 + _TO_FORMAT_2)
        row = asdict(board)
        names, places = ", ".join(f'"{name}"' for name in row), ", ".join("?" * len(row))
        connection.execute(f"INSERT INTO board ({names}) VALUES ({places})", [*row.values()])


@contextmanager
def transaction(folder: Path, *, write: bool = False) -> Iterator[BoardStore]:
    """A writer locks out the others before it reads, so its counts hold until it commits.

    The first write upgrades a board of format 1. Until then, readers upgrade a copy in memory.
    """
    path = folder / _LEDGER
    with reading(folder):
        if not path.is_file():
            raise InputError(f"{folder}: is not a board; start one with `splitgate board create`")
    try:
        with ExitStack() as stack:
            connection = stack.enter_context(_connect(path))
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            (version,) = connection.execute("SELECT max(format_version) FROM board").fetchone()
            if isinstance(version, int) and version > FORMAT_VERSION:
                raise newer_format(path, version, FORMAT_VERSION)
            if version == 1:
                if not write:
                    connection.backup(copy := stack.enter_context(_connect(":memory:")))
                    connection = copy
                for statement in _TO_FORMAT_2.split(";"):  # `executescript` would commit
                    connection.execute(statement)
            yield BoardStore(folder, connection)
            connection.commit()
    except sqlite3.Error as error:
        raise InputError(f"{path}: cannot be used: {error}") from None


def _connect(path: Path | str) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(path, timeout=_PATIENCE, isolation_level=None))
