"""Public files, as they are, against answers that were worked out without splitgate."""

import json

import pyarrow.parquet as pq
import pytest

from splitgate import InputError, audit
from splitgate.inputs.input import ReadOptions
from splitgate.inputs.read import read_input


@pytest.mark.parametrize("flags", [[], ["--no-header"]])
def test_adult(cli, real_data, flags):
    files = (real_data / "adult/adult.data", real_data / "adult/adult.test")
    result = json.loads(cli("audit", *files, "--label", "14", "--json", *flags).out)
    assert result["policy"]["key"] == list(map(str, range(14)))
    assert [result[f"{n}_rows"] for n in ("train", "test", "matched_test")] == [32561, 16281, 26]
    assert sum("is read as train's" in note for note in result["notes"]) == 2


@pytest.mark.parametrize(("colour", "rows", "repeats"), [("red", 1599, 240), ("white", 4898, 937)])
def test_wine(real_data, colour, rows, repeats):
    file = real_data / f"wine_quality/winequality-{colour}.csv"
    result = audit(file, file, label="quality")
    assert (result.train_rows, result.train_rows - result.matched_distinct) == (rows, repeats)


def test_hebrew_with_no_word_on_its_header(real_data):
    files = (real_data / f"hebrew_sentiment/token_{name}.tsv" for name in ("train", "test"))
    result = audit(*files, key="0")
    assert (result.train_rows, result.test_rows, result.matched_test_rows) == (10244, 2560, 1297)


def test_csv_spectrum(real_data, write):
    files = sorted(real_data.glob("csv_spectrum/csvs/*.csv"))
    assert len(files) == 11
    for file in files:
        content = file.read_bytes().replace(b"\n", b"\r\n" if "crlf" in file.name else b"\n")
        rows = read_input("a", write("a.csv", content), ReadOptions()).table.load()
        expected = json.loads((real_data / f"csv_spectrum/json/{file.stem}.json").read_bytes())
        assert [{k: v or "" for k, v in row.items()} for row in rows.to_pylist()] == expected


def test_each_file_of_parquet_testing_matches_itself_or_is_refused(real_data):
    refused = {}
    for file in sorted(real_data.glob("parquet_testing/*.parquet")):
        names = ["any"] if file.stem == "incorrect_map_schema" else pq.read_schema(file).names
        try:
            result = audit(file, file, key=names)
        except InputError as error:
            refused[file.name.split(".")[0]] = str(error)
        else:
            assert result.matched_test_rows + result.blank_rows / 2 == result.test_rows, file.name
    blank = ("datapage_v2_empty_datapage", "null_list", "nulls", "page_v2_empty_compressed")
    causes = dict.fromkeys((*blank, "single_nan"), "is blank in every row") | {
        "column_chunk_key_value_metadata": "there are no rows",
        "incorrect_map_schema": "not readable as Parquet",
        "int96_from_spark": "neither nanoseconds nor microseconds",  # the year 290000
        "nested_structs": "outside the years 1 to 9999",
    }
    assert refused.keys() == causes.keys()
    assert all(cause in refused[name] for name, cause in causes.items())
