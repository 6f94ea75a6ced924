"""Whatever strikes a publisher, readers see the old release or the whole new one."""

import errno
import itertools
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import fsspec
import pytest

import splitgate
from splitgate import SplitgateError
from splitgate.errors import TransientError
from splitgate.keys.rows import SPLITS
from splitgate.pipeline import overlap
from splitgate.releases.staging import staging
from splitgate.releases.store import FolderStore
from tests import publishers
from tests.loopback import relay

STORE = Path("releases/tickets")
PLAIN = {"columns": {"key": "text"}, "candidates": None, "split": {"holdout": 0}}


@pytest.fixture(params=["folder", "s3"])
def store(request):
    return request.getfixturevalue("s3") if request.param == "s3" else "releases"


def litter(store):
    """Everything that is neither a published version nor its receipt."""
    system, root = fsspec.url_to_fs(f"{store}/tickets")
    system.invalidate_cache()
    paths = system.find(root, withdirs=not store.startswith("s3"))
    kept = (f"{root}/v", f"{root}/.published")
    return [path for path in paths if path != root and not path.startswith(kept)]


def latest_rows(store):
    return len(splitgate.load(store, "tickets"))


def test_sigkill_at_every_step(publish, spec_file, tickets, store):
    Path("scratch").mkdir()
    options = PLAIN | {"store": store, "engine": {"scratch": "scratch"}}
    publish(**options)
    seen = []
    for step in itertools.count():
        spec = spec_file(train=tickets(0, 61 + step), **options)
        killed = publishers.start(publishers.die_at, spec, step, store != "releases")
        killed.join()
        if killed.exitcode == 0:
            break
        assert killed.exitcode == -signal.SIGKILL
        seen.append(latest_rows(store) - step)
        assert list(Path("scratch").iterdir())
        result = publish(train=tickets(0, 61 + step), **options)
        assert (result.version, latest_rows(store)) == (step + 2, 61 + step)
        assert (litter(store), list(Path("scratch").iterdir())) == ([], [])
    assert (seen == sorted(seen), set(seen), len(seen) > 10) == (True, {60, 61}, True), str(seen)
    assert splitgate.verify(result.path).ok


def test_eight_racing_publishers_give_consecutive_versions_of_one_lineage(
    write, spec_file, tickets, store
):
    barrier, results = publishers.processes.Barrier(8), publishers.processes.Queue()
    specs = []
    for n in range(8):
        # Left to themselves, their seeds would put the rows that they share on different sides.
        spec = json.loads(Path(spec_file(store=store, **PLAIN)).read_text())
        spec["data"], spec["split"]["seed"] = {"pool": write(f"{n}.csv", tickets(0, 40 + n))}, n
        specs.append(write(f"{n}.yaml", spec))
    for racer in [publishers.start(publishers.race, spec, barrier, results) for spec in specs]:
        racer.join()
        assert racer.exitcode == 0
    outcomes, sides = [results.get() for _ in specs], {}
    assert sorted(outcome[1:] for outcome in outcomes) == [("published", n + 1) for n in range(8)]
    for spec, _, version in outcomes:
        assert splitgate.verify(f"{store}/tickets/v{version}").ok
        ids = {
            s: splitgate.load(store, "tickets", version, s)["id"].to_pylist() for s in SPLITS[::2]
        }
        assert sum(map(len, ids.values())) == 40 + specs.index(spec)
        assert all(sides.setdefault(n, side) == side for side in ids for n in ids[side])
    assert litter(store) == []


def test_racers_with_the_same_inputs_publish_once(spec_file, store):
    barrier, results = publishers.processes.Barrier(3), publishers.processes.Queue()
    spec = spec_file(store=store, **PLAIN)
    for racer in [publishers.start(publishers.race, spec, barrier, results) for _ in range(3)]:
        racer.join()
        assert racer.exitcode == 0
    outcomes = sorted(results.get()[1:] for _ in range(3))
    assert outcomes == [("published", 1), ("unchanged", 1), ("unchanged", 1)]


def test_a_run_that_is_still_writing_keeps_its_staging_folder(publish):
    with staging(STORE) as live:
        (live / "part").write_text("mine")
        publish()
        assert (live / "part").read_text() == "mine"


def test_every_file_and_folder_is_synced_before_the_rename_and_its_parent_after(
    publish, monkeypatch
):
    events, fsync, rename = [], os.fsync, os.rename
    monkeypatch.setattr(os, "fsync", lambda fd: events.append(os.fstat(fd).st_ino) or fsync(fd))
    monkeypatch.setattr(os, "rename", lambda *paths: events.append("rename") or rename(*paths))
    release = publish().path
    before, after = events[: events.index("rename")], events[events.index("rename") + 1 :]
    written = [Path(), STORE.parent, release, *release.rglob("*")]
    assert {path.stat().st_ino for path in written} <= set(before)
    receipt = STORE / ".published/v1"
    assert after[0] == STORE.stat().st_ino
    assert {receipt.stat().st_ino, receipt.parent.stat().st_ino} <= set(after)


def failure(code):
    def fail():
        raise OSError(code, os.strerror(code))

    return fail


@pytest.mark.parametrize(
    ("fault", "raised"),
    [
        (failure(errno.ENOSPC), SplitgateError),
        (lambda: signal.raise_signal(signal.SIGINT), KeyboardInterrupt),
    ],
    ids=["full disk", "Ctrl-C"],
)
def test_a_fault_at_every_step_leaves_the_store_whole(publish, tickets, fault, raised):
    publish(**PLAIN)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    for step in itertools.count():
        with pytest.MonkeyPatch.context() as patch:
            publishers.strike_at(patch, step, fault)
            with pytest.raises(raised, match="No space left" if raised is SplitgateError else None):
                publish(train=tickets(0, 61), **PLAIN)
        assert litter("releases") == []
        if latest_rows("releases") == 61:  # the last step is after the rename
            break
    signal.signal(signal.SIGINT, previous)
    assert step > 10
    assert splitgate.verify(STORE / "v2").ok


def test_a_full_disk_and_a_read_only_store_each_give_one_message(spec_file):
    """On a real file system, mounted where only this test can see it."""
    script = """if True:
        import os, pathlib, subprocess
        from splitgate.cli.main import main
        def run(*arguments):
            print(main(arguments), sorted({*os.listdir("releases/tickets")} - {".published"}))
        main(["release", "--no-prefect", "--json"])
        pathlib.Path("train.csv").write_text(pathlib.Path("train.csv").read_text() + "x,new,refund")
        os.system("cat /dev/zero > releases/filler 2>/dev/null")
        run("release", "--no-prefect")
        subprocess.run(["mount", "-o", "remount,ro", "releases"], check=True)
        run("release", "--no-prefect")
        run("verify", "releases/tickets/v1", "--json")
    """
    spec_file(**PLAIN), Path("releases").mkdir()
    mounted = ["unshare", "--mount", "--map-root-user", "sh", "-c"]
    mounted += ['mount -t tmpfs -o size=1m tmpfs releases && exec "$@"', "sh"]
    if (
        sys.platform != "linux"
        or subprocess.run([*mounted, "true"], capture_output=True).returncode
    ):
        pytest.skip("this system does not let a test mount a file system of its own")
    ran = subprocess.run([*mounted, sys.executable, "-c", script], capture_output=True, text=True)
    assert [line for line in ran.stdout.splitlines() if line[0] != "{"] == [
        f"{code} ['v1']" for code in (3, 2, 0)
    ]
    cannot = f"ERROR: {STORE.resolve()}: cannot be written to:"
    assert ran.stderr.splitlines() == [
        "NOTE: there is no label, so no candidate was scored and no submission written",
        f"{cannot} No space left on device; free some space and run again",
        f"{cannot} Read-only file system",
    ]


class TestRetries:
    @pytest.fixture(autouse=True)
    def no_waiting(self, monkeypatch):
        from splitgate.tasks import release as _release

        for task in (_release.publish, _release.check_overlap):
            monkeypatch.setattr(task, "retry_delay_seconds", 0)

    def test_a_passing_error_is_retried(self, release, monkeypatch):
        struck = publishers.strike_at(monkeypatch, 8, failure(errno.EIO))
        assert (release().status, struck, litter("releases")) == ("published", [8], [])

    def test_one_that_lasts_ends_the_run(self, release, monkeypatch):
        tries = []
        monkeypatch.setattr(
            overlap, "check_overlap", lambda _: tries.append(1) or failure(errno.ESTALE)()
        )
        with pytest.raises(TransientError, match="Stale file handle"):
            release()
        assert len(tries) == 4

    def test_a_block_never_is(self, release, tickets, monkeypatch):
        tries, check = [], overlap.check_overlap
        monkeypatch.setattr(overlap, "check_overlap", lambda run: tries.append(1) or check(run))
        assert (release(test=tickets(59, 20)).status, tries) == ("blocked", [1])


def test_a_prefect_server_that_stops_answering_gives_one_message(server, spec_file):
    artifacts = []

    def go_silent(request):
        artifacts.extend([1] * request.startswith(b"POST /api/artifacts"))
        return request if len(artifacts) < 3 else b"", False

    with relay(int(server.split(":")[2].removesuffix("/api")), go_silent) as url:
        settings = {"PREFECT_API_URL": f"{url}/api", "PREFECT_CLIENT_MAX_RETRIES": "0"}
        command = [sys.executable, "-m", "splitgate", "release", spec_file()]
        ran = subprocess.run(
            command, env=os.environ | settings, capture_output=True, text=True, timeout=400
        )
    assert (ran.returncode, ran.stdout, STORE.exists()) == (3, "", False)
    assert ran.stderr == (
        "ERROR: Prefect: the server stopped answering during the run; the store is whole, so run "
        "again\n"
    )


@pytest.mark.parametrize(
    ("look", "call", "found"),
    [
        (lambda store: store.files("log"), (os, "scandir"), ["stays/a"]),
        (lambda store: store.names("log/goes"), (Path, "iterdir"), []),
        (lambda store: store.read("log/goes/a"), (Path, "read_bytes"), None),
    ],
    ids=["files", "names", "read"],
)
def test_what_another_run_removes_during_a_look_is_absent(tmp_path, monkeypatch, look, call, found):
    for name in ("goes", "stays"):
        (tmp_path / "log" / name).mkdir(parents=True)
        (tmp_path / "log" / name / "a").touch()
    goes, original = tmp_path / "log" / "goes", getattr(*call)

    def remove_first(path):
        if Path(path).is_relative_to(goes):
            (goes / "a").unlink()
            goes.rmdir()
        return original(path)

    with monkeypatch.context() as patch:
        patch.setattr(*call, remove_first)
        assert look(FolderStore(tmp_path)) == found
    assert not goes.exists()
