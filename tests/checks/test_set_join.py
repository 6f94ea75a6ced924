import math
import random
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest

from splitgate.checks import set_join
from splitgate.checks.set_join import SetIndex, Sets, as_ratio
from splitgate.engine import compile as _compile

THRESHOLDS = [1e-9, 0.001, 0.2, 1 / 3, 0.5, 0.55, 0.75, 0.9, 0.999999, 1]


@pytest.fixture(params=[math.inf, -1], ids=["interpreted", "compiled"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(_compile, "_LOADING_SECONDS", request.param)
    monkeypatch.setattr(_compile, "_interpreted_seconds", 0.0)


def pack(sets):
    tokens = np.array([token % 2**64 for one in sets for token in one], np.uint64)
    sizes = np.array([len(one) for one in sets], np.int64)
    tokens.flags.writeable = sizes.flags.writeable = False
    return Sets(tokens, sizes)


def brute_force(left, right, threshold):
    return {
        (i, j): len(a & b) / len(a | b)
        for i, a in enumerate(left)
        for j, b in enumerate(right)
        if a & b and len(a & b) * threshold.denominator >= len(a | b) * threshold.numerator
    }


def components(count, edges):
    lowest = np.arange(count)
    for a, b in edges:
        if lowest[a] != lowest[b]:
            lowest[lowest == max(lowest[a], lowest[b])] = min(lowest[a], lowest[b])
    return lowest.tolist()


def edges_of(found, offset=0):
    return [((a, b + offset), score) for a, b, score in zip(*found, strict=True)]


def assert_equals_brute_force(indexed, probes, threshold):
    threshold, count = as_ratio(threshold), len(indexed)
    cuts = [0, len(probes) // 3, len(probes) // 3, len(probes)]
    pieces = [(pack(probes[start:stop]), start) for start, stop in pairwise(cuts)]
    across, within = (brute_force(indexed, other, threshold) for other in (probes, indexed))

    index = SetIndex(pack(indexed), threshold)
    matched = np.concatenate([index.probe(*piece) for piece in pieces])
    assert np.flatnonzero(matched).tolist() == sorted({j for _, j in across})
    partners = dict(sorted(across, reverse=True))
    assert index.partners.tolist() == [partners.get(i, -1) for i in range(count)]
    assert index.similarity.tolist() == [across.get((i, partners.get(i)), 0) for i in range(count)]

    for is_linked_within in (True, False):
        graph = {(i, count + j): score for (i, j), score in across.items()}
        edges = []
        if is_linked_within:
            graph |= within
            edges = edges_of(index.link_within())
            assert components(count, dict(edges)) == components(count, within)
        else:
            index = SetIndex(pack(indexed), threshold)
        for piece, start in pieces:
            edges += edges_of(index.link(piece), count + start)
        assert all(graph[pair] == score for pair, score in edges)
        expected = components(count + len(probes), graph)
        assert components(len(expected), dict(edges)) == expected
        assert len(edges) == len(expected) - len(set(expected))


def sentences(rng, count):
    weights = [1 / n for n in range(1, 41)]
    return [set(rng.choices(range(-20, 20), weights, k=rng.randrange(12))) for _ in range(count)]


def templated(rng, count):
    templates = [range(12), range(2, 14), range(9), [*range(9), 20, 21], range(30, 34)]
    blanks = [
        rng.sample(range(100, rng.choice([104, 999])), rng.randrange(3)) for _ in range(count)
    ]
    return [{*rng.choice(templates), *filled} for filled in blanks]


def long_sets(rng, count):
    return [
        set(rng.sample(range(start, start + 140), rng.randrange(80, 141)))
        for start in rng.choices([0, 5, 60], k=count // 8)
    ]


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("threshold", THRESHOLDS)
@pytest.mark.parametrize("make", [sentences, templated, long_sets])
def test_results_equal_brute_force(make, threshold):
    rng = random.Random(threshold)
    assert_equals_brute_force(make(rng, 120), make(rng, 60), threshold)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(("shared", "union"), [(55, 100), (3, 4), (7, 10), (1, 1000), (9, 9)])
@pytest.mark.parametrize("share_of_rest", [0, 0.5, 1])
def test_the_threshold_itself_is_similar_and_one_token_less_is_not(shared, union, share_of_rest):
    size = shared + int((union - shared) * share_of_rest)
    index = SetIndex(pack([range(size)]), as_ratio(shared / union))
    probes = pack([range(size - shared + 1, union), range(size - shared, union)])
    assert index.probe(probes, 2**40).tolist() == [False, True]
    assert (index.partners[0], index.similarity[0]) == (2**40 + 1, shared / union)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("indexed", [[], [set()], [set(), {0}, set()]])
@pytest.mark.parametrize("probes", [[], [set()], [{0}, set(), {1}]])
def test_an_empty_set_is_similar_to_nothing(indexed, probes):
    assert_equals_brute_force(indexed, probes, 0.5)


@pytest.mark.usefixtures("either_way")
def test_bounds_do_not_overflow_on_large_sets_and_fine_thresholds():
    sets = [set(range(start, start + 3000)) for start in (0, 1, 400, 2000)]
    assert_equals_brute_force(sets[1:], sets[:2], 0.765431)


@pytest.mark.usefixtures("either_way")
def test_a_hash_collision_within_a_set_hides_no_copy():
    sets = pack([[5, 7, 5, 9], [9, 1]])
    assert SetIndex(sets, as_ratio(1)).probe(sets, 0).all()


@pytest.mark.parametrize(
    ("templates", "blanks"),
    [
        pytest.param([range(15)], 1, id="all near"),
        pytest.param([range(11)], 2, id="just below"),
        # Any two differ in tokens that are more common than some they share.
        pytest.param([[*range(4), 10, 11], [*range(4), 12, 13], range(10, 14)], 0, id="copies"),
        pytest.param([range(12), range(2, 14), [0, 1, 12, 13]], 1, id="mixed"),
    ],
)
def test_work_on_templated_rows_is_linear(monkeypatch, templates, blanks):
    monkeypatch.setattr(_compile, "_LOADING_SECONDS", math.inf)
    monkeypatch.setattr(_compile, "_interpreted_seconds", 0.0)
    monkeypatch.setattr(set_join, "_SKIM", 1)
    steps = []
    for name in ("_skim", "root_of"):
        step = getattr(set_join, name)
        monkeypatch.setattr(set_join, name, lambda *a, f=step: steps.append(1) or f(*a))

    def rows(start, count):
        return pack(
            [
                [*templates[n % len(templates)], *range(n * 2, n * 2 + blanks)]
                for n in range(start, start + count)
            ]
        )

    def work(count):
        steps.clear()
        index = SetIndex(rows(1000, count), as_ratio(0.75))
        index.probe(rows(9000, count), 0)
        index.link(rows(9000, count))
        SetIndex(rows(1000, count), as_ratio(0.75)).link_within()
        return len(steps)

    assert work(600) < 5 * work(150)


def test_input_that_would_be_misread_is_refused():
    with pytest.raises(ValueError, match="sizes"):
        Sets(np.zeros(2, np.uint64), np.array([3]))
    with pytest.raises(ValueError, match="sizes"):
        Sets(np.zeros(2, np.uint64), np.array([3, -1]))
    with pytest.raises(ValueError, match="threshold"):
        SetIndex(pack([{1}]), Fraction(0.55))
