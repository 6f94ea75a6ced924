import numpy as np
import pytest

from splitgate.keys.labels import Strata
from splitgate.splitting import splitter
from splitgate.splitting.groups import group_rows

ROWS = 30_000


@pytest.fixture
def choose(rows_of, monkeypatch):
    monkeypatch.setattr(splitter, "_MOST_GROUPS", 2000)
    weighed, choose_groups = [], splitter.choose_groups
    monkeypatch.setattr(
        splitter,
        "choose_groups",
        lambda p, *a: weighed.append(len(p.sizes)) or choose_groups(p, *a),
    )

    def choose(keys, strata, target):
        groups = group_rows(*rows_of({"text": keys}, with_comparison=True))
        chosen = splitter.choose_rows(groups, Strata(strata), target, "seed", 1)
        assert weighed[-1] < min(groups.count / 3, 2500)
        assert not set(keys[chosen]) & set(keys[~chosen])
        return chosen

    return choose


@pytest.fixture
def pool():
    """Keys with a few copies each, three common classes, and twenty of two rows."""
    random = np.random.default_rng(0)
    keys = random.integers(ROWS, size=ROWS)
    strata = np.array([0, 0, 0, 1, 1, 2])[keys % 6]
    keys[:40], strata[:40] = -1 - np.arange(40), 3 + np.arange(40) // 2
    return keys, strata


@pytest.mark.parametrize("target", [100, 6000, 20_000])
def test_bundles_keep_the_size_the_shares_and_every_class(choose, pool, target):
    keys, strata = pool
    chosen = choose(keys, strata, target)
    assert abs(chosen.sum() - target) <= target // 100
    assert set(strata[chosen]) == set(strata[~chosen]) == set(strata)
    wanted = np.bincount(strata)[:3] * (target - 20) / (ROWS - 40)
    assert np.bincount(strata[chosen])[:3] == pytest.approx(wanted, rel=0.02, abs=4)


def test_a_group_too_large_to_move_is_made_up_for(choose, pool):
    keys, strata = pool
    keys[15_000:] = ROWS
    assert abs(choose(keys, strata, 6000).sum() - 6000) <= 60


def test_large_groups_are_as_likely_to_be_chosen_as_small_ones(choose, pool):
    keys, strata = pool
    copies = np.unique(keys, return_inverse=True, return_counts=True)
    sizes = copies[2][copies[1]]
    assert sizes[choose(keys, strata, 6000)].mean() == pytest.approx(sizes.mean(), rel=0.05)


def test_the_order_of_rows_makes_no_difference(choose, pool):
    keys, strata = pool
    order = np.random.default_rng(1).permutation(ROWS)
    assert (choose(keys[order], strata[order], 6000) == choose(keys, strata, 6000)[order]).all()
