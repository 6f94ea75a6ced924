import hashlib
import shutil
import sqlite3
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

import splitgate
from splitgate import Board
from splitgate.competition import shakeup
from tests.competition.boards import ANSWERS, TRUTH


@pytest.mark.parametrize(("free", "remaining"), [(False, 2), (True, 3)])
def test_a_rejected_file_spends_a_submission_unless_that_is_free(create, write, free, remaining):
    board = create(free_rejections=free)
    with pytest.raises(splitgate.InputError, match="no such file"):
        board.submit("absent.csv")
    result = board.submit(write("bad.csv", "id;y\n"))
    assert (result.status, result.number, result.remaining) == ("rejected", 1, remaining)


def test_each_team_has_its_own_limit_and_files_are_kept(create, wrong_on):
    board, file = create(limit=1), wrong_on(0)
    results = [board.submit(file, team=team) for team in ("owls", " owls", "larks")]
    assert [(r.status, r.number, r.public) for r in results] == [
        ("scored", 1, 0.99),
        ("limit_reached", None, None),
        ("scored", 2, 0.99),
    ]
    kept = Path("board/submissions/2.csv").read_bytes()
    assert kept == Path(file).read_bytes()
    assert hashlib.sha256(kept).hexdigest() == results[2].sha256
    assert [standing.rank for standing in board.show().ranking] == [1, 1]


def test_nothing_private_shows_before_the_reveal(create, wrong_on, cli):
    create()
    commands = [("submit", wrong_on(*range(100, 137))), ("select", 1), ("show",)]
    for verb, *words in commands:
        for flags in ([], ["--json"]):
            ran = cli("board", verb, "board", *words, *flags)
            assert (ran.code, "0.63" in ran.out + ran.err) == (0, False)
    assert "0.630" in cli("board", "reveal", "board").out


@pytest.mark.parametrize("metric", ["accuracy", "mae"])
def test_the_reveal_ranks_what_was_selected_and_closes_the_board(create, wrong_on, metric):
    board = create(metric=metric)
    overfit, sound = wrong_on(*range(100, 130)), wrong_on(0, 1, 100)
    for team in ("owls", "larks"):
        assert [board.submit(file, team=team).improved for file in (overfit, sound)] == [
            True,
            False,
        ]
    for number, team in ((4, "owls"), (5, None)):
        with pytest.raises(splitgate.InputError, match=f"{number}"):
            board.select(number, team=team)
    board.select(4)
    final = board.reveal()
    assert [(s.rank, s.team, s.number) for s in final.ranking] == [(1, "larks", 4), (2, "owls", 1)]
    assert board.submit(sound).status == "closed"
    with pytest.raises(splitgate.InputError, match="closed"):
        board.select(2)
    assert board.show() == board.reveal() == final


def test_a_ladder_moves_only_for_a_gain_beyond_noise(create, wrong_on):
    board = create(ladder=True, limit=9)
    files = [wrong_on(*rows) for rows in (range(30), range(30, 58), range(40), range(20))]
    results = [board.submit(file) for file in files]
    assert [(r.public, r.improved) for r in results] == [
        (0.7, True),
        *[(0.7, False)] * 2,
        (0.8, True),
    ]
    assert [s.public for s in board.show().submissions] == [0.7, 0.7, 0.7, 0.8]
    assert [s.public for s in board.reveal().submissions] == [0.7, 0.72, 0.6, 0.8]


def test_submits_at_once_keep_to_the_limit(create, wrong_on):
    board, files = create(), [wrong_on(*range(count)) for count in range(10)]
    with ThreadPoolExecutor(10) as pool:
        results = list(pool.map(board.submit, files))
    assert Counter(r.status for r in results) == {"scored": 3, "limit_reached": 7}
    told = sorted((r.number, r.sha256, r.public) for r in results if r.number)
    assert [(s.number, s.sha256, s.public) for s in board.show().submissions] == told


# One start for both, since the imports take longer than the submits.
KILLED = """
from splitgate import Board
from splitgate.competition.board_store import BoardStore
import os, signal, sys
for name in ("keep", "add"):
    if not os.fork():
        def then_die(*arguments, step=getattr(BoardStore, name)):
            step(*arguments)
            os.kill(os.getpid(), signal.SIGKILL)
        setattr(BoardStore, name, then_die)
        Board("board").submit(sys.argv[1])
    assert os.waitstatus_to_exitcode(os.wait()[1]) == -signal.SIGKILL
"""


def test_a_killed_submit_spends_nothing_and_loses_nothing(create, wrong_on):
    board = create(limit=2)
    board.submit(wrong_on(0))
    subprocess.run([sys.executable, "-c", KILLED, wrong_on(0, 1)], check=True)
    assert board.submit(file := wrong_on(0, 1, 2)).number == 2
    assert [s.public for s in board.show().submissions] == [0.99, 0.97]
    assert Path("board/submissions/2.csv").read_bytes() == Path(file).read_bytes()


@pytest.mark.parametrize("cost", [0, 1000])
@pytest.mark.parametrize("groups", [range(8), [0, 0, 1, 1, 2, 3, 4, 5]])
def test_a_shakeup_agrees_with_trying_every_public_set(create, write, monkeypatch, cost, groups):
    monkeypatch.setattr(shakeup, "_CELL_COST", cost)
    usage = ["public"] * 4 + ["private"] * 4
    board = create(
        {"id": range(8), "y": [0] * 8, "usage": usage, "usage_group": groups}, metric="mae"
    )
    errors = np.array([[1, 1, 0, 0, 0, 3, 0, 0], [0, 0, 1, 1, 1, 0, 0, 0]])
    for row in (*errors, errors[0]):
        board.submit(write("file.csv", {"id": range(8), "y": row}))
    sets = combinations(set(groups), len(set(groups[:4])))
    gaps = np.array([(errors[1] - errors[0])[np.isin(groups, drawn)].sum() for drawn in sets])
    shares = {(win.a, win.b): win.share for win in board.shakeup(draws=20_000).wins}
    assert (shares[1, 2], shares[2, 1]) == pytest.approx(
        [np.mean(gaps > 0), np.mean(gaps < 0)], abs=0.01
    )
    assert (shares[1, 3], shares[3, 1], len(shares)) == (0, 0, 6)
    assert board.shakeup(seed=1) == board.shakeup(seed=1) != replace(board.shakeup(), seed=1)


@pytest.mark.parametrize(
    ("answers", "options", "cause"),
    [
        ({"id": range(2), "y": [0, 1]}, {}, "no `usage` column"),
        (ANSWERS | {"usage": ["public"] * 200}, {}, "no private row"),
        (ANSWERS, {"limit": 0}, "limit: 0"),
    ],
)
def test_a_board_that_could_not_work_is_not_made(create, answers, options, cause):
    with pytest.raises(splitgate.InputError, match=cause):
        create(answers, **options)
    assert not Path("board").exists()


def test_creating_a_board_says_what_it_assumed(write, cli):
    files = (
        "--answers",
        write("a.csv", ANSWERS),
        "--sample",
        write("s.csv", {"id": range(200), "y": TRUTH}),
    )
    for name, flags, note in (
        ("auc", ["roc_auc"], "'y' is read as the probability of the class '1'"),
        ("open", ["accuracy"], "declare any others with --classes"),
        ("declared", ["accuracy", "--classes", "0,1,2"], ""),
    ):
        ran = cli("board", "create", name, *files, "--limit", 1, "--metric", *flags)
        assert (ran.code, note in ran.err, bool(ran.err)) == (0, True, bool(note))


def test_a_board_is_never_replaced_and_damage_is_named(create, wrong_on, refused):
    board = create()
    for count in range(2):
        board.submit(wrong_on(count))
    with pytest.raises(splitgate.InputError, match="not an empty folder"):
        create()
    Path("board/submissions/1.csv").write_text("id,y\n")
    assert "1.csv: is missing or was changed" in refused("board", "shakeup", "board", code=1)
    Path("board/board.sqlite").write_text("not a database" * 20)
    assert "board.sqlite: cannot be used" in refused("board", "show", "board")
    assert "is not a board" in refused("board", "show", ".")


def test_a_board_of_format_1_opens_and_a_newer_one_is_refused(repository, refused):
    board = Board(shutil.copytree(repository / "tests/competition/format_1/board", "board"))
    assert board.submit("board/submissions/2.csv", team="larks").number == 3
    assert [(s.team, s.private) for s in board.reveal().ranking] == [("owls", 1), ("larks", 1)]
    with closing(sqlite3.connect("board/board.sqlite")) as connection, connection:
        connection.execute("UPDATE board SET format_version = 3")
    assert "upgrade splitgate" in refused("board", "show", "board")


@pytest.mark.parametrize(
    "damage", ["DELETE FROM board", "UPDATE board SET form = '{}'", "UPDATE board SET sign = 'up'"]
)
def test_a_board_whose_settings_are_damaged_is_refused(repository, refused, damage):
    shutil.copytree(repository / "tests/competition/format_1/board", "board")
    with closing(sqlite3.connect("board/board.sqlite")) as connection, connection:
        connection.execute(damage)
    assert "board.sqlite: is damaged" in refused("board", "show", "board")
