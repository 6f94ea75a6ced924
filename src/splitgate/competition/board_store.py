"""A board on disk: its SQLite ledger, its answers, and every file that was submitted."""

from __future__ import annotations

import json
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, astuple, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from splitgate.adapters import adapter
from splitgate.competition.answers import Answers
from splitgate.competition.grader import Grader
from splitgate.competition.rules import rules_document, rules_from
from splitgate.errors import BlockedError, InputError, newer_format, reading
from splitgate.inputs.files import sha256_of
from splitgate.releases.staging import sync

FORMAT_VERSION = 1

_LEDGER, _ANSWERS, _FILES = "board.sqlite", "answers.parquet", "submissions"
_PATIENCE = 3600  # seconds to wait for other submits, which take turns
_SCHEMA = """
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


@dataclass(frozen=True)
class StoredForm:
    """What a submission must look like, and how it is scored."""

    columns: tuple[str, ...]
    id_column: str
    rules: dict[str, Any]  # as in a pack's rules.json, which has a version of its own


@dataclass(frozen=True)
class StoredBoard:
    """The one row of `board`, in format 1."""

    format_version: int
    limit: int
    free_rejections: bool
    ladder: bool
    closed: bool
    metric: str
    sign: int
    form: str  # a StoredForm as JSON
    answers_sha256: str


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


class BoardStore:
    """One transaction on a board."""

    def __init__(self, folder: Path, connection: sqlite3.Connection) -> None:
        self.folder, self._run = folder, connection.execute
        connection.row_factory = sqlite3.Row
        row = dict(self._run("SELECT * FROM board").fetchone() or {})
        if isinstance(version := row.get("format_version"), int) and version > FORMAT_VERSION:
            raise newer_format(folder / _LEDGER, version, FORMAT_VERSION)
        try:
            self._board = board = adapter(StoredBoard).validate_python(row)
            self._form = adapter(StoredForm).validate_python(json.loads(board.form))
        except ValueError:
            raise InputError(f"{folder / _LEDGER}: is damaged; restore it") from None
        self.limit, self.metric, self.sign = board.limit, board.metric, board.sign
        self.free_rejections, self.ladder = board.free_rejections, board.ladder
        self.closed = board.closed

    @cached_property
    def grader(self) -> Grader:
        path, form = self.folder / _ANSWERS, self._form
        _require_intact(path, self._board.answers_sha256)
        with path.open("rb") as file:
            table = pq.ParquetFile(file).read()
        answers = Answers(table, rules_from(form.rules, self.folder / _LEDGER), str(path))
        return Grader.of(answers, form.columns, form.id_column, str(self.folder))

    def entries(self) -> list[Entry]:
        return [Entry(*row) for row in self._run("SELECT * FROM entries ORDER BY number")]

    def selections(self) -> dict[str, int]:
        return dict(map(tuple, self._run("SELECT team, number FROM selections")))

    def add(self, entry: Entry) -> None:
        self._run("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)", astuple(entry))

    def select(self, entry: Entry) -> None:
        self._run("INSERT OR REPLACE INTO selections VALUES (?, ?)", (entry.team, entry.number))

    def close(self) -> None:
        self._run("UPDATE board SET closed = 1")
        self.closed = True

    def keep(self, file: Path, number: int) -> Path:
        """Save a file before its entry. The next submit replaces what a killed one left."""
        kept = self._file(number)
        kept.parent.mkdir(exist_ok=True)
        shutil.copyfile(file, draft := kept.with_suffix(".partial"))
        sync(draft)
        draft.replace(kept)
        sync(kept.parent)
        return kept

    def kept(self, entry: Entry) -> Path:
        _require_intact(self._file(entry.number), entry.sha256)
        return self._file(entry.number)

    def _file(self, number: int) -> Path:
        return self.folder / _FILES / f"{number}.csv"


def _require_intact(path: Path, sha256: str) -> None:
    if not path.is_file() or sha256_of(path) != sha256:
        raise BlockedError(f"{path}: is missing or was changed; restore the board's own copy")


def write_board(
    folder: Path, grader: Grader, limit: int, *, free_rejections: bool, ladder: bool
) -> None:
    with (folder / _ANSWERS).open("wb") as file:
        pq.write_table(grader.answers.table, file)
    (folder / _FILES).mkdir()
    form = StoredForm(grader.sample.columns, grader.sample.id_column, rules_document(grader.rules))
    board = StoredBoard(
        format_version=FORMAT_VERSION,
        limit=limit,
        free_rejections=free_rejections,
        ladder=ladder,
        closed=False,
        metric=grader.metric,
        sign=grader.sign,
        form=json.dumps(asdict(form)),
        answers_sha256=sha256_of(folder / _ANSWERS),
    )
    with closing(sqlite3.connect(folder / _LEDGER)) as connection, connection:
        connection.executescript(_SCHEMA)
        row = astuple(board)
        connection.execute(f"INSERT INTO board VALUES ({', '.join('?' * len(row))})", row)


@contextmanager
def transaction(folder: Path, *, write: bool = False) -> Iterator[BoardStore]:
    """A writer locks out the others before it reads, so its counts hold until it commits."""
    path = folder / _LEDGER
    with reading(folder):
        if not path.is_file():
            raise InputError(f"{folder}: is not a board; start one with `splitgate board create`")
    try:
        with closing(sqlite3.connect(path, timeout=_PATIENCE, isolation_level=None)) as connection:
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield BoardStore(folder, connection)
            connection.execute("COMMIT")
    except sqlite3.Error as error:
        raise InputError(f"{path}: cannot be used: {error}") from None
