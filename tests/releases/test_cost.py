"""What a release spares itself: joins that it has made before, and scratch."""

import hashlib
import os
import pickle
import random
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest

import splitgate
from splitgate.checks.ledger import Ledger
from splitgate.engine.frame import Frame
from splitgate.engine.runtime import sized
from splitgate.engine.scratch import Scratch
from splitgate.engine.settings import Sizes
from splitgate.keys.rows import SPLITS
from splitgate.pipeline import publish


@pytest.mark.parametrize("seed", range(6))
def test_a_ledger_grown_from_known_entries_has_each_digests_first_versions(tiny_pieces, seed):
    if seed % 2:
        tiny_pieces(7)
    draw, ledger, expected = random.Random(seed), Ledger(), {}
    values = [None] * 5 + [hashlib.sha256(b"%d" % n).digest()[:16] for n in range(60)]
    for version in (1, 2, 255, 256, 70_000):  # a byte holds the first three
        rows = {side: draw.choices(values, k=draw.choice([0, 4, 20])) for side in SPLITS}
        digests = {
            side: Frame.of(pa.table({"digest": pa.array(own, pa.binary(16))})).any
            for side, own in rows.items()
        }
        anew = ledger.extended(digests, version)
        ledger = ledger.extended(digests, version, ledger.find([*digests.values()]))
        for side, own in rows.items():
            for digest in filter(None, own):
                entry = expected.setdefault(digest, {"digest": digest} | dict.fromkeys(SPLITS, 0))
                entry[side] = entry[side] or version
        assert ledger.entries.load().to_pylist() == [*expected.values()]
        assert ledger.entries.load() == anew.entries.load()


def test_the_columns_of_a_split_share_the_marks_of_its_rows():
    rows = np.arange(80_000)
    like = Frame.of(pa.table({"row": rows})).any
    frame = Frame({str(n): like.row_numbers() for n in range(20)})
    split = frame.filter(rows % 5 > 0).filter(rows[:64_000] % 7 > 0)
    assert len(pickle.dumps(split)) < 2 * len(rows) / 8


def test_the_scratch_of_a_release_and_of_the_next_is_under_twice_the_inputs(write, monkeypatch):
    """The benchmark's kind of rows, with every size cut down alike."""
    draw, peaks = random.Random(0), []

    def rows(numbers):
        return pa.table(
            {
                "id": numbers,
                "text": [draw.randbytes(58).hex() for _ in numbers],
                "customer": [draw.randrange(4000) for _ in numbers],
            }
        )

    def measuring(method):
        def measured(scratch, *given):
            size = 0
            for entry in os.scandir(scratch.folder()):
                with suppress(FileNotFoundError):
                    size += entry.stat().st_size
            peaks.append(size)
            return method(scratch, *given)

        return measured

    for name in ("new_file", "clear"):
        monkeypatch.setattr(Scratch, name, measuring(getattr(Scratch, name)))
    monkeypatch.setattr(publish, "_MOST_COMPARED_ROWS", 0)
    columns = {"id": "id", "key": "text", "group": "customer"}
    write("splitgate.yaml", {"name": "pool", "data": {"pool": "pool"}, "columns": columns})
    size = 0
    for table in rows(range(40_000)), rows(range(40_000, 40_400)):
        write(f"pool/{size:09}.parquet", table)
        size += table.nbytes
        peaks.clear()
        with sized(Sizes(2**13, 2**14, small_rows=2**10, held_bytes=0, job_bytes=2**18)):
            assert splitgate.release(prefect=False).status == "published"
        assert size < max(peaks) < 2 * size
