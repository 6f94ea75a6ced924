import random

import numpy as np
import pyarrow as pa
import pytest

from splitgate.engine import compile, hashing
from splitgate.engine.hashing import _hash_with_numpy, hash_bytes, hash_spans


@pytest.fixture(autouse=True)
def only_compiled(monkeypatch):
    monkeypatch.setattr(compile, "_LOADING_SECONDS", -1)
    monkeypatch.setattr(hashing, "_hash_with_numpy", None)


def assert_same_hashes(values):
    np.testing.assert_array_equal(hash_bytes(values), _hash_with_numpy(values), strict=True)


def test_every_length_hashes_alike_at_every_distance_from_the_end_of_the_buffer():
    draw = random.Random(0).randbytes
    for length in range(42):
        for after in range(10):
            assert_same_hashes(pa.array([draw(length), draw(after), b""], pa.large_binary()))


@pytest.mark.parametrize("kind", [pa.large_string(), pa.large_binary(), pa.string()])
def test_slices_nulls_and_empty_arrays_need_only_one_signature(kind):
    values = pa.array(["", None, "é", "eight by", None, "x" * 100_001] * 4, kind)
    for start in range(12):
        for count in (0, 1, 2, 11):
            assert_same_hashes(values.slice(start, count))
    assert_same_hashes(pa.chunked_array([values[:3], values[3:]]))
    assert len(hashing._HASH.variants) == 1


def test_trailing_zeros_and_the_order_of_words_change_the_hash():
    cells = [bytes(n) for n in range(20)] + [b"a" * 8 + b"b" * 8, b"b" * 8 + b"a" * 8]
    assert len(np.unique(hash_bytes(pa.array(cells, pa.large_binary())))) == 2 * len(cells)


def test_spans_may_overlap():
    found = hash_spans(np.frombuffer(b"abcd", np.uint8), np.array([1, 0]), np.array([4, 3]))
    np.testing.assert_array_equal(found, _hash_with_numpy(pa.array(["bcd", "abc"])))


@pytest.mark.parametrize(("starts", "ends"), [([-1], [1]), ([0], [5]), ([2], [1]), ([0, 1], [2])])
def test_spans_outside_the_data_are_refused(starts, ends):
    with pytest.raises(ValueError, match="within their 4 bytes"):
        hash_spans(np.zeros(4, np.uint8), np.array(starts), np.array(ends))
