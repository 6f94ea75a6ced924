"""Partitioning the near join loses no similar pair, and leaves most other rows out."""

import random
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest

from splitgate import split
from splitgate.checks import set_partition
from splitgate.checks.set_partition import ROW, each_part
from splitgate.engine.frame import Frame
from splitgate.engine.shuffle import shuffle
from splitgate.keys.rows import TOKENS
from tests.checks.test_set_filter import near_copies


def parts_of(sets, threshold):
    tokens = pa.array(map(list, sets), pa.large_list(pa.uint64()))
    frame = Frame.of(pa.table({TOKENS: tokens, ROW: np.arange(len(sets))}))
    return list(each_part(lambda part: part[ROW].load().to_pylist(), frame, Fraction(threshold)))


@pytest.mark.parametrize("threshold", ["3/5", "3/4", "9/11", "1"])
def test_no_similar_pair_is_lost(tiny_pieces, threshold):
    tiny_pieces(200)
    partitioned = 0
    for seed in range(5):
        rng = random.Random(seed)
        vocabulary = [rng.getrandbits(64) for _ in range(200)]
        ours, theirs = near_copies(rng, rng.choice([[20], [9], range(4, 14)]), vocabulary)
        parts, sets = parts_of(ours + theirs, threshold), ours + theirs
        together = {(a, b) for part in parts for a in part for b in part}
        similar = {
            (a, b)
            for a, one in enumerate(sets)
            for b, other in enumerate(sets[:a])
            if one & other and len(one & other) >= Fraction(threshold) * len(one | other)
        }
        assert (similar <= together, all(part == sorted(part) for part in parts)) == (True, True)
        partitioned += bool(similar) and max(map(len, parts)) < len(sets)
    assert partitioned > 1


def test_only_the_near_rows_of_a_table_of_categories_are_joined(tiny_pieces):
    tiny_pieces(2000)
    rng = np.random.default_rng(0)
    tokens = rng.integers(2**63, size=(20, 10), dtype=np.uint64)
    sets = tokens[np.arange(20), rng.integers(10, size=(500, 20))].tolist()
    parts = parts_of([*sets, [1, 2, *sets[7][2:]]], "3/4")
    assert parts == [[7, 500]]


def test_a_crowd_that_spans_runs_stays_together(tiny_pieces):
    """Its rows are not similar, but too many share a signature for that to be looked at."""
    tiny_pieces(40)
    entries = np.uint64(5 << 31) | np.arange(set_partition._CROWD + 300, dtype=np.uint64)
    sketches = np.random.default_rng(0).integers(2**57, size=len(entries), dtype=np.uint64) << 7
    partition = Frame.of(pa.table({"entry": entries, "sketch": sketches}))
    starts, ends = set_partition._ties(Fraction(3, 4), 2000, partition)
    assert (set(starts), set(ends)) == ({0}, set(range(1, len(entries))))


def test_a_split_has_the_same_groups_with_it(tiny_pieces):
    sides = near_copies(random.Random(1), range(8, 14), list(range(200)))
    pool = pa.table({"text": [" ".join(f"w{n}" for n in own) for side in sides for own in side]})
    whole = split(pool, test=0.3, near=0.75)
    tiny_pieces(40)
    cut = split(pool, test=0.3, near=0.75)
    assert (cut.groups["groups"], cut.tables) == (whole.groups["groups"], whole.tables)
    assert whole.groups["groups"] < len(pool) - 20


@pytest.mark.parametrize("homes", [1, 5, 300])
def test_a_shuffle_brings_each_home_together_in_order(tiny_pieces, homes):
    tiny_pieces(100)
    numbers = np.random.default_rng(0).integers(10**6, size=400)
    frames = shuffle(
        Frame.of(pa.table({"n": numbers})), lambda rows: np.asarray(rows["n"]) % homes, homes, 900
    )
    expected = [numbers[numbers % homes == home].tolist() for home in range(homes)]
    assert [frame.any.load().to_pylist() for frame in frames] == list(filter(None, expected))
