import json
import shutil
from itertools import combinations

import pandas as pd
import pytest
from sklearn.metrics import f1_score

import splitgate

pytestmark = pytest.mark.usefixtures("prefect_client")


def test_banking77_is_blocked_then_repaired_published_and_verified(real_data, write, cli):
    spec = {
        "name": "banking77",
        "data": {name: str(real_data / f"banking77/{name}.csv") for name in ("train", "test")},
        "columns": {"key": ["text"], "label": "category"},
    }
    blocked = splitgate.release(write("splitgate.yaml", spec))
    assert (blocked.status, blocked.overlap) == ("blocked", 7)
    assert [match.row for match in blocked.matches] == [554, 976, 977, 1432, 1474, 2149, 3070]

    repaired = spec | {"policy": {"repair": "drop-from-train"}}
    result = splitgate.release(write("splitgate.yaml", repaired))
    splits = {name: pd.read_parquet(part.path) for name, part in result.splits.items()}
    assert splits["test"].equals(pd.read_csv(spec["data"]["test"]))
    assert sum(map(len, splits.values())) == 10003 + 3080
    assert splits["holdout"]["category"].nunique() == 77
    assert [score.score > 0.85 for score in result.candidates] == [True, True, False]
    submission = pd.read_csv(result.path / "submission.csv")
    assert submission["id"].tolist() == list(range(3080))
    assert (submission["category"] == splits["test"]["category"]).mean() > 0.85

    assert cli("verify", result.path).code == 0
    (part,) = result.splits["train"].path.iterdir()
    damaged = bytearray(part.read_bytes())
    damaged[1000] ^= 1
    part.write_bytes(damaged)
    assert cli("verify", result.path).code == 1


def test_skies_chooses_the_quadratic_model_and_calls_its_lead_noise(repository, cli):
    shutil.copytree(repository / "examples/skies", "skies", ignore=lambda *_: ["releases"])
    result = json.loads(cli("release", "skies/splitgate.yaml", "--json").out)
    scores = {candidate["name"]: round(candidate["score"], 3) for candidate in result["candidates"]}
    assert scores == {
        "quadratic": 0.741,
        "neighbours": 0.718,
        "linear": 0.576,
        "constant baseline": 0.243,
    }
    assert result["chosen"] == "quadratic"
    neighbours, linear = (candidate["lead"] for candidate in result["candidates"][1:3])
    assert neighbours["interval"] == pytest.approx([-0.09, 0.13], abs=0.02)
    assert (neighbours["within_noise"], linear["within_noise"]) == (True, False)
    said = cli("release", "skies/splitgate.yaml").out
    assert "quadratic leads neighbours by 0.023, which is within noise" in said

    # The submission comes from the model that was refitted on train and holdout.
    submission = pd.read_csv(f"{result['path']}/submission.csv")
    joined = pd.read_csv("skies/answers.csv").merge(submission, on="id")
    scores = {
        usage: round(f1_score(rows["cielo_x"], rows["cielo_y"], average="macro"), 3)
        for usage, rows in joined.groupby("usage")
    }
    assert scores == {"public": 0.779, "private": 0.854}


def test_parkinsons_is_a_pool_regression_with_no_subject_on_two_sides(real_data, write):
    pool = real_data / "parkinsons/parkinsons_updrs.data"
    measured = list(pd.read_csv(pool).columns[6:])
    spec = {
        "name": "parkinsons",
        "data": {"pool": str(pool)},
        "columns": {"key": measured, "label": "total_UPDRS", "group": ["subject#"]},
        "task": "regression",
    }
    result = splitgate.release(write("splitgate.yaml", spec))
    subjects = [set(pd.read_parquet(part.path)["subject#"]) for part in result.splits.values()]
    assert all(a.isdisjoint(b) for a, b in combinations(subjects, 2))
    assert sum(map(len, subjects)) == 42
    rows = [part.rows for part in result.splits.values()]
    assert rows == pytest.approx([5875 * share for share in (0.7, 0.1, 0.2)], rel=0.01)
    assert result.metric == "rmse"
    assert all(score.score > 0 for score in result.candidates)
