"""Files that pair by line are columns, and files that hold more rows are stacked."""

import pytest

from splitgate import InputError, audit
from splitgate.inputs.input import ReadOptions
from splitgate.inputs.read import read_input


def read(location):
    return read_input("train", location, ReadOptions(header=None)).table.load().to_pydict()


@pytest.mark.parametrize(
    ("pattern", "first", "second"),
    [
        ("train.{}", "en", "vi"),
        ("train.en-vi.{}", "en", "vi"),
        ("train.{}.txt", "de", "fr"),
        ("{}-train.txt", "src", "tgt"),
        ("dev.{}", "eng_Latn", "quy_Latn"),
        ("{}/train.txt", "en", "vi"),
        ("train.{}", "gloss", "spoken"),
    ],
)
def test_files_that_pair_by_line_are_columns(write, tiny_pieces, pattern, first, second):
    tiny_pieces(2)
    write(f"d/{pattern.format(first)}", "Yes, it is\n\nthree\n")
    write(f"d/{pattern.format(second)}", "một\nhai\nba\n")
    assert read("d") == {first: ["Yes, it is", None, "three"], second: ["một", "hai", "ba"]}


@pytest.mark.parametrize(
    "names", [("part-1.txt", "part-2.txt"), ("a.pos", "a.neg"), ("x.0", "x.1")]
)
def test_parts_are_stacked(write, names):
    for name in names:
        write(f"d/{name}", "one\ntwo\n")
    assert read("d") == {"text": ["one", "two"] * 2}


def test_sides_of_different_lengths_are_refused(write):
    write("train.en", "one\ntwo\n"), write("train.vi", "một\n")
    with pytest.raises(InputError, match=r"^train\.vi: has 1 lines and train\.en has 2"):
        read("train.*")


def test_a_copied_pair_is_found_by_its_line(write):
    write("train.en", "one\ntwo\n"), write("train.vi", "một\nhai\n")
    write("test.en", "two\nsix\n"), write("test.vi", "hai\nsáu\n")
    result = audit("train.*", "test.*", key=["en", "vi"])
    assert (result.train_rows, [(m.test, m.train) for m in result.matches]) == (2, [(0, 1)])
