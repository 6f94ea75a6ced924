import json
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from splitgate.errors import InputError
from splitgate.results import as_json
from splitgate.scoring.metrics import (
    METRICS,
    Points,
    as_lists,
    class_scores,
    constant_prediction,
    ordered_classes,
    require_metric,
)
from splitgate.scoring.ranking import draw_scores, interval

REFERENCES = {
    "f1_macro": lambda truth, predicted: metrics.f1_score(truth, predicted, average="macro"),
    "f1_micro": partial(metrics.f1_score, average="micro"),
    "f1_weighted": partial(metrics.f1_score, average="weighted"),
    "f1": metrics.f1_score,
    "mcc": metrics.matthews_corrcoef,
    "quadratic_kappa": partial(metrics.cohen_kappa_score, weights="quadratic", labels=range(6)),
    "mse": metrics.mean_squared_error,
    "mape": metrics.mean_absolute_percentage_error,
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "rmsle": metrics.root_mean_squared_log_error,
    "r2": metrics.r2_score,
}
VALUES = {
    "classification": st.integers(0, 5),
    "regression": st.integers(0, 400).map(lambda n: n / 4),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", [name for name in METRICS if not METRICS[name].probabilities])
@given(data=st.data())
def test_every_metric_equals_scikit_learns(name, data):
    value = st.integers(0, 1) if name == "f1" else VALUES[METRICS[name].task]
    truth, predicted = np.array(data.draw(st.lists(st.tuples(value, value), min_size=2))).T
    assert METRICS[name].score(truth, predicted) == pytest.approx(
        REFERENCES[name](truth, predicted), nan_ok=True
    )


@pytest.mark.parametrize("name", [name for name in METRICS if METRICS[name].probabilities])
@given(classes=st.integers(2, 4), data=st.data())
def test_every_metric_of_probabilities_equals_scikit_learns(name, classes, data):
    truth = np.array([*range(classes), *data.draw(st.lists(st.integers(0, classes - 1)))])
    # Few levels make many ties, and probabilities of 0 and 1.
    row = st.lists(st.integers(0, 3), min_size=classes, max_size=classes).filter(any)
    counts = np.array([data.draw(row) for _ in truth])
    weights = np.array([data.draw(st.integers(1, 3)) for _ in truth])
    shares = counts / counts.sum(axis=1, keepdims=True)
    references = {
        "log_loss": metrics.log_loss,
        "roc_auc": partial(metrics.roc_auc_score, multi_class="ovr"),
        "mean_column_auc": partial(metrics.roc_auc_score, multi_class="ovr"),
        "average_precision": metrics.average_precision_score,
    }
    reference = partial(references[name], truth, shares[:, 1] if classes == 2 else shares)
    found = METRICS[name].tally(truth, shares).scores(np.stack([weights**0, weights]))
    assert found == pytest.approx([reference(), reference(sample_weight=weights)])


@pytest.mark.parametrize("name", [name for name in METRICS if METRICS[name].tags])
@pytest.mark.parametrize("tags", [2, 5])
def test_every_metric_of_tags_equals_scikit_learns(name, tags):
    random = np.random.default_rng(tags)
    truth, shares = random.random((60, tags)) < 0.3, random.integers(1, 10, (60, tags)) / 10
    predicted = shares if METRICS[name].probabilities else shares > 0.6
    reference = REFERENCES | {
        "log_loss": lambda truth, shares: metrics.log_loss(truth.ravel(), shares.ravel()),
        "roc_auc": metrics.roc_auc_score,
        "mean_column_auc": metrics.roc_auc_score,
        "average_precision": metrics.average_precision_score,
    }
    expected = pytest.approx(reference[name](truth, predicted))
    assert METRICS[name].score(truth, predicted) == expected
    assert METRICS[name].score(as_lists(list(map(np.flatnonzero, truth))), predicted) == expected


@pytest.mark.parametrize("name", [name for name in METRICS if METRICS[name].task == "regression"])
def test_several_targets_are_averaged_as_in_scikit_learn(name):
    truth, predicted = np.random.default_rng(0).random((2, 30, 3)) * [1, 10, 100]
    score = METRICS[name].score
    assert score(truth, predicted) == pytest.approx(REFERENCES[name](truth, predicted))
    best = constant_prediction(name, truth, 0, 30)
    assert all(
        METRICS[name].sign * (score(truth, best) - score(truth, best * by)) > -1e-12
        for by in (0.9, 1.1)
    )


ITEMS = st.lists(st.integers(0, 6), max_size=6)


@given(rows=st.lists(st.tuples(ITEMS, ITEMS), min_size=1), k=st.integers(1, 5))
def test_map_at_k_equals_its_definition(rows, k):
    def precision(true, said):
        ranks = [at for at, item in enumerate(said[:k]) if item in true and item not in said[:at]]
        total = sum((found + 1) / (at + 1) for found, at in enumerate(ranks))
        return total / min(len(set(true)), k) if true else not said

    truth, predicted = map(as_lists, zip(*rows, strict=True))
    expected = np.mean([precision(*row) for row in rows])
    assert METRICS[f"map@{k}"].score(truth, predicted) == pytest.approx(expected)


def test_map_at_k_ranks_a_models_probabilities():
    shares = np.tile([0.2, 0.5, 0.3], (3, 1))
    assert METRICS["map@2"].score(np.arange(3), shares) == (0 + 1 + 1 / 2) / 3


def test_the_order_of_classes_is_never_guessed():
    assert ordered_classes("f1", ["1", "2"]) == ("2", "1")
    assert ordered_classes("f1:fraud", ["fraud", "legit"]) == ("legit", "fraud")
    assert ordered_classes("quadratic_kappa", ["1", "10", "2"]) == ("1", "2", "10")
    assert ordered_classes("quadratic_kappa", ["low", "high"], listed=True) == ("low", "high")
    for name, classes, said in [
        ("f1", ["fraud", "legit"], "write f1:fraud or f1:legit"),
        ("average_precision:Spam", ["ham", "spam"], "average_precision:spam"),
        ("f1", ["0", "1", "2"], "there are 3; use f1_macro"),
        ("quadratic_kappa", ["high", "low"], "needs the order"),
    ]:
        with pytest.raises(InputError, match=said):
            ordered_classes(name, classes)


@pytest.mark.parametrize("name", ["auc", "map@0", "map@k", "rmse:1"])
def test_an_unknown_name_lists_the_metrics(name):
    with pytest.raises(InputError, match=", ".join(METRICS)):
        require_metric(name)


def test_rounding_probabilities_up_gains_nothing():
    assert METRICS["log_loss"].score(np.array([0]), np.full((1, 2), 0.505)) == np.log(2)


def test_r2_survives_large_values():
    truth = 1e12 + np.arange(10.0)
    assert METRICS["r2"].score(truth, truth + 1) == pytest.approx(1 - 1 / 8.25)


def test_a_class_in_neither_truth_nor_predictions_is_null_with_a_reason():
    truth, predicted = np.array([0, 0, 2, 2]), np.array([0, 2, 2, 2])
    scores = [as_json(score) for score in class_scores(truth, predicted, "abc")]
    a, b, _ = json.loads(json.dumps(scores, allow_nan=False))
    assert (a["precision"], a["recall"], a["rows"]) == (1, 0.5, 2)
    assert (b["f1"], b["reason"]) == (None, "not in the truth or the predictions")
    assert METRICS["f1_macro"].score(truth, predicted) == pytest.approx((2 / 3 + 4 / 5) / 2)


def test_points_are_linear_and_clipped_in_either_direction():
    assert [Points(0.4, 0.85).award(score) for score in (0.1, 0.741, 0.9)] == [0, 75.8, 100]
    assert [Points(60, 5).award(score) for score in (70, 10.5, 1)] == [0, 90, 100]


def test_copies_within_a_group_do_not_narrow_the_interval():
    truth, predicted = np.zeros(1000, int), np.repeat(np.arange(100) % 2, 10)

    def width(groups):
        low, high = interval(draw_scores(METRICS["accuracy"], truth, [predicted], groups, 0)[0])
        return high - low

    # 2 * 1.96 standard errors of a share of one half, for 100 and for 1,000 independent units.
    assert width(np.arange(1000) // 10) == pytest.approx(0.196, rel=0.1)
    assert width(np.arange(1000)) == pytest.approx(0.062, rel=0.1)
