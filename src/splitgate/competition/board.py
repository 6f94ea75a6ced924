"""`Board`: a leaderboard with limits on submissions and private scores, in a folder or at a URL."""

from __future__ import annotations

import datetime as dt
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from splitgate.competition import client, judging, quota, teams
from splitgate.competition.board_store import (
    DESCRIPTION,
    PUBLIC,
    BoardRules,
    transaction,
    write_board,
)
from splitgate.competition.check import class_list
from splitgate.competition.grader import grader_for_sample, undeclared_classes
from splitgate.competition.judging import SubmitResult
from splitgate.competition.rules import load_rules, with_flags
from splitgate.competition.shakeup import ShakeupResult, shake_up
from splitgate.competition.standings import BoardResult, results_csv, standings
from splitgate.competition.submission import submitted
from splitgate.competition.task_files import RULES, SAMPLE, require_checksums
from splitgate.competition.teams import InviteResult
from splitgate.engine.runtime import start_engine
from splitgate.engine.settings import EngineSettings
from splitgate.errors import InputError, reading, require_count, writing
from splitgate.inputs.read import Source
from splitgate.releases.staging import new_folder
from splitgate.splitting.carve import check_seed

_MOST = 10**7  # submissions of a team, or draws
_DAILY_LIMIT = 5  # where no limit is given


@dataclass(frozen=True)
class Board:
    """The leaderboard in a folder. Any number of processes may use it at once.

    Parameters
    ----------
    folder
        A folder that `Board.create` wrote. For `submit`, `select` and `show`, it may be the URL
        of a board's site.
    notes
        What `Board.create` remarked on the answers and the sample.

    Examples
    --------
    >>> board = splitgate.Board("board")
    >>> board.submit("submission.csv", team="owls").status
    'scored'
    >>> board.reveal().ranking[0].team
    'owls'
    """

    folder: str | os.PathLike[str]
    notes: tuple[str, ...] = field(default=(), compare=False)  # what `create` assumed

    @classmethod
    def create(
        cls,
        folder: str | os.PathLike[str],
        *,
        pack: str | os.PathLike[str] | None = None,
        answers: Source | None = None,
        sample: Source | None = None,
        limit: int | None = None,
        daily_limit: int | None = None,
        final: int = 1,
        deadline: str | dt.datetime | None = None,
        title: str | None = None,
        description: str | os.PathLike[str] | None = None,
        metric: str | None = None,
        points: Sequence[float] | None = None,
        rules: str | os.PathLike[str] | None = None,
        classes: str | Sequence[object] | None = None,
        lists: bool = False,
        id: str | None = None,
        label: str | None = None,
        ordered: bool = False,
        free_rejections: bool = False,
        ladder: bool = False,
    ) -> Board:
        """Start a board, from a pack or else from answers and a sample.

        Parameters
        ----------
        folder
            A new or empty folder.
        pack
            A folder that `pack` wrote. It gives the answers, the sample, the rules and the files
            that the site offers.
        answers
            A table with an id, the true answer and the `usage` of each row, as in a pack.
        sample
            The sample submission, which gives the columns and the ids.
        limit
            The submissions that each team has in all.
        daily_limit
            The submissions that each team has a day. It is 5 if neither limit is given.
        final
            How many of a team's submissions count.
        deadline
            When the board closes, with a zone, such as "2031-05-30 17:00 Europe/Oslo".
        title
            The competition's name on the site.
        description
            A Markdown file that the site shows as the task.
        metric
            A name such as "f1_macro" or "rmse".
        points
            The scores that earn 0 and 100 points.
        rules
            A file with the metric or the subtasks, such as a pack's rules.json.
        classes
            The valid classes, if the answers lack some.
        lists
            Answers and predictions are lists of classes, with spaces between them.
        id, label
            The columns of the answers that hold the ids and the true values.
        ordered
            Rows must be in the sample's order.
        free_rejections
            A rejected file spends no submission.
        ladder
            Show a team a new score only if it is a clear gain.

        Returns
        -------
        Board
            The new board, open for submissions.

        Examples
        --------
        >>> board = splitgate.Board.create("board", pack="task", daily_limit=3, final=2)
        """
        for name, count in (("limit", limit), ("daily_limit", daily_limit), ("final", final)):
            if count is not None:
                require_count(name, count, most=_MOST)
        if title is not None and not (title.strip() and title.isprintable()):
            raise InputError("title: give one line of printable characters")
        chosen = BoardRules(
            limit=int(limit or 0),
            daily_limit=int(daily_limit) if daily_limit else None if limit else _DAILY_LIMIT,
            final=int(final),
            deadline=None if deadline is None else quota.deadline_text(deadline),
            free_rejections=free_rejections,
            ladder=ladder,
            title=title,
        )
        keys = {
            "classes": class_list(classes),
            "lists": lists or None,
            "id": id,
            "label": label,
            "ordered": ordered or None,
        }
        if pack is not None:
            if any(x is not None for x in (answers, sample, rules, metric, points, *keys.values())):
                raise InputError(
                    f"{pack}: a pack has its own answers, sample and rules of scoring; "
                    "leave those out, or give `pack` other --rules"
                )
            answers, sample, rules = _files_of(Path(pack))
        if answers is None or sample is None:
            raise InputError(f"{folder}: give --pack, or else both --answers and --sample")
        task = with_flags(load_rules(rules), metric, points, **keys)
        with start_engine(EngineSettings()), new_folder(folder) as staged:
            grader = grader_for_sample(answers, sample, task)
            grader.require_sides()
            if pack is not None:
                shutil.copytree(Path(pack, PUBLIC), staged / PUBLIC, symlinks=True)
            write_board(staged, grader, chosen)
            if description is not None:
                (staged / PUBLIC / DESCRIPTION).unlink(missing_ok=True)
                (staged / PUBLIC / DESCRIPTION).write_text(_text_of(Path(description)), "utf-8")
        notes = [*grader.notes, *undeclared_classes(task, grader)]
        if chosen.deadline and quota.parse_deadline(chosen.deadline) <= quota.now():
            notes.append("the deadline has passed, so the board is closed")
        return cls(folder, tuple(notes))

    @property
    def _path(self) -> Path:
        if client.is_site(self.folder):
            raise InputError(f"{self.folder}: a site cannot be asked for this; give the folder")
        return Path(self.folder)

    def _site(self, team: str | None, token: str | None) -> client.Site | None:
        if not client.is_site(self.folder):
            if token is not None:
                raise InputError(f"{self.folder}: a token is for a site; give its https:// URL")
            return None
        if team not in (None, "default"):
            raise InputError(f"{self.folder}: a site knows a team by its token; leave out --team")
        return client.Site(os.fspath(self.folder), token)

    def submit(
        self, file: Source, *, team: str = "default", token: str | None = None
    ) -> SubmitResult:
        """Spend one of a team's submissions. A file that cannot be opened spends none.

        Parameters
        ----------
        file
            The submission, a CSV file or a table in memory.
        team
            Whose submission it is.
        token
            The team's token, for a site. By default it is the variable SPLITGATE_TOKEN.

        Returns
        -------
        SubmitResult
            Its public score, or why it has none.
        """
        with submitted(file) as path, path.open("rb") as opened:
            if site := self._site(team, token):
                return site.submit(opened)
            return judging.submit(self._path, opened, team, quota.now())

    def select(
        self, number: int, *more: int, team: str | None = None, token: str | None = None
    ) -> BoardResult:
        """Make submissions count for their team, in place of its best public ones.

        If the team has then selected too many, its earliest selections are dropped.

        Parameters
        ----------
        number, more
            The numbers that `submit` gave them.
        team
            If given, another team's submission is refused.
        token
            The team's token, for a site.

        Returns
        -------
        BoardResult
            The public table.
        """
        if site := self._site(team, token):
            return site.select([number, *more])
        with transaction(self._path, write=True) as ledger:
            judging.select(ledger, [int(each) for each in (number, *more)], team)
            return standings(ledger)

    def show(self) -> BoardResult:
        """The public table, or the final one if the board is revealed."""
        if site := self._site(None, None):
            return site.show()
        with transaction(self._path) as ledger:
            return standings(ledger)

    def invite(
        self,
        *names: str,
        roster: str | os.PathLike[str] | None = None,
        replace: bool = False,
        organiser: bool = False,
        url: str | None = None,
    ) -> InviteResult:
        """Give teams their tokens. From then on, a name that the board does not know is an error.

        Parameters
        ----------
        names
            The teams. One that is already invited keeps its token.
        roster
            A file with one name a line, or a table with the column `team`.
        replace
            Give these teams new tokens, and end their old ones.
        organiser
            Make the organiser's token, and end any earlier one.
        url
            The site's address, to make invitation links with.

        Returns
        -------
        InviteResult
            The tokens. The board keeps only their hashes.
        """
        if url is not None and not client.is_site(url):
            raise InputError(f"url: '{url}' does not start with https:// or http://")
        if roster is not None:
            with start_engine(EngineSettings()):
                names += tuple(teams.read_roster(roster))
        with transaction(self._path, write=True) as ledger:
            return teams.invite(ledger, names, replace=replace, organiser=organiser, url=url)

    def serve(
        self,
        *,
        host: str = "127.0.0.1",
        port: int = 8000,
        max_upload: int = 100,
        ready: Callable[[str], object] | None = None,
    ) -> None:
        """Run the board's site until the process is interrupted.

        Parameters
        ----------
        host, port
            Where to listen. The host "0.0.0.0" is every network, and the port 0 is any free one.
        max_upload
            The largest file that is taken, in MB.
        ready
            Called with the site's address once it listens.
        """
        from splitgate.competition.site.app import serve

        require_count("port", port, 0, 65535)
        require_count("max_upload", max_upload)
        serve(self._path, host, port, max_upload * 10**6, ready)

    def withdraw(self, number: int, *, reason: str) -> BoardResult:
        """Take a submission out of the ranking for good. It stays spent, and its file is kept.

        Parameters
        ----------
        number
            The number that `submit` gave it.
        reason
            Why. Everyone can read it.

        Returns
        -------
        BoardResult
            The table without it.
        """
        with transaction(self._path, write=True) as ledger:
            judging.withdraw(ledger, int(number), reason)
            return standings(ledger)

    def close(self) -> BoardResult:
        """End submissions and selections for good, and keep the private scores hidden."""
        with transaction(self._path, write=True) as ledger:
            ledger.change(closed=True)
            return standings(ledger)

    def reveal(self) -> BoardResult:
        """Close the board for good, and rank each team's selected submissions by private score."""
        with transaction(self._path, write=True) as ledger:
            ledger.change(closed=True, revealed=True)
            return standings(ledger)

    def export(self, out: str | os.PathLike[str]) -> BoardResult:
        """Write the ranking as CSV.

        Parameters
        ----------
        out
            A file that does not exist yet.

        Returns
        -------
        BoardResult
            The table that was written.
        """
        result = self.show()
        with writing(out), Path(out).open("xb") as file:
            file.write(results_csv(result))
        return result

    def shakeup(self, *, draws: int = 1000, seed: int = 0) -> ShakeupResult:
        """Redraw the public rows. It uses the private answers, so it is not for participants.

        Parameters
        ----------
        draws
            How many times to redraw.
        seed
            Another seed gives other draws.

        Returns
        -------
        ShakeupResult
            How often each submission leads each other one.
        """
        require_count("draws", draws, most=_MOST)
        check_seed(seed)
        return shake_up(self._path, draws, seed)


def _files_of(pack: Path) -> tuple[Path, Path, Path]:
    """A pack's answers, sample and rules."""
    answers = pack / "private/answers.csv"
    with reading(pack):
        if not answers.is_file() or not (pack / PUBLIC).is_dir():
            raise InputError(f"{pack}: is not a pack; give the folder with public/ and private/")
    require_checksums(pack / PUBLIC)
    return answers, pack / PUBLIC / SAMPLE, pack / PUBLIC / RULES


def _text_of(path: Path) -> str:
    with reading(path):
        data = path.read_bytes()
    try:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path}: is not UTF-8 text; save the description as UTF-8 Markdown")
    return text
