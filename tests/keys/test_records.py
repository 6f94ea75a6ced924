"""Lists and records compare by what they hold."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pytest

from splitgate import InputError, audit

MAP = pa.map_(pa.string(), pa.int64())
FILE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
NOON = dt.datetime(2025, 3, 4, 12, tzinfo=dt.UTC)


def matched(ours, theirs):
    return audit(pa.table({"k": ours}), pa.table({"k": theirs})).matched_test_rows


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ([{"Role": "user", "Text": "hi"}], [{"text": "Hi", "role": "user"}], 1),
        ([{"a": "x", "b": "y"}], [{"a": "y", "b": "x"}], 0),
        (pa.array([[("b", 2), ("a", 1)]], MAP), [{"a": 1, "B": 2.0}], 1),
        (pa.array([[("a", 1)]], MAP), [{"a": 2}, {"b": 1}], 0),
        (pa.array([[(7, 1)]], pa.map_(pa.int8(), pa.int8())), [{"7": 1}], 1),
        ([[{"key": "a", "value": 1}]], pa.array([[("a", 1)]], MAP), 1),
        ([{"on": dt.date(2025, 3, 4)}], [{"on": "2025-03-04"}, {"on": "2025-03-05"}], 1),
        ([{"on": dt.date(2025, 3, 4)}], [{"on": "2025-03-04T00:00:00.000"}], 1),
        ([[NOON]], [["2025-03-04T13:00:00+01:00"], ["2025-03-04T12:00:00+01:00"]], 1),
        ([{"at": dt.time(9, 30)}], [{"at": "09:30:00"}], 1),
        ([{"bytes": b"one", "path": "a.pdf"}], [{"bytes": b"one", "path": "b.pdf"}], 1),
        ([{"bytes": b"one", "path": "a.pdf"}], [{"bytes": b"two", "path": "a.pdf"}], 0),
        ([[{"bytes": b"one", "path": "a"}]], [[{"bytes": b"one", "path": None}]], 1),
        (
            pa.array([{"path": "a.pdf"}], FILE),
            pa.array([{"path": "a.pdf"}, {"path": "b"}], FILE),
            1,
        ),
        ([[Decimal("123456789012345678.01")]], [[Decimal("123456789012345678.02")]], 0),
    ],
)
def test_records_compare_by_content(ours, theirs, expected):
    assert matched(ours, theirs) == expected


@pytest.mark.parametrize(
    ("ours", "theirs", "cause"),
    [
        ([{"a": "x", "on": dt.date(2025, 3, 4)}], [{"a": "x", "on": 1741046400000}], "numbers"),
        ([{"a": "x", "on": dt.date(2025, 3, 4)}], [{"a": "x", "on": "4 March 2025"}], "text"),
        ([{"a": "x", "n": 7}], [{"a": "x", "N": "7"}], "text where those hold numbers"),
        ([{"bytes": b"one", "path": "a"}], pa.array([{"path": "a"}], FILE), "only a path"),
    ],
)
def test_fields_that_could_never_match_are_refused(ours, theirs, cause):
    with pytest.raises(InputError, match=f"^test: column 'k'.*{cause}"):
        matched(ours, theirs)
