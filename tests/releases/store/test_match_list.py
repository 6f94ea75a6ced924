import pytest

from splitgate.releases.parts import inert


@pytest.mark.parametrize(
    ("cell", "written"),
    [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("＋1", "'＋1"),
        ("a;=cmd", "a;'=cmd"),
        (("-x", "y"), "'-x y"),
        ("t-1", "t-1"),
        (-0.5, -0.5),
    ],
)
def test_no_cell_starts_as_a_formula(cell, written):
    assert inert(cell) == written
