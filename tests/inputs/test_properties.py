"""Whatever a file holds, the reader gives no traceback and loses no row without saying so."""

import csv
import gzip
import io
import json
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from splitgate import InputError
from splitgate.inputs.input import ReadOptions
from splitgate.inputs.read import read_inputs

PARTS = [*"ab1 ,;\t|\"'\n\r#[{é", "\u2028", "\r\n", "text", "2025-03-04", "NA", '""', "1,5"]
cells = st.lists(st.sampled_from(PARTS), max_size=4).map("".join)
# With a letter at each end, so that no row is empty, no cell a number and no space a padding.
tables = st.integers(1, 4).flatmap(
    lambda width: st.lists(
        st.lists(cells.map("x{}x".format), min_size=width, max_size=width), min_size=1, max_size=6
    )
)


def read(name, content, **options):
    Path(name).write_bytes(content)
    return read_inputs({"train": name}, ReadOptions(**{"header": None, **options}))[0]


@settings(max_examples=200)
@given(
    tables,
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["", "Report\n", "Report\n\n"]),
    st.booleans(),
)
def test_what_a_csv_writer_wrote_is_read_back(rows, delimiter, end, encoding, title, packed):
    header = ["text", "b", "c", "d"][: len(rows[0])]
    title = title if len(header) > 1 else ""
    writer = csv.writer(
        text := io.StringIO(), delimiter=delimiter, lineterminator=end, quoting=csv.QUOTE_ALL
    )
    writer.writerows([header, *rows])
    content = (title + text.getvalue()).encode(encoding)
    found = read("a.csv", gzip.compress(content) if packed else content, names=("text",))
    assert [list(row.values()) for row in found.table.load().to_pylist()] == rows


@settings(max_examples=200)
@given(tables, st.sampled_from(",;\t"), st.sampled_from(["a.csv", "a.tsv", "a.data"]))
def test_with_no_header_the_rows_are_right_or_there_is_a_word_of_doubt(rows, delimiter, name):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    try:
        found = read(name, text.getvalue().encode())
    except InputError:
        return
    cells = [list(row.values()) for row in found.table.load().to_pylist()]
    whole_lines = found.read_as[0]["format"] == "lines" and len(cells) >= len(rows)
    assert found.notes or cells == rows or whole_lines


@settings(max_examples=200)
@given(
    st.lists(st.sampled_from([p for p in PARTS if '"' not in p] + ["\n"] * 4)).map("".join),
    st.sampled_from(["a.csv", "a.tsv", "a.txt", "a"]),
)
def test_every_line_with_a_word_is_a_row_a_header_or_a_title_that_was_said(text, name):
    try:
        found = read(name, text.encode())
    except InputError:
        return
    (how,) = found.read_as
    lines = io.StringIO(text, None).readlines()[how.get("starts_at", 1) - 1 :]
    filled = [line for line in lines if line.replace(how.get("delimiter", " "), "").strip()]
    if "json" not in how["format"]:
        assert len(found.table) + how.get("header", False) >= len(filled)
    assert ("starts_at" in how) == any("title" in note for note in found.notes)


MAGIC = [b"", b"\xff\xfe", b"\x1f\x8b", b"PAR1\x15", b"PK\x03\x04", b"ARROW1\0\0", b"\xff" * 4]
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | cells,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(cells, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=300)
@given(
    st.tuples(st.sampled_from(MAGIC), st.binary(max_size=30)).map(b"".join)
    | st.lists(st.sampled_from(PARTS)).map(lambda parts: "".join(parts).encode())
    | st.lists(values, max_size=4).map(lambda items: json.dumps(items).encode()),
    st.sampled_from(["a.csv", "a.tsv", "a.json", "a.jsonl", "a"]),
    st.sampled_from([None, True, False]),
    st.sampled_from([(), ("text",), ("0", "b")]),
)
def test_any_bytes_are_read_or_refused_by_name(content, name, header, names):
    try:
        outcome = len(read(name, content, header=header, names=names).table.load()) > 0
    except InputError as error:
        outcome = str(error).startswith(f"{name}: ")
    assert outcome
