from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from splitgate.splitting import splitter
from splitgate.splitting.splitter import Problem

# Each group is the list of its rows' classes.
GROUPS = st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=6), min_size=2, max_size=8)


def choose_groups(groups, strata, target, reserve=1, placed=None):
    counts = csr_array((np.ones(len(groups), np.int64), (groups, strata)))
    inside, outside = np.zeros((2, counts.shape[1]), np.int64) if placed is None else placed
    problem = Problem(counts, target - int(inside.sum()), inside, outside)
    return splitter.choose_groups(problem, reserve)


def arrays(groups):
    of_row = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    return of_row, np.unique(np.concatenate(groups), return_inverse=True)[1]


@pytest.mark.parametrize("exhaustive_groups", [0, 14], ids=["search", "exhaustive"])
@settings(max_examples=80)
@given(groups=GROUPS, share=st.sampled_from([0.2, 0.3, 0.5]))
def test_coverage_then_size_are_as_good_as_brute_force(exhaustive_groups, groups, share):
    of_row, classes = arrays(groups)
    target = max(1, round(share * len(of_row)))
    splittable = {c for c in classes if len(set(of_row[classes == c])) > 1}

    def covers(rows):
        return set(classes[~rows]) == set(classes) and set(classes[rows]) == splittable

    def distance(rows):
        return 2 * rows.sum() < target, abs(rows.sum() - target)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(splitter, "EXHAUSTIVE_GROUPS", exhaustive_groups)
        chosen = choose_groups(of_row, classes, target)[of_row]
    assert set(classes[~chosen]) == set(classes)
    options = (np.array(option)[of_row] for option in product([False, True], repeat=len(groups)))
    if covering := [rows for rows in options if covers(rows)]:
        assert covers(chosen)
        assert distance(chosen) == min(map(distance, covering))


@given(st.lists(st.integers(20, 300), min_size=1, max_size=8), st.sampled_from([0.1, 0.25, 0.5]))
def test_single_rows_give_the_exact_size_and_each_share_within_a_row(counts, share):
    classes = np.repeat(np.arange(len(counts)), counts)
    target = round(share * len(classes))
    chosen = choose_groups(np.arange(len(classes)), classes, target)
    assert chosen.sum() == target
    due = np.array(counts) * target / len(classes)
    assert np.abs(np.bincount(classes[chosen]) - due).max() < 1


@pytest.mark.parametrize("seed", range(10))
def test_large_mixed_groups_hit_the_size_within_one_percent(seed):
    random = np.random.default_rng(seed)
    of_row, classes = arrays([random.integers(0, 6, random.integers(50, 200)) for _ in range(40)])
    target = len(of_row) // 5
    chosen = choose_groups(of_row, classes, target)[of_row]
    assert abs(chosen.sum() - target) <= target / 100
    assert np.abs(np.bincount(classes[chosen]) / np.bincount(classes) - 0.2).max() < 0.02


def test_a_long_ring_of_classes_is_covered_by_alternate_groups():
    ring = [[c, (c + 1) % 60] for c in np.random.default_rng(0).permutation(60)]
    of_row, classes = arrays(ring)
    chosen = choose_groups(of_row, classes, 60)[of_row]
    assert set(classes[chosen]) == set(classes[~chosen]) == set(range(60))


def test_a_group_of_each_class_is_reserved_for_the_holdout():
    classes = np.repeat(np.arange(10), 3)
    chosen = choose_groups(np.arange(30), classes, 18, reserve=2)
    assert np.bincount(classes[chosen]).tolist() == [1] * 10


def test_large_groups_are_as_likely_to_be_chosen_as_small_ones():
    sizes = np.random.default_rng(0).choice([1, 10], 5000)
    of_row = np.repeat(np.arange(5000), sizes)
    chosen = choose_groups(of_row, of_row % 3, len(of_row) // 5)
    assert chosen[sizes == 10].mean() == pytest.approx(chosen[sizes == 1].mean(), abs=0.04)


@pytest.mark.parametrize("new", [12, 600], ids=["exhaustive", "search"])
def test_new_groups_go_where_they_restore_the_size_and_the_shares(new):
    strata, third = np.arange(new) % 3, new // 3
    # Each class should have `new` rows chosen. The first is short, and the last has them all.
    inside = np.array([new - third, new - third // 2, new])
    outside = 5 * new - third - inside
    chosen = choose_groups(np.arange(new), strata, 3 * new, placed=(inside, outside))
    assert (inside + np.bincount(strata[chosen], minlength=3)).tolist() == [new] * 3


@pytest.mark.parametrize("new", [4, 40], ids=["exhaustive", "search"])
def test_a_side_that_is_too_large_takes_only_a_class_that_it_lacks(new):
    strata, placed = np.arange(new) % 2, np.array([[90, 0], [10, 10]])
    chosen = choose_groups(np.arange(new), strata, 30, placed=placed)
    assert strata[chosen].tolist() == [1]
