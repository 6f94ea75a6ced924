import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import splitgate

ANSWERS = {"id": list("1234"), "y": list("aabb")}
SUBTASKS = """
subtasks:
  - name: north
    weight: 3
    column: sky
    rows: {region: north}
    metric: {name: accuracy, points: {zero_at: 0, full_at: 1}}
  - {name: rain, column: mm, metric: {name: mae, points: {zero_at: 4, full_at: 0}}}
"""


@pytest.fixture
def score(write):
    def score(file, answers=ANSWERS, **options):
        return splitgate.score_submission(
            write("file.csv", file), answers=write("answers.csv", answers), **options
        )

    return score


def test_the_answers_in_reverse_order_are_perfect(write, ask):
    file = write("file.csv", {"y": list("bbaa"), "id": list("4321")})
    flags = ("--answers", write("a.csv", ANSWERS), "--metric", "f1_macro", "--points", "-1:1")
    result = ask("submission", "score", file, *flags)
    assert (result["exit"], result["score"], result["points"]) == (0, 1, 100)
    assert (result["warnings"], [c["f1"] for c in result["classes"]]) == ([], [1, 1])


def test_an_undeclared_class_is_rejected_and_a_declared_one_counts(score):
    file = ANSWERS | {"y": list("aabc")}
    result = score(file, metric="f1_macro")
    assert (result.score, result.problems[0].code) == (None, "invalid_classes")
    result = score(file, metric="f1_macro", classes="a,b,c,d")
    assert (result.score, result.classes[3].f1) == (pytest.approx(5 / 9), None)


def test_points_fall_as_an_error_grows(score):
    answers = {"id": [1, 2], "y": [0, 100]}
    for miss, points in ((1, 100), (10.5, 90), (17, 78.2), (61, 0)):
        result = score(
            {"id": [2, 1], "y": [100 + miss, miss]}, answers, metric="rmse", points=(60, 5)
        )
        assert (result.score, result.points) == (miss, points)


def test_rmsle_refuses_a_number_that_has_no_logarithm(score):
    result = score({"id": [1, 2], "y": [-1, 3]}, {"id": [1, 2], "y": [0, 1]}, metric="rmsle")
    assert "above -1" in result.problems[0].fix


def test_probability_columns_are_found_by_class_in_any_order(score):
    random = np.random.default_rng(0)
    shares, truth = random.dirichlet([1, 1, 1], 30), list("abc" * 10)
    file = {"c": shares[:, 2], "id": range(30), "a": shares[:, 0], "b": shares[:, 1]}
    for name, expected in (
        ("log_loss", metrics.log_loss(truth, shares)),
        ("roc_auc", metrics.roc_auc_score(truth, shares, multi_class="ovr")),
    ):
        result = score(file, {"id": range(30), "y": truth}, metric=name)
        assert result.score == pytest.approx(expected)


@pytest.mark.parametrize(("column", "area"), [("y", 1), ("p", 1), ("b", 1), ("a", 0)])
def test_a_lone_probability_is_of_the_class_it_names_or_the_last(score, column, area):
    result = score({"id": list("1234"), column: [1e-30, 0, 1e-20, 0.5]}, metric="roc_auc")
    assert result.score == area
    assert bool(result.notes) == (column in "yp")


@pytest.mark.parametrize(
    ("column", "meant", "other"), [("y", "+1", "-1"), ("y", "10", "2"), ("No", "no", "yes")]
)
def test_a_lone_probability_follows_the_value_and_not_the_spelling(score, column, meant, other):
    answers = {"id": [1, 2], "y": [meant, other]}
    assert score({"id": [1, 2], column: [0.9, 0.1]}, answers, metric="roc_auc").score == 1


def test_a_file_cannot_make_the_usage_its_label(score):
    usage = {"id": ANSWERS["id"], "usage": ["public", "private"] * 2}
    assert score(usage, ANSWERS | usage, metric="accuracy").problems[0].code == "columns"


def test_usage_is_read_in_any_letter_case(score):
    answers = ANSWERS | {"Usage": ["Public", "PRIVATE", "public ", "private"]}
    result = score(ANSWERS | {"y": list("aaba")}, answers, metric="accuracy")
    assert (result.score, result.public, result.private) == (0.75, 1, 0.5)


def test_subtasks_give_partial_points(score, write):
    answers = {"id": range(4), "region": ["north", "south"] * 2, "sky": list("aabb"), "mm": [0] * 4}
    file = {"id": range(4), "sky": list("abaa"), "mm": [1] * 4}
    result = score(file, answers, rules=write("rules.yaml", SUBTASKS))
    assert [(s.name, s.rows, s.points) for s in result.subtasks] == [
        ("north", 2, 50),
        ("rain", 4, 75),
    ]
    assert (result.score, result.points) == (56.25, 56.2)


def test_subtasks_may_ask_for_a_class_and_its_probabilities(score, write):
    points = {"zero_at": 0, "full_at": 1}
    subtasks = [
        {"name": n, "metric": {"name": n, "points": points}} for n in ("accuracy", "roc_auc")
    ]
    file = ANSWERS | {"y": list("aaaa"), "a": [0.9, 0.8, 0.7, 0.6], "b": [0.1, 0.2, 0.3, 0.4]}
    result = score(file, rules=write("rules.json", {"subtasks": subtasks}))
    assert [subtask.points for subtask in result.subtasks] == [50, 100]


def test_subtasks_may_want_different_things_in_one_column(score, write):
    parts = [("1", "accuracy", 0, 1), ("2", "mae", 2, 0)]
    subtasks = [
        {
            "name": n,
            "rows": {"part": n},
            "metric": {"name": m, "points": {"zero_at": z, "full_at": f}},
        }
        for n, m, z, f in parts
    ]
    rules = write("rules.json", {"subtasks": subtasks})
    answers = {"id": range(4), "part": [1, 1, 2, 2], "y": ["a", "b", 5, 7]}
    assert score({"id": range(4), "y": ["a", "b", 6, 6]}, answers, rules=rules).points == 75
    wrong = score({"id": range(4), "y": ["a", 5, "b", 6]}, answers, rules=rules).problems
    assert [(p.code, p.examples) for p in wrong] == [
        ("invalid_classes", ("1",)),
        ("not_numeric", ("2",)),
    ]


@pytest.mark.parametrize(
    ("answers", "options", "cause"),
    [
        (ANSWERS, {}, "metric: give one"),
        (ANSWERS, {"metric": "f2"}, "did you mean"),
        (ANSWERS, {"metric": "rmse"}, "4 row.* first row 0; give each a finite number"),
        (ANSWERS, {"metric": "accuracy", "points": (1, 0)}, "full_at must be above"),
        (ANSWERS, {"metric": "accuracy", "classes": "a"}, "first row 2; give each one of the"),
        (ANSWERS | {"y": list("aaaa")}, {"metric": "roc_auc", "classes": "a,b"}, "one class"),
        (ANSWERS | {"y": list("aaaa")}, {"metric": "log_loss"}, "need two classes"),
        (ANSWERS | {"y": ["a", "", "b", "b"]}, {"metric": "accuracy"}, "first row 1"),
        (ANSWERS | {"id": list("1134")}, {"metric": "accuracy"}, "each id once"),
        (ANSWERS | {"usage": ["public", "x"] * 2}, {"metric": "accuracy"}, "usage of row 1"),
        ({"id": [1], "u": [1], "v": [1]}, {"metric": "mae"}, "--label"),
        (ANSWERS, {"rules": {"format_version": 2}}, "upgrade splitgate"),
        (ANSWERS, {"rules": {"metrics": "r2"}}, "rules.json: metrics: unknown key"),
        (ANSWERS, {"rules": {"subtasks": [{"name": "a", "metric": "r2"}]}}, "needs `points`"),
    ],
)
def test_a_fault_in_the_task_is_not_blamed_on_the_file(score, write, answers, options, cause):
    if "rules" in options:
        options = {"rules": write("rules.json", options["rules"])}
    with pytest.raises(splitgate.InputError, match=cause):
        score(ANSWERS, answers, **options)


@pytest.mark.parametrize("metric", ["f1_macro", "roc_auc", "rmse"])
def test_shuffled_rows_draw_a_warning_and_a_weak_model_does_not(score, metric):
    random = np.random.default_rng(1)
    truth = random.integers(2, size=400)
    weak = np.where(random.random(400) < 0.62, truth, 1 - truth)

    def warnings(predicted):
        answers = {"id": range(400), "y": truth}
        return " ".join(score(answers | {"y": predicted}, answers, metric=metric).warnings)

    assert warnings(weak) == ""
    assert all("misaligned" in warnings(random.permutation(weak)) for _ in range(5))
    assert warnings(0 * weak) == "every row has the same prediction"


@pytest.mark.parametrize("metric", ["f1_macro", "log_loss"])
def test_a_file_unlike_the_chosen_candidate_draws_a_warning(tickets_release, tickets, ask, metric):
    release = tickets_release(test=tickets(100, 60), metric=metric)
    sample = release / "submission.csv"
    ours = pd.read_csv(sample)

    def warnings(frame):
        frame.to_csv("file.csv", index=False)
        result = ask("submission", "check", "file.csv", "--sample", sample, "--release", release)
        assert result["exit"] == 0
        return " ".join(result["warnings"])

    shuffled = ours.sample(frac=1, random_state=0)
    assert warnings(shuffled) == ""
    assert "no better than chance" in warnings(shuffled.assign(id=ours["id"].to_numpy()))
