import numpy as np
from sklearn.metrics import confusion_matrix

from splitgate.report.mistakes import count_mistakes


def test_the_confusion_matrix_is_scikit_learns():
    truth, predicted = np.random.default_rng(0).integers(4, size=(2, 300))
    expected = confusion_matrix(truth, predicted).tolist()
    assert count_mistakes(truth, predicted, list("abcd")).counts == expected
    assert count_mistakes(truth, np.eye(4)[predicted], list("abcd")).counts == expected


def test_of_many_classes_the_confused_ones_are_kept():
    truth = np.repeat(np.arange(50), 10)
    found = count_mistakes(truth, np.where(truth == 49, 31, truth), list(map(str, range(50))))
    assert (found.classes[-2:], found.left_out) == (["31", "49"], 38)
    assert found.counts[-1][-2:] == [10, 0]


def test_residuals_count_every_row_and_give_no_label_away():
    truth = np.random.default_rng(0).normal(size=200) * 1234.5
    for predicted in (truth * 0.9, truth, np.zeros(200)):
        found = count_mistakes(truth, predicted, [])
        assert np.sum(found.counts) == 200
        assert not np.isin([*found.predicted_edges, *found.residual_edges], truth).any()
