"""A release of more rows than its caps, with the caps made small."""

import json

import pandas as pd
import pytest

ABOVE_AVERAGE = {"row_condition": "pair > pair.mean()", "condition_parser": "pandas"}


def test_models_see_a_stated_sample_and_the_submission_has_every_row(release, tickets):
    train = tickets(0, 300)
    train["label"][7] = train["label"][9] = "rare"
    options = {"test": tickets(1000, 50), "scoring": {"max_rows": 20}}
    result = release(train=train, **options)
    manifest = json.loads((result.path / "manifest.json").read_text())
    sizes = {"train": 270, "holdout": 30, "refit": 300, "test": 50}
    assert manifest["sampled"] == {use: {"rows": 20, "of": rows} for use, rows in sizes.items()}
    assert result.sampled == manifest["sampled"]
    assert "train: candidates were fitted on a sample of 20 of its 270 rows" in " ".join(
        result.notes
    )
    counted = {score.name: score.rows for score in result.candidates[0].classes}
    assert (sum(counted.values()), counted["rare"]) == (20, 1)
    assert len(pd.read_csv(result.path / "submission.csv")) == 50

    backwards = release(train={name: cells[::-1] for name, cells in train.items()}, **options)
    assert (backwards.version, backwards.candidates) == (2, result.candidates)


def test_nothing_is_recorded_when_the_cap_does_not_bite(release):
    assert release().sampled == {}


def test_the_engine_makes_no_new_version(release):
    assert release().status == "published"
    assert release(engine={"memory_limit": "2GB", "scratch": "."}).status == "unchanged"


def test_a_release_is_the_same_in_tiny_spilled_pieces(release, tickets, tiny_pieces):
    train = tickets(0, 90)
    train["text"][10:16] = train["text"][:6]
    policy = {"repair": "drop-from-train", "duplicates": "collapse"}
    options = {"train": train, "test": tickets(85, 20), "policy": policy, "impact": True}
    whole = release(**options, store="whole")
    tiny_pieces()
    pieces = release(**options, store="pieces")
    assert whole.splits["quarantine"].rows == 11
    assert (pieces.stages["scoring"], pieces.impact) == (whole.stages["scoring"], whole.impact)
    for name in whole.splits:
        ours, theirs = (pd.read_parquet(result.splits[name].path) for result in (whole, pieces))
        pd.testing.assert_frame_equal(ours, theirs)
    assert len({(result.path / "submission.csv").read_text() for result in (whole, pieces)}) == 1


@pytest.mark.parametrize(
    ("column", "cell", "task", "problem"),
    [
        ("id", "t40", "accuracy", "ids must be unique: 2 row(s), such as train[40], train[55]"),
        ("id", "", "accuracy", "every row needs an id: 1 row(s), such as train[55]"),
        ("label", "", "accuracy", "every row needs a label: 1 row(s), such as train[55]"),
        ("label", "many", "rmse", "must be finite numbers: 1 row(s), such as train[55]"),
        ("label", "-3", "rmsle", "RMSLE needs labels above -1: 1 row(s), such as train[55]"),
    ],
)
def test_a_fault_past_the_first_rows_blocks(
    release, tickets, monkeypatch, column, cell, task, problem
):
    from splitgate.expectations import inputs

    monkeypatch.setattr(inputs, "MOST_ROWS", 10)
    train = tickets(0, 60) | {"label": ["1"] * 50 + ["2"] * 10}
    train[column][55] = cell
    result = release(train=train, test=tickets(100, 5) | {"label": ["1"] * 5}, metric=task)
    (found,) = result.problems
    assert problem in found


@pytest.mark.parametrize(
    ("kind", "arguments", "problem"),
    [
        ("column_values_to_not_be_null", {"column": "note"}, "58 row(s), such as train[0], "),
        (
            "column_values_to_match_regex",
            {"column": "note", "regex": "^ok"},
            "1 row(s), such as train[55]",
        ),
        ("column_values_to_not_be_null", {"column": "note", "mostly": 0.03}, None),
        ("column_values_to_match_regex", {"column": "note", "regex": "."}, None),
        ("column_values_to_match_regex", {"column": "gone", "regex": "."}, "could not be computed"),
        ("column_values_to_be_unique", {"column": "pair"}, "2 row(s), such as train[0], train[59]"),
        ("column_values_to_not_be_null", {"column": "early", **ABOVE_AVERAGE}, "1 row(s)"),
        ("column_values_to_be_between", {"column": "code", "min_value": 1}, None),
        ("table_row_count_to_equal", {"value": 60}, None),
        ("table_row_count_to_equal", {"value": 7}, "failed"),
        ("table_column_count_to_equal", {"value": 7}, None),
    ],
)
def test_a_users_suite_sees_every_batch(
    release, tickets, write, tiny_pieces, monkeypatch, kind, arguments, problem
):
    from splitgate.expectations import frames

    tiny_pieces(20)
    monkeypatch.setattr(frames, "_BATCH_BYTES", 100)
    train = tickets(0, 60) | {"note": [""] * 60, "pair": [*range(59), 0]}
    train |= {"early": ["x"] * 40 + [""] + ["x"] * 19, "code": ["nan"] * 20 + ["1.1", "1.10"] * 20}
    train["note"][30], train["note"][55] = "ok", "bad"
    suite = write("suite.json", {"expectations": [{"type": f"expect_{kind}", "kwargs": arguments}]})
    result = release(train=train, expectations=[{"path": suite, "splits": ["train"]}])
    assert [problem in found for found in result.problems] == ([True] if problem else [])
