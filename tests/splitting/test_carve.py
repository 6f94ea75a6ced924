from collections import Counter

import numpy as np
import pytest

from splitgate import BlockedError
from splitgate.splitting.carve import Carver
from splitgate.splitting.groups import group_rows


@pytest.fixture
def pool(rows_of):
    def pool(labels, groups=None):
        ids = range(len(labels))
        columns = {"id": ids, "text": [f"row {i}" for i in ids], "y": labels, "who": groups or ids}
        return rows_of(columns, id="id", label="y", group=("who",), with_comparison=True)

    return pool


def holdout(pool, size, seed=0, task="classification"):
    rows, comparison = pool
    carver = Carver(comparison, task, seed, {"holdout": size})
    return carver.carve(group_rows(rows, comparison), "holdout", len(rows))


def values(rows, column):
    return rows.cells[column].load().to_pylist()


@pytest.mark.parametrize("seed", range(5))
def test_rare_classes_are_on_both_sides(pool, seed):
    carved = holdout(pool(["a"] * 96 + ["b", "b", "c", "c"]), 10, seed)
    assert Counter(values(carved.part, "y")) == {"a": 8, "b": 1, "c": 1}


def test_a_class_of_one_row_stays_in_train_and_is_named(pool):
    carved = holdout(pool(["a"] * 10 + ["b"] * 10 + ["c"]), 4)
    assert Counter(values(carved.part, "y")) == {"a": 2, "b": 2}
    (note,) = carved.notes
    assert note.startswith("classes not evaluated in holdout")
    assert note.endswith("'c'")


@pytest.mark.parametrize("seed", range(20))
def test_the_only_split_that_covers_every_class_is_found(pool, seed):
    carved = holdout(pool(list("xyxzyz"), [1, 1, 2, 3, 4, 4]), 3, seed)
    assert set(values(carved.part, "who")) in ({1, 3}, {2, 4})


@pytest.mark.parametrize("seed", range(5))
def test_size_is_counted_in_rows_not_groups(pool, seed):
    assert len(holdout(pool(list("ab") * 50, [0] * 60 + list(range(1, 41))), 20, seed).part) == 20


def test_an_impossible_size_names_the_group_and_its_tie_but_not_its_value(pool):
    with pytest.raises(BlockedError, match=r"pool\[5\], has 95 rows tied by who") as caught:
        holdout(pool(list("ab") * 50, [*"vwxyz"] + ["secret"] * 95), 20)
    assert "secret" not in str(caught.value)


def test_a_size_that_groups_only_approach_is_noted(pool):
    carved = holdout(pool(list("ab") * 50, [i // 10 for i in range(100)]), 23)
    assert len(carved.part) == 20
    assert carved.notes[0].startswith("holdout has 20 rows, not 23")


def test_a_label_that_never_repeats_suggests_regression(pool):
    with pytest.raises(BlockedError, match="regression"):
        holdout(pool(list(range(20))), 4)


def test_row_order_changes_nothing_and_the_seed_does(pool):
    rows, comparison = pool(list("ab") * 60, [i // 4 for i in range(120)])
    orders = [np.random.default_rng(seed).permutation(120) for seed in range(5)]
    shuffled = [(rows.pick(order), comparison) for order in orders]
    (ids,) = {frozenset(values(holdout(each, 24).part, "id")) for each in shuffled}
    assert len(ids) == 24
    assert ids != set(values(holdout(shuffled[0], 24, seed=1).part, "id"))


def test_regression_takes_its_share_of_each_decile(pool):
    labels = np.random.default_rng(0).lognormal(size=500)
    carved = holdout(pool(labels.tolist()), 50, task="regression")
    deciles = np.searchsorted(np.sort(labels), values(carved.part, "y")) // 50
    assert np.bincount(deciles).tolist() == [5] * 10
