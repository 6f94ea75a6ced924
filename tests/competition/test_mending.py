import gzip
from pathlib import Path

import pytest

import splitgate

SAMPLE, RIGHT = "id,y\n7,cat\n08,cat\nA,cat\n", "id,y\n7,cat\n08,dog\nA,1\n"
CLASSES = {"classes": "cat,dog,1"}


@pytest.fixture
def fix(write):
    """The mended file's text, or None if none was written, and the result."""

    def fix(content, sample=SAMPLE, **flags):
        file, sample = write("file.csv", content), write("sample.csv", sample)
        before = Path(file).read_bytes()
        result = splitgate.check_submission(file, sample=sample, fix="out.csv", **flags or CLASSES)
        assert Path(file).read_bytes() == before
        assert result.valid == Path("out.csv").exists() == bool(result.fixed)
        return result.fixed and result.fixed.read_text(), result

    return fix


def test_every_change_is_listed(write, cli):
    write("s.csv", SAMPLE)
    write("f.csv", ";Y;id\n0;1.0;a\n1;Dog ;8\n2;cat;7.0\n2;cat;7.0\n;;\n")
    line = "submission check f.csv --sample s.csv --classes cat,dog,1 --fix out.csv"
    ran = cli(*line.split())
    assert (ran.code, Path("out.csv").read_text()) == (0, RIGHT)
    assert ran.out.splitlines() == [
        "CHANGED wrote commas for semicolons: 1",
        "CHANGED removed the index column: 1",
        "CHANGED respelled columns: 1 (such as y)",
        "CHANGED put columns in the sample's order: 1",
        "CHANGED respelled ids: 4 (such as A, 08, 7)",
        "CHANGED respelled classes in 'y': 2 (such as A, 08)",
        "CHANGED removed rows with nothing in them: 1",
        "CHANGED removed exact repeats of rows: 1 (such as 7)",
        "CHANGED put rows in the sample's order, each with its id: 2",
        "VALID out.csv: 3 rows",
    ]


@pytest.mark.parametrize(
    ("content", "changes"),
    [(RIGHT, 0), (gzip.compress(RIGHT.encode(), mtime=0), 0), (RIGHT.replace("\n", ",\n"), 1)],
)
def test_the_copy_is_plain(fix, content, changes):
    text, result = fix(content)
    assert (text, len(result.changes)) == (RIGHT, changes)


@pytest.mark.parametrize(
    ("content", "code"),
    [
        ("id,y\n7.0,cat\n08,dog\n", "row_count"),
        ("id,y\n7,cat\n08,\nA,1\n", "empty_cells"),
        ("id,y\n7,cat\n08,dgo\nA,1\n", "invalid_classes"),
        ("id,y\n7,cat\n08,dog\nA,0.9\n", "invalid_classes"),
        (RIGHT + "7.0,dog\n", "row_count"),
        ("id,y,y\n7,cat,dog\n08,dog,dog\nA,1,1\n", "columns"),
        ("id,y,\n7,cat,dog\n08,dog,dog\nA,1,1\n", "columns"),
        ("id,y\n7,cat,dog\n08,dog\nA,1\n", "columns"),
        (RIGHT.replace("id,y", ",y"), "columns"),
        (RIGHT.replace("id,y", "id,truth"), "columns"),
        ("", "columns"),
    ],
)
def test_nothing_is_made_up_or_chosen(fix, content, code):
    text, result = fix(content)
    assert (text, result.problems[0].code) == (None, code)


def test_a_spelling_that_could_be_either_of_two_is_left(fix):
    assert fix("id,y\n1,AB\n", "id,y\n1,ab\n", classes="ab,Ab")[0] is None
    assert fix("id,y\n7.0,a\n007,a\n", "id,y\n7,a\n007,a\n", classes="a")[0] is None


@pytest.mark.parametrize(
    ("cells", "mended"),
    [
        (("1,5", "1,234"), ("1.5", "1.234")),
        (("1,234,567", "1,234"), ("1234567", "1234")),
        (("1,234", "5"), None),
        (("1,5", "1.234"), None),
    ],
)
def test_a_comma_in_a_number_is_mended_if_the_column_shows_what_it_is(fix, cells, mended):
    text, _ = fix("id;y\n1;{}\n2;{}\n".format(*cells), "id,y\n1,0\n2,0\n", numeric=True)
    assert text == (mended and "id,y\n1,{}\n2,{}\n".format(*mended))


@pytest.mark.parametrize(
    ("cell", "mended"),
    [("[4, 2]", "4 2"), ("['a' 'b']", "a b"), ("[]", ""), ("[1 ... 9]", None), ("['a b']", None)],
)
def test_printed_lists_become_spaced(fix, cell, mended):
    text, _ = fix(f'id,y\n1,"{cell}"\n', "id,y\n1,1\n", lists=True)
    assert text == (None if mended is None else f"id,y\n1,{mended}\n")


@pytest.mark.parametrize("out", ["f.csv", "./s.csv", ".", "absent/out.csv"])
def test_no_input_is_written_over(write, refused, out):
    write("s.csv", SAMPLE)
    write("f.csv", RIGHT)
    assert "give --fix" in refused(
        "submission", "check", "f.csv", "--sample", "s.csv", "--fix", out
    )
