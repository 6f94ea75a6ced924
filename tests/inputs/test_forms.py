"""However a table was saved, it reads as the clean file does, and every guess is said."""

import codecs
import gzip
import io
import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.feather as feather
import pytest

from splitgate import InputError, audit, split
from splitgate.inputs.input import ReadOptions
from splitgate.inputs.read import read_input, read_inputs

HEADER = ["id", "text", "amount"]
BODY = [["007", "Café au lait", "1234.5"], ["8", "Late fee", "2"], ["9", "Refund it", "0.25"]]
ROWS = [dict(zip(HEADER, row, strict=True)) for row in BODY]
LINES = "".join(",".join(row) + "\n" for row in BODY)
CSV = "id,text,amount\n" + LINES
SEMICOLONS = CSV.replace(",", ";").replace(".", ",")
TABLE = pa.Table.from_pylist(ROWS)


def zstd(text):
    return pa.compress(text.encode(), "zstd", asbytes=True)


def ipc(new, table=TABLE):
    with new(sink := io.BytesIO(), table.schema) as writer:
        writer.write_table(table, max_chunksize=2)
    return sink.getvalue()


def read(source, **options):
    (found,) = read_inputs({"train": source}, ReadOptions(**{"header": None, **options}))
    return found


FORMS = {
    "gzip": ("a.csv.gz", gzip.compress(CSV.encode()), None),
    "two gzip members": (
        "a.gz",
        gzip.compress(CSV[:20].encode()) + gzip.compress(CSV[20:].encode()),
        None,
    ),
    "gzip by content": ("a.csv", gzip.compress(CSV.encode("utf-16")), None),
    "zstd": ("a.jsonl.zst", zstd("\n".join(map(json.dumps, ROWS))), None),
    "IPC file": ("a.arrow", ipc(pa.ipc.new_file), None),
    "IPC stream": ("a", ipc(pa.ipc.new_stream), None),
    "JSON rows": ("a.json", json.dumps([HEADER, *BODY]), None),
    "JSON Lines of rows": ("a.out", "\n".join(map(json.dumps, [HEADER, *BODY])), None),
    "JSON Lines named .csv": ("a.csv", "\n".join(map(json.dumps, ROWS)), None),
    "JSON Lines with CR": ("a.jsonl", "\r".join(map(json.dumps, ROWS)), None),
    "JSON Lines named .txt": ("a.txt", "\n".join(map(json.dumps, ROWS)), "read it as JSON"),
    "an array named .txt": ("a.txt", json.dumps(ROWS, indent=1), "read it as JSON"),
    "an array named .jsonl": ("a.jsonl", json.dumps(ROWS, indent=1), None),
    "UTF-32": ("a.csv", CSV.encode("utf-32"), None),
    "UTF-16 tabs": (
        "a.csv",
        codecs.BOM_UTF16_BE + CSV.replace(",", "\t").encode("utf-16-be"),
        None,
    ),
    "spaces, but not before quotes": (
        "a.csv",
        'id, text, amount\n007,"Café au lait", 1234.5\n8,"Late fee", 2\n9, Refund it, 0.25\n',
        None,
    ),
    "quoted sep line": ("a.csv", '"sep=|"\n' + CSV.replace(",", "|"), None),
    "separators after the rows": ("a.csv", "id,text,amount\n" + LINES.replace("\n", ",,\n"), None),
    "separators after the header": ("a.csv", "id,text,amount,,\n" + LINES, None),
    "empty lines at both ends": ("a.csv", f"\n\n{CSV}\n \n", None),
    "title": ("a.csv", "Sales\n" + CSV, "above line 2 to be a title"),
    "padded title": ("a.csv", "Sales,,\n,,\n" + CSV, "above line 3 to be a title"),
    "title over tabs": ("a.tsv", "Sales, 2025\n" + CSV.replace(",", "\t"), "above line 2"),
    "details": ("a.csv", "Report,Sales\nMade,2025-01-01\n\n" + CSV, "above line 4"),
    "comment": ("a.csv", "# made by a, b, c, d\n" + CSV, "above line 2"),
    "empty rows": ("a.csv", CSV.replace("2\n", "2\n,,\n\n , ,\n") + ",,\n", "skipped 4 empty"),
    "doubled line ends": ("a.csv", CSV.replace("\n", "\r\r\n"), "skipped 3 empty"),
    "decimal commas": ("a.csv", SEMICOLONS, "as decimal points"),
    "title and decimal commas": ("a.csv", "Sales, 2025\n" + SEMICOLONS, "above line 2"),
    "thousands points": ("a.csv", SEMICOLONS.replace("1234", "1.234"), "1.234 is 1234"),
    "thousands spaces": ("a.csv", SEMICOLONS.replace("1234", "1\u202f234"), "thousands"),
    "thousands commas": ("a.csv", CSV.replace("1234.5", '"1,234.5"'), "1,234 is 1234"),
}


@pytest.mark.parametrize("names", [(), ("text", "amount")], ids=["unnamed", "named"])
@pytest.mark.parametrize(("name", "content", "said"), FORMS.values(), ids=FORMS)
def test_every_form_reads_as_the_clean_file(write, name, content, said, names):
    found = read(write(name, content), names=names)
    assert found.table.load().to_pylist() == ROWS
    assert any(said in note for note in found.notes) if said else not found.notes


@pytest.mark.parametrize(
    "test",
    [
        CSV.replace("id,text,amount", " ID ,Text,AMOUNT"),
        "".join(",".join(row[::-1]) + "\n" for row in [HEADER, *BODY]),
        LINES,
        TABLE.rename_columns(["Id", "TEXT ", "amount"]),
    ],
    ids=["case", "order", "no header", "parquet"],
)
@pytest.mark.parametrize("key", [["text"], ["TEXT"], None])
def test_columns_are_paired_however_they_are_named(write, test, key):
    test = write("b.csv" if isinstance(test, str) else "b.parquet", test)
    result = audit(write("a.csv", CSV), test, key=key, id="id")
    assert [(m.test, m.train, m.test_id) for m in result.matches] == [
        (n, n, row[0]) for n, row in enumerate(BODY)
    ]


def test_names_that_differ_only_in_case_may_be_two_columns(write):
    train, test = write("a.csv", "x,X\n1,2\n"), write("b.csv", "X,x\n1,2\n")
    assert audit(train, test, key="x").verdict == "clean"
    with pytest.raises(InputError, match="no column 'x'"):
        audit(train, write("b.csv", "X\n1\n"), key=["x", "X"])


def test_the_parts_of_a_folder_are_paired_too(write):
    write("d/0.csv", CSV), write("d/1.csv", LINES), write("d/2.csv", CSV.title())
    assert read("d").table.load()["id"].to_pylist() == ["007", "8", "9"] * 3


def test_names_are_not_lent_to_a_file_whose_columns_are_in_another_order(write):
    test = write("b.csv", "".join(",".join(row[::-1]) + "\n" for row in BODY))
    with pytest.raises(
        InputError, match=r"^b\.csv: there is no column 'text'; it was read with no"
    ):
        audit(write("a.csv", CSV), test, key="text")


def test_names_are_not_lent_to_a_file_whose_text_and_class_have_changed_places(write):
    train = write("a.csv", "text,label\nWhere is it now?,a\nIs it late again?,a\n")
    assert audit(train, write("b.csv", "Where is it now?,a\n")).matched_test_rows == 1
    with pytest.raises(InputError, match="read with no header"):
        audit(train, write("b.csv", "a,Where is it now?\n"), key="text")


def test_files_with_no_header_must_have_their_columns_in_the_same_places(write):
    with pytest.raises(InputError, match=r"^b\.csv: its 1 column.* may not be in the places"):
        audit(write("a.csv", "1,a\n2,b\n"), write("b.csv", "a\nb\n"), key="0", header=False)
    result = audit(write("a.csv", "a,1\nb,2\n"), "b.csv", key="0", header=False)
    assert result.matched_test_rows == 2


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("apple\npear\n", "apple\nplum\n"),
        ("0,1\n1,1\n", "0,1\n2,2\n"),
        ("hello\n" + "Where is my parcel now?\n" * 30, "hello\nIs it late again?\n"),
        ("send message\n" + "Where is my parcel now?\n" * 30, "send message\nIs it late again?\n"),
    ],
    ids=["words", "numbers", "a word over sentences", "a command over sentences"],
)
def test_a_shared_first_row_is_not_taken_for_a_header_unasked(write, train, test):
    files = write("a.csv", train), write("b.csv", test)
    with pytest.raises(InputError, match=r"^a\.csv: line 1 may be a header or a row; --header"):
        audit(*files)
    assert audit(*files, key="0", header=False).matched_test_rows == 1


def test_rows_above_what_looks_like_a_header_are_not_dropped_as_a_title(write):
    with pytest.raises(InputError, match="above line 3 may be a title or rows"):
        read(write("a.csv", "Where is it?\nIs it late?\nIt came.,a,b\nIt left.,a,b\nSo.,a,b\n"))


@pytest.mark.parametrize(
    ("content", "rows", "said"),
    [
        ("x,y\n1,2\n3,4\n5,6\n", 3, None),
        ("question,answer\nwhy,so\n", 1, None),
        (",0,1,2\n0,5,6,7\n", 1, None),
        ("1,2\n3,4\n", 2, "a row"),
        ("great film,0\nbad film,1\n", 2, "a row"),
        ("hello,greet\nhi,greet\n", 2, "a row"),
        ("Where is my parcel?\nHello\n", 2, "a row"),
        ("country,2019,2020\nPeru,1,2\n", 2, "a row"),
        ("0,1,2,label\n5,6,7,a\n", 1, "a header"),
        ("hi,text\nho,image\nha,text\nhe,text\n", 4, "a row"),
        ("text,kind\nhi,text\nho,text\n", 2, None),
        ("body,mood\n" + "Is it late?,sad\nIt came.,glad\n" * 10, 20, None),
    ],
)
def test_a_header_is_told_by_its_cells_and_any_doubt_is_said(write, content, rows, said):
    found = read(write("a.csv", content))
    assert len(found.table) == rows
    assert [f"line 1 to be {said}," in note for note in found.notes] == [True] * bool(said)
    for header in (True, False):
        settled = read("a.csv", header=header)
        assert (len(settled.table), settled.notes) == (content.count("\n") - header, ())


def test_naming_a_column_settles_the_header(write):
    years = read(write("a.csv", "country,2019,2020\nPeru,1,2\n"), names=("2019",))
    assert (years.table.column_names, years.notes) == (["country", "2019", "2020"], ())
    # Taken as a header, this row would offer the label as the column called 0.
    file = write("b.tsv", "good\t0\nbad\t1\n")
    assert [
        m.train for m in audit(file, write("c.tsv", "fine\t0\ngood\t0\n"), key="0").matches
    ] == [0]


@pytest.mark.parametrize(
    "content", ["gap,,,\n1,2,3,4\n5,6,7,8\n", "1,a,2\n3,text,4\n", "1,,\n2,text,3\n"]
)
def test_a_row_with_gaps_is_no_title(write, content):
    assert len(read(write("a.csv", content), names=("text",)).table) == content.count("\n")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a,b\n1,2,3\n4,5,6\n", "line 2 has 3 cells but the header has 2"),
        ("text\none, two, three\nfour, five, six\n", "line 2 has 3 cells"),
        ("text,y\nhi,1\nwell, hi,\n", "line 3 has 3 cells"),
        ("n;m\n1;a;b\n", "line 2 has 3 cells"),
        ("no label\nhi,1\nho,2\n", "line 2 has 2 cells"),
        ("Title\ntext,y,z\nhi,1,2\nho\n", "line 4 has 1 cells"),
    ],
)
def test_a_ragged_row_is_never_taken_for_a_title_or_a_spare_separator(write, content, cause):
    with pytest.raises(InputError, match=f"^a.csv: {cause}"):
        read(write("a.csv", content))


@pytest.mark.parametrize("content", ["secret,other\nx,y\n", "secret,secret\nx,y\n"])
def test_no_error_prints_a_first_row_that_may_be_cells(write, content):
    write("d/a.csv", content), write("d/b.csv", "more,cells\nx,y\n")
    for pool in ("d/a.csv", "d"):
        with pytest.raises(InputError, match="--no-header") as caught:
            split(pool, "out", test=1)
        assert "secret" not in str(caught.value)


def test_an_odd_name_is_lines_unless_they_divide_evenly(write):
    lines = ["show flights", "", "to boston, please", "[noise] fares"]
    found = read(write("seq.in", "\n".join(lines)))
    assert found.table.load()["text"].to_pylist() == [line or None for line in lines]
    assert len(read(write("part", "question\nwhy\n"), names=("question",)).table) == 1
    with pytest.raises(InputError, match="line 7 has 1 cells"):
        read(write("a.data", "1,2\n" * 6 + "3\n"))


def test_a_txt_file_is_a_table_when_the_named_columns_call_for_one(write):
    train, test = write("a.txt", "id\ttext\n1\thi\n"), write("b.txt", "id\ttext\n2\thi\n")
    assert [(m.test, m.train) for m in audit(train, test, key="text").matches] == [(0, 0)]
    assert audit(train, test).matched_test_rows == 1
    assert read(write("c.txt", "call, text\nhi\nho\n")).table.column_names == ["text"]


def test_unbalanced_quotes_in_a_first_row_swallow_no_line(write):
    table = read(write("a.tsv", '"open\t1\nplain\t2\nshut"\t3\n')).table.load()
    assert table["0"].to_pylist() == ['"open', "plain", 'shut"']


def test_a_title_does_not_make_a_tsv_quoted(write):
    table = read(write("a.tsv", 'Title\n\ntext\tn\n"open\t1\n\nshut"\t2\n')).table.load()
    assert table["text"].to_pylist() == ['"open', 'shut"']


@pytest.mark.parametrize("content", ["Report\nfoo;bar\nx;y\nz;w\n", "a,b;c\nd,e;f\n"])
def test_two_delimiters_that_both_fit_are_refused(write, content):
    with pytest.raises(InputError, match="may separate its cells; set the delimiter"):
        read(write("a.csv", content))


def test_commas_between_digits_do_not_rival_semicolons(write):
    found = read(write("a.csv", "1,5;2,5\n3,5;4,5\n"))
    assert found.table.load().to_pydict() == {"0": ["1.5", "3.5"], "1": ["2.5", "4.5"]}


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("n;m\n1.234,5;1\n2.000;1\n", "n;m\n2.000;1\n"),
        ("n;m\n1,5;1\n1,234;1\n", "n;m\n1.234;0.5\n"),
        ('n,m\n1,1\n"2,000",1\n', "n,m\n2000.0,1\n"),
        ("n\tm\n1\t1\n2,5\t1\n", "n,m\n2.5,1\n"),
        ("n;m\nNA;1\n2,5;1\n", "n,m\n2.5,1\n"),
        ("n;m\n900;1\n45.000;1\n", "n,m\n45000,1\n"),
        ("n;m\n900;1\n1,234;1\n", "n,m\n1234,1\n"),
        ("n\tm\n9\t1\n1,234\t1\n", "n,m\n1.234,1\n"),
        ("n;m\n9;1\n1.234;1\n", 'n,m\n"1,234",1\n'),
        ("n\tm\n9\t1\n1,234\t1\n", "n;m\n1,234;1\n"),
    ],
)
def test_a_number_matches_itself_in_another_locale(write, train, test):
    result = audit(write("a.csv", train), write("b.csv", test), key="n")
    assert [(m.test, m.train) for m in result.matches] == [(0, 1)]


@pytest.mark.parametrize(
    ("written", "beside", "meant"),
    [
        ("n;m\n45.000;1\n", [45, 52000], "45000"),
        ("n;m\n45.000;1\n", [45, 52], "45.000"),
        ("n;m\n1.234;1\n", [0.125, 1234], "1.234"),
        ('n,m\n"2,000",1\n', [2, 2.5], "2000"),
        ('n,m\n"2,000",1\n', [2, 2.125], "2.000"),
    ],
)
def test_only_a_clear_sign_in_another_input_changes_what_a_mark_means(
    write, written, beside, meant
):
    sources = {"train": write("a.csv", written), "test": pa.table({"n": beside})}
    assert read_inputs(sources, ReadOptions())[0].table["n"].load().to_pylist() == [meant]


def test_ids_and_lists_keep_their_commas(write):
    split(write("a.csv", 'id,text,tags\n"1,234",a,"1,2"\n"2,345",b,"3"\n'), "out", test=1, id="id")
    stored = pd.concat(pd.read_parquet(f"out/{name}") for name in ("train", "test"))
    assert (set(stored["id"]), set(stored["tags"])) == ({"1,234", "2,345"}, {"1,2", "3"})


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le", "mac-roman"])
def test_no_encoding_is_guessed_and_none_garbles_the_file_that_is_utf8(write, encoding):
    files = write("a.csv", CSV), write("b.csv", CSV.encode(encoding))
    with pytest.raises(InputError, match=r"^b\.csv: .*--encoding"):
        audit(*files)
    with pytest.raises(InputError, match=f"^a.csv: is UTF-8, which {encoding} would garble"):
        audit(*files, encoding=encoding)
    result = audit(*files, encoding=f"b.*={encoding}")
    assert result.matched_test_rows == 3
    assert [file.read_as["encoding"] for file in result.files] == ["utf-8", encoding]


@pytest.mark.parametrize(
    ("encoding", "text"), [("cp1251", "где мой заказ"), ("gbk", "我的订单在哪里啊")]
)
def test_one_line_of_utf8_in_another_encoding_is_refused(write, encoding, text):
    own = f"text\n{text} 1\n{text} 2\n".encode(encoding)
    assert not read(write("a.csv", own), encoding=encoding).notes
    with pytest.raises(InputError, match=f"line 4 is UTF-8, which {encoding} would garble"):
        read(write("a.csv", own + text.encode()), encoding=encoding)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_a_few_garbled_rows_are_noted_and_still_match(write, encoding):
    train = write("a.csv", "text\nthé vert\ncrème\nun cafÃ© noir\n".encode(encoding))
    result = audit(train, write("b.csv", "text\nun café noir\n"), encoding=f"a.csv={encoding}")
    assert result.matched_test_rows == 1
    assert any("garbled" in note for note in result.notes)


def test_windows_quotes_are_not_read_as_control_codes(write):
    with pytest.raises(InputError, match="set the encoding to cp1252"):
        read(write("a.csv", "text\nit’s late\n".encode("cp1252")), encoding="latin-1")


@pytest.mark.parametrize("marked", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_outranks_the_option(write, marked):
    found = read(write("a.csv", CSV.encode(marked)), encoding="cp1252")
    assert found.table.load().to_pylist() == ROWS


def test_the_manifest_records_how_a_file_was_read(write):
    split(write("a.gz", gzip.compress(f"Sales\n{SEMICOLONS};;\n".encode())), "out", test=1)
    (file,) = json.loads(Path("out/manifest.json").read_text())["inputs"]["pool"]
    assert file["read_as"] == {
        "format": "delimited",
        "delimiter": ";",
        "quoted": True,
        "header": True,
        "starts_at": 2,
        "empty_rows": 1,
        "encoding": "utf-8",
        "compression": "gzip",
    }


def test_compressed_feather_and_a_saved_data_set_are_read(write):
    feather.write_feather(TABLE, "a.feather", compression="zstd")
    write("saved/data-00000-of-00001.arrow", ipc(pa.ipc.new_stream))
    write("saved/state.json", {}), write("saved/dataset_info.json", {})
    assert audit("a.feather", "saved").matched_test_rows == 3


VIEW = pa.string_view()
RARE_TYPES = {
    "list of views": pa.array([["a"], ["b", "c"], ["d"]], pa.list_(VIEW)),
    "record of views": pa.array([{"k": k} for k in "abc"], pa.struct({"k": VIEW})),
    "map of views": pa.array([[(k, "v")] for k in "abc"], pa.map_(VIEW, VIEW)),
    "dictionary of views": pa.DictionaryArray.from_arrays([0, 1, 2], pa.array(list("abc"), VIEW)),
    "list view": pa.ListViewArray.from_arrays([2, 0, 1], [1, 1, 2], [1, 2, 3]),
    "run ends": pa.RunEndEncodedArray.from_arrays([1, 2, 3], list("abc")),
    "run ends of views": pa.RunEndEncodedArray.from_arrays([1, 2, 3], pa.array(list("abc"), VIEW)),
    "interval": pa.array([(1, n, 0) for n in range(3)], pa.month_day_nano_interval()),
    "union": pa.UnionArray.from_sparse(
        pa.array([0, 1, 0], pa.int8()), [pa.array([1, 2, 3]), pa.array(list("abc"))]
    ),
}


@pytest.mark.parametrize("cells", RARE_TYPES.values(), ids=RARE_TYPES)
def test_arrows_rarer_types_are_keys_and_can_be_stored(write, cells):
    table = pa.table({"k": cells})
    result = audit(write("a.arrow", ipc(pa.ipc.new_file, table)), table[1:])
    assert [(m.test, m.train) for m in result.matches] == [(0, 1), (1, 2)]
    assert split(table, "out", test=1).splits["train"].rows == 2


def test_a_list_view_keeps_its_values():
    table = read_input("t", pa.table({"k": RARE_TYPES["list view"]}), ReadOptions()).table
    assert table.load()["k"].to_pylist() == [[3], [1], [2, 3]]


def test_ids_labels_and_groups_stay_as_they_are_written(write):
    groups = [2**53, 2**53 + 1, "", ""]
    rows = {"id": ["007", "07", "7", "8"], "text": list("abcd"), "y": ["NA", "None", "null", ""]}
    train = write("a.csv", rows | {"g": groups})
    test = write("b.csv", rows | {"text": list("efgh"), "g": groups[::-1]})
    result = audit(train, test, id="id", group="g")
    assert [(m.test_id, m.train_id) for m in result.matches] == [("7", "07"), ("8", "007")]
    rows = {"id": [*rows["id"], *"xyz"], "text": list("abcdefg"), "y": (rows["y"] * 2)[:7]}
    notes = split(write("c.csv", rows), "out", test=1, id="id", label="y").notes
    stored = pd.concat(pd.read_parquet(f"out/{name}") for name in ("train", "test"))
    assert set(stored["id"]) == set(rows["id"])
    assert set(stored["y"].dropna()) == {"NA", "None", "null"}
    assert any(note.startswith("1 row(s) have no label") for note in notes)


def test_every_pair_of_labels_that_look_alike_is_noted(write):
    train = write("a.csv", {"text": list("abcde"), "y": ["yes", "no", "a b", "C", "C++"]})
    test = write("b.csv", {"text": list("fghi"), "y": ["yes!", "No", "ab", "C#"]})
    assert list(audit(train, test, label="y").notes) == [
        f"b.csv: in 'y', '{theirs}' is read as train's '{ours}'"
        for theirs, ours in [("No", "no"), ("ab", "a b"), ("yes!", "yes")]
    ]


def test_a_delimiter_does_not_hide_the_columns_of_the_file_that_has_another(write):
    test = write("b.csv", CSV.replace(",", "^"))
    result = audit(write("a.csv", CSV), test, key="text", delimiter="^")
    assert [file.read_as["delimiter"] for file in result.files] == [",", "^"]
    assert result.matched_test_rows == 3


@pytest.mark.parametrize(
    ("name", "content", "first", "said"),
    [
        ("a.txt", "a\rb\r", "a", None),
        ("a.txt", '"a, b"\nc, d\ne\n', '"a, b"', None),
        ("a.txt", '["Hi"] she said\nso\nthen\n', '["Hi"] she said', None),
        ("a.txt", "cafÃ©\n", "cafÃ©", "garbled"),
        ("a.txt", "SÃO café\n", "SÃO café", None),
        ("a.tsv", 'text\tn\n"a, b"\t1\nc\t2\n', "a, b", "as marks around a cell"),
        ("a.tsv", 'text\tn\n"a, b"\t1\nc, d\t2\n', '"a, b"', "as part of the text"),
        ("a.tsv", 'text\tn\n"a ""b"""\t1\n"cut\t2\n', '"a ""b"""', "as part of the text"),
    ],
)
def test_marks_that_may_not_belong_to_a_text_are_noted(write, name, content, first, said):
    found = read(write(name, content))
    assert found.table["text"].load()[0].as_py() == first
    assert [said in note for note in found.notes] == [True] if said else not found.notes


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", '{"text": "a"}\n{"text": "b"}\n{"te', "invalid JSON at line 3"),
        ("a.txt", "привет\nпока\n".encode("utf-16-le"), "UTF-16 with no byte order mark"),
        ("a.pkl", b"\x80\x04\x95a\nb", "is a pickle"),
        ("a.xls", "<table>\n<tr>", "is a web page"),
    ],
)
def test_what_is_not_lines_of_text_is_not_read_as_them(write, name, content, cause):
    with pytest.raises(InputError, match=f"^{name}: .*{cause}"):
        read(write(name, content))


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ("a\t1\nb\t2\nc\n", "a\t1"),
        ("Hi,0\nHello,1\n", "Hi,0"),
        ("a\rb\nc\n", "a\rb"),
        ('"a, b"\nc\n', '"a, b"'),
    ],
)
def test_lines_whose_marks_could_hide_a_match_are_read_whole_only_when_asked(write, content, first):
    with pytest.raises(InputError, match=r"^a\.txt: .*--delimiter.* none"):
        read(write("a.txt", content))
    assert read("a.txt", delimiter="none").table["text"].load()[0].as_py() == first


def test_fasttext_labels_are_a_column_and_hide_no_match(write):
    train = write("a.txt", "__label__x __label__y late fee\n__label__x hello\n")
    assert read(train).table.load()["label"].to_pylist() == ["x y", "x"]
    assert audit(train, write("b.txt", "__label__z late fee\n")).matched_test_rows == 1


def test_a_guess_about_quotes_that_a_match_depends_on_is_refused(write):
    files = write("a.tsv", 'text\tn\n"Hello"\t1\n'), write("b.csv", "text,n\nHello,1\n")
    with pytest.raises(InputError, match=r"^a\.tsv: .*--quoting"):
        audit(*files, key="text")
    for quoting, cell in {"csv": "Hello", "none": '"Hello"'}.items():
        assert read("a.tsv", quoting=quoting).table["text"].load().to_pylist() == [cell]
    with pytest.raises(InputError, match=r"^c\.tsv: .*--quoting"):
        read(write("c.tsv", 'text\n"open\nmiddle\nshut"\n'))
