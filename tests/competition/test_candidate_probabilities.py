import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import splitgate
from splitgate.pipeline import scoring, submission

WORDS = "sklearn.feature_extraction.text.CountVectorizer"


def test_a_release_scores_and_submits_probabilities(published, spec_file, tickets):
    candidates = {
        "bayes": [WORDS, "sklearn.naive_bayes.MultinomialNB"],
        "svm": [WORDS, "sklearn.svm.LinearSVC"],
    }
    test = tickets(100, 20)
    test["label"][0] = "new"
    run = published(spec_file(test=test, metric="log_loss", candidates=candidates))
    bayes, baseline, svm = run.candidates
    assert bayes.score < baseline.score == pytest.approx(np.log(2))
    assert "no predict_proba" in svm.error
    written = pd.read_csv(run.path / "submission.csv")
    assert list(written) == ["id", "delivery", "refund"]
    expected = metrics.log_loss(test["label"], written.assign(new=0)[["delivery", "new", "refund"]])
    assert run.test_score.score == pytest.approx(expected)


@pytest.mark.parametrize("column", ["label", "delivery"])
def test_a_sample_may_ask_for_one_probability(published, spec_file, tickets, write, column):
    sample = write("sample.csv", {"id": tickets(100, 20)["id"], column: [0.5] * 20})
    run = published(spec_file(metric="roc_auc", candidates={}, submission={"sample": sample}))
    file = run.path / "submission.csv"
    assert (pd.read_csv(file)[column][0] > 0.5) == (column == "label")  # row 0 is a refund
    assert (
        splitgate.score_submission(file, answers="test.csv", metric="roc_auc", label="label").score
        == 1
    )


def test_roc_auc_is_not_made_up_for_one_class(published, spec_file, tickets):
    def refunds(start):
        return {name: cells[::2] for name, cells in tickets(start, 20).items()}

    assert "undefined" in published(spec_file(holdout=refunds(200), metric="roc_auc")).problems[0]
    run = published(spec_file(test=refunds(200), metric="roc_auc"))
    assert (run.test_score, "undefined" in run.notes[-1]) == (None, True)


def test_named_candidates_draw_the_train_sample_once(tickets_release, monkeypatch):
    uses, sample = [], scoring.sample_for
    for stage in (scoring, submission):
        monkeypatch.setattr(
            stage, "sample_for", lambda *given: uses.append(given[2]) or sample(*given)
        )
    tickets_release()
    assert uses == ["train", "holdout", "refit", "test"]


def test_the_impact_of_a_leak_is_measured_on_probabilities_too(published, spec_file, tickets):
    policy = {"repair": "drop-from-train"}
    run = published(spec_file(test=tickets(59, 20), metric="roc_auc", impact=True, policy=policy))
    scores = {(s.metric, s.subset): s.score for s in run.impact.scores}
    assert [scores["roc_auc", "clean"], scores["accuracy", "leaked"]] == [1, 1]
    assert scores["roc_auc", "leaked"] is None  # one row has one class
