import codecs
import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from splitgate import InputError, SplitgateError
from splitgate.inputs import files as _files
from splitgate.inputs.files import find_files
from splitgate.inputs.input import ReadOptions
from splitgate.inputs.read import read_input, read_inputs

ROWS = [{"id": "007", "text": 'Café, "now"'}, {"id": "7", "text": "NA"}]
CSV = 'id,text\n007,"Café, ""now"""\n7,NA\n'


def read(source, **options):
    return read_input("train", source, ReadOptions(**options))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV),
        ("a.csv", CSV.replace("\n", "\r\n") + "\r\n"),
        ("a.csv", CSV.replace("\n", "\r")),
        ("a.csv", codecs.BOM_UTF8 + CSV.encode()),
        ("a.csv", CSV.encode("utf-16")),
        ("a.csv", "sep=,\n" + CSV),
        ("a.csv", CSV.replace("\n", ",\n")),
        ("a.csv", 'id, text\n007, "Café, ""now"""\n7, NA\n'),
        ("a.csv", 'id;text\n007;"Café, ""now"""\n7;NA\n'),
        ("a.data", CSV),
        ("a.tsv", 'id\ttext\n007\tCafé, "now"\n7\tNA\n'),
        ("a.tsv", 'id\ttext\n007\t"Café, ""now"""\n7\tNA\n'),
        ("a.json", json.dumps(ROWS)),
        ("a.json", "\n".join(map(json.dumps, ROWS))),
        ("a.jsonl", "\n\n".join(map(json.dumps, ROWS))),
        ("a.parquet", pa.Table.from_pylist(ROWS)),
    ],
)
def test_every_form_gives_the_same_rows(write, name, content):
    assert read(write(name, content)).table.load().to_pylist() == ROWS


def test_a_tsv_with_unbalanced_quotes_has_a_row_a_line(write):
    table = read(write("a.tsv", 'text\tn\n"open\t1\nplain\t2\nshut"\t3\n"whole"\t4\n')).table.load()
    assert table["text"].to_pylist() == ['"open', "plain", 'shut"', '"whole"']


def test_a_quoted_line_break_stays_in_its_cell(write):
    for name, delimiter in (("a.csv", ","), ("a.tsv", "\t")):
        table = read(write(name, f'text{delimiter}n\n"one\ntwo"{delimiter}1\n')).table.load()
        assert table.to_pylist() == [{"text": "one\ntwo", "n": "1"}]


def test_decimal_commas_are_read_in_every_semicolon_file_or_in_none(write):
    files = {"a": write("a.csv", "x;y\n1,5;1,5\n2;3\n"), "b": write("b.csv", "x;y\n1,5;1,2,3\n")}
    first, second = read_inputs(files, ReadOptions())
    assert first.table.load().to_pydict() == {"x": ["1.5", "2"], "y": ["1,5", "3"]}
    assert second.table.load()["x"].to_pylist() == ["1.5"]
    assert "commas in column 'x'" in first.notes[0]


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.tsv", 'text\tn\n"Hello, you"\t1\n', ["Hello, you"]),
        ("a.tsv", 'text\tn\n"Hello"\t1\n', ['"Hello"']),
    ],
)
def test_a_guess_is_noted(write, name, content, texts):
    found = read(write(name, content))
    assert found.table.load()["text"].to_pylist() == texts
    assert found.notes[0].startswith(f"{name}: read ")


def test_options_settle_what_a_file_cannot_say(write):
    path = write("a.csv", "Café:1\n".encode("cp1252"))
    table = read(path, encoding="cp1252", delimiter=":", header=False).table.load()
    assert table.to_pylist() == [{"0": "Café", "1": "1"}]


def test_a_text_file_has_a_row_a_line(write):
    assert read(write("a.txt", "a, b\n\nc\n")).table.load()["text"].to_pylist() == [
        "a, b",
        None,
        "c",
    ]


def test_json_keeps_late_fields_and_large_integers(write):
    table = read(write("a.json", [{"n": 2**70}, {"n": 1, "late": "x"}])).table.load()
    assert table.to_pydict() == {"n": [str(2**70), "1"], "late": [None, "x"]}


def test_folders_and_globs_read_every_data_file_in_order(write):
    write("data/zip=02134/b.parquet", {"n": [2.5]})
    write("data/zip=01002/a.parquet", {"n": [1]})
    write("data/_SUCCESS", "")
    write("data/README.md", "# data")
    for location in ("data", "data/*/*.parquet", "data/**"):
        found = read(location)
        assert found.table.load().to_pydict() == {"n": [1, 2.5], "zip": ["01002", "02134"]}
        paths = ["data/zip=#0/a.parquet", "data/zip=#1/b.parquet"]
        assert [(file.path, file.rows) for file in found.files] == [(path, 1) for path in paths]


def test_a_data_file_is_read_whatever_it_is_called(write):
    for name in ("_extra.csv", "license.csv", "part-0", "_more", ".hidden.csv"):
        write(f"data/{name}", "a,b\n1,2\n")
    assert len(read("data").table.load()) == len(read("data/*").table.load()) + 1 == 5


@pytest.mark.parametrize("suffix", [".tab", ".xlsm"])
def test_a_table_whose_name_starts_with_an_underscore_is_never_skipped(write, suffix):
    names = [write(f"data/{name}{suffix}", "") for name in ("_extra", "part")]
    assert [file.shown for file in find_files("data", Path())] == names


def test_bins_and_a_multi_index_are_read():
    frame = pd.DataFrame({"a": [1], "b": [2], "bin": pd.cut([1], [0, 5])})
    table = read(frame.set_index("a", drop=False).set_index("b", append=True)).table.load()
    assert table.to_pylist() == [{"b": 2, "a": 1, "bin": "(0, 5]"}]


def test_a_named_index_is_a_column_and_an_unnamed_one_is_not():
    frame = pd.DataFrame({"id": ["a"], "text": ["x"]}, index=[5])
    assert (
        read(frame).table.load().column_names
        == read(frame.set_index("id")).table.load().column_names
    )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "the file is empty"),
        ("a.csv", "text\n", "there are no rows"),
        ("a.csv", "a,b\n1,2\n3\n", "line 3 has 1 cells"),
        ("a.csv", 'a,b\n1,"open\n2,x\n', "line 2 has an unbalanced quote"),
        ("a.csv", "a,a\n1,2\n", "'a' appears 2 times"),
        ("a.csv", b"text\nCaf\xe9\n", "line 2 is not utf-8.*--encoding"),
        ("a.csv", "text\nx\n".encode("utf-16-le"), "UTF-16"),
        ("a.parquet", b"PAR1\x15 cut short", "not readable as Parquet"),
        ("a.csv", "```csv\na,b\n1,2\n```\n", "Markdown code fence"),
        ("a.jsonl", '```\n{"a": 1}\n```\n', "Markdown code fence"),
        ("a.jsonl", '// today\n{"a": 1}\n', "line 1, column 1: JSON has no comments"),
        ("a.jsonl", '{"a": 1, }\n', "comma"),
        ("a.json", "[1,", "invalid JSON at line 1"),
        ("a.json", '["\\ud800"]', "surrogate"),
        ("a.json", '[{"a": 1, "a": 2}]', "same field twice"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.jsonl", '{"a": 1}\n{"a":\n', "invalid JSON at line 2"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_bad_file_is_named_with_its_cause(write, name, content, cause):
    with pytest.raises(InputError, match=f"^{name}: .*{cause}"):
        read(write(name, content))


@pytest.mark.parametrize(
    ("other", "cause"), [({"m": [1]}, "columns differ"), ({"n": ["x"]}, "string here and int64")]
)
def test_the_files_of_a_split_must_agree(write, other, cause):
    write("data/a.parquet", {"n": [1]})
    write("data/b.parquet", other)
    with pytest.raises(InputError, match=f"^data/b.parquet: .*{cause}"):
        read("data")


@pytest.mark.parametrize("location", ["missing.csv", "empty", "*.csv"])
def test_a_location_with_no_files_is_an_error(location):
    Path("empty").mkdir()
    with pytest.raises(InputError, match="check the path"):
        read(location)


def test_a_file_that_changes_while_it_is_read_fails(write, monkeypatch):
    monkeypatch.setattr(_files, "_sha256", lambda file: write("a.csv", "text\nx\ny\n"))
    with pytest.raises(SplitgateError, match=r"a\.csv: changed during the run"):
        _ = read(write("a.csv", "text\nx\n")).files
