import runpy
import shutil
import sys

import pandas as pd
import pytest
from sklearn.datasets import make_regression


@pytest.fixture
def example(repository):
    def example(name):
        source = repository / "examples" / name
        shutil.copytree(source, ".", ignore=lambda *_: ["releases"], dirs_exist_ok=True)

    return example


def test_skies_from_its_release_to_the_reveal(example, published, ask):
    example("skies")
    release, solve = published("splitgate.yaml").path, runpy.run_path("solve.py")["solve"]
    assert ask("pack", release, "--out", "task", "--answers", "answers.csv")["public_rows"] == 120
    train, test = (pd.read_csv(f"task/public/{name}.csv") for name in ("train", "test"))
    models = ("linear", "neighbours", "quadratic")
    for model in models:
        solve(model, train, test).to_csv(f"{model}.csv", index=False)
    pd.read_csv("linear.csv").to_csv("indexed.csv")

    files = ("--answers", "task/private/answers.csv", "--sample", "sample.csv")
    ask("board", "create", "board", *files, "--metric", "f1_macro", "--limit", 4)
    told = [
        ask("board", "submit", "board", f"{name}.csv") for name in ("indexed", *models, "linear")
    ]
    assert [(t["status"], t["number"], t["exit"]) for t in told] == [
        ("rejected", 1, 1),
        *(("scored", number, 0) for number in (2, 3, 4)),
        ("limit_reached", None, 1),
    ]
    assert [round(t["public"], 3) for t in told[1:4]] == [0.613, 0.868, 0.779]
    assert not any(t["warnings"] for t in told)
    final = ask("board", "reveal", "board")["submissions"]
    assert [round(entry["private"], 3) for entry in final] == [0.603, 0.784, 0.854]
    wins = ask("board", "shakeup", "board", "--draws", 1000, "--seed", 0)["wins"]
    shares = {(win["a"], win["b"]): win["share"] for win in wins}
    assert shares[3, 4] == pytest.approx(0.28, abs=0.03)  # two standard errors of 1,000 draws

    rehearsed = ask("rehearse", "task", "--", sys.executable, "solve.py", "quadratic")
    assert round(rehearsed["score"], 3) == 0.741


def test_the_misaligned_skies_file_is_valid_and_draws_the_warning(example, ask, cli):
    example("skies")
    holdout, solve = pd.read_csv("holdout.csv"), runpy.run_path("solve.py")["solve"]
    predicted = solve("linear", pd.read_csv("train.csv"), holdout.sort_values("humedad"))
    predicted.to_csv("aligned.csv", index=False)
    predicted.assign(id=holdout["id"].to_numpy()).to_csv("misaligned.csv", index=False)
    flags = ("--answers", "holdout.csv", "--metric", "f1_macro")
    good, bad = (ask("submission", "score", f"{n}.csv", *flags) for n in ("aligned", "misaligned"))
    assert (round(good["score"], 3), good["warnings"]) == (0.576, [])
    assert (bad["valid"], bad["exit"], round(bad["score"], 3)) == (True, 0, 0.328)
    assert (
        "WARNING: f1_macro 0.328 cannot be"
        in cli("submission", "score", "misaligned.csv", *flags).err
    )


def test_the_regression_example_earns_about_90_points(example, published, ask):
    example("regression")
    rows = pd.concat(map(pd.read_csv, ("train.csv", "test.csv")))
    features, labels = make_regression(n_samples=500, n_features=4, noise=10.0, random_state=3)
    assert rows.filter(like="x").to_numpy() == pytest.approx(features, abs=1e-6)
    assert rows["y"].to_numpy() == pytest.approx(labels, abs=1e-6)
    result = published("splitgate.yaml")
    path = result.path
    sizes = [len(pd.read_parquet(path / name)) for name in ("train", "holdout", "test")]
    assert sizes == [300, 100, 100]
    linear, constant = result.candidates
    assert (linear.score, linear.points) == pytest.approx((10, 90), rel=0.05)
    assert (constant.baseline, constant.points) == (True, 0)
    file, flags = path / "submission.csv", ("--metric", "rmse", "--points", "60:5")
    scored = ask("submission", "score", file, "--answers", "test.csv", *flags, "--release", path)
    assert (scored["score"], scored["warnings"]) == (
        pytest.approx(result.test_score.score),
        [],
    )
