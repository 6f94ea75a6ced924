import datetime as dt
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
import pytest

from tests.listening import TOKEN, events_of, eventually, webhook
from tests.loopback import free_ports

YEARLY = "0 0 1 1 *"
MARKUP = "![x](/planted.png) <img src=/planted.png> [y](/planted) **bold**"
WAITING = """import pathlib, time
class Wait:
    fit = predict = lambda *_: (pathlib.Path("fitting").touch(), time.sleep(600))"""
SERVED_BY_PREFECT = """import os, pathlib, time, prefect
@prefect.flow
def wait():
    pathlib.Path("pid").write_text(str(os.getpid()))
    time.sleep(600)
if __name__ == "__main__":
    wait.serve(os.environ["NAME"], cron="0 0 1 1 *", limit=1)"""


@pytest.fixture
def serve(background):
    @contextmanager
    def serve(*arguments, **environment):
        with background("splitgate", "serve", *arguments, env=os.environ | environment) as started:
            process, log = started.process, started.log

            def says(pattern):
                def found():
                    assert process.poll() is None, log.read_text()
                    return re.search(pattern, log.read_text(), re.MULTILINE)

                return eventually(found, log.read_text)

            yield SimpleNamespace(process=process, log=log, says=says)

    return serve


def descendants(process):
    return psutil.Process(process.pid).children(recursive=True)


def run_process(process):
    for child in descendants(process):
        with suppress(psutil.Error):
            if "splitgate.flows.served_run" in child.cmdline():
                return child
    return None


def are_gone(processes):
    def is_gone(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    return all(map(is_gone, processes))


def look_at(ui, pages):
    """Open each page, wait for its text, and return every address that was asked for."""
    from playwright.sync_api import sync_playwright

    asked = []

    def only_ours(route):
        asked.append(route.request.url)
        route.continue_() if route.request.url.startswith(f"{ui}/") else route.abort()

    flags = "gpu quic background-networking component-update sync"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--no-first-run", *(f"--disable-{flag}" for flag in flags.split())],
        )
        page = browser.new_page()
        page.set_default_timeout(120_000)
        page.route("**/*", only_ours)
        for path in pages:
            page.goto(ui + path)
            page.locator("code", has_text=MARKUP).first.wait_for()
            assert not page.locator("[src*=planted], [href*=planted]").count(), path
        browser.close()
    return asked


def test_a_tick_runs_notifies_and_shows_in_the_ui_and_sigterm_stops_it_all(serve, spec_file):
    (port,) = free_ports(1)
    ui = f"http://127.0.0.1:{port}"
    broken = {MARKUP: "sklearn.linear_model.LogisticRegression"}
    spec = spec_file(candidates=broken, notify={"webhook_env": "HOOK"})
    arguments = spec, "--cron", "* * * * * */2", "--timezone", "Asia/Tokyo", "--port", str(port)
    with (
        webhook() as hook,
        serve(*arguments, HOOK=hook.url, PREFECT_HOME=str(Path("home").resolve())) as served,
        httpx.Client(base_url=f"{ui}/api", timeout=120, trust_env=False) as api,
    ):
        served.says(f"^Prefect UI: {ui}$")
        eventually(lambda: run_process(served.process), served.log.read_text)
        (deployment,) = api.post("/deployments/filter").json()
        api.post(f"/deployments/{deployment['id']}/pause_deployment").raise_for_status()
        served.says(r"^\S+ \S+ JST BLOCKED tickets: no candidate works \(and 1 more\); evidence: /")
        served.says("^next run: none is scheduled")
        # On a busy machine, a second tick is due before the pause.
        assert len(hook.posts) == len({post["flow_run_id"] for post in hook.posts}) > 0
        post = hook.posts[0]
        run = api.get(f"/flow_runs/{post['flow_run_id']}").json()
        assert (run["state_name"], run["auto_scheduled"]) == ("Blocked", True)
        assert post["url"] == f"{ui}/runs/flow-run/{run['id']}"
        foreign = api.get("/health", headers={"Origin": "http://elsewhere.invalid"})
        assert "access-control-allow-origin" not in foreign.headers

        if shutil.which("chromium"):
            ids = {found["key"]: found["id"] for found in api.post("/artifacts/filter").json()}
            pages = [
                f"/v2/artifacts/artifact/{ids['tickets-summary']}",
                f"/artifacts/artifact/{ids['tickets-scoring']}",  # V1 takes cells for Markdown
            ]
            assert all(url.startswith(ui) and "planted" not in url for url in look_at(ui, pages))

        started = descendants(served.process)
        served.process.terminate()
        assert (served.process.wait(120), are_gone(started)) == (0, True)
    ours = r"serving tickets on|Prefect UI:|next run:|\S+ \S+ JST BLOCKED|stopped$"
    assert all(re.match(ours, line) for line in served.log.read_text().splitlines())
    assert not any(TOKEN.encode() in path.read_bytes() for path in Path("home").glob("prefect.db*"))


class Heard:
    """Stops `serve` as soon as it has nothing to do."""

    def __init__(self):
        self.notices = []
        self.ended = self.notices.append

    def ready(self, *_):
        pass

    def waiting(self, until):
        self.until = until
        raise KeyboardInterrupt


def test_runs_that_are_killed_or_cancelled_and_a_restart_after_sigkill(
    serve, server, prefect_client, spec_file, write, cli
):
    from prefect.states import Cancelling, Scheduled

    import splitgate.flows.serve

    client, name = prefect_client, uuid.uuid4().hex
    write("waiting.py", WAITING)
    with webhook() as hook:
        spec = spec_file(name=name, candidates={"a": "waiting.Wait"}, notify={"webhook": hook.url})
        with serve(spec, "--cron", YEARLY, "--now", PREFECT_API_URL=server) as served:
            eventually(lambda: run_process(served.process), served.log.read_text).kill()
            served.says(f"UTC CRASHED {name}: the run's process was killed by signal 9")
            served.says(r"^next run: \d{4}-01-01 00:00:00 UTC$")
            killed = client.read_flow_run(hook.posts[0]["flow_run_id"])
            assert killed.state.is_crashed()
            assert "another `serve` has this name" in cli("serve", "--cron", YEARLY).err

            cancelled = client.create_flow_run_from_deployment(killed.deployment_id)
            eventually(Path("fitting").exists, served.log.read_text)
            abandoned = client.create_flow_run_from_deployment(killed.deployment_id)
            client.set_flow_run_state(cancelled.id, Cancelling())
            served.says(f"CANCELLED {name}: cancelled in Prefect")
            states = [state.name for state in client.read_flow_run_states(cancelled.id)]
            assert states[-3:] == ["Running", "Cancelling", "Cancelled"]
            assert list(events_of(client, killed.id)) == ["splitgate.release.crashed"]

            eventually(lambda: len(descendants(served.process)) > 1)  # a run and its watchdog
            started = descendants(served.process)
            served.process.kill()
            eventually(lambda: are_gone(started))

        yesterday = Scheduled(scheduled_time=dt.datetime.now(dt.UTC) - dt.timedelta(1))
        client.create_flow_run_from_deployment(killed.deployment_id, state=yesterday)
        with pytest.raises(KeyboardInterrupt):
            splitgate.flows.serve.serve(Path(spec), heard := Heard(), cron=YEARLY)
    assert [(n.status, n.flow_run_id) for n in heard.notices] == [("crashed", str(abandoned.id))]
    assert [post["flow_run_id"] for post in hook.posts] == [str(killed.id), str(abandoned.id)]
    assert heard.until > dt.datetime.now(dt.UTC)
    assert client.read_deployment(killed.deployment_id).paused
    assert not Path("releases").exists()


def test_prefects_own_runner_starts_a_stale_tick_and_leaves_its_run_behind_when_killed(
    background, server, prefect_client, write
):
    """The reasons for `serve` to have a loop of its own."""
    from prefect.exceptions import ObjectNotFound

    client, name = prefect_client, uuid.uuid4().hex

    def deployment():
        with suppress(ObjectNotFound):
            return client.read_deployment_by_name(f"wait/{name}").id

    ours = {"NAME": name, "PREFECT_API_URL": server, "PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    script = write("served.py", SERVED_BY_PREFECT)
    with background(script, program=[sys.executable], env=os.environ | ours) as runner:
        served = eventually(deployment, runner.log.read_text)
        past = {"start_time": "2019-06-01T00:00Z", "end_time": "2021-06-01T00:00Z"}
        client.request("POST", f"/deployments/{served}/schedule", json=past)
        pid = eventually(lambda: Path("pid").exists() and Path("pid").read_text())
        run = psutil.Process(int(pid))
        try:
            runner.process.kill()
            with pytest.raises(psutil.TimeoutExpired):
                run.wait(2)
            assert not are_gone([run])
        finally:
            run.kill()
    waiting = client.get_scheduled_flow_runs_for_deployments([served], dt.datetime.now(dt.UTC))
    client.delete_deployment(served)
    assert [tick.expected_start_time.year for tick in waiting] == [2021]


def test_of_the_ticks_that_went_by_only_the_last_is_run(prefect_client):
    from splitgate.flows.schedule import deployed

    with deployed(prefect_client, uuid.uuid4().hex, YEARLY, "UTC", {}) as queue:
        past = {"start_time": "2019-06-01T00:00Z", "end_time": "2022-06-01T00:00Z"}
        prefect_client.request("POST", f"/deployments/{queue.deployment}/schedule", json=past)
        queue.add()
        *skipped, last, by_hand = (run.id for run in queue.due())
        assert [queue.take() for _ in range(3)] == [last, by_hand, None]
    assert [prefect_client.read_flow_run(run).state.name for run in skipped] == ["Skipped"] * 2


def test_a_spec_that_becomes_unreadable_is_reported_to_those_it_last_named(
    prefect_client, spec_file, monkeypatch
):
    import splitgate.flows.serve
    from splitgate.flows.served_run import Exit
    from splitgate.pipeline.notices import Notice

    heard, notice = Heard(), Notice("release", "splitgate", "crashed", problems=("invalid YAML",))
    heard.ready = lambda *_: Path("splitgate.yaml").write_text("{")
    ended = Exit(notice, 0, None)
    monkeypatch.setattr(splitgate.flows.serve, "run_in_process", lambda *_, **__: ended)
    with webhook() as hook:
        spec = spec_file(name=uuid.uuid4().hex, notify={"webhook": hook.url})
        with pytest.raises(KeyboardInterrupt):
            splitgate.flows.serve.serve(Path(spec), heard, cron=YEARLY, now=True)
    assert [post["problems"] for post in hook.posts] == [["invalid YAML"]]


@pytest.fixture
def in_a_background_job(monkeypatch):
    """A shell has one ignore SIGINT. A run that missed its signal gets the time to publish."""
    from splitgate.flows import watchdog

    monkeypatch.setattr(watchdog, "_GRACE_SECONDS", 300)
    previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture
def on_a_busy_server(monkeypatch):
    """The first try to give a run its last state gets no answer."""
    from splitgate.flows.schedule import Queue

    close = Queue.close

    def time_out(*_):
        monkeypatch.setattr(Queue, "close", close)
        raise httpx.ReadTimeout("busy")

    monkeypatch.setattr(Queue, "close", time_out)


@pytest.mark.parametrize("where", ["in_a_background_job", "on_a_busy_server"])
def test_a_run_that_outlasts_the_time_limit_is_stopped_as_a_crash(
    prefect_client, spec_file, request, where
):
    import splitgate.flows.serve

    request.getfixturevalue(where)
    spec = Path(spec_file(name=uuid.uuid4().hex))
    with pytest.raises(KeyboardInterrupt):
        splitgate.flows.serve.serve(spec, heard := Heard(), cron=YEARLY, now=True, time_limit=0.01)
    (notice,) = heard.notices
    assert notice.problems == ("the run was stopped after 0.01 seconds, its --time-limit",)
    assert prefect_client.read_flow_run(notice.flow_run_id).state.is_crashed()


def test_a_command_that_ignores_its_signal_still_dies_with_its_owners_whole_group():
    script = """if True:
        import os, signal, sys, time
        from splitgate.flows import watchdog
        watchdog._GRACE_SECONDS = 1
        deaf = ["sh", "-c", "trap '' TERM; sleep 600 & echo started; wait"]
        with watchdog.watched(deaf, os.environ, 1, signal.SIGTERM):
            print("watching", flush=True)
            time.sleep(600)
    """
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as owner:
        try:
            assert {owner.stdout.readline() for _ in range(2)} == {b"started\n", b"watching\n"}
        finally:
            os.killpg(owner.pid, signal.SIGKILL)
        assert owner.communicate(timeout=120) == (b"", None)  # the pipe ends with its last holder


@pytest.mark.parametrize(
    ("arguments", "keys", "cause"),
    [
        ([], {}, "--cron"),
        (["--cron", "nightly"], {}, "--cron: 'nightly' is not a cron schedule"),
        (["--cron", "61 * * * *"], {}, "is not a cron schedule"),
        (["--cron", ""], {}, "is not a cron schedule"),
        (["--cron", "0 0 30 2 *"], {}, "names no time to come"),
        (["--cron", YEARLY, "--timezone", "Europe/Olso"], {}, "did you mean 'Europe/Oslo'"),
        (["--cron", YEARLY, "--port", "70000"], {}, "--port: 70000 is not between"),
        (["--cron", YEARLY, "--time-limit", "0"], {}, "--time-limit: 0 is not a number of seconds"),
        (["--cron", YEARLY, "--memory-limit", "lots"], {}, "is not a size"),
        (["--cron", YEARLY], {"polisy": {}}, "polisy: unknown key"),
        (["--cron", YEARLY], {"notify": {"webhook_env": "UNSET"}}, "UNSET is not set"),
        (["--cron", YEARLY], {}, "is in use; choose another"),
    ],
)
def test_bad_input_is_exit_2_before_anything_starts(
    cli, spec_file, monkeypatch, arguments, keys, cause
):
    import splitgate.flows.serve

    monkeypatch.setattr(
        splitgate.flows.serve, "ui_server", lambda *_, **__: pytest.fail("a server was started")
    )
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = [] if "--port" in arguments else ["--port", busy.getsockname()[1]]
        ran = cli("serve", spec_file(**keys), *arguments, *port)
    assert (ran.code, ran.out) == (2, "")
    assert cause in ran.err


def test_a_port_contradicts_a_configured_server(cli, prefect_client, spec_file):
    ran = cli("serve", spec_file(), "--cron", YEARLY, "--port", *free_ports(1))
    assert (ran.code, "PREFECT_API_URL names a server" in ran.err) == (2, True)
