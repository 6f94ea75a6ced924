import csv
import json
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import splitgate
from splitgate import InputError, SplitgateError
from splitgate.inputs.files import sha256_of
from splitgate.keys.rows import SPLITS
from splitgate.pipeline import publish, scoring, submission

STORE = Path("releases/tickets")
SECRET = "my secret plan"


def read(result, split):
    return pq.read_table(result.splits[split].path).to_pydict()


def sizes(result):
    return {name: part.rows for name, part in result.splits.items()}


def manifest(result):
    return json.loads((result.path / "manifest.json").read_text())


def assert_blocked(result, problem):
    assert (result.status, result.version, result.splits) == ("blocked", None, {})
    assert problem in "\n".join(result.problems)
    assert [path.name for path in STORE.iterdir()] == ["blocked"]
    assert {path.name for path in result.path.iterdir()} - {"matches.csv"} == {
        "manifest.json",
        "report.html",
    }


@pytest.fixture
def leaky(tickets):
    """Train rows 4 and 6 are copies of test row 2."""
    train, test = tickets(0, 60), tickets(100, 20)
    train["text"][4], train["text"][6], test["text"][2] = SECRET, SECRET.title(), SECRET.upper()
    test["id"][2] = "=SUM(1)"
    return {"train": train, "test": test}


def test_clean_splits_are_published_whole(prefect_client, spec_file, tickets):
    result = splitgate.release(spec_file())
    assert (result.status, result.version, result.overlap) == ("published", 1, 0)
    assert sizes(result) == {"train": 54, "holdout": 6, "test": 20}
    assert read(result, "test") == tickets(100, 20)
    ids = read(result, "train")["id"] + read(result, "holdout")["id"]
    assert sorted(ids) == sorted(tickets(0, 60)["id"])
    pairs = [("train", "holdout"), ("train", "test"), ("holdout", "test")]
    assert [check.pair for check in result.checks if check.kind == "normalized"] == pairs
    submission = pd.read_csv(result.path / "submission.csv").to_dict("list")
    assert submission == {name: tickets(100, 20)[name] for name in ("id", "label")}
    assert (result.chosen, result.test_score.score) == ("words", 1.0)
    assert manifest(result)["inputs"]["train"][0]["sha256"] == sha256_of(Path("train.csv"))
    assert splitgate.verify(result.path).ok


def test_only_a_change_makes_a_new_version(release, tickets):
    first, again = release(), release()
    assert (again.status, again.version, again.candidates) == ("unchanged", 1, first.candidates)
    second = release(split={"seed": 1})
    assert manifest(second)["previous"] == {
        "version": 1,
        "manifest_sha256": sha256_of(first.path / "manifest.json"),
    }
    assert release(split={"seed": 1}, train=tickets(0, 62)).version == 3
    assert release().version == 4


def test_a_damaged_release_is_never_called_unchanged(release):
    (release().path / "submission.csv").write_text("id,label\n")
    result = release()
    assert (result.status, result.version) == ("published", 2)
    assert "v1 is damaged" in result.notes[0]


def test_overlap_blocks_and_says_what_matched_and_how_to_repair(
    cli, prefect_client, spec_file, leaky
):
    ran = cli("release", spec_file(**leaky))
    assert ran.code == 1
    for expected in ("MATCH test[2] -> train[4]\n", "drop-from-train", "resplit"):
        assert expected in ran.out
    (evidence,) = (STORE / "blocked").iterdir()
    (match,) = csv.DictReader((evidence / "matches.csv").read_text().splitlines())
    assert (match["row_id"], match["earlier_id"], match["kind"]) == ("'=SUM(1)", "t4", "normalized")
    kept = "".join(path.read_text() for path in evidence.iterdir())
    assert SECRET not in (ran.out + ran.err + kept).lower()
    assert SECRET in cli("release", "--show-text").out
    result = json.loads(cli("release", "--json").out)
    assert (result["status"], result["overlap"], result["chosen"]) == ("blocked", 1, None)


def test_a_flow_that_calls_ours_cannot_miss_a_block(prefect_client, spec_file, leaky):
    from splitgate.flows.release import release_flow

    with pytest.raises(splitgate.BlockedError, match="overlap between train and test"):
        release_flow(spec_file(**leaky))


def test_drop_from_train_sets_aside_every_copy_and_keeps_test(release, leaky):
    result = release(**leaky, policy={"repair": "drop-from-train"})
    assert read(result, "test") == leaky["test"]
    aside = read(result, "quarantine")
    assert (aside["id"], aside["source_row"]) == (["t4", "t6"], [4, 6])
    assert set(aside["reason"]) == {"overlap: normalized match with test on key"}
    assert sum(sizes(result).values()) == 80


def test_a_ready_made_holdout_is_checked_repaired_and_otherwise_kept(release, tickets):
    holdout = tickets(59, 8)
    holdout["text"][1] = tickets(100, 1)["text"][0]
    blocked = release(holdout=holdout)
    assert_blocked(blocked, "between train and holdout")
    assert blocked.overlap == 2
    result = release(holdout=holdout, policy={"repair": "drop-from-train"})
    assert read(result, "holdout")["id"] == [name for name in holdout["id"] if name != "t60"]
    aside = read(result, "quarantine")
    assert (aside["source_split"], aside["id"]) == (["holdout", "train"], ["t60", "t59"])


def test_a_repair_that_takes_too_much_blocks(release, leaky, tickets):
    policy = {"repair": "drop-from-train", "max_set_aside": 0.02}
    assert_blocked(release(**leaky, policy=policy), "2 of 80 rows (2.5%) would be set aside")
    everything = release(test=tickets(0, 60), policy=policy | {"max_set_aside": 1})
    assert_blocked(everything, "none would be left")


def test_resplit_regroups_and_records_that_scores_are_not_comparable(release, leaky):
    result = release(**leaky, policy={"repair": "resplit"})
    assert sizes(result) == {"train": 52, "holdout": 8, "test": 20}
    copies = [
        [t.lower() for t in read(result, name)["text"]].count(SECRET) for name in result.splits
    ]
    assert sorted(copies) == [0, 0, 3]
    assert manifest(result)["scores_comparable"] is False


def test_resplit_needs_a_labelled_test_and_ids_unique_throughout(release, tickets):
    test = tickets(100, 20) | {"id": tickets(0, 20)["id"]}
    assert_blocked(release(test=test, policy={"repair": "resplit"}), "ids must be unique: 40 row")
    del test["label"]
    with pytest.raises(InputError, match=r"^test\.csv: has no labels"):
        release(test=test, policy={"repair": "resplit"})


def test_a_shared_group_value_blocks_unless_the_policy_only_reports_it(release, tickets):
    options = {
        "train": tickets(0, 60) | {"who": [f"person{n}" for n in range(60)]},
        "test": tickets(100, 20) | {"who": [f"person{n}" for n in range(59, 79)]},
        "columns": {"key": "text", "label": "label", "group": "who"},
    }
    blocked = release(**options)
    assert_blocked(blocked, "(group on who)")
    result = release(**options, policy={"group": {"action": "report"}})
    assert (result.overlap, len(result.reported)) == (0, 1)
    assert "person59" not in json.dumps([manifest(blocked), manifest(result)])


def test_a_pool_keeps_duplicates_on_one_side_or_collapses_them(release, tickets):
    pool = tickets(0, 100) | {"reason": ["mine"] * 100}
    pool["text"][0:20:2] = ["same"] * 10
    pool["text"][50:52] = ["disputed"] * 2
    kept = release(pool=pool)
    assert sizes(kept) == {"train": 70, "holdout": 10, "test": 20}
    assert sorted(read(kept, name)["text"].count("same") for name in kept.splits) == [0, 0, 10]
    aside = read(release(pool=pool, policy={"duplicates": "collapse"}), "quarantine")
    assert (aside["text"], aside["reason"]) == (["same"] * 9, ["mine"] * 9)
    assert aside["splitgate_reason"][0].startswith("duplicate")


COLLAPSE_CUSTOMERS = {
    "columns": {"id": "id", "key": "text", "label": "label", "group": "who"},
    "policy": {"duplicates": "collapse"},
}


@pytest.mark.parametrize("customer", [0, 2])
def test_collapse_never_hides_overlap(release, tickets, customer):
    train = tickets(0, 60) | {"who": range(60)}
    train["text"][2] = train["text"][0]
    test = tickets(100, 2) | {"who": [customer, 99]}
    assert_blocked(release(train=train, test=test, **COLLAPSE_CUSTOMERS), "(group on who)")


def test_collapse_keeps_the_chains_that_duplicates_made(release, tickets):
    pool = tickets(0, 180) | {"who": [n // 3 for n in range(180)]}
    pool["text"][4::6] = pool["text"][0::6]  # which chains each pair of customers
    result = release(pool=pool, **COLLAPSE_CUSTOMERS)
    chains = [{int(who) // 2 for who in read(result, name)["who"]} for name in SPLITS]
    assert (sum(map(len, chains)), result.splits["quarantine"].rows) == (30, 30)


def test_a_csv_beside_a_parquet_file_takes_its_types(release, write):
    frame = pd.DataFrame({"id": range(80), "flag": [True, False] * 40, "label": [1.0, 0.0] * 40})
    frame["when"] = pd.date_range("2025-01-01", periods=80).as_unit("us")
    frame[:60].to_parquet("a.parquet")
    frame[60:].to_csv("b.csv", index=False)
    options = {
        "data": {"train": "a.parquet", "test": "b.csv"},
        "columns": {"id": "id", "key": "when", "label": "label", "features": "flag"},
        "candidates": None,
    }
    assert release(**options).test_score.score == 1
    result = release(**options, policy={"repair": "resplit"}, name="anew")
    stored = pd.concat(pd.read_parquet(part.path) for part in result.splits.values())
    pd.testing.assert_frame_equal(stored.sort_values("id", ignore_index=True), frame)


def test_a_class_that_test_respells_is_read_as_trains(release, tickets):
    result = release(test=tickets(100, 2) | {"label": ["Refund.", "delivery"]})
    assert "'Refund.' is read as train's 'refund'" in result.notes[0]


def test_a_repair_that_leaves_only_blank_keys_does_not_pass(release, tickets):
    train = tickets(0, 60) | {"text": [""] * 59 + tickets(100, 1)["text"]}
    with pytest.raises(InputError, match=r"^train: none of its 59 rows has a key"):
        release(train=train, policy={"repair": "drop-from-train"})


def test_an_impossible_split_blocks(release, tickets):
    pool = tickets(0, 100)
    pool["text"][:97] = ["same"] * 97
    result = release(pool=pool)
    assert_blocked(result, "has 97 rows tied by equal keys")
    assert result.overlap is None


def test_a_failed_candidate_is_reported_and_the_rest_go_on(release, tickets):
    train = tickets(0, 60) | {"text": [f"{SECRET} {n}" for n in range(60)]}
    broken = {"raw": ["sklearn.linear_model.LogisticRegression"]}
    assert_blocked(release(train=train, candidates=broken), "no candidate works")
    result = release(train=train, candidates=broken | {"dummy": "sklearn.dummy.DummyClassifier"})
    failed = result.candidates[-1]
    assert (result.chosen, failed.name, failed.score) == ("dummy", "raw", None)
    assert failed.error.startswith("ValueError: could not convert string to float")
    assert SECRET not in json.dumps(manifest(result))


def test_test_labels_never_choose_the_candidate(release, tickets):
    test = tickets(100, 20) | {"label": ["refund", "refund"] + ["delivery", "refund"] * 9}
    candidates = {
        "always": [
            {"sklearn.dummy.DummyClassifier": {"strategy": "constant", "constant": "refund"}}
        ],
        "words": ["sklearn.feature_extraction.text.CountVectorizer", "sklearn.svm.LinearSVC"],
    }
    result = release(test=test, candidates=candidates, metric="accuracy")
    assert (result.chosen, result.test_score.score) == ("words", 0.05)


def test_the_sample_sets_the_form_and_a_mismatch_blocks(release, write, tickets):
    test = tickets(100, 20)
    sample = {"Id": test["id"][::-1], "Predicted": ["refund"] * 20}
    options = {"submission": {"sample": "sample.csv"}}
    write("sample.csv", sample | {"Id": ["other", *test["id"][1:]]})
    assert_blocked(release(**options), "missing_ids: 1 (such as other)")
    write("sample.csv", sample)
    written = pd.read_csv(release(**options).path / "submission.csv").to_dict("list")
    assert written == sample | {"Predicted": test["label"][::-1]}


def test_the_submission_is_judged_as_it_is_on_disk(release, monkeypatch):
    monkeypatch.setattr(
        submission, "write_submission", lambda path, *_: path.write_text("id;label")
    )
    assert_blocked(release(), "submission.csv: columns")


def test_without_ids_or_test_labels_rows_are_numbered(release, tickets):
    test = {"text": tickets(100, 3)["text"]}
    result = release(test=test, columns={"key": "text", "label": "label"}, candidates=None)
    assert result.test_score is None
    written = (result.path / "submission.csv").read_text()
    assert written == "id,label\n0,refund\n1,delivery\n2,refund\n"


def test_without_a_label_splits_are_published_unscored(release, tickets):
    result = release(pool=tickets(0, 50), columns={"key": "text"}, candidates=None)
    assert (sizes(result), result.chosen) == ({"train": 35, "holdout": 5, "test": 10}, None)
    assert "there is no label" in result.notes[0]


@pytest.mark.parametrize("changed", ["data/a.csv", "data/new.csv"])
def test_an_input_that_changes_during_the_run_fails_it(
    release, write, tickets, monkeypatch, changed
):
    write("data/a.csv", tickets(0, 60))
    score = scoring.score_candidates
    monkeypatch.setattr(
        scoring, "score_candidates", lambda run: write(changed, tickets(0, 61)) and score(run)
    )
    with pytest.raises(SplitgateError, match=f"^{changed}: changed during the run") as caught:
        release(data={"train": "data", "test": "test.csv"})
    assert caught.value.exit_code == 3
    assert not STORE.exists()


def test_a_run_that_is_overtaken_checks_itself_against_the_winner(
    prefect_client, spec_file, write, monkeypatch
):
    audit = publish.release_problems

    def let_a_rival_win(staged):
        monkeypatch.setattr(publish, "release_problems", audit)
        swapped = {"train": "test.csv", "test": "train.csv"}
        write("rival.yaml", json.loads(Path("splitgate.yaml").read_text()) | {"data": swapped})
        assert splitgate.release("rival.yaml").version == 1
        return audit(staged)

    monkeypatch.setattr(publish, "release_problems", let_a_rival_win)
    result = splitgate.release(spec_file(), accept_shrinkage=True)  # the rival's test is larger
    assert (result.status, result.overlap) == ("blocked", 80)
    assert {match.kind for match in result.matches} == {"history"}
    assert sorted(path.name for path in STORE.iterdir()) == [".published", "blocked", "v1"]


def test_what_was_written_is_audited_before_it_is_published(release, monkeypatch):
    write_splits = publish.write_splits
    monkeypatch.setattr(
        publish, "write_splits", lambda to, splits, *more: write_splits(to, splits[1:], *more)
    )
    with pytest.raises(SplitgateError, match="80 rows came in, 26 are stored"):
        release()
    assert not list(STORE.iterdir())


def test_a_crash_leaves_no_cell_in_prefect(spec_file, prefect_client, monkeypatch):
    from splitgate.flows.release import release_flow

    monkeypatch.setattr(scoring, "score_candidates", lambda _: float(SECRET))
    state = release_flow(spec_file(), return_state=True)
    run = prefect_client.read_flow_run(state.state_details.flow_run_id)
    assert run.state.name == "Failed"
    assert "unexpected ValueError" in run.state.message
    assert SECRET not in run.state.message
