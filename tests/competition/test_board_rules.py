import csv
import datetime as dt
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import splitgate
from splitgate import Board, InputError
from splitgate.competition import judging, quota
from tests.competition.boards import ANSWERS


@pytest.fixture
def at(monkeypatch):
    def at(time):
        monkeypatch.setattr(quota, "now", lambda: dt.datetime.fromisoformat(time))

    return at


@pytest.mark.parametrize(
    "deadline",
    [
        "2031-05-30 17:00 Europe/Oslo",
        "2031-05-30T15:00Z",
        " 2031-05-30 10:00:00 -05:00",
        "2031-05-30 15:00 utc",
        dt.datetime(2031, 5, 30, 15, tzinfo=dt.UTC),
    ],
)
def test_a_deadline_closes_the_board_and_reveals_nothing(create, wrong_on, at, deadline):
    board = create(deadline=deadline)
    at("2031-05-30T14:59:59Z")
    assert (board.submit(wrong_on(0)).status, board.show().closed) == ("scored", False)
    at("2031-05-30T15:00:00Z")
    assert board.submit(wrong_on(1)).status == "closed"
    with pytest.raises(InputError, match="closed"):
        board.select(1)
    shown = board.show()
    assert (shown.closed, shown.revealed, shown.ranking[0].private) == (True, False, None)


@pytest.mark.parametrize(
    ("deadline", "cause"),
    [
        ("2031-05-30 17:00", "no time zone"),
        (dt.datetime(2031, 5, 30), "no time zone"),
        ("2031-05-30", "not a date, a time and a zone"),
        ("2031-02-30 17:00Z", "not a time"),
        ("2031-05-30 17:00 EST", "as a place or an offset"),
        ("2031-05-30 17:00 europe/olso", "did you mean 'Europe/Oslo'"),
        ("2031-10-26 02:30 Europe/Oslo", "clocks change"),
        ("2031-03-30 02:30 Europe/Oslo", "clocks change"),
    ],
)
def test_a_deadline_that_could_mean_two_times_is_refused(create, deadline, cause):
    with pytest.raises(InputError, match=cause):
        create(deadline=deadline)


def test_a_day_is_that_of_the_deadline_s_zone(create, wrong_on, at):
    board = create(limit=3, daily_limit=2, deadline="2031-05-30 17:00 Asia/Tokyo")
    at("2031-05-01T14:59:00Z")
    told = [board.submit(wrong_on(row)) for row in range(3)]
    assert [(t.number, t.remaining) for t in told] == [(1, 1), (2, 0), (None, 0)]
    assert "2031-05-02 00:00 Asia/Tokyo" in told[2].notes[0]
    at("2031-05-01T15:00:00Z")
    told = [board.submit(wrong_on(row)) for row in (3, 4)]
    assert [(t.status, t.notes) for t in told] == [("scored", ()), ("limit_reached", ())]


def test_closing_hides_the_private_scores_even_from_a_file_being_scored(
    create, wrong_on, cli, monkeypatch
):
    board, grade = create(), judging._grade
    board.submit(wrong_on(*range(100, 137)))
    monkeypatch.setattr(judging, "_grade", lambda *given: board.close() and grade(*given))
    assert board.submit(wrong_on()).status == "closed"
    said = cli("board", "close", "board", "--json").out + cli("board", "show", "board").out
    board.export("early.csv")
    assert "0.63" not in said + Path("early.csv").read_text()
    assert [s.private for s in board.reveal().submissions] == [0.63]


def test_the_best_private_score_of_a_team_s_finals_counts(create, wrong_on):
    board = create(limit=9, final=2)
    for public, private in ((0, 30), (1, 20), (2, 10), (3, 0)):
        board.submit(wrong_on(*range(public), *range(100, 100 + private)))

    def row(result):
        return result.ranking[0].finals, result.ranking[0].number, result.ranking[0].public

    assert row(board.show()) == ((1, 2), 1, 1)
    assert row(board.select(4)) == ((1, 4), 1, 1)
    assert row(board.select(3)) == ((3, 4), 3, 0.98)
    assert row(board.select(2)) == ((2, 3), 2, 0.99)
    with pytest.raises(InputError, match="at most 2"):
        board.select(1, 2, 3)
    with pytest.raises(InputError, match="not from team"):
        board.select(1, board.submit(wrong_on(*range(200)), team="larks").number)
    assert row(board.reveal()) == ((2, 3), 3, 0.98)


def test_a_selected_submission_is_shown_with_its_own_score(create, wrong_on):
    board = create()
    for file in (wrong_on(0), wrong_on(0, 1, 2)):
        board.submit(file)
    assert [(s.number, s.public) for s in board.select(2).ranking] == [(2, 0.97)]


def test_a_withdrawn_submission_stays_spent_and_never_counts(create, wrong_on, cli, refused):
    board = create(limit=2)
    for file in (wrong_on(), wrong_on(0, 100)):
        board.submit(file)
    board.select(1)
    assert "say why" in refused("board", "withdraw", "board", 1, "--reason", " ")
    assert "1 was withdrawn: peeked" in cli("board", "withdraw", "board", 1, "--reason=peeked").out
    assert "was withdrawn" in refused("board", "select", "board", 1)
    assert board.submit(wrong_on(5)).status == "limit_reached"
    final = board.reveal()
    assert [(s.number, s.private, s.spent) for s in final.ranking] == [(2, 0.99, 2)]
    assert [s.number for s in final.submissions] == [2]
    assert board.withdraw(2, reason="peeked too").ranking == ()


def test_a_ladder_is_climbed_again_without_a_withdrawn_step(create, wrong_on):
    board = create(ladder=True, limit=9)
    for rows in (range(40), range(0), range(20), range(20, 39)):
        board.submit(wrong_on(*rows))
    step = board.show().ranking[0]
    assert board.select(3).ranking[0].interval == step.interval == (1, 1)
    assert [s.public for s in board.withdraw(2, reason="peeked").submissions] == [0.6, 0.8, 0.8]


def test_intervals_and_leads_come_from_the_rows_that_rank(create, wrong_on):
    board = create()
    for team, rows in {"a": range(20), "b": range(20, 42), "c": range(20, 50)}.items():
        board.submit(wrong_on(*rows, *range(100, 150 if team == "a" else 100)), team=team)
    ranking = board.show().ranking
    # b's interval overlaps c's, but c has all of b's errors and more.
    assert [(s.team, s.within_noise) for s in ranking] == [("a", True), ("b", False), ("c", None)]
    assert ranking[0].interval == pytest.approx(0.8 + 0.04 * np.array([-1.96, 1.96]), abs=0.015)
    final = board.reveal().ranking
    assert [(s.team, s.rank, s.public_rank, s.within_noise) for s in final] == [
        ("b", 1, 2, True),
        ("c", 1, 3, False),
        ("a", 3, 1, None),
    ]
    assert final[2].interval == pytest.approx((0.4, 0.6), abs=0.02)


def test_a_few_groups_give_no_interval(create, wrong_on):
    board = create(ANSWERS | {"usage_group": np.arange(200) // 25})
    board.submit(wrong_on(), team="a")
    board.submit(wrong_on(*range(100)), team="b")
    first = board.show().ranking[0]
    assert (first.interval, first.within_noise) == (None, True)


def test_spellings_of_a_name_are_one_team_and_a_stranger_is_refused(create, wrong_on, refused):
    board, file = create(limit=2), wrong_on(0)
    names = ("Café Owls", "café  owls ", "CAFE\u0301 OWLS")
    assert [(r.team, r.number) for r in (board.submit(file, team=n) for n in names)] == [
        ("Café Owls", 1),
        ("Café Owls", 2),
        ("Café Owls", None),
    ]
    invited = board.invite("Larks", "larks", "CAFÉ OWLS").teams
    assert [each.team for each in invited] == ["Larks", "Café Owls"]
    assert "did you mean 'Larks'" in refused("board", "submit", "board", file, "--team", "lakrs")
    assert board.submit(file, team="larks").team == "Larks"
    stored = b"".join(p.read_bytes() for p in Path("board").rglob("*") if p.is_file())
    assert not [each for each in invited if each.token.encode() in stored]


def test_inviting_again_ends_no_token(create, refused):
    board = create()
    board.invite("owls")
    assert [each.team for each in board.invite("Owls", "larks").teams] == ["larks"]
    assert "already invited" in refused("board", "invite", "board", "owls")
    assert "did you mean 'owls'" in refused("board", "invite", "board", "owl", "--replace")
    for name in ("", "a\x1b[2Jb", "x" * 81):
        assert "team: " in refused("board", "invite", "board", name)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("plain.txt", "Ugglorna å\r\n007\r\n\r\nNA\r\n".encode("utf-8-sig")),
        ("term.txt", "Spring\n\nTeam names:\nUgglorna å\n007\nNA".encode()),
        ("titled.csv", "Team\nUgglorna å\n007\nNA".encode("utf-16")),
        (
            "class.csv",
            "Spring term;\n;\nname;team\nA;Ugglorna å\nB;ugglorna Å\nC;007\nD;NA\n".encode(),
        ),
        ("records.jsonl", '{"team": "Ugglorna å"}\n{"team": "007"}\n{"team": "NA"}'.encode()),
    ],
)
def test_a_roster_as_people_save_it(create, name, data):
    Path(name).write_bytes(data)
    assert [each.team for each in create().invite(roster=name).teams] == ["Ugglorna å", "007", "NA"]


@pytest.mark.parametrize("title", ["Machine learning\n", "Teams of 9B", "Signed up:"])
def test_what_may_be_a_roster_s_title_becomes_no_team(create, write, refused, title):
    create()
    roster = write("roster.txt", f"{title}\nOwls\nLarks\n")
    assert "may be a title" in refused("board", "invite", "board", "--roster", roster)


def test_only_a_team_s_own_repeat_draws_a_warning(create, wrong_on):
    board, file = create(), wrong_on(0)
    pd.read_csv(file)[::-1].to_csv("reversed.csv", index=False, lineterminator="\r\n")
    sent = [(file, "owls"), (file, "larks"), ("reversed.csv", "owls"), (wrong_on(100), "owls")]
    warnings = [board.submit(file, team=team).warnings for file, team in sent]
    assert warnings == [(), (), ("the file is identical to your submission 1",), ()]


def test_free_rejections_cannot_fill_the_disk(create, write, wrong_on, monkeypatch):
    monkeypatch.setattr(judging, "_KEPT_FREE", 2)
    board, bad = create(free_rejections=True), write("bad.csv", "id;y\n")
    assert [board.submit(file).number for file in (bad, bad, bad, wrong_on())] == [1, 2, None, 3]
    assert len(list(Path("board/submissions").iterdir())) == 3


def test_names_stay_text_in_the_export(create, wrong_on, refused):
    board = create()
    for count, team in enumerate(('=1+1,"x"', "Ugglorna å")):
        board.submit(wrong_on(*range(100, 100 + count)), team=team)
    board.reveal()
    board.export("results.csv")
    rows = csv.DictReader(Path("results.csv").read_text("utf-8-sig").splitlines())
    assert [(row["team"], row["private"]) for row in rows] == [
        ('\'=1+1,"x"', "1.0"),
        ("Ugglorna å", "0.99"),
    ]
    assert "File exists" in refused("board", "export", "board", "--out", "a.csv")


def test_a_pack_alone_makes_a_board(repository, ask, refused):
    shutil.copytree(repository / "tests/competition/format_1/public", "task/public")
    assert "is not a pack" in refused("board", "create", "board", "--pack", "task")
    Path("task/private").mkdir()
    answers = pd.read_parquet(repository / "tests/competition/format_1/board/answers.parquet")
    answers.to_csv("task/private/answers.csv", index=False)
    assert "its own" in refused("board", "create", "board", "--pack", "task", "--metric", "mae")
    made = ask("board", "create", "board", "--pack", "task")
    assert (made["limit"], made["daily_limit"]) == (None, 5)
    assert Board("board").submit("board/public/sample_submission.csv").remaining == 4


def test_a_board_of_format_1_is_read_unchanged_and_keeps_its_teams(repository):
    board = Board(shutil.copytree(repository / "tests/competition/format_1/board", "board"))
    ledger = Path("board/board.sqlite")
    with closing(sqlite3.connect(ledger)) as connection, connection:
        connection.execute("UPDATE board SET ladder = 1")
        connection.execute("UPDATE entries SET team = 'Owls' WHERE number = 1")
    stored, before = ledger.read_bytes(), board.show()
    assert ledger.read_bytes() == stored
    assert [each.team for each in board.invite("owls", "Owls").teams] == ["owls", "Owls"]
    assert board.show() == before
    again = board.submit("board/submissions/2.csv", team="owls")
    assert (again.public, again.improved) == (before.ranking[0].public, False)
    assert "identical" in again.warnings[0]


def test_a_closed_board_of_format_1_is_revealed(repository):
    board = Board(shutil.copytree(repository / "tests/competition/format_1/board", "board"))
    with closing(sqlite3.connect("board/board.sqlite")) as connection, connection:
        connection.execute("UPDATE board SET closed = 1")
    assert [s.private for s in board.show().ranking] == [1]


def test_a_board_of_format_2_opens(repository):
    board = Board(shutil.copytree(repository / "tests/competition/format_2/board", "board"))
    shown = board.show()
    assert (shown.deadline, shown.daily_limit) == ("2031-05-30T17:00:00+02:00", 3)
    assert [(s.number, s.reason) for s in shown.withdrawn] == [(3, "late")]
    assert [(s.team, s.finals, s.private) for s in board.reveal().ranking] == [("Owls", (2,), 1)]


@pytest.mark.parametrize("form", ["{};{}\n", "{}\t{}\n", "{}, {}\n", "{},{},\n"])
def test_a_file_may_be_written_as_its_sample_is(write, form):
    rows = [("id", "y"), (1, "a"), (2, "b"), (3, "a"), (4, "b")]
    sample = write("sample.csv", "".join(form.format(*row) for row in rows))
    plain = write("plain.csv", "".join("{},{}\n".format(*row) for row in rows))
    usage = ["public", "public", "private", "private"]
    answers = write("answers.csv", {"id": [1, 2, 3, 4], "y": [*"abab"], "usage": usage})
    board = splitgate.Board.create("board", answers=answers, sample=sample, metric="accuracy")
    assert [board.submit(file).public for file in (sample, plain)] == [1, 1]
    assert splitgate.check_submission(sample, sample=sample, classes="a,b").valid
    assert not splitgate.check_submission(sample, sample=plain).valid
