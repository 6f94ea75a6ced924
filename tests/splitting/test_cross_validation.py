import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from splitgate import BlockedError, DuplicateAwareKFold, InputError

RANDOM = np.random.default_rng(0)
# Labels are noise, so only a copy in another fold can predict them.
X = np.repeat(RANDOM.normal(size=(100, 3)), 4, axis=0)
Y = np.repeat(RANDOM.integers(0, 2, 100), 4)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, csr_array])
def test_cross_val_score_no_longer_rewards_memory(form):
    model = KNeighborsClassifier(1)
    assert (
        cross_val_score(model, form(X), Y, cv=KFold(5, shuffle=True, random_state=0)).mean() > 0.95
    )
    assert cross_val_score(model, form(X), Y, cv=DuplicateAwareKFold()).mean() < 0.65


@pytest.mark.parametrize("routing", [False, True])
def test_grid_search_passes_groups(routing):
    grid = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 3]}, cv=DuplicateAwareKFold(4))
    jittered = X + np.linspace(0, 1e-6, 400)[:, None]
    with sklearn.config_context(enable_metadata_routing=routing):
        assert grid.fit(jittered, Y).best_score_ > 0.95
        assert grid.fit(jittered, Y, groups=np.arange(400) // 4).best_score_ < 0.65


def test_near_duplicates_in_a_list_of_texts_share_a_fold():
    texts = [f"{please} topic{n} about{n} thing{n}" for n in range(10) for please in ("", "Please")]
    for _, test in DuplicateAwareKFold(near=0.75).split(texts):
        assert np.unique(test // 2, return_counts=True)[1].tolist() == [2, 2]


def test_folds_are_even_and_stratified():
    labels = np.repeat(list("abc"), [60, 35, 5])
    for _, test in DuplicateAwareKFold().split(np.arange(100), labels):
        assert np.unique(labels[test], return_counts=True)[1].tolist() == [12, 7, 1]


@settings(max_examples=40)
@given(st.lists(st.integers(1, 40), min_size=5, max_size=12), st.integers(2, 5), st.integers(1, 9))
def test_folds_partition_the_rows_by_whole_groups(sizes, folds, classes):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    rows = np.arange(len(groups))
    pairs = list(DuplicateAwareKFold(folds).split(rows, (rows // 7) % classes, groups))
    assert len(pairs) == folds
    assert sorted(np.concatenate([test for _, test in pairs])) == rows.tolist()
    for train, test in pairs:
        assert 0 < len(test) == len(rows) - len(train)
        assert set(groups[train]).isdisjoint(groups[test])


def test_too_few_groups_is_an_error():
    with pytest.raises(BlockedError, match="2 group"):
        next(DuplicateAwareKFold(3).split(["yes", "no", "YES", "no"]))


def test_a_group_column_may_be_named_by_its_position():
    features = np.column_stack([np.arange(100) // 5, np.linspace(0, 1, 100)])
    for train, test in DuplicateAwareKFold(group=0).split(features):
        assert set(features[train, 0]).isdisjoint(features[test, 0])


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (csr_array(X), {"near": 0.8}, "pass the texts"),
        (pd.DataFrame({"id": range(9), "body": ["same"] * 9}), {}, "'id' looks like an id"),
        (X, {"tokenizer": "characters"}, "set `near` too"),
    ],
)
def test_a_setting_that_would_find_nothing_is_refused(data, options, cause):
    with pytest.raises(InputError, match=cause):
        next(DuplicateAwareKFold(**options).split(data))
