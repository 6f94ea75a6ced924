"""What a scan prints and writes, and that it writes over no input."""

import csv
import datetime as dt
import json
import signal
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from splitgate import InputError, scan


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.fixture
def corpus(write, texts):
    return write("corpus/a.jsonl", lines({"text": text} for text in texts))


def test_a_short_question_in_a_turn_matches_and_a_shared_answer_does_not(write, cli):
    turns = [("Which river runs through Vienna?\nA. Elbe\nB. Danube", "B"), ("Say a letter", "B")]
    chats = (
        {"messages": [{"role": "user", "content": q}, {"role": "assistant", "content": a}]}
        for q, a in turns
    )
    asked = ["Which river runs through Vienna?", "Name two moons of Mars"]
    write("geo.jsonl", lines({"question": question, "answer": "B"} for question in asked))
    ran = cli("scan", write("chats.jsonl", lines(chats)), "geo.jsonl", "--json")
    result = json.loads(ran.out)
    assert (ran.code, result["verdict"], result["rows"], result["matched_rows"]) == (
        1,
        "overlap",
        2,
        1,
    )
    keys = ("name", "items", "matched_items", "matched_rows")
    assert [[b[key] for key in keys] for b in result["benchmarks"]] == [["geo", 2, 1, 1]]


@pytest.mark.parametrize("as_chats", [False, True])
def test_gsm8k_is_found_in_a_published_fine_tuning_set(real_data, write, as_chats):
    corpus = real_data / "math_instructions"
    if as_chats:
        rows = pd.read_json(corpus / "train.json.gz", dtype=False).itertuples()
        turns = ((("user", row.instruction), ("assistant", row.output)) for row in rows)
        chats = ({"messages": [{"role": r, "content": c} for r, c in own]} for own in turns)
        corpus = write("chats.jsonl", lines(chats))
    benchmarks = [real_data / "gsm8k/test.jsonl.gz", real_data / "humaneval"]
    result = scan(corpus, benchmarks, out="clean")
    counts = [(b.name, b.items, b.matched_items) for b in result.benchmarks]
    assert counts == [("test", 1319, 1055), ("humaneval", 164, 0)]
    assert scan("clean", benchmarks).summary == f"overlap=0/{3260 - result.matched_rows} rows"


def test_benchmarks_get_names_of_their_own(write, corpus, quiz):
    places = ["x/test.jsonl", "y/test.jsonl", "y/test.json", "v1.1.jsonl", "z/part-0.jsonl"]
    for place in places:
        write(place, Path(quiz).read_text())
    result = scan(corpus, [*places[:4], "z/part-*.jsonl", "evals/"])
    names = ["x/test", "y/test", "y/test-2", "v1.1", "part", "evals"]
    assert [(b.name, b.matched_items) for b in result.benchmarks] == [(name, 3) for name in names]


def test_each_benchmark_uses_the_fields_that_it_has(write, corpus, quiz, questions):
    other = write("other.csv", {"prompt": ["Name two moons of Mars"], "hint": questions[:1]})
    assert [b.matched_items for b in scan(corpus, [quiz, other]).benchmarks] == [3, 1]
    result = scan(corpus, [quiz, other], field=["question", "prompt"])
    assert [b.matched_items for b in result.benchmarks] == [3, 0]
    with pytest.raises(InputError, match=r"other\.csv: the path 'question' finds nothing.*prompt"):
        scan(corpus, [quiz, other], field="question")
    with pytest.raises(InputError, match="--field: the path 'stem' finds nothing"):
        scan(corpus, quiz, field=["question", "stem"])


def test_a_table_gives_back_its_clean_rows(quiz, texts):
    frame = pd.DataFrame({"text": texts}, index=range(140, 100, -1))
    assert scan(frame, quiz).clean_rows().equals(frame.drop([140, 123, 101]))
    assert scan(pa.table({"text": texts}), quiz).clean_rows().num_rows == 37


def test_only_show_text_shows_text_and_only_to_people(cli, corpus, quiz):
    files = {"--junit": "j.xml", "--markdown": "m.md", "--matches": "m.csv", "--report": "r.html"}
    flags = [word for pair in files.items() for word in pair]
    ran = cli("scan", corpus, quiz, *flags)
    assert "MATCH corpus/a.jsonl[17] -> quiz[1] (inside)" in ran.out
    assert "hills" not in ran.out + ran.err + Path("r.html").read_text()
    assert "Quiz. >>Which of the seven hills" in cli("scan", corpus, quiz, "--show-text").out
    ran = cli("scan", corpus, quiz, *flags, "--show-text", "--json")
    assert "<mark>Which of the seven hills" in Path("r.html").read_text()
    assert "hills" not in ran.out + "".join(Path(n).read_text() for n in ("j.xml", "m.md", "m.csv"))


def test_ci_gets_a_case_for_each_benchmark_or_the_error(cli, write, corpus, quiz):
    other, flags = write("o.json", ["Name two moons of Mars"]), ["--junit=j.xml", "--markdown=m.md"]
    assert cli("scan", corpus, quiz, other, *flags).code == 1
    cases = ElementTree.parse("j.xml").findall(".//testcase")
    assert [(c.get("name"), c.find("failure") is None) for c in cases] == [
        ("quiz", False),
        ("o", True),
    ]
    assert "| `quiz` | 3 | 3 | 3 |" in Path("m.md").read_text()
    for mistake in ("missing.jsonl", "--unknown"):
        assert cli("scan", corpus, quiz, mistake, *flags).code == 2
        assert ElementTree.parse("j.xml").getroot().get("errors") == "1"
        assert Path("m.md").read_text().startswith("## splitgate scan: error")
        assert cli("scan", corpus, other, *flags).code == 0


@pytest.mark.parametrize("name", ["m.csv", "m.parquet"])
def test_matches_has_every_pair_in_order(write, tiny_pieces, questions, name):
    tiny_pieces(20)
    write("corpus/a.jsonl", lines([questions[0], "Hello"] * 300))
    write("corpus/b.jsonl", lines([f"Well: {questions[0]}"]))
    twice = write("=twice.jsonl", lines([questions[0], questions[1], questions[0]]))
    for _ in range(2):  # an earlier list is replaced
        result = scan("corpus", twice, matches=name)
    assert (result.matched_rows, len(result.matches)) == (301, 20)
    places = [("corpus/a.jsonl", row, "equal") for row in range(0, 600, 2)]
    places.append(("corpus/b.jsonl", 0, "inside"))
    pairs = pd.read_csv(name) if name == "m.csv" else pd.read_parquet(name)
    assert list(pairs) == ["benchmark", "item", "file", "row", "kind", "id"]
    assert pairs.pop("id").notna().all()
    shown = "'=twice" if name == "m.csv" else "=twice"
    assert pairs.to_numpy().tolist() == [[shown, item, *at] for at in places for item in (0, 2)]


def test_a_clean_scan_lists_no_pair(write, quiz):
    scan(write("a.json", ["Hello"]), quiz, matches="m.csv")
    with Path("m.csv").open() as file:
        assert list(csv.reader(file)) == [["benchmark", "item", "file", "row", "kind", "id"]]


@pytest.mark.parametrize(
    "flags",
    [
        "--matches corpus/b.csv",
        "--matches corpus/new.csv",
        "--matches link.csv",
        "--matches other.csv",
        "--matches m.txt",
        "--report corpus/page.html",
        "--report other.csv",
        "--markdown corpus/doc.md",
        "--junit evals/quiz.jsonl",
        "--out corpus",
        "--out corpus/clean",
        "--out evals",
        "--out clean --matches clean/m.csv",
        "--out=",
    ],
)
def test_no_output_takes_the_place_of_data(cli, write, corpus, quiz, flags):
    for name in ("corpus/b.csv", "other.csv", "corpus/page.html", "corpus/doc.md"):
        write(name, "text\nHello\n")
    Path("link.csv").hardlink_to("corpus/b.csv")
    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    assert cli("scan", "corpus", quiz, *flags.split()).code == 2
    assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == before


@pytest.mark.parametrize(
    "options",
    [
        {"compression": {"text": "zstd", "n": "gzip"}, "row_group_size": 16},
        {"compression": "lz4", "use_compliant_nested_type": False},
        {"store_schema": False, "use_deprecated_int96_timestamps": True},
    ],
)
def test_parquet_keeps_its_schema_metadata_and_codecs(tiny_pieces, quiz, texts, options):
    tiny_pieces(7)
    columns = {
        "text": pa.array(texts).dictionary_encode(),
        "n": pa.array(range(40), pa.uint8()),
        "view": pa.array(map(str, range(40)), pa.string_view()),
        "tags": [[{"a": str(n)}] for n in range(40)],
        "map": pa.array([[("k", "v")]] * 40, pa.map_(pa.string(), pa.string())),
        "price": [Decimal("1.10")] * 40,
        "until": [dt.datetime(9999, 12, 31)] * 40,
    }
    (folder := Path("corpus/who=ann")).mkdir(parents=True)
    pq.write_table(pa.table(columns, metadata={"made": "today"}), folder / "a.parquet", **options)
    assert scan("corpus", quiz, text="text", out="clean").matched_rows == 3
    old, new = (
        pq.ParquetFile(f"{name}/who=ann/a.parquet", coerce_int96_timestamp_unit="us")
        for name in ("corpus", "clean")
    )
    assert new.schema.equals(old.schema)
    assert new.schema_arrow.equals(old.schema_arrow, check_metadata=True)
    rows = old.read().to_pylist()
    assert new.read().to_pylist() == rows[1:17] + rows[18:39]
    codecs = [
        [file.metadata.row_group(0).column(n).compression for n in range(8)] for file in (old, new)
    ]
    assert codecs[0] == codecs[1]
    stored = new.read(["text"])["text"].chunks
    assert not any(texts[17] in getattr(chunk, "dictionary", chunk).to_pylist() for chunk in stored)


def test_a_code_page_is_written_back(write, quiz, questions):
    head, row = "id,text\r\n1,Grüße für 5 €\r\n", f'2,"{questions[0]}"\r\n'
    write("a.csv", (head + row).encode("cp1252"))
    scan("a.csv", quiz, encoding="a.csv=cp1252", out="clean")
    assert Path("clean/a.csv").read_bytes() == head.encode("cp1252")


@pytest.mark.parametrize("names", [["z.xlsx"], ["z.feather"], ["z.de", "z.en"]])
def test_what_cannot_be_copied_is_refused_before_the_work(write, quiz, texts, names):
    write("corpus/a.jsonl", '{"text": "a"}\n{"cut')  # which the work would stop at
    frame = pd.DataFrame({"text": texts}, dtype="category")
    for name in names:
        ways = {"xlsx": frame.to_excel, "feather": frame.to_feather}
        ways.get(name[2:], lambda path: write(path, "Hello\n"))(f"corpus/{name}")
    with pytest.raises(InputError, match=f"{names[0]}: --out cannot write"):
        scan("corpus", quiz, out="clean")


def test_a_killed_scan_leaves_no_copy_and_the_next_one_clears_up(corpus, quiz):
    program = (
        "import os, splitgate; from splitgate.engine.progress import watching\n"
        "with watching(lambda label, done, total: done and os.kill(os.getpid(), 9)):\n"
        f"    splitgate.scan('corpus', {quiz!r}, out='made/clean', matches='made/m.csv')"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGKILL
    assert [*Path("made").glob(".staging-*/staged/a.jsonl")]
    assert not [*Path("made").glob("[!.]*")]
    scan("corpus", quiz, out="made/clean")
    assert [path.name for path in Path("made").iterdir()] == ["clean"]


def test_each_document_of_a_benchmark_is_an_item(write, corpus, questions):
    write("tasks/a.md", questions[0])
    write("tasks/b.py", f'"""{questions[1]}"""')
    write("tasks/README.md", questions[2])
    (tasks,) = scan(corpus, "tasks").benchmarks
    assert (tasks.items, tasks.matched_items) == (2, 2)


@pytest.mark.parametrize("codec", [None, "lz4", "zstd"])
@pytest.mark.parametrize("kind", ["stream", "file"])
def test_arrow_keeps_its_schema_metadata_and_codec(write, tiny_pieces, quiz, texts, kind, codec):
    tiny_pieces(7)
    column = pa.array(texts).dictionary_encode() if kind == "stream" else texts
    table = pa.table({"text": column, "n": range(40)}, metadata={"huggingface": "{}"})
    beside = ["dataset_dict.json", "train/dataset_info.json", "train/state.json"]
    for name in beside:
        write(f"saved/{name}", {"name": name})
    options = pa.ipc.IpcWriteOptions(compression=codec)
    with getattr(pa.ipc, f"new_{kind}")("saved/train/a.arrow", table.schema, options=options) as to:
        to.write_table(table, 16)
    assert scan("saved", quiz, out="clean").matched_rows == 3
    data = Path("clean/train/a.arrow").read_bytes()
    copy, rows = getattr(pa.ipc, f"open_{kind}")(data).read_all(), table.to_pylist()
    assert copy.schema.equals(table.schema, check_metadata=True)
    assert copy.to_pylist() == rows[1:17] + rows[18:39]
    assert b"hills" not in data
    frames = {"lz4": b"\x04\x22\x4d\x18", "zstd": b"\x28\xb5\x2f\xfd"}
    assert [name for name, start in frames.items() if start in data] == [codec] * bool(codec)
    assert all(Path("clean", n).read_text() == Path("saved", n).read_text() for n in beside)
    assert scan("clean", quiz).summary == "overlap=0/37 rows"


def test_a_copy_that_lost_every_row_is_clean(write, quiz, questions):
    write("corpus/a.jsonl", lines({"text": text} for text in questions))
    write("corpus/b.json", {"version": 1, "rows": [{"text": questions[0]}]})
    assert scan("corpus", quiz, out="clean").summary == "overlap=4/4 rows"
    assert scan("clean", quiz, text="text", out="again").summary == "overlap=0/0 rows"
    assert scan("again", quiz).verdict == "clean"
