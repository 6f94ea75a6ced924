from dataclasses import replace
from pathlib import Path

import pytest

from splitgate import InputError, SplitgateError
from splitgate.expectations.gates import confirm_overlap
from splitgate.expectations.inputs import check_inputs
from splitgate.pipeline.ingest import ingest
from splitgate.pipeline.overlap import check_overlap
from splitgate.spec import load_spec


@pytest.fixture
def ingested(spec_file, tmp_path):
    return lambda **options: ingest(load_spec(Path(spec_file(**options))), Path(), tmp_path)


@pytest.fixture
def suite(write):
    def suite(*expectations):
        entries = [{"type": f"expect_{name}", "kwargs": kwargs} for name, kwargs in expectations]
        return write("suite.json", {"name": "mine", "expectations": entries})

    return suite


def test_every_failure_is_listed_at_once(ingested, tickets):
    train, test = tickets(0, 10), tickets(100, 4)
    train["id"][3], train["id"][5], train["label"][7] = "t0", " ", ""
    test["label"][1] = ""
    assert check_inputs(ingested(train=train, test=test)).problems == (
        "train.csv: column 'id': every row needs an id: 1 row(s), such as train[5]",
        "train.csv: column 'id': ids must be unique: 2 row(s), such as train[0], train[3]",
        "train.csv: column 'label': every row needs a label: 1 row(s), such as train[7]",
        "test.csv: column 'label': every row needs a label: 1 row(s), such as test[1]",
    )


def test_ids_and_labels_from_text_stay_text_and_test_may_be_unlabelled(ingested):
    train = {"id": ["007", "07", "7"], "text": list("abc"), "label": ["NA", "None", "null"]}
    test = {"id": ["7"], "text": ["d"], "label": [""]}
    assert check_inputs(ingested(train=train, test=test)).problems == ()


@pytest.mark.parametrize(
    ("labels", "metric", "problem"),
    [
        (["a", "a", "a"], "accuracy", "at least two classes"),
        (["1", "high", "inf"], "rmse", "finite numbers: 2 row(s), such as pool[1], pool[2]"),
        (["1", "-1", "0"], "rmsle", "labels above -1: 1 row(s), such as pool[1]"),
    ],
)
def test_labels_must_suit_the_metric(ingested, tickets, labels, metric, problem):
    (found,) = check_inputs(
        ingested(pool=tickets(0, 3) | {"label": labels}, metric=metric)
    ).problems
    assert found.endswith(problem)


def test_a_users_suite_runs_on_its_splits_and_quotes_no_cell(ingested, suite):
    path = suite(("column_values_to_not_match_regex", {"column": "text", "regex": "number 10?1$"}))
    assert check_inputs(ingested(expectations=[path])).problems == (
        "train.csv: suite.json: expect_column_values_to_not_match_regex(text) failed: "
        "1 row(s), such as train[11]",
        "test.csv: suite.json: expect_column_values_to_not_match_regex(text) failed: "
        "1 row(s), such as test[1]",
    )
    only_test = ingested(expectations=[{"path": path, "splits": ["test"]}])
    assert len(check_inputs(only_test).problems) == 1


@pytest.mark.parametrize(("column", "cause"), [("gone", "not be computed"), ("note", "no values")])
def test_an_expectation_that_saw_nothing_fails(ingested, suite, tickets, column, cause):
    path = suite(("column_values_to_be_in_set", {"column": column, "value_set": ["x"]}))
    run = ingested(pool=tickets(0, 4) | {"note": [""] * 4}, expectations=[path])
    (problem,) = check_inputs(run).problems
    assert cause in problem


def test_large_integers_beside_a_null_stay_distinct(ingested, suite, tickets):
    path = suite(("column_values_to_be_unique", {"column": "n"}))
    run = ingested(pool=tickets(0, 3) | {"n": [2**53, 2**53 + 1, None]}, expectations=[path])
    assert check_inputs(run).problems == ()


@pytest.mark.parametrize(
    ("expectations", "cause"),
    [
        ([], "nonempty list"),
        ([("column_values_to_be_uniq", {"column": "id"})], "'expect_column_values_to_be_unique'"),
        ([("column_values_to_be_unique", {"colum": "id"})], "invalid kwargs"),
    ],
)
def test_a_suite_that_would_check_less_than_it_says_is_refused(
    ingested, suite, expectations, cause
):
    with pytest.raises(InputError, match=rf"^suite\.json: .*{cause}"):
        check_inputs(ingested(expectations=[suite(*expectations)]))


def test_the_overlap_gate_passes_only_checks_that_ran_on_rows(ingested):
    run = check_overlap(ingested())
    keys, ids, target = run.results.checks
    confirm_overlap(run, [keys, ids, target], [])
    unrun = [replace(keys, compared=(60, 0)), ids, target]
    for checks in ([], [ids, target], [keys, ids], unrun, [replace(keys, rows=1), ids, target]):
        with pytest.raises(SplitgateError, match="no verdict"):
            confirm_overlap(run, checks, [])


def test_numbers_in_a_suite_meet_the_labels_of_a_text_file(ingested, suite, tickets):
    pool = tickets(0, 3) | {"label": ["0", "1", "-1"]}
    path = suite(
        ("column_values_to_not_be_in_set", {"column": "label", "value_set": [-1]}),
        ("column_values_to_be_between", {"column": "label", "min_value": -1}),
        ("column_values_to_be_in_set", {"column": "label", "value_set": ["0", "1", "-1"]}),
    )
    (problem,) = check_inputs(ingested(pool=pool, expectations=[path])).problems
    assert problem.endswith("not_be_in_set(label) failed: 1 row(s), such as pool[2]")
    with pytest.raises(InputError, match="put them in quotes"):
        check_inputs(ingested(pool=pool | {"label": ["a", "b", "-1"]}, expectations=[path]))


def test_an_unlabelled_test_is_excused_only_from_suites_for_every_input(ingested, suite):
    path, test = suite(("column_to_exist", {"column": "label"})), {"id": ["x"], "text": ["y"]}
    assert not check_inputs(ingested(test=test, expectations=[path])).problems
    assert check_inputs(
        ingested(test=test, expectations=[{"path": path, "splits": "test"}])
    ).problems


TYPED = {
    "id": [str(n) for n in range(1, 13)],
    "label": ["0", "1", "1"] * 4,
    "shop no": ["007", "12"] * 6,
    "age": ["41", "NA", "7.5", "41.0"] * 3,
    "paid": ["True", "false", "TRUE"] * 4,
    "serial": [str(2**63 + n) for n in range(12)],
}


@pytest.mark.parametrize(
    "query",
    [
        "label==1",
        "label == 1 & id > 9 | `shop no` == 7",
        "label.isin([0]) and text.str.contains('refund')",
        "id % 2 == label",
        "age != 41",
        "age.isna()",
        "paid",
        "paid == False",
        f"serial == {2**63 + 1}",
    ],
)
def test_a_row_condition_selects_what_it_does_in_pandas(ingested, suite, tickets, query):
    import pandas as pd

    pool = tickets(0, 12) | TYPED
    ingested(pool=pool)
    rows = len(pd.read_csv("pool.csv").query(query))
    assert 0 < rows < 12
    where = {"row_condition": query, "condition_parser": "pandas"}
    path = suite(
        ("table_row_count_to_be_between", {"min_value": rows, "max_value": rows} | where),
        ("table_row_count_to_be_between", {"max_value": rows - 1} | where),
    )
    assert len(check_inputs(ingested(pool=pool, expectations=[path])).problems) == 1


def test_ids_and_labels_are_numbers_unless_a_suite_takes_them_for_text(ingested, suite, tickets):
    def four(condition, parser):
        limits = {"min_value": 4, "max_value": 4, "condition_parser": parser}
        return "table_row_count_to_be_between", limits | {"row_condition": condition}

    path = suite(
        ("column_values_to_be_increasing", {"column": "id"}),
        ("column_values_to_be_of_type", {"column": "label", "type_": "int64"}),
        ("column_pair_values_a_to_be_greater_than_b", {"column_A": "id", "column_B": "label"}),
        ("column_value_lengths_to_be_between", {"column": "id", "max_value": 2}),
        four('col("label") == 0', "great_expectations"),
        four("label == '0'", "pandas"),
    )
    assert check_inputs(ingested(pool=tickets(0, 12) | TYPED, expectations=[path])).problems == ()


@pytest.mark.parametrize(("query", "cause"), [("label == 1", "in quotes"), ("n == '1'", "remove")])
def test_a_condition_that_can_select_no_row_is_refused(ingested, suite, tickets, query, cause):
    path = suite(("table_row_count_to_be_between", {"max_value": 0, "row_condition": query}))
    with pytest.raises(InputError, match=cause):
        check_inputs(ingested(pool=tickets(0, 4) | {"n": [1, 2, 3, 4]}, expectations=[path]))
