"""`review`, on a real terminal."""

import os
import pty
import select
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import splitgate

LONG = "please tell me where my parcel is right now"


def rows(first, texts):
    texts = [*texts, *(f"word{n} other{n}" for n in range(first, first + 20))]
    return {"id": [f"t{first + n}" for n in range(len(texts))], "text": texts}


@contextmanager
def terminal(*arguments):
    """Yields what waits for a text, types an answer, and returns what was shown meanwhile."""
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "splitgate", "review", *arguments]
    environment = os.environ | {"TERM": "dumb"}
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment)

    def answer(awaited, keys=""):
        shown = b""
        while awaited.encode() not in shown:
            if select.select([ours], [], [], 0.2)[0]:
                shown += os.read(ours, 1)
            else:
                assert process.poll() is None or select.select([ours], [], [], 0)[0], shown
        os.write(ours, keys.encode())
        return shown.decode()

    try:
        yield answer
        assert process.wait() == 0
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def test_review_offers_a_common_key_first_and_waives_on_a_keystroke(publish, write):
    item = "Name three large rivers in Asia"
    keys = {
        "train": rows(0, [LONG, "a \x1b[2J leak", *["ok thanks"] * 12, f"Q: {item}"]),
        "test": rows(100, [f"{LONG} sir", "a \x1b[2J leak", "OK thanks", "ok thanks"]),
        "policy": {"near": {"threshold": 0.8}},
        "benchmarks": {"quiz": {"path": write("quiz.csv", {"question": [item]})}},
    }
    near = publish(**keys).matches[0]
    with terminal() as answer:
        assert "one key ties 14 rows together: 12 in train, 2 in test" in answer("[q] quit", "t")
        answer("Reason: ", "a stock reply\n")
        shown = answer("[q] quit", "w")
        assert near.id in shown
        assert "[t]" not in shown
        assert any(line.count("please tell") == 2 for line in shown.splitlines())
        assert "[ sir]" in shown
        answer("Reason [a stock reply]: ", "two customers\n")
        assert "a <U+001B>[2J leak" in answer("[q] quit", "s")
        assert answer("[q] quit", "w").count("[Name three large") == 2
        answer("Reason [two customers]: ", "\n")
        answer("Added 3 waiver(s)")
    result = publish(**keys)
    assert ([match.row for match in result.matches], result.waived) == ([1], 4)
    assert [w.reason for w in result.waivers] == ["a stock reply", *["two customers"] * 2]


def test_review_offers_the_key_that_makes_a_split_impossible(publish):
    keys = {"pool": rows(0, ["ok thanks"] * 200), "split": {"test": 0.4}}
    assert publish(**keys).status == "blocked"
    with terminal("--reason", "a stock reply") as answer:
        assert "one key ties 200 rows" in answer("[q] quit", "t")
        answer("Added 1 waiver(s)")
    assert splitgate.verify(publish(**keys).path).ok


def test_review_shows_no_rows_that_have_changed_since(publish, write, cli, monkeypatch):
    publish(train=rows(0, [LONG]), test=rows(100, [LONG]))
    assert "needs a terminal" in cli("review").err
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True, raising=False)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True, raising=False)
    write("test.csv", rows(100, ["another"]))
    ran = cli("review")
    assert (ran.code, "test: has changed since the blocked run" in ran.err) == (2, True)
    splitgate.release("splitgate.yaml", prefect=False)
    assert cli("review").out == "there is no blocked run to review\n"
    assert not Path("waivers.yaml").exists()
