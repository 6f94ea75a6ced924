"""Folds keep groups whole and classes in proportion, and a row keeps its fold."""

import random
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import accuracy_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import splitgate
from splitgate import BlockedError, InputError, SplitgateError

COLUMNS = {"id": "id", "key": ["text"], "group": ["customer"]}
BRIDGE = "bridge: it would tie two folds together"


def table(numbers, per_customer=3):
    return pd.DataFrame(
        {
            "id": f"t{n}",
            "text": f"w{n % 3} x{n % 7} number {n}",
            "customer": f"c{n // per_customer}",
            "label": "aabbbc"[n % 6],
        }
        for n in numbers
    )


def folds_in(folder):
    return pd.read_parquet(Path(folder, "train")).set_index("id")["fold"]


@pytest.fixture
def folded(publish):
    """Release these rows as train, beside a test that shares nothing with them."""

    def folded(*frames, folds=3, **keys):
        train, test = pd.concat(frames).to_dict("list"), table(range(9000, 9009)).to_dict("list")
        keys = {"columns": COLUMNS, "split": {"holdout": 0, "folds": folds}} | keys
        return publish(train=train, test=test, **keys)

    return folded


def test_split_makes_even_folds_of_whole_groups_in_any_row_order(cli):
    pool = table(range(300), per_customer=2)
    pool.loc[200:239, "text"] = pool["text"][:40].str.upper().to_numpy()
    pool.to_csv("pool.csv", index=False)
    flags = ["--test", 0.2, "--key", "text", "--label", "label", "--group", "customer"]
    ran = cli("split", "pool.csv", "--out", "a", "--folds", 4, *flags)
    assert (ran.code, "folds of train: 60, 60, 60, 60 rows" in ran.out) == (0, True)
    train = pd.read_parquet("a/train")
    for tie in (train["customer"], train["text"].str.lower()):
        assert train.groupby(tie)["fold"].nunique().max() == 1
    shares = pd.crosstab(train["fold"], train["label"])
    assert list(shares.index) == [0, 1, 2, 3]
    assert (shares.max() - shares.min()).max() <= 2
    assert "fold" not in pd.read_parquet("a/test")
    assert (cli("verify", "a").code, cli("audit", "a", "--label", "label").code) == (0, 0)

    pool.sample(frac=1, random_state=0).to_csv("pool.csv", index=False)
    cli("split", "pool.csv", "--out", "b", "--folds", 4, *flags)
    assert folds_in("a").to_dict() == folds_in("b").to_dict()
    cli("split", "pool.csv", "--out", "c", *flags)
    assert pd.read_parquet("c/train").equals(pd.read_parquet("b/train").drop(columns="fold"))


def test_a_regressions_folds_share_its_quantiles():
    pool = table(range(250)).assign(label=np.arange(250) ** 2 / 7)
    splitgate.split(pool, "out", test=50, folds=4, key="text", label="label")
    train = pd.read_parquet("out/train")
    assert {*pd.crosstab(train["fold"], pd.qcut(train["label"], 10)).to_numpy().ravel()} == {5}


@pytest.mark.parametrize(
    ("pool", "folds", "error", "message"),
    [
        (table(range(30)), 1, InputError, "folds: 1 is not a whole number from 2 to 100"),
        (table(range(30)).assign(fold=1), 2, InputError, "pool: has a column named 'fold'"),
        (table(range(30)), 9, BlockedError, r"8 group\(s\), too few for 9 folds"),
    ],
)
def test_folds_that_cannot_be_made_are_refused(pool, folds, error, message):
    with pytest.raises(error, match=message):
        splitgate.split(pool, "out", test=6, folds=folds, key="text", group="customer")
    assert not Path("out").exists()


def test_folds_that_tear_a_group_are_never_written(monkeypatch):
    def in_turn(groups, *_):
        return np.arange(len(groups.rows)) % 2, []

    monkeypatch.setattr("splitgate.api.split.assign_folds", in_turn)
    with pytest.raises(SplitgateError, match=r"8 group\(s\) are in more than one fold"):
        splitgate.split(table(range(30)), "out", test=6, folds=2, key="text", group="customer")


def test_rows_keep_their_fold_as_others_come_go_and_return(folded):
    chance, known, customers = random.Random(0), {}, {}
    for week in range(5):
        rows = table(chance.sample(range(90 + 40 * week), 70 + 25 * week))
        result = folded(rows)
        folds = folds_in(result.path)
        assert len(folds) == len(rows)
        for row in rows.itertuples():
            assert known.setdefault(row.id, folds[row.id]) == folds[row.id]
            assert customers.setdefault(row.customer, folds[row.id]) == folds[row.id]
        assert np.ptp(result.stages["holdout"]["fold_rows"]) <= 3
    assert splitgate.verify(result.path).ok
    assert folded(rows).status == "unchanged"


def test_an_edited_row_keeps_its_fold_by_its_id(folded):
    rows, columns = table(range(30)), {"id": "id", "key": ["text"]}
    before = folds_in(folded(rows, columns=columns).path)
    assert folds_in(folded(rows.assign(text=rows["text"] + "z"), columns=columns).path).equals(
        before
    )


def test_only_the_row_that_bridges_two_folds_is_set_aside(folded):
    rows = table(range(90))
    before = folds_in(folded(rows).path)
    ours, theirs = (rows.set_index("id").loc[before.index[before == n][0]] for n in (0, 1))
    new = table(range(500, 503)).assign(customer=ours["customer"])
    new.loc[0, "text"] = theirs["text"]
    result = folded(rows, new)
    aside = pd.read_parquet(result.path / "quarantine")
    assert aside[["id", "reason"]].to_numpy().tolist() == [["t500", BRIDGE]]
    assert folds_in(result.path).to_dict() == before.to_dict() | {"t501": 0, "t502": 0}
    assert folded(rows, new, policy={"max_set_aside": 0}).status == "blocked"


def test_a_chain_of_new_rows_is_cut_where_two_folds_meet(folded):
    def words(*starts):
        texts = [" ".join(f"w{n}" for n in range(start, start + 10)) for start in starts]
        return table(starts, per_customer=1).assign(text=texts)

    keys = {"policy": {"near": 0.8, "max_set_aside": 0.5}, "folds": 2}
    before = folds_in(folded(words(0, 4), **keys).path)
    after = folds_in(folded(words(0, 1, 2, 3, 4), **keys).path)
    assert before["t0"] != before["t4"]
    assert after.to_dict() == before.to_dict() | {"t1": before["t0"], "t3": before["t4"]}


def test_another_number_or_a_new_group_column_draws_the_folds_again(folded):
    rows = table(range(60))
    folded(rows, columns={"id": "id", "key": ["text"]})
    grouped, more = folded(rows), folded(rows, folds=4)
    assert (
        "the folds of v1 were not grouped by 'customer', so they were drawn again" in grouped.notes
    )
    assert "v2 had 3 folds, so they were drawn again" in more.notes
    assert [r.stages["holdout"]["fold_rows"] for r in (grouped, more)] == [[21, 21, 18], [15] * 4]
    later = folded(table(range(63)), folds=4)
    assert later.stages["holdout"]["folds_since"] == 3
    assert folds_in(later.path)[rows["id"]].equals(folds_in(more.path))


def test_old_splits_are_needed_only_for_a_row_that_returns(folded):
    first = folded(table(range(60)))
    folded(table(range(6, 60)))
    shutil.rmtree(first.path / "train")
    assert folded(table(range(6, 70))).version == 3
    with pytest.raises(InputError, match=r"v1: is damaged.*the folds that rows have been in"):
        folded(table(range(70)))


def test_candidates_are_chosen_by_cross_validation(folded, cli, datasets):
    steps = ["sklearn.feature_extraction.text.CountVectorizer", "sklearn.naive_bayes.MultinomialNB"]
    result = folded(
        table(range(120)),
        columns=COLUMNS | {"label": "label"},
        metric="accuracy",
        candidates={"words": steps, "guess": "sklearn.dummy.DummyClassifier"},
    )
    train = pd.read_parquet(result.path / "train")
    model, cv = make_pipeline(CountVectorizer(), MultinomialNB()), PredefinedSplit(train["fold"])
    expected = accuracy_score(
        train["label"], cross_val_predict(model, train["text"], train["label"], cv=cv)
    )
    words = next(score for score in result.candidates if score.name == "words")
    assert words.score == pytest.approx(expected)
    assert words.interval[0] < words.score < words.interval[1]
    assert list(result.splits) == ["train", "test"]
    assert "95% interval" in result.lead
    for text in (
        *((result.path / n).read_text() for n in ("README.md", "report.html")),
        cli("release", "--no-prefect").out,
    ):
        assert "on 3 folds of train" in text
        assert result.lead.splitlines()[0] in text

    file = result.path / "model.skops"
    saved = skops.io.load(file, trusted=skops.io.get_untrusted_types(file=file))
    assert len(saved.predict(pd.read_parquet(result.path / "test"))) == 9
    assert "fold" not in {check.column for check in result.checks}
    splitgate.pack(result.path, "task")
    assert "fold" not in pd.read_csv("task/public/train.csv")
    assert datasets.load_dataset(str(result.path))["train"]["fold"][:] == list(train["fold"])


def test_with_a_holdout_the_holdout_chooses(publish):
    pool, columns = table(range(150)).to_dict("list"), COLUMNS | {"label": "label"}
    first = publish(pool=pool, columns=columns, split={"folds": 3})
    assert first.stages["scoring"]["holdout_rows"] == first.splits["holdout"].rows
    second = publish(pool=table(range(200)).to_dict("list"), columns=columns, split={"folds": 3})
    before = folds_in(first.path)
    assert folds_in(second.path)[before.index].equals(before)


def test_a_release_with_no_test_cross_validates_its_default_candidates(write):
    table(range(60)).to_csv("train.csv", index=False)
    spec = {
        "data": {"train": "train.csv"},
        "columns": {"key": ["text"], "label": "label"},
        "benchmarks": {"quiz": write("quiz.csv", {"question": ["how tall is the tallest oak"]})},
        "split": {"holdout": 0, "folds": 2},
        "metric": "log_loss",
    }
    result = splitgate.release(write("splitgate.yaml", spec), prefect=False)
    assert (list(result.splits), result.stages["scoring"]["failed"]) == (["train"], 0)
    assert 'read_parquet("train")' in (result.path / "README.md").read_text()
