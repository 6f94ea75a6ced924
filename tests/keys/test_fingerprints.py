import datetime as dt
import math
import unicodedata
from decimal import Decimal
from functools import partial
from itertools import product

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from splitgate.engine import compile as _compile
from splitgate.keys.encoding import TRIM, encode_cells, encode_keys
from splitgate.keys.fingerprints import fingerprint_rows
from splitgate.keys.rules import REVISION, ColumnRule
from splitgate.policy import DEFAULT_STEPS

# Few characters, so that equal keys are common, with the ones that normalization trips on.
TEXT = st.text("aAß sS:1\t\u00a0\x1c\u0301éeＡıİﬁ", max_size=4)
EDGES = [0, 1, -1, 2**24 + 1, 2**53, 2**53 + 1, 2**63 - 1, 2**63, -(2**63), 2**64 - 1, 10**30]
NUMBERS = st.sampled_from([*EDGES, -0.0, 0.1, 1.5, 1e300, float("inf"), float("nan"), None])


def both(kind, *columns, steps=DEFAULT_STEPS, empty_is_null=False, bits=64):
    """Each row's (fingerprint, encoding)."""
    table = pa.table({str(i): column for i, column in enumerate(columns)})
    rules = [
        ColumnRule(name, kind, empty_is_null, bits, revision=REVISION)
        for name in table.column_names
    ]
    made = (work(table, rules, steps).to_pylist() for work in (fingerprint_rows, encode_keys))
    return list(zip(*made, strict=True))


def assert_one_to_one(pairs):
    pairs = set(pairs)
    assert len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})


def reference(text):
    nfkc = partial(unicodedata.normalize, "NFKC")
    return text and " ".join(nfkc(nfkc(text).casefold()).split())


@given(st.lists(st.tuples(TEXT | st.none(), TEXT | st.none()), min_size=2, max_size=30))
def test_fingerprints_are_equal_exactly_when_normalized_keys_are(rows):
    found = both("text", *(pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)))
    keys = [tuple(map(reference, row)) for row in rows]
    assert [fingerprint is None for fingerprint, _ in found] == [not any(key) for key in keys]
    for position in (0, 1):
        assert_one_to_one(
            (k, pair[position]) for k, pair in zip(keys, found, strict=True) if any(k)
        )


@given(st.lists(TEXT | st.none() | st.text(), min_size=1, max_size=8), st.booleans())
def test_whole_columns_encode_as_single_cells_do(cells, empty_is_null):
    column, rule = pa.chunked_array([cells], pa.string()), ColumnRule("0", "text", empty_is_null)
    for steps in (DEFAULT_STEPS, TRIM):
        found = both("text", column, steps=steps, empty_is_null=empty_is_null)
        assert [encoded for _, encoded in found] == encode_cells(column, rule, steps)


@given(st.lists(st.text(), min_size=1, max_size=8))
def test_storage_and_chunking_make_no_difference(cells):
    stored = [
        pa.array(cells, pa.large_string()),
        pa.array(cells).dictionary_encode(),
        pa.chunked_array([[cell] for cell in cells]),
        pa.array(["before", *cells])[1:],
    ]
    assert all(both("text", column) == both("text", cells) for column in stored)


def stored_as(kind, numbers):
    """The numbers that this type can hold."""
    for number in numbers:
        if number is not None and pa.types.is_string(kind):
            number = repr(number)
        elif number is not None and pa.types.is_decimal(kind):
            number = Decimal(number)
        try:
            yield pa.array([number, None], kind)
        except (pa.ArrowException, OverflowError, TypeError):
            continue


@given(st.lists(NUMBERS | st.integers(-9, 9) | st.floats(), min_size=1, max_size=6))
@pytest.mark.parametrize("bits", [64, 32, 16])
def test_numbers_of_every_type_agree_with_their_encoding(bits, numbers):
    kinds = [pa.int8(), pa.int64(), pa.uint64(), pa.float32(), pa.float64(), pa.string()]
    columns = [c for kind in (*kinds, pa.decimal128(38, 1)) for c in stored_as(kind, numbers)]
    columns += [pa.array([True, False]), pa.array(["True", " 0 "])]
    assert_one_to_one(pair for column in columns for pair in both("number", column, bits=bits))


@given(st.integers(-(2**63), 2**63 - 1), st.floats(allow_nan=False))
def test_numbers_compare_by_value(whole, real):
    for other in (real, float(whole)):
        assert (both("number", [whole]) == both("number", [other])) == (whole == other)
    spelled = both("number", [str(whole), repr(real)])
    assert spelled == [*both("number", [whole]), *both("number", [real])]


def test_times_of_every_unit_agree_with_their_encoding():
    moments = [dt.datetime(1969, 12, 31), dt.datetime(1970, 1, 1), dt.datetime(2025, 3, 4), None]
    columns = [pa.array(moments, pa.timestamp(unit)) for unit in ("s", "ms", "us", "ns")]
    columns += [columns[0].cast(pa.date32()), columns[0].cast(pa.string())]
    columns += [pa.array([-1, 1, 2**62], pa.timestamp(unit)) for unit in ("s", "ns")]
    pairs = [pair for column in columns for pair in both("time", column)]
    assert_one_to_one(pairs)
    assert len(set(pairs)) == len(moments) + 6


@pytest.mark.parametrize(("kind", "cells"), [("number", [0, 1, 2, None]), ("text", [*"abc", None])])
@pytest.mark.parametrize("loading", [-1, math.inf], ids=["compiled", "interpreted"])
def test_the_order_of_cells_matters(monkeypatch, kind, cells, loading):
    monkeypatch.setattr(_compile, "_LOADING_SECONDS", loading)
    rows = list(product(cells, repeat=4))[:-1]
    found = [fingerprint for fingerprint, _ in both(kind, *zip(*rows, strict=True))]
    assert len({fingerprint[:8] for fingerprint in found}) == len(set(found)) == len(rows)
    monkeypatch.setattr(_compile, "_LOADING_SECONDS", math.inf)
    assert found == [fingerprint for fingerprint, _ in both(kind, *zip(*rows, strict=True))]


def test_the_encoding_is_as_documented():
    ((_, encoded),) = both("text", ["LATE  fee"], pa.array([None], pa.string()))
    assert encoded == b"s8:late fee" + b"n0:"


def test_a_long_column_of_floats_encodes_as_single_cells_do():
    odd = [-0.0, 2.0**63, -(2.0**63), 1e300, 5e-324, math.inf, -math.inf, math.nan, None]
    cells = pa.chunked_array([[*odd, *(n / 4 for n in range(-150, 150)), *odd]], pa.float64())
    rule = ColumnRule("x", "number", False, revision=REVISION)
    encoded = encode_keys(pa.table({"x": cells}), [rule], DEFAULT_STEPS)
    assert encoded.to_pylist() == encode_cells(cells, rule, DEFAULT_STEPS)


@pytest.mark.parametrize("steps", [DEFAULT_STEPS, ()])
@pytest.mark.parametrize("last", ["One", "Two", " ", None])
def test_a_dictionary_is_not_mistaken_for_one_that_was_folded_before(steps, last):
    cells = pa.array([*(f"Word {n}" for n in range(1000)), last] * 2)
    rules = [ColumnRule("x", "text", False, revision=REVISION)]
    coded, spelled = (
        fingerprint_rows(pa.table({"x": own}), rules, steps)
        for own in (cells.dictionary_encode(), cells)
    )
    assert coded == spelled
