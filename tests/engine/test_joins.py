import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from splitgate import audit
from splitgate.engine import joins
from splitgate.engine.frame import Frame
from splitgate.engine.runtime import start_engine
from splitgate.engine.settings import EngineSettings
from splitgate.keys import fingerprints

KINDS = {
    pa.int32(): lambda n: n,
    pa.large_string(): lambda n: "x" * n,
    pa.binary(16): lambda n: bytes([n % 3] * 8 + [n] * 8),
}
VALUES = st.lists(st.integers(0, 12) | st.none(), max_size=40)


def column(numbers, kind):
    cells = [None if n is None else KINDS[kind](n) for n in numbers]
    return Frame.of(pa.table({"cells": pa.array(cells, kind)})).any


def first_in(numbers, wanted):
    return [numbers.index(n) if n is not None and n in numbers else -1 for n in wanted]


@settings(max_examples=40)
@given(VALUES, VALUES, st.sampled_from(list(KINDS)))
@pytest.mark.parametrize("how", ["whole", "partitioned", "every hash equal"])
def test_joins_equal_a_list_search(tiny_pieces, monkeypatch, how, ours, theirs, kind):
    if how != "whole":
        tiny_pieces(2)
    if how == "every hash equal":
        for module in (joins, joins):
            monkeypatch.setattr(module, "hashes_of", lambda c: np.zeros(len(c), np.uint64))
    with start_engine(EngineSettings()):
        assert joins.first_equal(column(ours, kind)).tolist() == first_in(ours, ours)
        shared, partners = joins.join_equal(column(ours, kind), column(theirs, kind))
    assert partners.tolist() == first_in(ours, theirs)
    assert shared.tolist() == [at >= 0 for at in first_in(theirs, ours)]


def test_colliding_fingerprints_neither_make_a_match_nor_hide_one(monkeypatch):
    monkeypatch.setattr(fingerprints, "hash_bytes", lambda a: np.ones((len(a), 2), np.uint64))
    train = pa.table({"text": ["one", "two", "Three"], "who": list("abc")})
    test = pa.table({"text": ["four", "three", "five"], "who": list("deb")})
    found = audit(train, test, group="who").matches
    assert [(m.test, m.train, m.kind) for m in found] == [(1, 2, "normalized"), (2, 1, "group")]
    assert audit(train, test[:1], group="who").verdict == "clean"
