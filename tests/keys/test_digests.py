import hashlib
import unicodedata

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from splitgate._policy import DEFAULT_STEPS
from splitgate.keys._digests import digest_rows
from splitgate.keys._normalize import normalizer
from splitgate.keys._rules import ColumnRule

# Few characters, so that equal keys are common, with the ones that normalization trips on.
TEXT = st.text("aAß sS:1\t\u00a0\x1c\u0301éeＡıİﬁ", max_size=4)
NUMBERS = st.integers(-(2**63), 2**63 - 1) | st.integers(2**53 - 2, 2**53 + 2)


def digests(kind, *columns):
    table = pa.table({str(i): column for i, column in enumerate(columns)})
    rules = [ColumnRule(name, kind, False) for name in table.column_names]
    return digest_rows(table, rules, normalizer(DEFAULT_STEPS)).to_pylist()


def reference(text):
    return text and " ".join(unicodedata.normalize("NFKC", text).casefold().split())


@given(st.lists(st.tuples(TEXT | st.none(), TEXT | st.none()), min_size=2, max_size=30))
def test_digests_are_equal_exactly_when_normalized_keys_are(rows):
    found = digests("text", *(pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)))
    keys = [tuple(map(reference, row)) for row in rows]
    assert [digest is None for digest in found] == [not any(key) for key in keys]
    named = {(key, digest) for key, digest in zip(keys, found, strict=True) if digest}
    assert len(named) == len({key for key, _ in named}) == len({digest for _, digest in named})


@given(st.lists(st.text(), min_size=1, max_size=8))
def test_storage_and_chunking_make_no_difference(cells):
    stored = [
        pa.array(cells, pa.large_string()),
        pa.array(cells).dictionary_encode(),
        pa.chunked_array([[cell] for cell in cells]),
    ]
    assert all(digests("text", column) == digests("text", cells) for column in stored)


@given(NUMBERS, st.floats(allow_nan=False))
def test_numbers_compare_by_value(whole, real):
    for other in (real, float(whole)):
        assert (digests("number", [whole]) == digests("number", [other])) == (whole == other)
    assert digests("number", [str(whole), repr(real)]) == [
        *digests("number", [whole]),
        *digests("number", [real]),
    ]


def test_the_stored_encoding_is_as_documented():
    expected = hashlib.sha256(b"splitgate-key-1" + b"s8:late fee" + b"n0:").digest()[:16]
    assert digests("text", ["LATE  fee"], pa.array([None], pa.string())) == [expected]
