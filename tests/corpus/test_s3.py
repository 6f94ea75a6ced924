"""A scan streams from S3 and to it, here or on Dask workers that share no folder."""

import gzip
import json
import os
import pickle
import time
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest

from splitgate import InputError, SplitgateError, scan
from splitgate.checks.benchmarks import BenchmarkIndex
from splitgate.engine import dask as _dask
from splitgate.engine.progress import watching
from splitgate.inputs.remote import RemoteFile

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture
def bucket(s3):
    import s3fs

    return s3fs.S3FileSystem(use_listings_cache=False)


@pytest.fixture
def upload(s3, bucket, write, texts):
    """Make the same corpus in a local folder and on S3."""

    def upload(shards):
        for number in range(shards):
            rows = "".join(json.dumps({"text": text}) + "\n" for text in texts[number % 2 :])
            write(f"corpus/part-{number:02}.jsonl.gz", gzip.compress(rows.encode()))
        write("corpus/more/a.parquet", {"text": texts})
        bucket.put("corpus", f"{s3}/corpus", recursive=True)
        return f"{s3}/corpus"

    return upload


def contents(bucket, url):
    root = url.removeprefix("s3://")
    return {path.removeprefix(f"{root}/"): bucket.cat_file(path) for path in bucket.find(root)}


def local_contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_a_prefix_is_streamed_and_its_copy_never_mixes(s3, bucket, upload, quiz, monkeypatch):
    corpus, local = upload(2), scan("corpus", quiz, out="clean")
    monkeypatch.setattr(RemoteFile, "fetch", None)
    result = scan(corpus, quiz, out=f"{s3}/clean", matches=f"{s3}/m.csv")
    assert [f.sha256 for f in result.files] == [f.sha256 for f in local.files]
    assert contents(bucket, f"{s3}/clean") == local_contents("clean")
    assert len(bucket.cat_file(f"{s3}/m.csv").splitlines()) == 1 + result.matched_rows == 9
    before = bucket.find(s3)
    assert len(before) == 3 + 3 + 1
    with pytest.raises(InputError, match="is not an empty folder"):
        scan(corpus, quiz, out=f"{s3}/clean")
    with pytest.raises(InputError, match="would become an input"):
        scan(corpus, quiz, out=f"{corpus}/clean")
    bucket.pipe_file(f"{corpus}/z.jsonl", b'{"text": "a"}\n{"cut')
    with pytest.raises(InputError, match=r"z\.jsonl: invalid JSON"):
        scan(corpus, quiz, out=f"{s3}/other")
    assert len(bucket.find(s3)) == len(before) + 1


def test_a_copy_that_is_being_put_in_place_is_not_read(s3, bucket, upload, quiz, monkeypatch):
    corpus, out, refusals = upload(1), f"{s3}/clean", []
    copy = type(bucket)._cp_file

    async def copy_and_fail(self, source, target, **options):
        await copy(self, source, target, **options)
        refusals.append(await self._exists(f"{out}/_UNFINISHED"))
        raise ConnectionError

    with monkeypatch.context() as patch:
        patch.setattr(type(bucket), "_cp_file", copy_and_fail)
        type(bucket).clear_instance_cache()
        with pytest.raises(SplitgateError, match="did not answer"):
            scan(corpus, quiz, out=out)
    assert set(refusals) == {True}
    assert set(bucket.find(out)) <= {out.removeprefix("s3://")}  # the server keeps the folder
    type(bucket).clear_instance_cache()
    assert scan(corpus, quiz, out=out).matched_rows == 6
    bucket.pipe({f"{out}/_UNFINISHED": b"killed", f"{out}/a.jsonl": b'"Hello"\n'})
    with pytest.raises(InputError, match="holds _UNFINISHED, so some files may be missing"):
        scan(out, quiz)
    with pytest.raises(InputError, match="holds _UNFINISHED from another run"):
        scan(corpus, quiz, out=out)


@pytest.fixture
def cluster(s3, background, tmp_path_factory):
    """A scheduler, and two workers that each have a folder of their own and no nanny."""
    distributed = pytest.importorskip("distributed", reason="install the `dask` extra")
    found_at = tmp_path_factory.mktemp("scheduler") / "scheduler.json"
    with ExitStack() as stack:
        start = ("dask", "scheduler", *LOOPBACK, "--port", "0", "--scheduler-file", str(found_at))
        scheduler = stack.enter_context(background(*start))
        while not found_at.exists() or not found_at.read_text().endswith("}"):
            assert scheduler.process.poll() is None, scheduler.log.read_text()
            time.sleep(0.1)
        address, workers = json.loads(found_at.read_text())["address"], []
        for own in (str(tmp_path_factory.mktemp("worker")) for _ in range(2)):
            options = (*LOOPBACK, "--no-nanny", "--nthreads", "1", "--local-directory", own)
            environment = os.environ | {"TMPDIR": own}
            worker = background("dask", "worker", address, *options, cwd=own, env=environment)
            workers.append(stack.enter_context(worker).process)
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, workers


def test_workers_read_and_write_s3_and_one_may_die(s3, bucket, upload, quiz, cluster, monkeypatch):
    (address, workers), corpus = cluster, upload(20)  # more files than are handed out at once
    local = scan("corpus", quiz, out="clean", matches="local.csv")
    sent, returned, result_of = [], [], _dask._Job.result
    monkeypatch.setattr(BenchmarkIndex, "__getstate__", lambda s: sent.append(s) or vars(s))
    monkeypatch.setattr(_dask._Job, "result", lambda j: returned.append(r := result_of(j)) or r)
    monkeypatch.setattr(RemoteFile, "open", None)
    monkeypatch.setattr(RemoteFile, "fetch", None)

    def kill_one(label, done, total):
        if label == "scanning" and done == 1:
            workers[0].kill()
            workers[0].wait()

    with watching(kill_one):
        result = scan(corpus, quiz, out=f"{s3}/clean", matches="m.csv", dask=address)
    assert workers[0].returncode == -9
    assert result.benchmarks == local.benchmarks
    assert [f.sha256 for f in result.files] == [f.sha256 for f in local.files]
    assert Path("m.csv").read_text().replace(f"{s3}/", "") == Path("local.csv").read_text()
    assert contents(bucket, f"{s3}/clean") == local_contents("clean")
    assert len(sent) == 1
    assert b"biscuits" not in pickle.dumps(returned)
    assert b"baker" not in pickle.dumps(returned)


def test_a_saved_data_set_that_loses_every_row_is_copied(s3, bucket, write, quiz, questions):
    write("saved/dataset_info.json", {"features": {}})
    pd.DataFrame({"text": questions}).to_feather("saved/a.arrow")
    bucket.put("saved", f"{s3}/saved", recursive=True)
    assert scan(f"{s3}/saved", quiz, out=f"{s3}/clean").matched_rows == 3
    names = {"a.arrow", "dataset_info.json", ".splitgate-emptied"}
    assert contents(bucket, f"{s3}/clean").keys() == names
    assert scan(f"{s3}/clean", quiz).summary == "overlap=0/0 rows"
