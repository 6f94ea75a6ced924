"""Tables of every library go in and come out, and results show themselves."""

import json
import re
import shutil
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
        lambda: splitgate.init(wrong),
        lambda: splitgate.log(wrong),
        lambda: splitgate.waive(wrong, text="a", reason="b"),
        lambda: splitgate.erase(wrong, id="a", reason="b"),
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


def test_a_spec_that_was_read_keeps_its_folder(write, monkeypatch):
    write("data/t.yaml", "{name: t, data: {pool: pool.csv}, columns: {key: text}}")
    write("data/pool.csv", tickets().to_dict())
    write("pool.csv", tickets(40).to_dict())  # which its path must not be taken to mean
    assert splitgate.release("data/t.yaml", prefect=False).status == "published"
    spec = splitgate.Spec.read("data/t.yaml")
    monkeypatch.chdir("..")
    assert splitgate.release(spec, prefect=False).status == "unchanged"
    grown = spec.replace(data={"pool": tickets(80)})
    assert splitgate.release(grown, prefect=False).path == spec.folder / "releases/t/v2"
    assert (spec["data"], repr(grown)) == (
        {"pool": "pool.csv"},
        "<Spec of t with name, data, columns>",
    )
    with pytest.raises(InputError, match="did you mean 'policy'"):
        spec.replace(polcy={})


@pytest.mark.parametrize("make", [dict, splitgate.Spec])
def test_every_function_that_takes_a_spec_takes_one_in_memory(make):
    rows = tickets().to_pandas().assign(id=[f"t{n}" for n in range(60)])
    rows.loc[[0, 59], "text"] = "ok thanks"
    data = {"train": rows[:50], "test": rows[50:]}
    spec = make(name="t", data=data, columns={"key": "text", "id": "id"}, store="kept")
    (match,) = splitgate.release(spec, prefect=False).matches
    assert splitgate.waive(spec, match=match.id, reason="a stock reply").added
    assert splitgate.release(spec, prefect=False).waived == 1
    erased = splitgate.erase(spec, id="t55", reason="asked")
    assert (erased.rows, "<th>1</th><td>1</td>" in erased._repr_html_()) == (1, True)
    assert "t55" not in splitgate.load(spec, split="test")["id"].to_pylist()
    log = splitgate.log(spec)
    assert sorted(run.status for run in log.runs) == ["blocked", "erased", "published"]
    assert "<td>erased</td>" in log._repr_html_()
    assert "<th>added</th>" in splitgate.diff(1, "latest", spec=spec)._repr_html_()
    assert sorted(path.name for path in Path().iterdir()) == ["kept", "waivers.yaml"]


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, datasets.Dataset.from_dict])
def test_init_proposes_for_tables_what_it_does_for_their_files(make, write):
    parts = {"train": tickets()[:50], "test": tickets()[50:]}
    drafted = splitgate.init(*map(make, parts.values()))
    assert (drafted.path, list(Path().iterdir())) == (None, [])
    assert "key: [text]" in drafted._repr_html_()
    assert "my parcel" not in f"{drafted!r}{drafted.to_dict()}{drafted.spec!r}"
    of_files = splitgate.init(*(write(f"{name}.parquet", cells) for name, cells in parts.items()))
    assert (drafted.columns, drafted.task) == (of_files.columns, of_files.task)


def test_a_draft_from_tables_runs_from_memory_and_from_its_file():
    data = tickets().remove_columns("label").train_test_split(10, seed=0)
    assert splitgate.release(splitgate.init(data).spec, prefect=False).splits["test"].rows == 10
    saved = splitgate.init(data, out="specs/t.yaml")
    assert saved.data == {"train": "t-data/train.parquet", "test": "t-data/test.parquet"}
    assert splitgate.release(saved.path, prefect=False).splits["test"].rows == 10
    assert splitgate.release(saved.spec, prefect=False).status == "unchanged"
    saved.path.unlink()
    with pytest.raises(InputError, match="t-data: exists already"):
        splitgate.init(data, out="specs/t.yaml")
    with pytest.raises(InputError, match="only files, or only tables"):
        splitgate.init("train.csv", data["test"])


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, datasets.Dataset.from_dict])
def test_a_board_takes_tables_and_shows_its_ranking(make):
    ids = [f"{n:03}" for n in range(40)]
    answers = {"id": ids, "y": ["a, b", "c"] * 20, "Usage": ["Public"] * 20 + ["Private"] * 20}
    sample = make({"id": ids, "y": ["c"] * 40})
    board = splitgate.Board.create("board", answers=make(answers), sample=sample, metric="accuracy")
    guesses = {"id": ids[::-1], "y": (["c"] * 5 + answers["y"][5:])[::-1]}
    assert board.submit(make(guesses), team="ours").public == 17 / 20
    assert board.submit(make({"id": ids[1:], "y": ["c"] * 39}), team="ours").public is None
    assert "<td>ours</td>" in board.show()._repr_html_()


def test_the_example_notebook_publishes_with_its_own_model(repository, tmp_path, monkeypatch):
    import nbclient
    import nbformat

    for name in ("notebook", "tickets"):
        shutil.copytree(repository / "examples" / name, name, ignore=lambda *_: ["releases"])
    notebook = nbformat.read("notebook/release.ipynb", 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    # So that the kernel is this Python, with nobody's own settings.
    for name in ("JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    nbclient.execute(notebook, cwd="notebook", timeout=None, startup_timeout=300)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    pages = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    verdicts = re.findall(r"<strong>(\w+)</strong>", pages)
    assert verdicts == ["overlap", "blocked", "published", "clean"]
    assert "('unchanged', 1)" in [output.get("data", {}).get("text/plain") for output in outputs]
    release = Path("notebook/releases/tickets/v1")
    candidates = json.loads((release / "manifest.json").read_text())["candidates"]
    scores = {own["name"]: own["score"] for own in candidates}
    assert min(scores["word_vote"], scores["logistic"]) > 0.5 > scores["constant baseline"]
    assert splitgate.verify(release).ok


@pytest.mark.parametrize(
    ("keys", "cause"),
    [({"colums": {}}, "^spec: colums: unknown key"), ({"policy": len}, "^spec: policy: ")],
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


def test_a_notebook_shows_a_failed_candidate_and_that_a_run_was_dry():
    from sklearn.dummy import DummyClassifier
    from sklearn.linear_model import LogisticRegression

    spec = splitgate.init(tickets()).spec.replace(
        candidates={"sound": DummyClassifier(), "raw": LogisticRegression()}
    )
    page = splitgate.release(spec, dry_run=True)._repr_html_()
    assert "<strong>dry run: would be published</strong>" in page
    assert "raw failed: ValueError" in page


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
