import hashlib

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from splitgate.engine.frame import Frame
from splitgate.keys.digests import Tie, digest_column
from splitgate.keys.rules import ColumnRule
from splitgate.policy import DEFAULT_STEPS


def digests(**columns):
    table = pa.table(columns)
    kinds = ["text" if pa.types.is_string(field.type) else "number" for field in table.schema]
    rules = tuple(map(ColumnRule, columns, kinds, [False] * len(kinds)))
    return digest_column(Frame.of(table), Tie("key", rules, DEFAULT_STEPS))[0].load().to_pylist()


def test_the_stored_encoding_is_the_documented_one():
    found = digests(text=["LATE  fee", "", "007", "nan", None], count=[7, 1.5, None, None, None])
    encoded = [b"i1:7s8:late fee", b"d20:0x1.8000000000000p+0n0:", b"n0:s3:007", b"n0:n0:"]
    assert found == [*(hashlib.sha256(key).digest()[:16] for key in encoded), None]


@given(
    st.lists(st.floats(allow_nan=False), min_size=1)
    | st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1)
)
def test_a_number_and_its_spelling_have_one_digest(numbers):
    # Past 2^53, a float's shortest spelling in full digits is another whole number.
    numbers = [n for n in numbers if isinstance(n, int) or not 2**53 <= abs(n) < 1e16] or [0]
    assert digests(a=numbers) == digests(a=list(map(repr, numbers)))
