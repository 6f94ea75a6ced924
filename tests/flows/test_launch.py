import asyncio
import json
import os
import re
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from splitgate import InputError, SplitgateError
from tests.loopback import serving


@pytest.fixture
def home(tmp_path_factory, monkeypatch):
    """Shared, since the first start in it takes the longest."""
    folder = tmp_path_factory.getbasetemp() / "embedded"
    monkeypatch.setenv("PREFECT_HOME", str(folder))
    return folder


def release(spec, **environment):
    command = [sys.executable, "-m", "splitgate", "release", spec, "--json"]
    options = {"capture_output": True, "text": True, "timeout": 400}
    return subprocess.run(command, env=os.environ | environment, **options)


def test_with_no_server_the_embedded_one_records_every_task(home, spec_file):
    chatty = [
        "sklearn.feature_extraction.text.CountVectorizer",
        {"sklearn.svm.SVC": {"verbose": 1}},
    ]
    ran = release(spec_file(candidates={"chatty": chatty}))
    assert (ran.returncode, json.loads(ran.stdout)["status"]) == (0, "published")
    assert "LibSVM" in ran.stderr
    assert not re.search("Traceback|Error", ran.stderr)
    with closing(sqlite3.connect(home / "prefect.db")) as database:
        assert (
            database.execute("select state_name from task_run").fetchall() == [("Completed",)] * 8
        )
        ours = "select event from events where event like 'splitgate.%'"
        assert database.execute(ours).fetchall() == [("splitgate.release.published",)]


def test_a_configured_server_that_is_down_is_an_error_not_a_fallback(spec_file):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        ran = release(
            spec_file(), PREFECT_API_URL=f"http://127.0.0.1:{silent.getsockname()[1]}/api"
        )
    assert (ran.returncode, ran.stdout) == (3, "")
    assert ran.stderr.startswith("ERROR: PREFECT_API_URL: no Prefect server answers")


def test_the_embedded_server_runs_no_module_of_the_user_and_asks_no_proxy(home, write):
    script = """if True:
        from prefect import flow
        from splitgate.flows import server
        from splitgate.tasks.announcing import ui_address
        server._RECORDER_SECONDS = 0
        print(server.run_flow(flow(lambda: str(ui_address()), name="a"), ""))
    """
    write("email.py", "open('was-run', 'w')")
    asked = []
    with serving(lambda *request: asked.append(request)) as proxy:
        proxies = {"http_proxy": proxy, "no_proxy": "", "NO_PROXY": ""}
        command, environment = [sys.executable, "-P", "-c", script], os.environ | proxies
        ran = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=400)
    assert (ran.stdout, asked, Path("was-run").exists()) == ("None\n", [], False), ran.stderr


def test_the_wait_for_the_embedded_server_ends_when_it_does(monkeypatch):
    from splitgate.flows import server

    monkeypatch.setattr(server, "_EMBEDDED", "raise SystemExit(7)")
    with pytest.raises(SplitgateError, match="its server ended with code 7"):
        server._embedded_server.__wrapped__()


def test_a_server_that_wants_a_login_says_so():
    from prefect import settings

    from splitgate.flows.server import require_configured_server

    class Guarded(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path == "/api/health" else 401)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.do_GET()

    with (
        serving(Guarded) as url,
        settings.temporary_settings({settings.PREFECT_API_URL: f"{url}/api"}),
        pytest.raises(InputError, match="refuses the login; set PREFECT_API_AUTH_STRING"),
    ):
        require_configured_server()


def test_telemetry_is_off_before_the_libraries_load():
    script = """if True:
        import os, sys
        import splitgate.flows
        switches = os.environ["DO_NOT_TRACK"], os.environ["GX_ANALYTICS_ENABLED"]
        print(*switches, "prefect" in sys.modules)
    """
    opted_in = os.environ | {"DO_NOT_TRACK": "0", "GX_ANALYTICS_ENABLED": "true"}
    ran = subprocess.run(
        [sys.executable, "-c", script], env=opted_in, capture_output=True, text=True
    )
    assert ran.stdout == "1 false False\n"


def test_sigterm_exits_3_and_stops_the_embedded_server(home, spec_file, write):
    estimator = """if True:
        import os, signal, time
        class Stop:
            def fit(self, *_):
                os.kill(os.getpid(), signal.SIGTERM)
                time.sleep(60)
            predict = fit
    """
    write("stopping.py", estimator)
    # The server inherits the pipes, so this would not return while it lived.
    ran = release(spec_file(candidates={"stop": "stopping.Stop"}))
    assert (ran.returncode, ran.stdout, ran.stderr) == (3, "", "ERROR: splitgate: interrupted\n")
    assert not Path("releases").exists()


def test_sigkill_stops_the_embedded_server_too(home):
    script = """if True:
        import os
        from splitgate.flows.server import run_flow
        run_flow(lambda **_: os.kill(os.getpid(), 9), "")
    """
    # The server inherits the pipes, so this would not return while it lived.
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=400)
    assert ran.returncode == -9


def test_a_release_runs_inside_an_event_loop_as_in_a_notebook(release, tickets):
    async def cell():
        return release().status, release(test=tickets(59, 20)).status

    assert asyncio.run(cell()) == ("published", "blocked")
