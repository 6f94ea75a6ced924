import pyarrow as pa
import pytest

from splitgate.inputs.cells import number_mask


@pytest.mark.parametrize("digits", [300, 301, 302])
def test_a_number_has_at_most_301_digits(digits):
    cells = pa.chunked_array([["7" * digits, "x", None]])
    assert number_mask(cells).to_pylist() == [digits <= 301, False, None]
