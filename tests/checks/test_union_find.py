import math

import numpy as np
import pytest

from splitgate.checks.union_find import number_components, unite
from splitgate.engine import compile as _compile


@pytest.fixture(autouse=True, params=[math.inf, -1], ids=["interpreted", "compiled"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(_compile, "_LOADING_SECONDS", request.param)
    monkeypatch.setattr(_compile, "_interpreted_seconds", 0.0)


@pytest.mark.parametrize(("rows", "edges"), [(0, 0), (1, 2), (9, 0), (300, 150), (300, 900)])
def test_components_are_numbered_in_order_of_their_lowest_row(rows, edges):
    pairs = np.random.default_rng(edges).integers(0, rows, (edges, 2), np.int32)
    lowest, parents = np.arange(rows), np.arange(rows, dtype=np.int32)
    for pair in pairs:
        lowest[lowest == lowest[pair].max()] = lowest[pair].min()
    for block in np.array_split(pairs, 4):
        unite(parents, block[:, 0], block[:, 1])
    roots, numbers = np.unique(lowest, return_inverse=True)
    assert np.flatnonzero(parents == np.arange(rows)).tolist() == roots.tolist()
    assert number_components(parents) == len(roots)
    assert parents.tolist() == numbers.tolist()


def test_a_chain_joined_from_its_far_end_is_one_component():
    parents, rows = np.arange(5000, dtype=np.int32), np.arange(5000, dtype=np.int32)[::-1]
    unite(parents, rows[1:], rows[:-1])
    assert number_components(parents) == 1
    assert not parents.any()


@pytest.mark.parametrize(("starts", "ends"), [([0], [3]), ([-1], [0]), ([0, 1], [2])])
def test_edges_that_do_not_fit_are_refused(starts, ends):
    with pytest.raises(ValueError, match="edges"):
        unite(np.arange(3, dtype=np.int32), np.array(starts, np.int32), np.array(ends, np.int32))
