"""Audits and releases on Dask workers that share no folder, with the scratch on S3."""

import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from itertools import cycle
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import splitgate
from splitgate import InputError, audit, verify
from splitgate.engine import dask
from splitgate.engine.runtime import sized
from splitgate.engine.settings import Sizes
from splitgate.inputs import blocks, parquet, remote
from tests.listening import eventually
from tests.media.conftest import encoded, pixels

distributed = pytest.importorskip("distributed", reason="install the `dask` extra")

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
UNSHARE = ("unshare", "--map-root-user", "--mount")
# Every folder of the tests is below $0, where the worker sees an empty disk of its own.
HIDING = 'mount -t tmpfs own "$0" && cd "$0" && TMPDIR="$0" SPLITGATE_CACHE_DIR="$0" exec "$@"'


@pytest.fixture(scope="module")
def workers(s3_server, background, tmp_path_factory):
    hiding = (*UNSHARE, "sh", "-c", HIDING, str(tmp_path_factory.getbasetemp()))
    if not shutil.which("unshare") or subprocess.run([*hiding, "true"]).returncode:
        pytest.skip("needs Linux's mount namespaces, to give each worker a disk of its own")
    found_at = tmp_path_factory.mktemp("scheduler") / "scheduler.json"
    with ExitStack() as stack:
        start = ("dask", "scheduler", *LOOPBACK, "--port", "0", "--scheduler-file", str(found_at))
        started = [stack.enter_context(background(*start))]
        while not found_at.exists() or not found_at.read_text().endswith("}"):
            assert started[0].process.poll() is None, started[0].log.read_text()
            time.sleep(0.1)
        address = json.loads(found_at.read_text())["address"]
        start = ("dask", "worker", address, *LOOPBACK, "--no-nanny", "--nthreads", "1")
        options = {"program": (*hiding, sys.executable, "-m"), "env": os.environ | s3_server}
        started += [stack.enter_context(background(*start, **options)) for _ in range(2)]
        client = stack.enter_context(distributed.Client(address, set_as_default=False))
        client.wait_for_workers(2, timeout=300)
        assert list(client.run(os.path.exists, str(found_at)).values()) == [False, False]
        yield SimpleNamespace(address=address, client=client, logs=[own.log for own in started])


@pytest.fixture
def bucket(s3):
    import s3fs

    return s3fs.S3FileSystem(use_listings_cache=False)


@pytest.fixture
def apart(s3, s3_server, bucket, workers, tmp_path, monkeypatch):
    """The engine's settings. Whatever the test does, no row and no secret is left anywhere."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    yield {"dask": workers.address, "scratch": f"{s3}/scratch"}
    # A failed run leaves jobs under way, which tidy up after themselves.
    busy = partial(workers.client.run, lambda dask_worker: dask_worker.state.executing_count)
    eventually(lambda: not any(busy().values()) and not bucket.glob(f"{s3}/scratch/*/*"))
    assert not list(Path(tmp_path, "tmp").glob("splitgate*"))
    files = bucket.find(s3, detail=True).items()
    stored = (path for path, own in files if own["size"] and "/scratch/" not in path)
    said = b"".join([*map(bucket.cat_file, stored), *map(Path.read_bytes, workers.logs)])
    assert s3_server["AWS_SECRET_ACCESS_KEY"].encode() not in said


@pytest.fixture
def upload(s3, bucket, tickets):
    """Make the same file here and on S3, and return its URL."""

    def upload(name, start, count):
        rows = pd.DataFrame(tickets(start, count))
        rows["page"] = [f'Dear team,\n"{n}" is my number. ' * 3 for n in range(count)]
        Path(name).parent.mkdir(exist_ok=True)
        {
            "parquet": lambda: rows.to_parquet(name, row_group_size=400),
            "csv": lambda: rows.to_csv(name, index=False),
            "jsonl": lambda: rows.to_json(name, orient="records", lines=True),
            "gz": lambda: Path(name).write_bytes(gzip.compress(rows.to_csv(index=False).encode())),
            "xlsx": lambda: rows.to_excel(name, index=False),
            "arrow": lambda: rows.to_feather(name),
        }[name.rpartition(".")[2]]()
        bucket.put_file(name, f"{s3}/{name}")
        return f"{s3}/{name}"

    return upload


def as_if_local(result, s3):
    return json.loads(json.dumps(result.to_dict()).replace(f"{s3}/", ""))


@pytest.fixture
def readers(workers, monkeypatch):
    """Tells how many workers have read a part of a file past its first.

    Jobs of a kind go to each worker in turn, where Dask would choose by how busy they are.
    """
    turns, submit = defaultdict(partial(cycle, workers.client.nthreads())), dask._submit

    def in_turn(client, scratch, *call):
        to_one = partial(client.submit, workers=[next(turns[type(call[-1])])])
        return submit(SimpleNamespace(submit=to_one), scratch, *call)

    def watch(dask_worker):
        dask_worker.patches, dask_worker.has_read = pytest.MonkeyPatch(), False
        for kind, is_later in (
            (blocks.Span, lambda span: span.start > span.top),
            (parquet._Run, lambda run: run.groups[0] > 0),
        ):

            def read(part, *arguments, read=kind.read, is_later=is_later):
                dask_worker.has_read |= is_later(part)
                return read(part, *arguments)

            dask_worker.patches.setattr(kind, "read", read)

    monkeypatch.setattr(dask, "_submit", in_turn)
    workers.client.run(watch)
    yield lambda: sum(workers.client.run(lambda dask_worker: dask_worker.has_read).values())
    workers.client.run(lambda dask_worker: dask_worker.patches.undo())


@pytest.mark.parametrize("suffix", ["parquet", "csv", "jsonl"])
def test_one_file_is_cut_among_the_workers(s3, upload, apart, readers, monkeypatch, suffix):
    names = f"train.{suffix}", f"test.{suffix}"
    urls = upload(names[0], 0, 2400), upload(names[1], 2390, 400)
    local = audit(*names, key="text")
    read = parquet._Run.read  # the driver may glance at the first rows, and read no others
    monkeypatch.setattr(parquet._Run, "read", lambda r, *a: None if r.groups[0] else read(r, *a))
    monkeypatch.setattr(blocks.Span, "read", None)
    monkeypatch.setattr(remote, "download", None)
    with sized(Sizes(piece_rows=200) if suffix == "parquet" else Sizes(piece_bytes=50_000)):
        result = audit(*urls, key="text", **apart)
    assert as_if_local(result, s3) == local.to_dict()
    assert result.matched_test_rows == 10
    assert readers() == 2


def test_other_formats_and_local_files_reach_the_workers(s3, upload, apart):
    for number, suffix in enumerate(["csv.gz", "xlsx"]):
        upload(f"train/{number}.{suffix}", 20 * number, 20)
    upload("holdout.arrow", 100, 10)
    upload("test.parquet", 30, 20)
    local = audit("train", "test.parquet", holdout="holdout.arrow", key="text")
    result = audit(
        f"{s3}/train", "test.parquet", holdout=f"{s3}/holdout.arrow", key="text", **apart
    )
    assert as_if_local(result, s3) == local.to_dict()
    assert result.matched_test_rows == 10


def test_a_lineage_on_s3_is_the_local_one(s3, bucket, upload, apart, write, monkeypatch):
    suite = {
        "expectations": [{"type": "expect_column_values_to_be_unique", "kwargs": {"column": "id"}}]
    }
    bucket.put_file(write("suite.json", {"name": "ids", **suite}), f"{s3}/suite.json")
    spec = {"name": "tickets", "columns": {"key": "text"}, "split": {"holdout": 0}}
    here = spec | {"data": {"pool": "pool"}, "store": "store", "expectations": ["suite.json"]}
    there = spec | {"data": {"pool": f"{s3}/pool"}, "store": f"{s3}/store", "engine": apart}
    there["expectations"] = [f"{s3}/suite.json"]
    fetched, download = [], remote.download
    monkeypatch.setattr(remote, "download", lambda *a: fetched.append(a[1]) or download(*a))
    for version, suffix in enumerate(["csv", "jsonl"], 1):
        upload(f"pool/{version}.{suffix}", 200 * version, 200)
        local = splitgate.release(write("here.yaml", here), prefect=False)
        result = splitgate.release(write("there.yaml", there), prefect=False)
        assert (result.status, result.version) == ("published", version)
        ours = json.loads((local.path / "manifest.json").read_text())
        theirs = json.loads(bucket.read_text(f"{result.path}/manifest.json").replace(f"{s3}/", ""))
        for name in ("inputs", "splits", "checks"):
            assert ours[name] == theirs[name]
    assert splitgate.release("there.yaml", prefect=False).status == "unchanged"
    assert {Path(path).name for path in fetched} == {"suite.json"}
    assert verify(result.path).ok


def test_a_scratch_folder_fails_on_these_workers(upload, apart):
    url = upload("a.csv", 0, 10)
    with pytest.raises(InputError, match=r"a worker cannot see .*, or to a prefix on S3"):
        audit(url, url, dask=apart["dask"], scratch=".")


def test_a_bad_row_is_named_and_leaves_no_scratch(s3, bucket, apart, tiny_pieces):
    tiny_pieces(50)
    rows = [f"ticket {n},a" for n in range(2000)]
    rows[700] += ",b"
    bucket.pipe_file(url := f"{s3}/a.csv", "\n".join(["text,label", *rows]).encode())
    with pytest.raises(InputError, match=r"a\.csv: line 702 has 3 cells"):
        audit(url, url, key="text", **apart)


def test_images_ask_for_a_shared_folder(apart, write):
    write("train/a.png", encoded(pixels(1)))
    with pytest.raises(InputError, match="train: Dask workers read image and sound files only"):
        audit("train", "train", **apart)
