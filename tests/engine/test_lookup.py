import random

import pyarrow as pa
import pytest

from splitgate.engine.compile import expect_rows
from splitgate.engine.frame import Frame
from splitgate.engine.lookup import find_digests
from splitgate.engine.runtime import current, start_engine
from splitgate.engine.settings import EngineSettings


def column(values):
    return Frame.of(pa.table({"digest": pa.array(values, pa.binary(16))})).any


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("rows", [None, 7, 40])
def test_it_finds_the_first_equal_row_and_leaves_no_scratch(tiny_pieces, rows, compiled):
    if rows:
        tiny_pieces(rows)
    expect_rows(10**9 * compiled)
    draw = random.Random(0)
    halves = [draw.randbytes(8) for _ in range(20)] + [bytes(8), b"\xff" * 8]
    values = [None] * 20 + [low + high for low in halves for high in halves]  # so halves collide
    with start_engine(EngineSettings()):
        for sizes in [(0, 5), (5, 0), (1, 1), (256, 300), (300, 2)]:
            known, sought = (draw.choices(values, k=size) for size in sizes)
            columns = column(known), column(sought)
            before = set(current().scratch.folder().iterdir())
            expected = [known.index(v) if v and v in known else -1 for v in sought]
            assert find_digests(*columns).tolist() == expected
            assert set(current().scratch.folder().iterdir()) == before
