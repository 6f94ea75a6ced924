"""Each usual kind of task gets one verdict and one score from check, score and a board."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

import splitgate

ROWS = 60
RANDOM = np.random.default_rng(0)
USAGE = np.array(["Public", "Private", "Ignored"] * (ROWS // 3))
NAMES = ["rude", "spam", "off topic"]
TAGS, SHARES = RANDOM.random((ROWS, 3)) < 0.4, RANDOM.random((ROWS, 3)).round(3)
SUMMED = SHARES / SHARES.sum(axis=1, keepdims=True)
CODES, GUESSES = RANDOM.integers(3, size=(2, ROWS))
AMOUNTS = 1 + 100 * RANDOM.random((2, ROWS, 3))
WORDS, GRADES = np.array(["haze", "road", "water"]), np.array(["low", "mid", "high"])


def table(values, names=NAMES):
    values = np.asarray(values)
    cells = pd.DataFrame(values, columns=names if values.ndim == 2 else ["y"])
    return pd.concat([pd.DataFrame({"id": range(len(values))}), cells], axis=1)


def spaced(marks, words=WORDS):
    return [" ".join(words[row]) for row in marks]


def by(function, truth, predicted, **options):
    return lambda rows: function(truth[rows], predicted[rows], **options)


FILLED = SHARES * 0 + 0.5
# The answers, the file, the sample, the flags, and the right score of some rows.
KINDS = {
    "tag scores": (
        TAGS * 1, SHARES, FILLED, {"metric": "mean_column_auc"},
        by(metrics.roc_auc_score, TAGS, SHARES),
    ),
    "tag scores as true and false": (
        TAGS, SHARES, FILLED, {"metric": "average_precision"},
        by(metrics.average_precision_score, TAGS, SHARES),
    ),
    "tags as 0 and 1": (
        TAGS * 1, (SHARES > 0.5) * 1, TAGS * 0, {"metric": "f1_weighted"},
        by(metrics.f1_score, TAGS, SHARES > 0.5, average="weighted"),
    ),
    "lists of words": (
        spaced(TAGS), spaced(SHARES > 0.5), ["haze road"] * ROWS,
        {"metric": "f1_macro", "lists": True},
        by(metrics.f1_score, TAGS, SHARES > 0.5, average="macro"),
    ),
    "lists of numbers": (
        spaced(TAGS, np.array(list("789"))), spaced(SHARES > 0.5, np.array(list("789"))),
        [""] * ROWS, {"metric": "f1_micro"},
        by(metrics.f1_score, TAGS, SHARES > 0.5, average="micro"),
    ),
    "ranked lists": (
        WORDS[CODES], ["unsold water road haze"] * ROWS, ["haze road"] * ROWS, {"metric": "map@3"},
        lambda rows: np.array([0, 1 / 3, 1 / 2])[CODES[rows]].mean(),
    ),
    "targets": (
        *AMOUNTS, FILLED, {"metric": "rmsle"}, by(metrics.root_mean_squared_log_error, *AMOUNTS),
    ),
    "one-hot and probabilities": (
        np.eye(3, dtype=int)[CODES], SUMMED, np.eye(3)[CODES * 0], {"metric": "log_loss"},
        by(metrics.log_loss, CODES, SUMMED),
    ),
    "one-hot and classes": (
        np.eye(3)[CODES], np.array(NAMES)[GUESSES], ["spam"] * ROWS, {"metric": "mcc"},
        by(metrics.matthews_corrcoef, CODES, GUESSES),
    ),
    "grades": (
        GRADES[CODES], GRADES[GUESSES], ["low"] * ROWS,
        {"metric": "quadratic_kappa", "classes": "low,mid,high"},
        by(metrics.cohen_kappa_score, CODES, GUESSES, weights="quadratic"),
    ),
    "a positive class that sorts first": (
        np.where(TAGS[:, 0], "fraud", "legit"), SHARES[:, 0], FILLED[:, 0],
        {"metric": "average_precision:fraud"},
        by(metrics.average_precision_score, TAGS[:, 0], SHARES[:, 0]),
    ),
}  # fmt: skip


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_gets_scikit_learns_score_everywhere(kind):
    *values, flags, right = KINDS[kind]
    answers, file, sample = map(table, values)
    answers = answers.astype(object).assign(Usage=USAGE)
    answers.loc[USAGE == "Ignored", answers.columns[1:-1]] = None
    answers.to_csv("answers.csv", index=False)
    sample.to_csv("sample.csv", index=False)
    file[::-1].to_csv("file.csv.zip", index=False)
    expected = pytest.approx([right(USAGE == "Public"), right(USAGE == "Private")])

    for given in (None, "sample.csv"):
        result = splitgate.score_submission(
            "file.csv.zip", answers="answers.csv", sample=given, **flags
        )
        assert [result.public, result.private] == expected
        assert result.score == pytest.approx(right(USAGE != "Ignored"))
    lists = flags.get("lists", False)
    assert splitgate.check_submission("file.csv.zip", sample="sample.csv", lists=lists).valid
    board = splitgate.Board.create(
        "board", answers="answers.csv", sample="sample.csv", limit=2, **flags
    )
    assert board.submit("file.csv.zip", team="owls").status == "scored"
    assert board.submit("sample.csv", team="larks").status == "scored"
    assert board.shakeup(draws=20).wins
    (row,) = (row for row in board.reveal().ranking if row.team == "owls")
    assert [row.public, row.private] == expected


@pytest.fixture
def codes(write):
    def codes(file, sample, **flags):
        file, sample = write("file.csv", file), write("sample.csv", sample)
        assert splitgate.check_submission(sample, sample=sample, **flags).valid
        return [p.code for p in splitgate.check_submission(file, sample=sample, **flags).problems]

    return codes


def test_probabilities_add_up_only_if_the_samples_do(codes):
    free, summed = "id,a,b,c\n1,.5,.5,.5\n", "id,a,b,c\n1,.3333,.3333,.3333\n"
    assert codes("id,a,b,c\n1,.9,.9,.1\n", free, probability=True) == []
    assert codes("id,a,b,c\n1,1.7,.9,.1\n", free, probability=True) == ["not_probability"]
    assert codes("id,a,b,c\n1,.9,.9,.1\n", summed, probability=True) == ["not_probability"]


def test_a_board_remembers_that_its_samples_rows_do_not_add_up(write):
    answers = write("a.csv", "id,y,usage\n1,a,public\n2,b,private\n")
    sample = write("s.csv", "id,a,b\n1,0,0\n2,0,0\n")
    board = splitgate.Board.create("b", answers=answers, sample=sample, metric="log_loss", limit=1)
    assert board.submit(sample).public == pytest.approx(np.log(2))


@pytest.mark.parametrize(
    ("row", "valid"),
    [
        (".16,.16,.16,.16,.17,.17", True),
        (".17,.17,.17,.17,.17,.17", True),
        (".16,.16,.16,.16,.16,.16", False),
        (".1601,.16,.16,.16,.17,.17", False),
        (".52,.5,0,0,0,0", False),
    ],
)
def test_a_sum_may_be_off_by_what_its_rounding_explains(codes, row, valid):
    head = "id,a,b,c,d,e,f\n1,"
    assert (codes(head + row, head + "1,0,0,0,0,0", probability=True) == []) == valid


@pytest.mark.parametrize("flags", [{}, {"numeric": True}, {"classes": "1,2,3,4"}, {"lists": True}])
@pytest.mark.parametrize(
    ("cell", "expected"),
    [("4 2", []), ("4", []), ("", []), *((c, ["not_list"]) for c in ('"[4, 2]"', "[4 2]", "4;2"))],
)
def test_the_sample_shows_that_cells_are_lists(codes, flags, cell, expected):
    assert codes(f"id,y\n1,{cell}\n2,1\n", "id,y\n1,1 3\n2,\n", **flags) == expected


def test_what_the_sample_does_not_show_is_not_assumed(codes):
    assert codes("id,y\n1,\n", "id,y\n1,1 3\n") == ["empty_cells"]
    assert codes('id,y\n1,"Yes, twice"\n', "id,y\n1,some answer\n") == []
    assert codes("id,y\n1,\"['a', 'b']\"\n", "id,y\n1,a b\n") == ["not_list"]
    assert codes("id,y\n1,b a\n", "id,y\n1,a b\n", classes="a b,a,b") == ["invalid_classes"]
    assert codes("id,y\n1,a c\n", "id,y\n1,a b\n", classes="a,b") == ["invalid_classes"]
    assert codes("id,y\n1,1 x\n", "id,y\n1,1 2\n", numeric=True) == ["not_numeric"]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ('"223,500"', "a mark between thousands"),
        ('"1,223,500.5"', "a mark between thousands"),
        ("223,500", "no mark between thousands"),
        ('"0,500"', "write a decimal point"),
        ('"223,5"', "write a decimal point"),
    ],
)
def test_a_comma_in_a_number_is_named_for_what_it_is(write, cell, cause):
    file, sample = write("f.csv", f"id,price\n1,{cell}\n"), write("s.csv", "id,price\n1,0\n")
    (problem,) = splitgate.check_submission(file, sample=sample, numeric=True).problems
    assert cause in problem.fix


@pytest.mark.parametrize(
    ("answers", "file", "metric", "cause"),
    [
        ("id,a,b\n1,1,1\n2,0,1\n", "id,a,b\n1,1,1\n2,0,1\n", "mcc", "for one class a row"),
        ("id,a,b\n1,1,1\n2,0,2\n3,0,0\n", "id,a,b\n1,1,1\n", "roc_auc", "give each a 0 or a 1"),
        ("id,x,y\n1,5,1\n2,6,2\n", "id,x,y\n1,5,3\n2,6,3\n", "rmse", "may be a feature"),
        ('id,y\n1,"[1, 2]"\n', "id,y\n1,1\n", "map@2", "no brackets"),
        ("id,y\n1,a b\n2,\n", "id,y\n1,a\n", "f1_micro", "give --lists"),
        ("id,y,usage\n1,a,ignored\n", "id,y\n1,a\n", "accuracy", "there is no row"),
    ],
)
def test_answers_that_cannot_be_meant_so_are_refused(write, answers, file, metric, cause):
    with pytest.raises(splitgate.InputError, match=cause):
        splitgate.score_submission(
            write("f.csv", file), answers=write("a.csv", answers), metric=metric
        )


def test_no_column_of_the_sample_goes_unscored(write):
    file, answers = write("f.csv", "id,a,b,c\n1,1,2,3\n"), write("a.csv", "id,a,b,C2\n1,4,5,6\n")
    with pytest.raises(splitgate.InputError, match="there is no column 'c'"):
        splitgate.score_submission(file, answers=answers, sample=file, metric="mse")


def test_an_item_that_no_answer_has_counts_against_the_file(write):
    truth, said = [["a", "b"], ["b"]], [["a", "z"], ["b", "b", "y"]]
    answers, file = (table(list(map(" ".join, rows))) for rows in (truth, said))
    file.to_csv("file.csv", index=False)
    marks = MultiLabelBinarizer().fit(truth + said).transform
    result = splitgate.score_submission("file.csv", answers=answers, metric="f1_micro", lists=True)
    assert result.score == pytest.approx(
        metrics.f1_score(marks(truth), marks(said), average="micro")
    )


@pytest.fixture
def splits():
    random = np.random.default_rng(1)
    rows = pd.DataFrame(random.random((300, 4)).round(6), columns=["x", "z", "u", "v"])
    rows["y"] = np.where(rows.x + random.random(300) > 1, "yes", "no")
    rows["tags"] = spaced(marks := random.random((300, 3)) < 0.5)
    rows[WORDS] = marks * 1
    rows.rename_axis("id").to_csv("rows.csv")
    splitgate.split("rows.csv", test=0.3, out="splits", key=["x", "z"], label="y", id="id")
    return rows


def packed(write, rules, **options):
    splitgate.pack("splits", "task", rules=write("rules.json", rules), seed=0, **options)
    files = {"sample": "task/public/sample_submission.csv", "rules": "task/public/rules.json"}
    return files, splitgate.Board.create("b", answers="task/private/answers.csv", limit=9, **files)


@pytest.mark.parametrize("column", ["y", "yes", "no"])
def test_one_column_will_do_for_two_classes_wherever_a_file_is_read(splits, write, column):
    files, board = packed(write, {"metric": "roc_auc"})
    test = pd.read_csv("task/public/test.csv")
    shares = 1 - test.x if column == "no" else test.x
    pd.DataFrame({"id": test.id, column: shares}).to_csv("file.csv", index=False)
    answers = pd.read_csv("task/private/answers.csv")
    public = answers.usage == "public"
    right = pytest.approx(metrics.roc_auc_score(answers.y[public] == "yes", test.x[public]))
    assert splitgate.check_submission("file.csv", **files).valid
    assert board.submit("file.csv").public == right
    assert splitgate.score_submission("file.csv", answers=answers, metric="roc_auc").public == right


@pytest.mark.parametrize(
    "rules",
    [
        {"labels": ["u", "v"], "metric": "mape"},
        {"labels": list(WORDS), "metric": "mean_column_auc"},
        {"labels": list(WORDS), "metric": "f1_micro"},
        {"label": "tags", "lists": True, "metric": "f1_macro"},
        {"label": "tags", "lists": True, "metric": "roc_auc"},
        {"label": "tags", "metric": "map@2"},
        {"metric": "f1"},
    ],
)
def test_a_pack_of_each_kind_hides_its_answers_and_takes_its_own_sample(splits, write, rules):
    files, board = packed(write, rules)
    hidden = rules.get("labels") or [rules.get("label", "y")]
    assert not set(hidden) & set(pd.read_csv("task/public/test.csv").columns)
    assert splitgate.check_submission(files["sample"], **files).valid
    assert board.submit(files["sample"]).status == "scored"
    rehearsal = splitgate.rehearse("task", ["cp", "sample_submission.csv", "submission.csv"])
    assert rehearsal.status == "scored"


@pytest.mark.parametrize("public", [None, 20])
def test_a_pack_takes_one_hot_answers_and_keeps_rows_ignored(splits, write, public):
    ids = pd.read_parquet("splits/test").id.astype(int)
    answers = pd.get_dummies(splits.y[ids]).rename_axis("id").reset_index()
    usage = np.resize(USAGE, len(ids))
    packed(write, {"metric": "accuracy"}, answers=answers.assign(Usage=usage), public=public)
    kept = pd.read_csv(Path("task/private/answers.csv"))
    assert list(kept.y) == list(splits.y[ids])
    assert list(kept.usage == "ignored") == list(usage == "Ignored")
    assert (kept.usage == "public").sum() == (public or (usage == "Public").sum())


@pytest.mark.parametrize("metric", ["f1:no", "average_precision:no", "map@2"])
def test_a_release_and_its_pack_agree_on_the_score(splits, write, published, metric):
    spec = {
        "name": "rows",
        "data": {"pool": "rows.csv"},
        "split": {"test": 0.3},
        "columns": {"id": "id", "key": ["x", "z"], "label": "y"},
        "metric": metric,
        "candidates": {"linear": ["sklearn.linear_model.LogisticRegression"]},
    }
    release = published(write("splitgate.json", spec))
    splitgate.pack(release.path, "task")
    result = splitgate.score_submission(
        release.path / "submission.csv",
        answers="task/private/answers.csv",
        rules="task/public/rules.json",
    )
    assert result.score == pytest.approx(release.test_score.score)
