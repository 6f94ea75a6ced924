"""The filter before the near join loses no similar pair, and sets most other rows aside."""

import random
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest

from splitgate import audit
from splitgate.checks.set_filter import candidates
from splitgate.engine.frame import Frame


def column(sets):
    return Frame.of(pa.table({"a": pa.array(map(list, sets), pa.large_list(pa.uint64()))})).any


def near_copies(rng, sizes, vocabulary):
    """The copies lose and gain tokens, on both sides of a threshold."""
    ours = [set(rng.sample(vocabulary, rng.choice(sizes))) for _ in range(60)]
    ours += [set(rng.sample(vocabulary, size)) for size in (0, 1, sizes[0] - 1, 95, 130)][
        : rng.randint(0, 5)
    ]
    theirs = []
    for own in ours:
        kept = rng.sample(sorted(own), max(len(own) - rng.choice([0, 1, 1, 2, 2, 3]), 0))
        theirs.append(
            {*kept, *rng.sample(vocabulary, rng.choice([len(own) - len(kept)] * 9 + [0, 2]))}
        )
    return ours, theirs


@pytest.mark.parametrize("threshold", ["3/5", "3/4", "9/11", "9/10", "1"])
def test_no_similar_pair_is_lost(tiny_pieces, threshold):
    tiny_pieces(50)
    threshold, filtered = Fraction(threshold), 0
    for seed in range(6):
        rng = random.Random(seed)
        # Tokens that differ only in their top bits tie in the filter's order.
        vocabulary = [rng.getrandbits(63) for _ in range(140)]
        vocabulary += [token | 2**63 for token in vocabulary[:60]]
        ours, theirs = near_copies(rng, rng.choice([[20], [9], range(4, 14)]), vocabulary)
        selections = list(candidates(column(ours), column(theirs), threshold))
        kept = np.any([np.outer(own, other) for own, other in selections], axis=0)
        similar = [
            [bool(a & b) and len(a & b) >= threshold * len(a | b) for b in theirs] for a in ours
        ]
        assert kept[np.array(similar)].all()
        filtered += not kept.all()
    assert filtered > 2


def test_a_table_of_categories_is_mostly_set_aside(tiny_pieces):
    tiny_pieces(1000)
    rng = np.random.default_rng(0)
    tokens = rng.integers(2**63, size=(20, 10), dtype=np.uint64)
    ours, theirs = (tokens[np.arange(20), rng.integers(10, size=(500, 20))].tolist() for _ in "ab")
    selections = candidates(column(ours), column([*theirs, ours[7]]), Fraction(3, 4))
    assert 1 <= sum(own.sum() * other.sum() for own, other in selections) < 500


def test_an_audit_gives_the_same_matches_with_it(tiny_pieces):
    sides = near_copies(random.Random(1), range(8, 14), list(range(200)))
    train, test = (
        pa.table({"text": [" ".join(f"w{n}" for n in own) for own in [*side[::-1], *side]]})
        for side in sides
    )
    whole = audit(train, test, near=0.75)
    tiny_pieces(40)
    assert audit(train, test, near=0.75).matches == whole.matches
    assert len(whole.matches) > 40
