import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from splitgate import InputError, split, verify
from splitgate.inputs.files import sha256_of
from splitgate.releases.manifest import checksum

MANIFEST = Path("out/manifest.json")


def part(name):
    return Path(f"out/{name}/part-00000.parquet")


@pytest.fixture(autouse=True)
def written(in_scratch_folder, tickets):
    split(pa.table(tickets(0, 50)), "out", test=10, holdout=10, label="label")


def test_any_changed_byte_of_a_split_is_found():
    original = part("test").read_bytes()
    for position in range(0, len(original), 13):
        damaged = bytearray(original)
        damaged[position] ^= 0x41
        part("test").write_bytes(damaged)
        assert "test/part-00000.parquet: its SHA-256 differs" in verify("out").problems[0]


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda: part("holdout").unlink(), "holdout/part-00000.parquet: the file is missing"),
        (lambda: shutil.copy(part("test"), "out/train/more.parquet"), "does not list this file"),
        (lambda: MANIFEST.unlink(), "manifest.json: the file is missing"),
        (lambda: MANIFEST.write_text("{"), "not a whole manifest"),
        (lambda: MANIFEST.write_text('{"format_version": 1}'), "it was changed"),
        (lambda: MANIFEST.write_text(MANIFEST.read_text().replace("refund", "x")), "was changed"),
    ],
)
def test_damage_is_a_result(damage, problem):
    damage()
    result = verify("out")
    assert not result.ok
    assert problem in result.problems[0]


@pytest.mark.parametrize("pair", [("train", "holdout"), ("train", "test"), ("holdout", "test")])
def test_overlap_is_found_even_when_every_hash_agrees(pair):
    earlier, later = pair
    rows = pq.read_table(part(later)).to_pylist()
    rows[0]["text"] = pq.read_table(part(earlier))["text"][0].as_py().upper()
    pq.write_table(pa.Table.from_pylist(rows), part(later))
    manifest = json.loads(MANIFEST.read_text())
    manifest["splits"][later]["files"][0]["sha256"] = sha256_of(part(later))
    MANIFEST.write_text(json.dumps(manifest | {"checksum": checksum(manifest)}))
    assert verify("out").problems == (f"{later}: 1 row(s) overlap {earlier} (normalized)",)


def test_a_newer_format_and_a_wrong_folder_are_bad_input():
    MANIFEST.write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="upgrade splitgate"):
        verify("out")
    with pytest.raises(InputError, match="is not a release"):
        verify("elsewhere")
