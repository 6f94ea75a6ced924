import numpy as np
import pyarrow as pa

from splitgate.splitting._groups import group_rows, report_groups, surplus_copies


def test_five_ids_with_one_text_are_one_group(rows_of):
    rows = rows_of({"id": list("abcde"), "text": ["Hi", "hi", "HI", " hi", "hi"]}, id="id")
    assert group_rows(rows).sizes.tolist() == [5]


def test_a_huge_group_needs_no_pairs(rows_of):
    # Its 2 * 10^10 pairs would not fit in memory.
    assert group_rows(rows_of({"text": ["same"] * 200_000})).sizes.tolist() == [200_000]


def test_ties_chain_across_keys_and_columns(rows_of):
    columns = {"text": list("aabcd"), "who": [1, 2, 2, 3, 4], "chat": [9, 8, 7, 7, 1]}
    report = report_groups(rows_of(columns, group=("who", "chat")))
    assert report.groups == 2
    (largest,) = report.largest_groups
    assert (largest.rows, largest.tied_by) == (4, ("equal keys", "who", "chat"))


def test_blank_keys_and_group_values_tie_nothing(rows_of):
    columns = {"text": ["", "", None, "a", "b"], "who": [None, None, None, 2**53, 2**53 + 1]}
    assert group_rows(rows_of(columns, group=("who",))).sizes.tolist() == [1] * 5


def test_duplicates_and_label_conflicts_are_reported(rows_of):
    report = report_groups(rows_of({"text": list("aaabbc"), "y": list("xxxxzx")}, label="y"))
    assert (report.duplicate_rows, report.duplicated_keys, report.conflicting_keys) == (3, 2, 1)
    assert report.label_conflicts[0].first_rows == ("pool[3]", "pool[4]")


def test_collapse_keeps_conflicts_and_the_same_copy_in_any_order(rows_of):
    columns = {"id": range(8), "text": [*"aaabbc", "", ""], "y": list("xxxxzxxx")}
    rows = rows_of(columns, id="id", label="y")
    surplus = set()
    for seed in range(5):
        shuffled = rows.pick(np.random.default_rng(seed).permutation(8))
        surplus.add(frozenset(shuffled.pick(surplus_copies(shuffled)).cells["id"].to_pylist()))
    (ids,) = surplus
    assert len(ids) == 2
    assert ids < {0, 1, 2}


def test_copies_are_told_apart_by_any_column(rows_of):
    far_future = pa.array([2**62, 2**61], pa.timestamp("us"))
    assert surplus_copies(rows_of({"text": ["a", "a"], "until": far_future})).sum() == 1
