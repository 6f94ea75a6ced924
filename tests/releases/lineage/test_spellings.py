import pyarrow as pa
import pytest

from splitgate.keys.digests import ties_of
from splitgate.releases.lineage import carried_on, respelled, spellings_of


@pytest.fixture
def spelled(rows_of):
    def spelled(cells, key=("a", "b")):
        rows, how = rows_of({"a": cells, "b": ["x"] * len(cells)}, key, with_comparison=True)
        return spellings_of([rows], ties_of(how))

    return spelled


@pytest.mark.parametrize(
    ("one", "other", "named"),
    [
        (["", "", "", "2025-01-30"], ["", "", "", "30/01/2025"], "dates like n/n/Y"),
        (["01/03/2025"], ["1/3/2025"], "dates with no leading zeros"),
        (["2025-01-30 09:00"], ["2025-01-30 9:00"], "hours with no leading zero"),
        (["14/03/2025"], ["03/14/2025"], "dates with the month first"),
        (["1 Jan 2025"], ["1 January 2025"], "whole names of months"),
        (["2025-01-01T12:00:00+00:00"], ["2025-01-01T13:00:00+01:00"], "0 decimals in +01:00"),
        (["2025-01-01T12:00:00.12"], ["2025-01-01T12:00:00.120"], "3 decimals in no zone"),
        (["1500", "2"], ["1,500", "2", "many"], "numbers with separators"),
        (["1,500"], ["1'500"], "apostrophes in numbers"),
        ([5, 6], ["$5", "$6"], "numbers with a unit"),
        (["007", "113"], [7, 113], "numbers with no leading zeros"),
        (["007", "113"], [7.0, 113.0], "numbers with no leading zeros"),
        (["007", "113"], ["0007", "0113"], "zeros to 4 digits"),
        ([1, None, None], ["1", "NA", "NA"], "'na' for missing numbers"),
        (["1", "?"], ["1", ""], "blanks for missing numbers"),
        ([[1], [2]], [["1"], ["2"]], "items of text"),
    ],
)
def test_a_new_spelling_is_found_in_both_directions(spelled, one, other, named):
    (change,) = respelled(spelled(one), spelled(other))
    assert named in change.partition("now holds")[2]
    (change,) = respelled(spelled(other), spelled(one))
    assert named in change.partition("now holds")[0]


@pytest.mark.parametrize(
    "releases",
    [
        (["11/12/2025"], ["01/12/2025"], ["31/12/2025"]),
        (["10001", "0"], ["10001", "02134"], [10001, 0]),
        ([1, 2], ["1", "2", "007"], ["1", "007"]),
        (["1", "2"], ["1", "NA"], ["1", "NA", ""]),
        ([True, False], pa.array([1, 0], pa.decimal128(3)), [float("inf"), -1.5]),
        (["Dear all", "007"], ["Dear all", "7"], ["12 monkeys"]),
    ],
)
def test_data_that_only_grows_or_shrinks_is_not_respelled(spelled, releases):
    known = {}
    for cells in releases:
        assert list(respelled(known, spelled(cells))) == []
        known = carried_on(known, spelled(cells))


def test_a_release_that_shows_no_spelling_does_not_erase_the_one_before(spelled):
    known = carried_on(spelled(["01/03/2025"]), spelled(["11/12/2025"]))
    assert len(list(respelled(known, spelled(["1/3/2025"])))) == 1


def test_a_placeholder_can_be_blanked_in_a_column_that_stands_alone(spelled):
    assert list(respelled(spelled(["1", "NA"], ("a",)), spelled(["1", ""], ("a",)))) == []


def test_no_word_of_a_cell_is_kept(spelled):
    kept = repr([spelled([f"2025-01-01 12:00 {word}"]) for word in ("Smith", "秘密")]).lower()
    assert ("dates like" in kept, "smith" in kept, "秘" in kept) == (True, False, False)
