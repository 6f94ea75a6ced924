import pyarrow as pa
import pytest

from splitgate import InputError, audit, split


def rows(prefix, customers):
    texts = [f"{prefix} {n}" for n in range(len(customers))]
    return pa.table({"text": texts, "customer": pa.array(customers, pa.string())})


@pytest.mark.parametrize("side", ["train", "test"])
def test_a_group_column_that_is_blank_on_one_side_is_no_pass(side):
    sides = {name: rows(name, ["" if name == side else "a"] * 2) for name in ("train", "test")}
    with pytest.raises(InputError, match=f"^{side}: none of its 2 rows has a value in 'customer'"):
        audit(*sides.values(), key="text", group="customer")


def test_a_pool_needs_a_group_value_somewhere():
    with pytest.raises(InputError, match="none of its 100 rows has a value in 'customer'"):
        split(rows("row", [None] * 100), "none", test=0.2, key="text", group="customer")
    result = split(rows("row", [None] * 99 + ["a"]), "one", test=0.2, key="text", group="customer")
    assert result.splits["test"].rows == 20
