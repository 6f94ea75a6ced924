import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

from splitgate import InputError, SplitgateError, audit, release, split, verify
from splitgate.engine import dask
from splitgate.engine.progress import watching
from tests.media.conftest import encoded, pixels

distributed = pytest.importorskip("distributed", reason="install the `dask` extra")

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
ROLES = {"key": "text", "id": "id", "label": "label", "group": "who"}


@pytest.fixture(scope="module")
def cluster(background, tmp_path_factory):
    """A scheduler and two worker processes. No nanny brings a killed worker back."""
    folder = tmp_path_factory.mktemp("dask")
    found_at = folder / "scheduler.json"
    with ExitStack() as stack:
        start = ("dask", "scheduler", *LOOPBACK, "--port", "0", "--scheduler-file", str(found_at))
        scheduler = stack.enter_context(background(*start))
        while not found_at.exists() or not found_at.read_text().endswith("}"):
            assert scheduler.process.poll() is None, scheduler.log.read_text()
            time.sleep(0.1)
        address = json.loads(found_at.read_text())["address"]
        client = stack.enter_context(distributed.Client(address, set_as_default=False))
        workers = []

        def two_workers():
            workers[:] = [worker for worker in workers if worker.process.poll() is None]
            while len(workers) < 2:
                options = ("--no-nanny", "--nthreads", "1", "--local-directory", str(folder))
                worker = background("dask", "worker", address, *LOOPBACK, *options)
                workers.append(stack.enter_context(worker))
            client.wait_for_workers(2, timeout=120)
            return SimpleNamespace(address=address, client=client, workers=workers)

        yield two_workers


@pytest.fixture
def shards(write, tickets):
    def shards(name, start, files):
        for number in range(files):
            columns = tickets(start + 200 * number, 200)
            columns["text"][::50] = [f"Stock  answer {name[0]} {n}" for n in range(4)]
            columns["who"] = [f"c{int(ticket[1:]) // 3}" for ticket in columns["id"]]
            write(f"{name}/{number:02}.parquet", columns)
        return name

    return shards


def kill_one_during(stage, started):
    """A watcher that sends SIGKILL to a worker once part of `stage` is done."""

    def watch(label, done, total):
        victim = started.workers[0].process
        if label == stage and 0 < done < total and victim.poll() is None:
            victim.kill()
            victim.wait()

    return watching(watch)


@pytest.mark.parametrize("options", [{}, {**ROLES, "near": 0.8, "contained": 5}])
def test_an_audit_survives_a_killed_worker_and_equals_a_local_one(cluster, shards, options):
    started, files = cluster(), (shards("train", 0, 12), shards("test", 2390, 2))
    local = audit(*files, **options)
    assert 10 <= local.matched_test_rows < 400
    with kill_one_during("keying train", started):
        assert audit(*files, **options, dask=started.address) == local
    assert started.workers[0].process.returncode == -9


def test_shared_texts_and_their_pairs_equal_the_local_ones(cluster, shards):
    files, options = (shards("train", 0, 3), shards("test", 590, 1)), {"match": "any", **ROLES}
    local = audit(*files, **options, matches="local.csv")
    assert audit(*files, **options, matches="dask.csv", dask=cluster().address) == local
    pairs = Path("local.csv").read_text()
    assert pairs.count("\n") > local.matched_test_rows >= 10
    assert Path("dask.csv").read_text() == pairs


def test_a_split_writes_the_same_bytes_and_brings_no_text_to_the_driver(
    cluster, shards, monkeypatch
):
    started, pool = cluster(), shards("pool", 0, 12)
    local = split(pool, "local", test=0.2, holdout=0.1, **ROLES)
    returned, result = [], dask._Job.result
    monkeypatch.setattr(dask._Job, "result", lambda j: returned.append(r := result(j)) or r)
    monkeypatch.setattr(pq, "ParquetWriter", None)
    with kill_one_during("keying pool", started):
        remote = split(pool, "remote", test=0.2, holdout=0.1, **ROLES, dask=started.address)
    assert 0 < pickle.dumps(returned).count(b"my ") < 20  # of 2,400 texts: the controls copy a few
    assert (remote.groups, remote.notes) == (local.groups, local.notes)
    ours, theirs = (
        json.loads(Path(out, "manifest.json").read_text()) for out in ("local", "remote")
    )
    assert ours["splits"] == theirs["splits"]
    assert verify("remote", dask=started.address).ok


def test_a_release_on_dask_is_the_local_release(cluster, shards, write):
    spec = {
        "name": "tickets",
        "data": {"train": shards("train", 0, 3), "test": shards("test", 590, 1)},
        "columns": ROLES,
        "policy": {"repair": "drop-from-train", "duplicates": "collapse", "near": 0.9},
        "candidates": {
            "words": ["sklearn.feature_extraction.text.CountVectorizer", "sklearn.svm.LinearSVC"]
        },
    }
    local = release(write("local.yaml", spec | {"store": "local"}), prefect=False)
    started, engine = cluster(), {"dask": cluster().address, "scratch": "."}
    with kill_one_during("reading train", started):
        remote = release(write("dask.yaml", spec | {"engine": engine}), prefect=False)
    assert (remote.status, started.workers[0].process.returncode) == ("published", -9)
    ours, theirs = (json.loads((r.path / "manifest.json").read_text()) for r in (local, remote))
    for manifest in (ours, theirs):
        assert manifest["files"].pop()["path"] == "report.html"  # which says when it was written
    differing = {name for name in ours if ours[name] != theirs[name]}
    assert differing <= {"created", "spec", "checksum"}


def test_local_starts_a_cluster(cli, shards):
    files = shards("train", 0, 2), shards("test", 390, 1)
    command = [sys.executable, "-m", "splitgate", "audit", *files, "--json", "--dask", "local"]
    there = subprocess.run(command, capture_output=True, text=True)
    here = cli("audit", *files, "--json")
    assert (there.returncode, there.stdout, there.stderr) == (1, here.out, "")


def test_local_runs_neither_an_unguarded_script_again_nor_a_module_of_the_user(shards, write):
    files = shards("train", 0, 2), shards("test", 390, 1)
    script = f"""if True:
        import splitgate
        print("started")
        print(splitgate.audit(*{files!r}, dask="local").matched_test_rows)
    """
    write("random.py", "raise SystemExit('this is not the standard library')")
    command = [sys.executable, write("scripts/nightly.py", script)]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert (ran.stdout, ran.stderr) == (f"started\n{audit(*files).matched_test_rows}\n", "")


def test_a_local_worker_that_hangs_is_killed_at_the_end(tmp_path):
    with dask._client("local", SimpleNamespace(folder=lambda: tmp_path), 1) as client:
        (pid,) = client.run(os.getpid).values()
        os.kill(pid, signal.SIGSTOP)
    with pytest.raises(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


def test_bad_input_on_a_worker_is_still_bad_input(cluster, write):
    started, file = cluster(), write("a.csv", "text,n\nmy secret,1,2\n")
    with pytest.raises(InputError, match=r"a\.csv: line 2 has 3 cells"):
        audit(file, file, dask=started.address)


def test_a_worker_with_other_unicode_tables_is_refused(cluster, write, monkeypatch):
    monkeypatch.setattr(dask, "_versions", lambda: "splitgate 0 with Unicode 1.0")
    with pytest.raises(InputError, match="so their keys could differ"):
        audit(write("a.json", ["a"]), "a.json", dask=cluster().address)


def test_a_scratch_that_workers_cannot_see_is_refused(cluster, write, monkeypatch):
    monkeypatch.setattr(dask.Scratch, "folder", lambda _: Path("unshared/run").absolute())
    with pytest.raises(InputError, match=r"a worker cannot see .*unshared; set --scratch"):
        audit(write("a.json", ["a"]), "a.json", dask=cluster().address)


def test_a_missing_scheduler_is_named(write, monkeypatch):
    monkeypatch.setattr(dask, "_CONNECT_SECONDS", 0.5)
    with socket.socket() as ours:  # bound and not listening, so nothing else is there
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(SplitgateError, match=f"no scheduler answers at {address}"):
            audit(write("a.json", ["a"]), "a.json", dask=address)


def test_workers_decode_images(cluster, write, tiny_pieces):
    for number in range(12):
        write(f"train/{number:02}.png", encoded(pixels(number)))
        write(f"test/{number:02}.bmp", encoded(pixels(3 * number), "BMP"))
    tiny_pieces(5)
    result = audit("train", "test", dask=cluster().address)
    assert [(match.test, match.train) for match in result.matches] == [(n, 3 * n) for n in range(4)]
