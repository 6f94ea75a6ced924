"""Releases of tags: their candidates, submissions, reports, packs and erasures."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import skops.io
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

import splitgate
from splitgate.errors import InputError
from splitgate.scoring.scores import TRUSTED

TAGS = ["black ice", "fog", "rain"]
RELEASE = Path("releases/posts/v1")
BAYES = "[sklearn.feature_extraction.text.CountVectorizer, sklearn.naive_bayes.MultinomialNB]"
FOREST = (
    "[sklearn.feature_extraction.text.CountVectorizer, "
    "sklearn.ensemble.RandomForestClassifier: {n_estimators: 5}]"
)


def posts(rows=300):
    """A text names most of its tags, so that no score is perfect."""
    random = np.random.default_rng(0)
    tags = [[tag for tag in TAGS if random.random() < 0.3] for _ in range(rows)]
    named = (" ".join(tag for tag in own if random.random() < 0.8) for own in tags)
    texts = [f"report {n} of {words}" for n, words in enumerate(named)]
    return pd.DataFrame({"id": [f"p{n}" for n in range(rows)], "text": texts, "tags": tags})


def release(more="", data="{pool: pool.parquet}"):
    columns = "{key: [text], id: id, label: tags}"
    Path("spec.yaml").write_text(f"name: posts\ndata: {data}\ncolumns: {columns}\n{more}")
    splitgate.release("spec.yaml", prefect=False)
    return json.loads((RELEASE / "manifest.json").read_text())


def marks(lists):
    words = [[tag.replace(" ", "_") for tag in own] for own in lists]
    return MultiLabelBinarizer(classes=["black_ice", "fog", "rain"]).fit_transform(words)


def packed_score(**options):
    splitgate.pack(RELEASE, "task", seed=0, **options)
    answers = pd.read_csv("task/private/answers.csv", dtype=str).drop(columns="usage")
    answers.to_csv("all.csv", index=False)
    rules = "task/public/rules.json"
    return splitgate.score_submission(
        RELEASE / "submission.csv", answers="all.csv", rules=rules
    ).score


def test_the_default_candidates_predict_tags():
    posts().to_parquet("pool.parquet")
    manifest = release("metric: {name: f1_micro}")
    test = pd.read_parquet(RELEASE / "test")
    with (RELEASE / "submission.csv").open() as file:
        said = {row["id"]: row["tags"].split() for row in csv.DictReader(file)}
    predicted = marks(said[id] for id in test["id"])
    expected = metrics.f1_score(marks(test["tags"]), predicted, average="micro")
    assert 0.7 < expected < 1
    assert manifest["test_score"]["score"] == pytest.approx(expected)
    assert packed_score() == pytest.approx(expected)

    model = skops.io.load(RELEASE / "model.skops", trusted=list(TRUSTED))
    assert manifest["model"]["tags"] == TAGS
    assert (model.predict(test) == predicted).all()
    assert "<tr><td>black ice</td>" in (RELEASE / "report.html").read_text().split("Each tag")[1]


@pytest.mark.parametrize("candidate", [BAYES, FOREST], ids=["one label", "several"])
def test_each_tag_has_a_probability_of_its_own(candidate):
    posts().to_parquet("pool.parquet")
    split = "split: {holdout: 0, folds: 2}"
    manifest = release(f"metric: {{name: roc_auc}}\n{split}\ncandidates: {{mine: {candidate}}}")
    test = pd.read_parquet(RELEASE / "test")
    said = pd.read_csv(RELEASE / "submission.csv", index_col="id").loc[test["id"]]
    assert list(said) == ["black_ice", "fog", "rain"]
    expected = metrics.roc_auc_score(marks(test["tags"]), said)
    assert expected > 0.7
    assert manifest["test_score"]["score"] == pytest.approx(expected)
    assert packed_score() == pytest.approx(expected)


def test_withheld_answers_may_be_written_as_train_is():
    table = posts().assign(tags=lambda own: own["tags"].map(",".join))
    table[:200].to_csv("train.csv", index=False)
    table[200:].drop(columns="tags").to_csv("test.csv", index=False)
    table[200:].drop(columns="text").to_csv("answers.csv", index=False)
    data = '{train: train.csv, test: test.csv, label_separator: ","}'
    release(f"candidates: {{mine: {BAYES}}}", data)
    said = pd.read_csv(RELEASE / "submission.csv", na_filter=False)["tags"].str.split()
    expected = metrics.f1_score(marks(posts()["tags"][200:]), marks(said), average="macro")
    assert packed_score(answers="answers.csv") == pytest.approx(expected)


def test_a_metric_of_single_labels_is_refused():
    posts().to_parquet("pool.parquet")
    with pytest.raises(InputError, match="mcc scores one label a row"):
        release("metric: {name: mcc}")


def test_the_names_of_coded_tags_are_kept(datasets):
    table = posts().assign(tags=lambda own: [[*map(TAGS.index, tags)] for tags in own["tags"]])
    feature = datasets.Sequence(datasets.ClassLabel(names=TAGS))
    datasets.Dataset.from_pandas(table).cast_column("tags", feature).to_parquet("pool.parquet")
    assert list(release("split: {holdout: 0}")["splits"]["test"]["classes"]) == TAGS
    assert datasets.load_dataset(str(RELEASE))["test"].features["tags"].feature.names == TAGS


def test_an_erased_row_leaves_the_counts_of_its_tags():
    table = posts()
    table.at[0, "tags"] = ["fog", "of one person"]
    table.to_parquet("pool.parquet")
    release("split: {holdout: 0}")
    splitgate.erase("spec.yaml", id="p0", reason="asked")
    manifest = (RELEASE / "manifest.json").read_text()
    assert "of one person" not in manifest + (RELEASE / "report.html").read_text()
    kept = pq.read_table(RELEASE / "train").to_pandas()["tags"].explode().value_counts()
    assert json.loads(manifest)["splits"]["train"]["classes"] == kept.to_dict()
