"""Tables of every library go in and come out, and results show themselves."""

import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import splitgate
from splitgate import InputError
from splitgate.spec import load_spec

TRAIN = ["where is my card", "close my account", "raise the limit"]
TEST = ["a new question", "CLOSE my  account", "another one"]
KINDS = {
    "pandas": lambda texts: pd.DataFrame({"text": texts}),
    "polars": lambda texts: pl.DataFrame({"text": texts}),
    "arrow": lambda texts: pa.table({"text": texts}),
    "batch": lambda texts: pa.record_batch({"text": texts}),
    "dataset": lambda texts: datasets.Dataset.from_dict({"text": texts}),
    "series": lambda texts: pd.Series(texts, pd.Index(range(len(texts)), name="n")),
    "polars series": pl.Series,
    "array": pa.array,
    "numpy": np.array,
    "list": list,
}
kinds = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def texts_of(table):
    cells = table["text"] if hasattr(table, "columns") or hasattr(table, "features") else table
    return [str(cell) for cell in cells]


def tickets(count=60):
    names = ["refund", "parcel"]
    return datasets.Dataset.from_dict(
        {
            "text": [f"about my {names[n % 2]} number {n}" for n in range(count)],
            "label": [n % 2 for n in range(count)],
        }
    ).cast_column("label", datasets.ClassLabel(names=names))


@kinds
def test_clean_rows_are_of_the_kind_that_was_given(make):
    test = make(TEST)
    clean = splitgate.audit(make(TRAIN), test).clean_rows()
    assert type(clean) is type(test)
    assert texts_of(clean) == [TEST[0], TEST[2]]
    assert texts_of(splitgate.scan(test, {"quiz": make(TRAIN)}).clean_rows()) == texts_of(clean)


@kinds
def test_split_without_a_folder_gives_tables_and_writes_nothing(make):
    texts = [f"question number {n % 20}" for n in range(40)]
    result = splitgate.split(pool := make(texts), test=0.25)
    train, test = (texts_of(result.tables[name]) for name in ("train", "test"))
    assert type(result.tables["test"]) is type(pool)
    assert (sorted(train + test), len(test)) == (sorted(texts), 10)
    assert not set(train) & set(test)
    assert repr(result).startswith("<SplitResult train=30 test=10")
    assert not list(Path().iterdir())


def test_tables_and_folds_are_those_that_a_folder_gets():
    pool = tickets().shuffle(seed=1).to_pandas()
    pool.to_csv("pool.csv", index=False)
    settings = {"test": 0.2, "folds": 3, "key": "text", "label": "label"}
    written = splitgate.split(pool, "out", **settings)
    stored = pd.read_parquet(written.splits["train"].path)
    for source in (pool, "pool.csv"):
        result = splitgate.split(source, **settings)
        folds = zip(texts_of(result.tables["train"]), result.folds, strict=True)
        assert dict(folds) == dict(zip(stored.text, stored.fold, strict=True))
    with pytest.raises(InputError, match="leave out `out`"):
        _ = written.tables


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow", "dataset"])
def test_matches_are_a_table_of_the_same_kind(kind):
    make = KINDS[kind]
    found = splitgate.audit(make(TRAIN), make(TEST)).match_table()
    assert type(found) is type(make(TEST))
    assert [str(found[name][0]) for name in ("test", "train", "kind")] == ["1", "1", "normalized"]
    assert len(splitgate.audit(make(TRAIN), make(TEST[:1])).match_table()) == 0


def test_a_stream_is_read_once_and_later_edits_change_no_result():
    stream = pa.table({"text": TEST}).to_reader()
    assert texts_of(splitgate.audit(TRAIN, stream).clean_rows()) == [TEST[0], TEST[2]]
    assert splitgate.audit(TRAIN, pl.LazyFrame({"text": TEST})).matched_test_rows == 1
    result = splitgate.audit(TRAIN, test := list(TEST))
    test.reverse()
    assert result.clean_rows() == [TEST[0], TEST[2]]


def test_a_dataset_is_read_as_it_was_selected():
    whole = tickets()
    splits = {"train": whole.select([5, 3, 1]), "validation": whole.select([9, 3])}
    result = splitgate.audit(datasets.DatasetDict(splits), key="text", label="label")
    assert [(match.test, match.train) for match in result.matches] == [(1, 1)]
    assert result.clean_rows().features == whole.features
    splits["test"] = whole.select([9, 8])
    result = splitgate.audit(splits, key="text")
    assert (result.matched_holdout_rows, result.matched_test_rows) == (1, 1)
    tables = splitgate.split(datasets.DatasetDict(train=whole), test=0.2, key="text").tables
    assert isinstance(tables, datasets.DatasetDict)


@pytest.mark.parametrize(
    ("extra", "cause"), [("unsupervised", "names no split"), ("dev", "both 'validation' and 'dev'")]
)
def test_no_split_of_a_dict_goes_unchecked(extra, cause):
    splits = dict.fromkeys(("train", "validation", extra), tickets())
    with pytest.raises(InputError, match=cause):
        splitgate.audit(splits)
    with pytest.raises(InputError, match=cause):
        splitgate.release({"name": "t", "data": splits}, prefect=False)
    with pytest.raises(InputError, match="has the splits train, validation"):
        splitgate.split(splits, test=0.2)


@pytest.mark.parametrize("files", [["a.csv", "b.csv"], [Path("a")], ["s3://b/part-*.parquet"]])
def test_a_list_of_files_does_not_pass_for_clean_texts(files):
    with pytest.raises(InputError, match="names files"):
        splitgate.audit(files, TEST)


@pytest.mark.parametrize("wrong", [7, b"a.csv", {"text": TEST}, ["a", 1], np.eye(2), iter(TEST)])
def test_a_wrong_type_is_an_input_error(wrong):
    sample = pd.DataFrame({"id": [1], "y": [1]})
    for call in (
        lambda: splitgate.audit(TRAIN, wrong),
        lambda: splitgate.split(wrong, test=0.5),
        lambda: splitgate.scan(wrong, {"quiz": TEST}),
        lambda: splitgate.check_submission(wrong, sample=sample),
        lambda: splitgate.score_submission(sample, answers=wrong, metric="rmse"),
        lambda: splitgate.release(wrong, prefect=False),
    ):
        with pytest.raises(InputError):
            call()


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        pl.DataFrame,
        datasets.Dataset.from_dict,
        lambda cells: pd.DataFrame(cells).set_index("id")["y"],
    ],
)
@pytest.mark.parametrize("classes", [(True, False), ("a, b", 'c "d"'), (1.0, 0.0)])
def test_submissions_and_answers_may_be_tables(make, classes):
    yes, no = classes
    answers = make({"id": ["007", "7", "8", "9"], "y": [yes, no, yes, no]})
    guesses = make({"id": ["9", "8", "7", "007"], "y": [no, yes, no, no]})
    assert splitgate.score_submission(guesses, answers=answers, metric="accuracy").score == 0.75
    short = splitgate.check_submission(make({"id": ["7"], "y": [no]}), sample=answers)
    assert {own.code: own.count for own in short.problems} == {"row_count": 3, "missing_ids": 3}
    assert "<strong>invalid</strong>" in short._repr_html_()


def test_the_cross_validator_takes_the_same_tables():
    folds = splitgate.DuplicateAwareKFold(2)
    for make in KINDS.values():
        tests = [test.tolist() for _, test in folds.split(make(["a", "b", "A", "B"]))]
        assert sorted(tests) == [[0, 2], [1, 3]]
    with pytest.raises(InputError, match="X: expected"):
        next(folds.split(7))


def test_a_release_from_a_dataset_dict():
    parts = {"train": range(40), "validation": range(40, 50), "test": range(50, 60)}
    data = datasets.DatasetDict({name: tickets().select(rows) for name, rows in parts.items()})
    spec = {"name": "t", "data": data, "columns": {"key": "text", "label": "label"}}
    result = splitgate.release(spec, prefect=False)
    assert (result.status, result.splits["holdout"].rows) == ("published", 10)
    assert "40 of 60" in result._repr_html_()
    assert '"refund"' in (result.path / "manifest.json").read_text()
    assert splitgate.verify(result.path).ok
    assert splitgate.release(spec, prefect=False).status == "unchanged"
    data["test"] = tickets().select([0, *range(50, 60)])
    blocked = splitgate.release(spec, prefect=False)
    assert "<strong>blocked</strong>" in blocked._repr_html_()
    assert [path.name for path in Path().iterdir()] == ["releases"]


def test_a_spec_object_is_the_release_of_its_file():
    tickets().to_pandas().to_csv("pool.csv", index=False)
    Path("t.yaml").write_text("{name: t, data: {pool: pool.csv}, columns: {key: text}}")
    assert splitgate.release("t.yaml", prefect=False).status == "published"
    assert splitgate.release(load_spec(Path("t.yaml")), prefect=False).status == "unchanged"


@pytest.mark.parametrize(
    ("keys", "cause"),
    [({"colums": {}}, "^spec: colums: unknown key"), ({"metric": len}, "^spec: metric: ")],
)
def test_a_bad_dict_names_its_key_and_leaves_nothing(keys, cause):
    with pytest.raises(InputError, match=cause):
        splitgate.release({"name": "t", "data": TRAIN, **keys}, prefect=False)
    assert not list(Path().iterdir())


def test_a_result_is_short_and_shows_no_cell():
    texts = [f"secret number {n}" for n in range(300)]
    result = splitgate.audit(texts[:200], texts[100:])
    assert repr(result).startswith("<AuditResult verdict=overlap train_rows=200 test_rows=200")
    assert len(repr(result)) < 200
    page = result._repr_html_()
    assert all(part in page for part in ("<strong>overlap</strong>", "100 of 200", "width:50.0%"))
    assert "secret" not in page


def test_names_stay_text_in_a_notebook():
    page = splitgate.scan(TEST, {"<img src=x>": TRAIN})._repr_html_()
    assert "&lt;img src=x&gt;" in page
    assert "<img" not in page


def test_the_version_and_an_audit_import_no_table_library():
    code = (
        "import sys, splitgate; splitgate.audit(['one'], ['two']);"
        "print(splitgate.__version__, {'polars', 'datasets'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.split() == [version("splitgate"), "set()"]
