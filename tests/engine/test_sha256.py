import hashlib
import random

import pyarrow as pa
import pytest

from splitgate.engine.compile import expect_rows
from splitgate.engine.sha256 import sha256_each


@pytest.mark.parametrize("compiled", [False, True])
def test_it_is_sha256_at_every_length_and_place_in_the_buffer(compiled):
    expect_rows(10**9 * compiled)
    draw = random.Random(0)
    values = [draw.randbytes(length) for length in draw.choices(range(300), k=3000)]
    values += [b"\xff" * length for length in range(300)]
    arrays = [pa.array(values), pa.array(values)[7:99], pa.array([b"a", None, b""])]
    arrays += [pa.array([value], pa.binary()) for value in values[-300:]]
    for array in [*arrays, pa.array([], pa.binary())]:
        expected = [hashlib.sha256(value or b"").digest() for value in array.to_pylist()]
        assert [row.tobytes() for row in sha256_each(array)] == expected
