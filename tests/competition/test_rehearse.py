import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pandas as pd
import pytest

import splitgate
from splitgate.competition import rehearse as _rehearse
from splitgate.competition import sandbox as _sandbox

HAND_IN = "import shutil; shutil.copy('sample_submission.csv', 'submission.csv')"


@pytest.fixture
def task(repository):
    """A pack of format 1, as a participant has it."""
    return shutil.copytree(repository / "tests/competition/format_1/public", Path("task"))


@pytest.fixture
def rehearse(task, ask):
    def rehearse(script, *flags):
        return ask("rehearse", task, *flags, "--", sys.executable, "-c", script)

    return rehearse


@pytest.fixture
def download():
    """A line that fetches from a server of our own, and the requests that reach it."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        connection = f"__import__('http.client').client.HTTPConnection{server.server_address}"
        yield f"(c := {connection}).request('GET', '/weights'); c.getresponse()", requests
        server.shutdown()


def test_the_copy_is_made_of_train_alone_and_has_no_answers(rehearse, task):
    result = rehearse(f"print('noise'); {HAND_IN}", "--keep", "copy")
    assert (result["status"], result["exit"], result["time_limit"]) == ("scored", 0, 600)
    train, test = (pd.read_csv(f"copy/{name}.csv") for name in ("train", "test"))
    assert [*train["id"], *test["id"]] == pd.read_csv(task / "train.csv")["id"].tolist()
    assert (len(test), "label" in test) == (result["test_rows"], False)
    names = {path.name for path in Path("copy").iterdir()}
    assert names == {path.name for path in task.iterdir()} | {"submission.csv"}


@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("pass", "no_file"),
        (f"{HAND_IN}; exit(3)", "failed"),
        ("open('submission.csv', 'w').write('id;label')", "invalid"),
    ],
)
def test_failures_are_told_apart(rehearse, script, status):
    result = rehearse(script)
    assert (result["status"], result["exit"], result["score"]) == (status, 1, None)
    assert bool(result["problems"]) == (status == "invalid")


def test_a_time_out_is_not_scored(task):
    script = "cp sample_submission.csv submission.csv; sleep 60"
    result = splitgate.rehearse(task, ["sh", "-c", script], time_limit=0.2)
    assert (result.status, result.exit_code, result.score) == ("timeout", None, None)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans back")
@pytest.mark.parametrize("own_session", [False, True])
def test_nothing_that_the_command_started_outlives_it(task, own_session):
    start = f"subprocess.Popen(['sleep', '60'], start_new_session={own_session})"
    script = f"import subprocess; print({start}.pid, file=open('pid', 'w'), flush=True)"
    splitgate.rehearse(task, [sys.executable, "-c", script], keep="copy")
    assert not Path("/proc", Path("copy/pid").read_text().strip()).exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux signals an orphan")
def test_the_command_stops_if_its_caller_is_killed():
    sandbox = [sys.executable, "-I", _sandbox.__file__, "report.json", "60"]
    command = ["sh", "-c", "echo started; sleep 30; echo survived"]
    with subprocess.Popen(
        ["sh", "-c", '"$@"; exit', "caller", *sandbox, *command], stdout=subprocess.PIPE
    ) as caller:
        assert caller.stdout.readline() == b"started\n"
        caller.kill()
        assert caller.stdout.read() == b""


def test_a_download_is_stopped_and_named(rehearse, download):
    line, requests = download
    result = rehearse(f"{line}; {HAND_IN}")
    if not result["network_enforced"]:
        pytest.skip("this system allows no network namespace")
    assert (result["status"], result["network_attempts"], requests) == ("download_attempt", 1, [])
    recovered = rehearse(f"try: {line}\nexcept OSError: {HAND_IN}")
    assert (recovered["status"], requests) == ("scored", [])
    assert "tried to reach the network 1 time(s)" in recovered["warnings"][-1]


def test_a_command_may_talk_to_itself(rehearse):
    talk = "s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())"
    result = rehearse(f"import socket; {talk}; {HAND_IN}")
    assert (result["status"], result["network_attempts"] or 0) == ("scored", 0)


def test_where_the_network_stays_on_that_is_said(rehearse, download, write, monkeypatch):
    elsewhere = _rehearse._SANDBOX.read_text().replace('"linux"', '"another system"')
    monkeypatch.setattr(_rehearse, "_SANDBOX", Path(write("sandbox.py", elsewhere)).resolve())
    line, requests = download
    result = rehearse(f"{line}; {HAND_IN}")
    assert (result["status"], result["network_enforced"], requests) == (
        "scored",
        False,
        ["/weights"],
    )
    assert "not switched off" in result["warnings"][-1]


def test_packets_with_no_route_count_as_attempts():
    tables = "Ip: InReceives OutNoRoutes\nIp: 90 2\nUdp: NoPorts InErrors\nUdp: 4 90\n"
    assert _sandbox.count_attempts(tables, "Ip6InReceives \t90\nIp6OutNoRoutes \t1\n") == 7


def test_a_script_is_found_here_and_the_packs_files_are_the_copys(task, write):
    write("solve.py", "import shutil, sys; shutil.copy(sys.argv[1].split('=')[-1], sys.argv[2])")
    write("submission.csv", "mine")
    for words in (
        ["solve.py", "task/sample_submission.csv"],
        ["-m", "solve", "--in=task/sample_submission.csv"],
    ):
        assert (
            splitgate.rehearse(task, [sys.executable, *words, "submission.csv"]).status == "scored"
        )
    assert Path("submission.csv").read_text() == "mine"


def test_bad_usage_is_not_a_verdict(task, refused):
    assert "after `--`" in refused("rehearse", task)
    assert "no-such-program: cannot be run" in refused("rehearse", task, "--", "no-such-program")
    assert "is not a pack" in refused("rehearse", ".", "--", "true")
    assert "time_limit: 0" in refused("rehearse", task, "--time-limit", 0, "--", "true")
    (task / "train.csv").write_text("id\n")
    assert "does not match SHA256SUMS" in refused("rehearse", task, "--", "true", code=1)


@pytest.mark.parametrize(
    "include", [["model/weights.txt", "solve.py"], ["model", "solve.py"], ["."]]
)
def test_a_solution_brings_its_own_files_and_never_the_answers(task, ask, write, include):
    Path("model").mkdir()
    write("model/weights.txt", "1")
    write("solve.py", f"open('model/weights.txt', 'r+').write('2'); {HAND_IN}")
    write("submission.csv", "stale")
    shutil.copy(task / "train.csv", "model/all.csv")
    flags = [word for path in include for word in ("--include", path)]
    result = ask("rehearse", task, *flags, "--keep", "copy", "--", sys.executable, "solve.py")
    assert (result["status"], Path("model/weights.txt").read_text()) == ("scored", "1")
    whole = (task / "train.csv").read_bytes()
    assert not [path for path in Path("copy").rglob("*.csv") if path.read_bytes() == whole]


def test_a_stale_submission_is_not_brought_along(rehearse, task, write):
    shutil.copy(task / "sample_submission.csv", "submission.csv")
    result = rehearse("pass", "--include", "submission.csv")
    assert (result["status"], "not copied" in str(result["notes"])) == ("no_file", True)
    with pytest.raises(splitgate.InputError, match="absent: no such file"):
        splitgate.rehearse(task, ["true"], include="absent")
