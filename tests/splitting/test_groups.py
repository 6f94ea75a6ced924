import numpy as np
import pyarrow as pa
import pytest

from splitgate.splitting.group_report import report_groups
from splitgate.splitting.groups import group_rows
from splitgate.splitting.repair import Copies


def surplus_copies(rows, comparison):
    return Copies.of(group_rows(rows, comparison)).surplus()


@pytest.fixture
def report(rows_of):
    def report(columns, **roles):
        rows, comparison = rows_of(columns, with_comparison=True, **roles)
        return report_groups(group_rows(rows, comparison))

    return report


def test_five_ids_with_one_text_are_one_group(report):
    found = report({"id": list("abcde"), "text": ["Hi", "hi", "HI", " hi", "hi"]}, id="id")
    assert (found.groups, found.largest_groups[0].rows) == (1, 5)


def test_a_huge_group_needs_no_pairs(report):
    (group,) = report({"text": ["same"] * 200_000}).largest_groups
    assert (group.rows, group.tied_by[0].links) == (200_000, 199_999)


def test_ties_chain_across_keys_and_columns_and_the_report_shows_how(report):
    columns = {"text": list("aabcd"), "who": [1, 2, 2, 3, 4], "chat": [9, 8, 7, 7, 1]}
    found = report(columns, group=("who", "chat"))
    (largest,) = found.largest_groups
    assert (found.groups, largest.rows) == (2, 4)
    without = {tie.by: tie.largest_piece_without for tie in largest.tied_by}
    assert without == {"equal keys": 3, "who": 2, "chat": 3}
    assert [(link.start, link.by, link.end) for link in largest.chain] == [
        ("pool[0]", "equal keys", "pool[1]"),
        ("pool[1]", "who", "pool[2]"),
        ("pool[2]", "chat", "pool[3]"),
    ]


def test_blank_keys_and_group_values_tie_nothing(report):
    columns = {"text": ["", "", None, "a", "b"], "who": [None, None, None, 2**53, 2**53 + 1]}
    assert report(columns, group=("who",)).groups == 5


def test_duplicates_and_label_conflicts_are_reported(report):
    found = report({"text": list("aaabbc"), "y": list("xxxxzx")}, label="y")
    assert (found.duplicate_rows, found.duplicated_keys, found.conflicting_keys) == (3, 2, 1)
    assert found.label_conflicts[0].first_rows == ("pool[3]", "pool[4]")


def test_collapse_keeps_conflicts_and_the_same_copy_in_any_order(rows_of):
    columns = {"id": range(8), "text": [*"aaabbc", "", ""], "y": list("xxxxzxxx")}
    rows, comparison = rows_of(columns, with_comparison=True, id="id", label="y")
    surplus = set()
    for seed in range(5):
        shuffled = rows.pick(np.random.default_rng(seed).permutation(8))
        gone = shuffled.pick(surplus_copies(shuffled, comparison))
        surplus.add(frozenset(gone.cells["id"].load().to_pylist()))
    (ids,) = surplus
    assert len(ids) == 2
    assert ids < {0, 1, 2}


def test_copies_are_told_apart_by_any_column(rows_of):
    far_future = pa.array([2**62, 2**61], pa.timestamp("us"))
    indexed = rows_of({"text": ["a", "a"], "until": far_future}, with_comparison=True)
    assert surplus_copies(*indexed).sum() == 1
