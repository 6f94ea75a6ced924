"""The scratch on S3: what it removes, what it never does, and inputs that are read in place."""

import hashlib
import signal
import subprocess
import sys
import threading
import uuid
from datetime import timedelta

import pyarrow as pa
import pytest

from splitgate import InputError, SplitgateError, audit
from splitgate.engine import object_scratch
from splitgate.engine.frame import Frame
from splitgate.engine.object_scratch import ObjectScratch, leased_prefix
from splitgate.engine.pieces import free
from splitgate.engine.runtime import start_engine, temporary_scratch
from splitgate.engine.settings import EngineSettings
from splitgate.inputs.files import find_files, hash_found

KEY, NAME = "a" * 32, "splitgate-scratch-" + "b" * 32
CSV = b"text\nReset my password\nTrack my parcel\n"


@pytest.fixture
def bucket(s3):
    import s3fs

    return s3fs.S3FileSystem(use_listings_cache=False)


def objects(bucket, url):
    found = bucket.find(url, detail=True)
    below = url.removeprefix("s3://") + "/"
    return {path.removeprefix(below) for path in found if found[path]["type"] == "file"}


def test_what_a_killed_run_left_is_swept_once_its_lease_is_old(s3, bucket, monkeypatch):
    script = f"""if True:
        import os, signal
        from splitgate.engine.object_scratch import leased_prefix
        with leased_prefix({s3!r}) as scratch:
            scratch.write({KEY!r}, b"cells")
            os.kill(os.getpid(), signal.SIGKILL)
    """
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    left = objects(bucket, s3)
    with leased_prefix(s3):
        pass
    assert objects(bucket, s3) == left  # as far as anyone can tell, that run is alive
    assert len(left) == 2
    monkeypatch.setattr(object_scratch, "_EXPIRY", timedelta(hours=-1))
    with leased_prefix(s3) as scratch:
        assert objects(bucket, s3) == {f"{scratch.name}/lease"}


def test_only_the_keys_that_a_run_makes_are_ever_deleted(s3, bucket, monkeypatch):
    monkeypatch.setattr(object_scratch, "_EXPIRY", timedelta(hours=-1))
    kept = {KEY, "lease", f"data/{KEY}", f"{NAME}/notes.txt", f"{NAME}/more/{KEY}"}
    kept |= {f"{NAME}0/{KEY}", f"splitgate-scratch-/{KEY}", f"deeper/{NAME}/{KEY}"}
    for key in (*kept, f"{NAME}/{KEY}"):  # the last has no lease, so its run has ended
        bucket.pipe_file(f"{s3}/{key}", b"x")
    with leased_prefix(s3 + "/") as scratch:
        scratch.delete(["", "..", "*", f"../{KEY}"])
        for name in ("", "data", "*", "splitgate-scratch-"):
            ObjectScratch(s3, name)._remove()
    assert objects(bucket, s3) == kept


def test_a_straggler_leaves_nothing(s3, bucket):
    with leased_prefix(s3) as scratch:
        bucket_name, _, key = scratch.path(KEY).partition("/")
        bucket.call_s3("create_multipart_upload", Bucket=bucket_name, Key=key)
    with pytest.raises(SplitgateError, match="has lost the run's objects"):
        scratch.write(KEY, b"cells")
    with pytest.raises(SplitgateError, match="has lost the run's objects"):
        scratch.read(KEY, 0, 5)
    assert not objects(bucket, s3)
    assert not bucket.call_s3("list_multipart_uploads", Bucket=bucket_name, Prefix=key).get(
        "Uploads"
    )


def test_the_lease_is_renewed_while_the_run_lasts(s3, monkeypatch):
    renewals, renew = threading.Semaphore(0), ObjectScratch._renew
    monkeypatch.setattr(object_scratch, "_RENEWAL", timedelta(milliseconds=50))
    monkeypatch.setattr(ObjectScratch, "_renew", lambda own: (renew(own), renewals.release()))
    with leased_prefix(s3) as scratch:
        assert all(renewals.acquire(timeout=300) for _ in range(3))
    assert not scratch.is_leased()


def test_pieces_are_freed_early(s3, bucket, tiny_pieces):
    tiny_pieces(3)
    table = pa.table({"n": range(6), "text": list("abcdef")})
    with start_engine(EngineSettings(scratch=s3)):
        frame = Frame.of(table)
        with temporary_scratch():
            frame.map(lambda rows: rows)
            assert len(objects(bucket, s3)) == 5
        assert (frame.load(), len(objects(bucket, s3))) == (table, 3)
        free(frame.any.pieces)
        assert len(objects(bucket, s3)) == 1


def test_a_bucket_that_keeps_versions_is_refused(s3, bucket):
    bucket.mkdir(name := uuid.uuid4().hex)
    bucket.make_bucket_versioned(name)
    with pytest.raises(InputError, match="keeps old versions"), leased_prefix(f"s3://{name}/a"):
        pass


def test_credentials_that_cannot_delete_are_refused(s3, monkeypatch):
    monkeypatch.setattr(ObjectScratch, "delete", lambda *_: None)  # as S3 answers a bulk request
    with pytest.raises(InputError, match="let these credentials delete"), leased_prefix(s3):
        pass


def test_a_scratch_that_cannot_be_removed_is_named(s3, monkeypatch, caplog):
    with leased_prefix(s3) as scratch:
        scratch.write(KEY, b"cells")
        monkeypatch.setattr(ObjectScratch, "delete", lambda *_: None)
    assert f"{scratch.name} may still hold rows" in caplog.text


@pytest.mark.parametrize(
    "url",
    [
        "s3://",
        "s3:///a",
        "s3://bucket/a/..",
        "s3://bucket//a",
        "s3://bucket/*",
        "s3://me:hush@bucket/a",
        "s3://bucket/a?key=hush",
        "memory://a",
    ],
)
def test_a_url_that_is_no_plain_prefix_is_refused_before_any_request(url):
    with pytest.raises(InputError, match="scratch: give a folder, or a URL") as refusal:
        EngineSettings(scratch=url)
    assert "hush" not in str(refusal.value)


def test_a_wrong_secret_is_not_repeated(s3, cli, write, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hush-wrong")
    ran = cli("audit", write("a.csv", CSV), "a.csv", "--scratch", s3)
    assert ran.code == 2
    assert f"scratch: {s3}: access is denied" in ran.err
    assert "hush" not in ran.out + ran.err


@pytest.mark.parametrize("new", [CSV.upper(), CSV[:3], CSV * 2, None])
def test_every_read_gives_the_listed_version_or_fails(s3, bucket, tmp_path, new):
    bucket.pipe_file(url := f"{s3}/a.csv", CSV)
    with start_engine(EngineSettings(scratch=f"{s3}/scratch")):
        (file,) = find_files(url, tmp_path)
        assert hash_found([file]) == [hashlib.sha256(CSV).hexdigest()]
        with file.open(1) as opened:
            assert opened.read(5) == b"text\n"
            bucket.pipe_file(url, new) if new else bucket.rm_file(url)
            with pytest.raises(SplitgateError, match=r"a\.csv: changed during the run"):
                opened.read(5)
        with pytest.raises(SplitgateError, match=r"a\.csv: changed during the run"):
            hash_found([file])


def test_a_file_in_the_current_folder_is_not_read_for_an_object_of_its_name(s3, bucket, write):
    bucket.pipe_file(f"{s3}/a.csv", CSV)
    write("a.csv", "text\nSomething else\n")
    result = audit(f"{s3}/a.csv", write("b.csv", CSV), scratch=f"{s3}/scratch")
    assert result.matched_test_rows == 2
