"""`benchmarks:` in a spec: a gate that needs no test, and whose text is never published."""

import json
import re
import shutil
from pathlib import Path

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import splitgate
from splitgate import InputError, SplitgateError
from splitgate.checks import contamination
from splitgate.pipeline import scoring

QUESTIONS = [
    "Which quokka carried seven lanterns over the bridge?",
    "How many marzipan owls fit inside a cello case?",
    "Why did the zeppelin stop above the orchard?",
]
TELLING = re.compile("quokka|marzipan|zeppelin", re.IGNORECASE)
MAY_SHRINK = {"shrinkage": {"min_share": 0}}
REPAIR = {"repair": "drop-from-train"}
LABELLED = {
    "columns": {"key": "text", "label": "label"},
    "candidates": {"constant": "sklearn.dummy.DummyClassifier"},
}


def save(path, records):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def quiz(*questions, path="evals/quiz.jsonl"):
    return save(path, [{"question": text, "answer": "B"} for text in questions or QUESTIONS])


def rows(start=0, count=40, **notes):
    """Rows whose `note`, which is outside the key, is given as `n7="..."`."""
    return [
        {"text": f"ticket number {n}", "label": "ab"[n % 2], "note": notes.get(f"n{n}", "plain")}
        for n in range(start, start + count)
    ]


def release(data, show_text=False, **keys):
    spec = {
        "name": "set",
        "data": {
            name: save(f"{name}.jsonl", given) if isinstance(given, list) else given
            for name, given in data.items()
        },
        "columns": {"key": "text"},
        "benchmarks": {"quiz": "evals/quiz.jsonl"},
    }
    Path("splitgate.yaml").write_text(json.dumps(spec | keys))
    return splitgate.release("splitgate.yaml", prefect=False, show_text=show_text)


def sizes(result):
    return {name: split.rows for name, split in result.splits.items()}


def sides(result):
    return {
        text: name
        for name in result.splits.keys() - {"quarantine"}
        for text in splitgate.load("releases", "set", result.version, name)["text"].to_pylist()
    }


def telling_files(folder="releases"):
    def contents(path):
        if path.suffix != ".parquet":
            return path.read_bytes().decode(errors="replace")
        table = pq.read_table(path)
        dictionaries = [getattr(part, "dictionary", "") for c in table.columns for part in c.chunks]
        return f"{table.to_pylist()} {table.schema} {dictionaries}"

    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return [path.name for path in files if TELLING.search(contents(path))]


@pytest.fixture(autouse=True)
def benchmark():
    return quiz()


@pytest.fixture
def dirty():
    return rows(n3=f"Solve this. {QUESTIONS[0].upper()}", n8=QUESTIONS[0], n20=QUESTIONS[2])


def test_chats_are_blocked_and_then_published_without_a_test(cli, datasets):
    texts = [*(f"Tell me about town {n}" for n in range(9)), f"Quick! {QUESTIONS[1]}"]
    chats = [{"messages": [{"role": "user", "content": text}]} for text in texts]
    save("chats/a.jsonl", chats)
    assert cli("init", "chats/*.jsonl", "--benchmark", "evals/quiz.jsonl").code == 0
    blocked = cli("release", "--no-prefect")
    assert blocked.code == 1
    assert "benchmark quiz: 1 of 3 items found, in 1 row(s)" in blocked.out
    assert "MATCH train[9] -> benchmark quiz[1]" in blocked.out
    assert "drop-from-train" in blocked.out
    assert "resplit" not in blocked.out
    assert not TELLING.search(blocked.out + blocked.err)

    spec = Path("splitgate.yaml")
    spec.write_text(spec.read_text().replace("repair: none", "repair: drop-from-train"))
    result = splitgate.release(spec, prefect=False, show_text=True)
    assert sizes(result) == {"train": 9, "quarantine": 1}
    counts = {"name": "quiz", "items": 3, "matched_items": 1, "matched_rows": 1}
    assert result.to_dict()["stages"]["overlap"]["benchmarks"] == [counts]
    (aside,) = splitgate.load("releases", result.name, split="quarantine").to_pylist()
    assert (aside["messages"], aside["source_split"], aside["source_row"]) == (None, "train", 9)
    assert aside["reason"].startswith("benchmark quiz: ")
    assert telling_files() == []
    assert splitgate.scan(result.path / "train", "evals/quiz.jsonl").verdict == "clean"
    assert datasets.load_dataset(str(result.path)).num_rows == {"train": 9}
    assert "| `quiz` | all | 3 | 1 | 1 |" in (result.path / "README.md").read_text()

    shutil.rmtree("evals")
    verified = splitgate.verify(result.path)
    assert verified.ok
    assert "not searched for again" in verified.notes[0]
    with pytest.raises(InputError, match="has no test"):
        splitgate.pack(result.path, "task")


def test_a_spec_with_benchmarks_needs_no_name():
    assert release({"train": rows()}, name=None).name == "dataset"
    assert splitgate.release(Path("splitgate.yaml").rename("sft.yaml"), prefect=False).name == "sft"


def test_only_a_blocked_report_marks_the_span_and_only_if_asked(dirty):
    assert release({"train": dirty}).overlap == 3
    assert telling_files() == []
    report = (release({"train": dirty}, show_text=True).path / "report.html").read_text()
    assert f"{QUESTIONS[0].upper()[:-1]}</mark>" in report
    assert telling_files() == ["report.html"]


def test_the_limit_on_rows_set_aside_says_what_to_set():
    data = {"train": rows(count=3, n1=QUESTIONS[0])}
    assert any("`max_set_aside: 0.34`" in note for note in release(data).notes)
    assert "`max_set_aside: 0.34`" in release(data, policy=REPAIR).problems[0]
    assert release(data, policy=REPAIR | {"max_set_aside": 0.34}).version == 1


@pytest.mark.parametrize("repair", ["drop-from-train", "resplit"])
def test_a_pool_is_split_without_its_matched_rows(repair):
    pool = rows(count=50, **{f"n{n}": QUESTIONS[0] for n in range(10)})
    assert release({"pool": pool}).problems == (
        "10 row(s) overlap between benchmark quiz and pool (benchmarks)",
    )
    result = release({"pool": pool}, policy={"repair": repair})
    assert sizes(result) == {"train": 28, "holdout": 4, "test": 8, "quarantine": 10}
    assert telling_files() == []


def test_a_ready_made_test_is_never_mended_but_by_a_resplit(dirty):
    data = {"train": dirty, "holdout": rows(50, 10, n50=QUESTIONS[1]), "test": rows(100, 10)}
    result = release(data, policy=REPAIR)
    assert sizes(result) == {"train": 37, "holdout": 9, "test": 10, "quarantine": 4}
    data["test"] = rows(100, 10, n101=QUESTIONS[1])
    blocked = release(data, policy=REPAIR)
    assert blocked.problems == ("1 row(s) overlap between benchmark quiz and test (benchmarks)",)
    shutil.rmtree("releases")
    assert sizes(release(data, policy={"repair": "resplit"}))["quarantine"] == 5
    assert telling_files() == []


@pytest.mark.parametrize("name", ["train", "pool"])
def test_collapsing_hides_no_match_and_loses_no_clean_copy(name):
    copies = [row | {"note": QUESTIONS[0]} for row in rows(count=6)]
    data, policy = {name: [*copies, *rows()]}, {"duplicates": "collapse"}
    assert release(data, policy=policy).overlap == 6
    assert len(sides(release(data, policy=policy | REPAIR))) == 40
    assert telling_files() == []


def test_changes_of_benchmarks_continue_the_lineage(dirty):
    data = {"pool": dirty}
    first = release(data, benchmarks=None, policy=REPAIR)
    assert "benchmarks" not in json.loads((first.path / "manifest.json").read_text())["spec"]
    before = sides(first)
    second = release(data, policy=REPAIR)
    assert sides(second).items() < before.items()
    assert len(sides(second)) == 37
    assert [c.key for c in splitgate.diff(1, 2).policy_changes] == ["benchmarks.quiz"]
    assert release(data, policy=REPAIR).status == "unchanged"
    quiz(QUESTIONS[1])
    assert sides(release(data, policy=REPAIR, **MAY_SHRINK)) == before
    changes = splitgate.diff(2, 3)
    assert changes.same_lineage
    assert [c.key for c in changes.policy_changes] == ["benchmarks.quiz.sha256"]


def test_a_label_gets_a_holdout_and_a_model_and_a_test_can_come_later(dirty):
    first = release({"train": dirty}, policy=REPAIR, **LABELLED)
    assert (sizes(first), first.chosen) == (
        {"train": 33, "holdout": 4, "quarantine": 3},
        "constant",
    )
    assert (first.path / "model.skops").exists()
    assert "submission.csv" not in (first.path / "README.md").read_text()
    second = release({"train": dirty[:-1]}, policy=REPAIR, **LABELLED)
    assert second.scores_comparable is None
    assert splitgate.diff(1, 2).reasons == ("neither release has a test",)

    carved = {"policy": REPAIR, "split": {"test": 6}, **LABELLED}
    assert "it would be empty" in release({"train": dirty}, **carved).problems[0]
    third = release({"train": [*dirty, *rows(100, 20)]}, **carved)
    assert sizes(third)["test"] == 6
    assert sides(first).items() < sides(third).items()
    fourth = release({"train": dirty, "test": rows(200, 10)}, policy=REPAIR, **LABELLED)
    assert fourth.test_score
    assert splitgate.diff(1, 4).same_lineage
    assert splitgate.verify(fourth.path).ok


def test_a_benchmark_is_added_to_a_store_of_an_earlier_format():
    shutil.copytree(Path(__file__).parent / "store/format_2", ".", dirs_exist_ok=True)
    Path("stored").rename("releases")
    old = splitgate.load("releases", "tickets")["text"].to_pylist()
    quiz(old[0], *QUESTIONS)
    spec = Path("splitgate.yaml")
    spec.write_text(
        spec.read_text() + "benchmarks: {quiz: evals/quiz.jsonl}\npolicy: {repair: drop-from-train}"
    )
    result = splitgate.release(spec, prefect=False)
    assert result.version == 3
    assert set(splitgate.load("releases", "tickets")["text"].to_pylist()) == set(old[1:])
    assert splitgate.diff(2, 3).same_lineage


def test_cells_of_every_type_are_emptied():
    texts = [*(f"ticket number {n}" for n in range(9)), QUESTIONS[0]]
    strict = pa.struct([pa.field("text", pa.string(), nullable=False)])
    columns = {
        "text": [f"row {n}" for n in range(10)],
        "coded": pa.array(texts).dictionary_encode(),
        "vector": pa.array([[1.0, 2.0]] * 10, pa.list_(pa.float32(), 2)),
        "record": pa.array([{"text": text} for text in texts], strict),
        "listed": pa.array([[t] for t in texts], pa.list_(pa.dictionary(pa.int32(), pa.string()))),
        "tags": pa.array([[("a", text)] for text in texts], pa.map_(pa.string(), pa.string())),
    }
    pq.write_table(pa.table(columns), "train.parquet")
    assert release({"train": "train.parquet"}, policy=REPAIR).version == 1
    (aside,) = splitgate.load("releases", "set", split="quarantine").to_pylist()
    assert [aside[name] for name in columns] == [None] * 6
    assert telling_files() == []


@pytest.mark.parametrize("policy", [{}, REPAIR])
def test_an_id_or_a_class_that_is_an_item_is_not_listed(policy):
    train = [*rows(), {"text": QUESTIONS[0], "label": QUESTIONS[1], "note": "plain"}]
    train = [row | {"body": f"body {n}"} for n, row in enumerate(train)]
    columns = {"key": "body", "id": "text", "label": "label"}
    result = release({"train": train}, policy=policy, columns=columns, split={"holdout": 0})
    assert result.stages["overlap"]["before_repair"] == 1
    assert telling_files() == []


def test_an_item_that_is_a_key_is_set_aside_from_a_map_and_refused_as_a_field():
    answers = [{f"What is the colour of house {n}?": "red"} for n in range(9)]
    answers.append({QUESTIONS[0]: "B"})
    for name, kind in (("map", pa.map_(pa.string(), pa.string())), ("record", None)):
        columns = {"text": [f"row {n}" for n in range(10)], "answers": pa.array(answers, kind)}
        pq.write_table(pa.table(columns), f"{name}.parquet")
    assert sizes(release({"train": "map.parquet"}, policy=REPAIR)) == {"train": 9, "quarantine": 1}
    with pytest.raises(InputError, match="item 0 of quiz is the name of a column or the key"):
        release({"train": "record.parquet"}, policy=REPAIR)
    assert telling_files() == []


def test_prefect_gets_the_counts_and_no_text(prefect_client, dirty):
    from prefect.client.schemas.filters import ArtifactFilter

    release({"train": dirty}, name="gated")
    assert splitgate.release("splitgate.yaml", show_text=True).status == "blocked"
    keys = ArtifactFilter(key={"like_": "gated-"})
    found = {a.key: str(a.data) for a in prefect_client.read_artifacts(artifact_filter=keys)}
    assert "benchmarks.0.matched_rows" in found["gated-overlap"]
    assert "| `quiz` | 3 | 2 | 3 |" in found["gated-summary"]
    assert not TELLING.search(str(found))


def test_a_benchmark_may_be_on_s3(s3, dirty):
    files, entry = fsspec.filesystem("s3"), {"quiz": f"{s3}/evals"}
    files.put_file("evals/quiz.jsonl", f"{s3}/evals/quiz.jsonl")
    assert sizes(release({"train": dirty}, benchmarks=entry, policy=REPAIR))["train"] == 37
    files.put_file(quiz(QUESTIONS[2]), f"{s3}/evals/quiz.jsonl")
    shorter = release({"train": dirty}, benchmarks=entry, policy=REPAIR, **MAY_SHRINK)
    assert sizes(shorter)["train"] == 39
    with pytest.raises(InputError, match="also among the data's files"):
        release({"train": s3}, benchmarks=entry)


def test_an_item_is_found_over_the_lines_of_plain_text():
    lines = [f"This is line number {n} of the book" for n in range(20)]
    lines[5:5] = ["Which quokka carried seven", "lanterns over the bridge?"]
    Path("book.txt").write_text("\n".join(lines))
    assert splitgate.scan("book.txt", "evals/quiz.jsonl").matched_rows == 2
    result = release({"train": "book.txt"}, policy=REPAIR)
    assert sizes(result) == {"train": 20, "quarantine": 2}
    assert telling_files() == []


def test_a_key_by_path_and_function_leaves_no_text_behind():
    train = [{"turn": row} for row in rows(n3=QUESTIONS[0])]
    train[5]["turn"]["text"] = QUESTIONS[1]
    columns = {"key": "turn.text", "key_function": "string:capwords"}
    result = release({"train": train}, columns=columns, policy=REPAIR)
    assert sizes(result) == {"train": 38, "quarantine": 2}
    assert telling_files() == []
    assert splitgate.verify(result.path).ok


def test_fields_choose_what_is_searched_for():
    save("evals/quiz.jsonl", [{"item": {"question": QUESTIONS[0]}, "prompt": QUESTIONS[1]}])
    data = {"train": rows(n1=QUESTIONS[0], n2=QUESTIONS[1])}
    entry = {"path": "evals", "fields": "item.question"}
    assert [m.row for m in release(data, benchmarks={"test": entry}).matches] == [1]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"benchmarks": None}, "only a spec with `benchmarks` needs no test"),
        ({"benchmarks": ["evals/quiz.jsonl"]}, "give each one a name"),
        ({"benchmarks": {"q": {"path": "evals", "field": "x"}}}, "benchmarks.q.field: unknown key"),
        ({"benchmarks": {"q": {"path": "evals", "fields": "x"}}}, "benchmarks.q: .*question"),
        ({"benchmarks": {"q": "evals/absent.jsonl"}}, "benchmarks.q: evals/absent.jsonl"),
        ({"benchmarks": {"q": "./train.jsonl"}}, "also among the data's files"),
        ({"policy": {"repair": "resplit"}}, "resplit needs a test"),
        ({"impact": True}, "impact: it needs a test"),
    ],
)
def test_a_spec_that_cannot_be_checked_is_refused(keys, said):
    with pytest.raises(InputError, match=said):
        release({"train": rows()}, **keys)


def test_data_with_no_text_is_refused():
    with pytest.raises(InputError, match="hold no text"):
        release({"train": [{"text": [n, 7]} for n in range(5)]})


def test_a_benchmark_that_changes_during_the_run_fails_it(monkeypatch):
    monkeypatch.setattr(scoring, "score_candidates", lambda run: quiz(QUESTIONS[0]) and run)
    with pytest.raises(SplitgateError, match=r"quiz\.jsonl: changed during the run"):
        release({"train": rows()})


def test_a_check_that_is_skipped_or_blind_cannot_pass(monkeypatch, dirty):
    with monkeypatch.context() as patch:
        patch.setattr("splitgate.pipeline.state.Run.load_search", lambda _: None)
        with pytest.raises(SplitgateError, match="did not run in full"):
            release({"train": dirty})
    search = contamination._search
    monkeypatch.setattr(
        contamination,
        "_search",
        lambda index, _, *rest: search(index, lambda t: t.select([0]), *rest),
    )
    with pytest.raises(SplitgateError, match="planted control"):
        release({"train": dirty})
