import pandas as pd
import pytest

import splitgate


def found(result):
    return {check.kind: check.action for check in result.checks if check.rows}


@pytest.mark.parametrize(
    ("kind", "settings"), [("near", {"threshold": 0.8}), ("contained", {"tokens": 8})]
)
def test_a_configured_check_blocks_unless_told_to_report(release, tickets, kind, settings):
    train, test = tickets(0, 60), tickets(100, 20)
    train["text"][8] = "hello " + test["text"][2]
    options = {"train": train, "test": test}
    reported = release(**options, policy={kind: settings | {"action": "report"}})
    assert (reported.status, reported.overlap, found(reported)) == (
        "published",
        0,
        {kind: "report"},
    )
    (listed,) = pd.read_csv(reported.path / "matches.csv").to_dict("records")
    assert (listed["row"], listed["earlier_row"], listed["kind"]) == (2, 8, kind)
    assert splitgate.verify(reported.path).ok

    policy = {kind: next(iter(settings.values()))}
    blocked = release(**options, policy=policy)
    assert (blocked.status, blocked.overlap, blocked.matches[0].kind) == ("blocked", 1, kind)
    repaired = release(**options, policy=policy | {"repair": "drop-from-train"})
    assert pd.read_parquet(repaired.splits["quarantine"].path)["id"].tolist() == ["t8"]


def test_blocking_near_matches_tie_a_pool_before_it_is_split(release, tickets):
    pool = tickets(0, 100)
    pool["text"][1::2] = ["hello " + text for text in pool["text"][::2]]
    result = release(pool=pool, policy={"near": {"threshold": 0.8, "action": "block"}})
    assert (result.status, result.stages["group"]["groups"]) == ("published", 50)


def test_a_pool_with_a_time_column_is_cut_in_order(release, tickets):
    pool = tickets(0, 100) | {"day": range(100)}
    columns = {"key": "text", "label": "label", "time": "day"}
    result = release(pool=pool, columns=columns, policy={"time": {"gap": 1}})
    days = {
        name: pd.read_parquet(part.path)["day"].tolist() for name, part in result.splits.items()
    }
    expected = [list(range(68)), list(range(69, 79)), list(range(80, 100)), [79, 68]]
    assert list(days.values()) == expected


def test_train_rows_from_the_future_block_and_can_be_dropped(release, tickets):
    options = {
        "train": tickets(0, 60) | {"day": range(60)},
        "test": tickets(100, 20) | {"day": range(57, 77)},
        "columns": {"key": "text", "label": "label", "time": "day"},
    }
    assert release(**options).overlap == 3
    result = release(**options, policy={"repair": "drop-from-train"})
    assert pd.read_parquet(result.splits["quarantine"].path)["day"].tolist() == [57, 58, 59]


@pytest.mark.parametrize("kind", ["id", "target"])
def test_ids_and_target_leaks_report_unless_told_to_block(release, tickets, kind):
    train, test = tickets(0, 60), tickets(100, 20)
    if kind == "id":
        test["id"][0] = "t0"
    else:
        train["outcome"] = train["label"]
    assert found(release(train=train, test=test)) == {kind: "report"}
    assert release(train=train, test=test, policy={kind: {"action": "block"}}).status == "blocked"


def test_a_column_can_be_excused_from_the_target_check(release, tickets):
    policy = {"target": {"action": "block", "ignore": "note"}}
    assert release(train=tickets(0, 60) | {"note": ["x"] * 60}, policy=policy).status == "published"


def test_paraphrases_never_block(release):
    result = release(policy={"semantic": 0.5})
    assert (result.status, found(result)) == ("published", {"semantic": "report"})
    with pytest.raises(splitgate.InputError, match=r"policy\.semantic\.action: expected 'report'"):
        release(policy={"semantic": {"threshold": 0.5, "action": "block"}})


def test_a_blocked_runs_evidence_measures_the_impact_on_request(release, tickets):
    assert release(test=tickets(55, 20)).impact is None
    result = release(test=tickets(55, 20), impact=True)
    assert (result.status, [s.rows for s in result.impact.scores[:3]]) == ("blocked", [20, 5, 15])


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        ({"id": {"action": "block"}}, "no id column"),
        ({"time": {"gap": "7d"}}, "no time column"),
        ({"target": {"ignore": "txt"}}, "did you mean 'text'"),
    ],
)
def test_a_setting_with_no_column_is_refused(release, policy, cause):
    with pytest.raises(splitgate.InputError, match=cause):
        release(columns={"key": "text", "label": "label"}, policy=policy)


def test_a_blocking_target_check_with_too_few_rows_does_not_pass(release, tickets):
    result = release(train=tickets(0, 8), policy={"target": {"action": "block"}})
    assert result.problems == ("target: train has fewer than 10 labelled rows, too few to check",)
