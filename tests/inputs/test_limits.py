"""A damaged or hostile file is refused with its cause, and never read in part."""

import bz2
import gzip
import io
import json
import tarfile
import tracemalloc

import pyarrow as pa
import pytest

from splitgate import InputError, audit
from splitgate.inputs.input import MOST_CHARACTERS, MOST_COLUMNS, MOST_LEVELS

CSV = ("text\n" + "".join(f"row {n}\n" for n in range(999))).encode()


def stream():
    table = pa.table({"text": list("abcd")})
    with pa.ipc.new_stream(sink := io.BytesIO(), table.schema) as writer:
        writer.write_table(table, max_chunksize=2)
    return sink.getvalue()


def tar():
    with tarfile.open(fileobj=(sink := io.BytesIO()), mode="w:gz") as archive:
        (member := tarfile.TarInfo("train.csv")).size = len(CSV)
        archive.addfile(member, io.BytesIO(CSV))
    return sink.getvalue()


def nested(levels):
    return f'[{{"text": {"[" * levels}1{"]" * levels}}}]'


BAD = {
    "cut gzip": ("a.gz", lambda: gzip.compress(CSV)[:-20], "gzip; it is cut short"),
    "cut zstd": ("a.zst", lambda: pa.compress(CSV, "zstd", asbytes=True)[:-9], "cut short"),
    "stream cut between batches": ("a.arrow", lambda: stream()[:-8], "cut short"),
    "two streams": ("a.arrow", lambda: stream() * 2, "not readable as Arrow IPC"),
    "cut IPC file": ("a.arrow", lambda: b"ARROW1\0\0" + stream(), "not readable as Arrow IPC"),
    "tar": ("a.tar.gz", tar, "tar archive"),
    "bzip2": ("a.bz2", lambda: bz2.compress(CSV), "unpack it first"),
    "zip": ("a.zip", lambda: b"PK\x03\x04 and so on", "if it is a zip archive"),
    "xls": ("a.xls", lambda: b"\xd0\xcf\x11\xe0\xa1\xb1", "old or encrypted workbook"),
    "LFS": ("a.csv", lambda: "version https://git-lfs.github.com/spec/v1\noid 1\n", "Git LFS"),
    "LFS Parquet": ("a.parquet", lambda: "version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    "web page": ("a.csv", lambda: "<!DOCTYPE html>\n<p>Sign in</p>\n", "web page"),
    "long line": ("a.txt", lambda: "a\n" + "x" * MOST_CHARACTERS, "line 2 is over the limit"),
    "long cell": ("a.csv", lambda: 'text\n"' + ("x" * 999 + "\n") * 32_001, "line 2 is over"),
    "columns": ("a.csv", lambda: "a," * MOST_COLUMNS + "a\n", "100,000 columns"),
    "nesting": ("a.json", lambda: nested(MOST_LEVELS + 1), "nested too deeply"),
    "sparse": ("a.json", lambda: json.dumps([{n: 1} for n in range(5000)]), "share almost none"),
    "long number": ("a.json", lambda: f'[{{"n": {"1" * 5000}}}]', "thousands of digits"),
    "ragged rows": ("a.json", lambda: '[["text", "n"], ["a", 1], ["b"]]', "item 2 has 1 cells"),
}


@pytest.mark.parametrize(("name", "content", "cause"), BAD.values(), ids=BAD)
def test_it_is_named_with_its_cause(write, name, content, cause):
    with pytest.raises(InputError, match=f"^{name}: .*{cause}"):
        audit(write(name, content()), name)


def test_the_deepest_nesting_allowed_can_spill_and_match(write, tiny_pieces):
    tiny_pieces(1)
    assert audit(write("a.json", nested(MOST_LEVELS)), "a.json").matched_test_rows == 1


@pytest.mark.parametrize("codec", ["gzip", "zstd"])
def test_a_bomb_is_refused_in_little_memory(write, codec):
    file = write("a.csv", pa.compress(b"a\n" * 5_000_000, codec, asbytes=True) * 500)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="expands to over 250 times its size"):
            audit(file, file)
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()
