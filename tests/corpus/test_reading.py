"""A scan reads every row of a corpus, numbers them as an audit does, or refuses the file."""

import csv
import gzip
import hashlib
import io
import json
import textwrap
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

from splitgate import InputError, audit, scan


def lines(records, end="\n"):
    return "".join(json.dumps(record) + end for record in records)


def records(texts):
    return [{"id": n, "text": text} for n, text in enumerate(texts)]


def table(texts, **options):
    csv.writer(file := io.StringIO(), **options).writerows([("id", "text"), *enumerate(texts)])
    return file.getvalue()


def zstd(text):
    return pa.compress(text.encode(), "zstd", asbytes=True)


def found(result):
    return [(match.row, match.item) for match in result.matches]


# Each is a function of the texts, and leaving a text out must leave just its bytes out.
TEXT_FORMS = {
    "a.jsonl": lambda t: "".join(json.dumps({"text": x}) + "\n" for x in t),
    "crlf.jsonl": lambda t: "\ufeff\r\n" + "".join(f'{{ "text":{json.dumps(x)}}}\r\n' for x in t),
    "cr.jsonl": lambda t: lines(({"text": x} for x in t), "\r"),
    "indented.jsonl": lambda t: "".join(f"  {json.dumps({'text': x})} \n" for x in t) + " \n",
    "strings.jsonl": lines,
    "lines.json": lambda t: lines({"text": x} for x in t),
    "a.jsonl.gz": lambda t: gzip.compress(lines({"text": x} for x in t).encode()),
    "a.jsonl.zst": lambda t: zstd(lines({"text": x} for x in t)),
    "wide.jsonl": lambda t: ("\ufeff" + lines({"text": x} for x in t)).encode("utf-16-be"),
    "a.json": lambda t: json.dumps([{"text": x} for x in t], indent=2) + "\n",
    "tight.json": lambda t: json.dumps(t, ensure_ascii=False),
    "keyed.json": lambda t: json.dumps({"v": 1.50, "data": [{"text": x} for x in t], "k": ["a"]}),
    "a.txt": lambda t: "".join(f"{x}\r\n" for x in t),
    "a.csv": lambda t: "text,n\r\n" + "".join(f"{quoted(x)},1\r\n" for x in t) + "\r\n",
    "titled.csv": lambda t: "Export\n\ntext;n;m\n;;\n" + "".join(f"{quoted(x)};1;2\n" for x in t),
    "hint.csv": lambda t: "sep=|\ntext|n\n" + "".join(f"{quoted(x + chr(10))}|1\n" for x in t),
    "wide.tsv": lambda t: ("text\tn\n" + "".join(f"{x}\t1\n" for x in t)).encode("utf-16"),
}


def quoted(text):
    return '"' + text.replace('"', '""') + '"'


def unpacked(path):
    with pa.input_stream(str(path), compression="detect") as stream:
        return stream.read()


@pytest.mark.parametrize("piece_rows", [3, 10**5])
@pytest.mark.parametrize("name", TEXT_FORMS)
def test_text_is_numbered_as_in_an_audit_and_copied_byte_for_byte(
    write, tiny_pieces, quiz, texts, name, piece_rows
):
    tiny_pieces(piece_rows)
    result = scan(write(name, TEXT_FORMS[name](texts)), quiz, out="clean")
    assert (result.rows, found(result)) == (40, [(0, 0), (17, 1), (39, 2)])
    assert result.files[0].sha256 == hashlib.sha256(Path(name).read_bytes()).hexdigest()
    audited = audit(pd.DataFrame({"text": [texts[17]]}), name, key="text")
    assert [match.test for match in audited.matches] == [17]
    expected = write(f"expected/{name}", TEXT_FORMS[name](texts[1:17] + texts[18:39]))
    assert unpacked(f"clean/{name}") == unpacked(expected)
    assert scan("clean", quiz).summary == "overlap=0/37 rows"


def test_a_file_that_loses_every_row_is_still_read(write, quiz, texts, questions):
    for name, form in TEXT_FORMS.items():
        write(f"corpus/{name}", form(questions[:2] * 3))
    write("corpus/a.parquet", {"text": questions})
    write("corpus/doc.md", questions[0])
    write("corpus/one.json", {"title": "x", "body": questions[0]})
    write("corpus/kept.jsonl", lines(records(texts)))
    result = scan("corpus", quiz, out="clean")
    assert result.rows - result.matched_rows == 37
    assert {p.name for p in Path("clean").iterdir()} == {p.name for p in Path("corpus").iterdir()}
    assert scan("clean", quiz).verdict == scan("clean", quiz, text="text").verdict == "clean"


@pytest.mark.parametrize("name", ["a.parquet", "a.feather", "a.xlsx", "rows.json"])
def test_the_other_formats_are_read(tiny_pieces, quiz, texts, name):
    tiny_pieces(7)
    frame = pd.DataFrame(records(texts))
    {
        "a.parquet": partial(frame.to_parquet, row_group_size=16),
        "a.feather": partial(feather.write_feather, frame, chunksize=16),
        "a.xlsx": partial(frame.to_excel, index=False),
        "rows.json": lambda p: Path(p).write_text(json.dumps([["id", "text"], *enumerate(texts)])),
    }[name](name)
    for text in (None, "text"):
        assert found(scan(name, quiz, text=text)) == [(0, 0), (17, 1), (39, 2)]


@pytest.mark.parametrize("piece_rows", [1, 10**5])
@pytest.mark.parametrize("text", [None, "messages.content", "messages[role=user].content"])
def test_rows_may_differ_in_fields_and_types(write, tiny_pieces, quiz, questions, text, piece_rows):
    tiny_pieces(piece_rows)
    parts = [{"type": "text", "text": questions[2]}]
    rows = [
        {"messages": [{"role": "user", "content": questions[0]}], "n": 1},
        {"messages": [{"role": "user", "content": "Hi"}, {"role": "user", "content": parts}]},
        {"Messages": [{"role": "user", "content": questions[1]}], "n": "one"},
        {"prompt": questions[1], "n": 1e400, "half": "\ud83d"},
        {"messages": json.dumps([{"role": "user", "content": questions[2]}])},
        {"messages": [{"role": "human", "content": questions[0]}]},
        {"messages": [{"role": "user", "content": "Nothing here"}]},
    ]
    result = scan(write("a.jsonl", lines(rows)), quiz, text=text)
    assert found(result) == [(0, 0), (1, 2), (2, 1), (3, 1), (4, 2), (5, 0)]


def test_a_question_cut_over_fields_is_read_in_the_order_of_its_own_row(write, quiz, questions):
    words = questions[0].split()
    cut = {"instruction": " ".join(words[:11]), "input": " ".join(words[11:]), "output": "91"}
    rows = [{"instruction": f"Count to {n}", "output": "No"} for n in range(50)]
    assert found(scan(write("a.jsonl", lines([*rows[:9], cut, *rows[9:]])), quiz)) == [(9, 0)]


def test_times_and_keys_that_are_sentences_are_text(write, quiz, questions):
    assert scan(write("a.jsonl", lines([{questions[1]: "1850"}])), quiz).matched_rows == 1
    dates = write("dates.jsonl", lines([{"question": "2020-01-02"}]))
    corpus = write("b.jsonl", lines({"text": f"2020-01-0{n}"} for n in (1, 2, 3)))
    assert found(scan(corpus, dates)) == [(1, 0)]


def test_chats_that_a_csv_holds_as_text_are_unescaped(write, quiz, questions):
    wrapped = [{"role": "user", "content": textwrap.fill(questions[0], 30)}]
    cells = [json.dumps([{"role": "user", "content": questions[2]}]), repr(wrapped), "[1]"]
    assert found(scan(write("a.csv", table(cells)), quiz)) == [(0, 2), (1, 0)]


def test_text_limits_the_search_but_hides_no_file_or_row(write, quiz, questions):
    write("corpus/a.parquet", {"text": ["Hello", None], "other": questions[:2]})
    write("corpus/b.parquet", {"text": ["Hello"], "other": questions[:1]})
    write("corpus/c.csv", {"id": [1], "content": questions[2:]})
    result = scan("corpus", quiz, text="text")
    assert [(m.file, m.row) for m in result.matches] == [
        ("corpus/a.parquet", 1),
        ("corpus/c.csv", 0),
    ]
    with pytest.raises(InputError, match=r"corpus: the path 'txet' finds nothing.*text, other"):
        scan("corpus", quiz, text=["text", "txet"])


def test_a_folder_of_documents(write, quiz, questions):
    write("docs/README.md", f"# Puzzles\n\n{textwrap.fill(questions[0], 40)}\n")
    write("docs/a/page.html", "<html><p>" + questions[1].replace(" of ", " <b>of</b>&nbsp;"))
    write("docs/a/code.py", 'print("a|b", "c|d")\nprint("e|f")\n')
    write("docs/a/__init__.py", "")
    write("docs/cells.txt", "1|one\n2|two\n3|three\n")
    result = scan("docs", quiz, out="clean")
    assert [(m.file, m.item) for m in result.matches] == [
        ("docs/README.md", 0),
        ("docs/a/page.html", 1),
    ]
    assert result.rows == 6
    assert Path("clean/a/code.py").read_bytes() == Path("docs/a/code.py").read_bytes()
    assert scan("clean", quiz).verdict == "clean"


def test_the_card_of_a_data_set_is_no_row(write, quiz, questions):
    write("set/README.md", questions[0])
    write("set/train.jsonl", lines([{"text": "Hello"}]))
    assert scan("set", quiz).summary == "overlap=0/1 rows"


@pytest.mark.parametrize("piece_rows", [3, 4, 5, 10**5])
def test_an_item_wrapped_over_lines_is_found_and_removed(
    write, tiny_pieces, quiz, questions, piece_rows
):
    tiny_pieces(piece_rows)
    filler = [f"Line {n} of the notes." for n in range(200)]
    wrapped = [textwrap.wrap(question, 24) for question in questions[:2]]
    text = "\n".join([*filler[:7], *wrapped[0], "", *filler[7:95], *wrapped[1], *filler[95:]])
    result = scan(write("a.txt", text), quiz, out="clean")
    assert result.benchmarks[0].matched_items == 2
    assert set(filler) <= set(Path("clean/a.txt").read_text().split("\n"))
    assert scan("clean", quiz).verdict == "clean"
    assert scan("a.txt", quiz, delimiter="none").verdict == "clean"


GOOD = lines({"text": f"row {n}"} for n in range(300))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jsonl", GOOD + '{"text": "cut', "invalid JSON at line 301"),
        ("a.jsonl", GOOD + '{"text": "a"}{"text": "b"}\n', "line 301, column 14: Extra data"),
        ("a.jsonl", GOOD + '{"text":\n"a"}\n', "invalid JSON at line 301"),
        ("a.jsonl", GOOD + '{"text": "a", "text": "b"}\n', "the same field twice"),
        ("a.jsonl", GOOD + '{"a":' * 5000 + "1" + "}" * 5000, "nested too deeply"),
        ("a.jsonl", GOOD.encode() + b'{"text": "\xff"}\n', "line 301 is not utf-8"),
        ("a.jsonl.gz", gzip.compress(GOOD.encode())[:-9], "cut short or damaged"),
        ("a.jsonl.zst", zstd(GOOD)[:-9], "cut short or damaged"),
        ("a.json", json.dumps(["row"] * 300, indent=1)[:-2], "invalid JSON at line 301"),
        ("a.json", json.dumps(["row"] * 300) + " x", "column 2102: Extra data"),
        ("a.json", '{"train": [{"a": "b"}], "test": [{"a": "c"}]}', "name the list"),
        ("a.csv", table(["row"] * 300) + "1,2,3\n", "line 302 has 3 cells"),
        ("a.csv", table(["row"] * 300) + '1,"open\n', "line 302 has an unbalanced quote"),
        ("a.parquet", b"PAR1\x15" + bytes(100), "not readable as Parquet"),
        ("a.parquet", {"input_ids": [[1, 2, 3]]}, "hold no text"),
        ("a.jsonl", lines([{"input_ids": [1, 2]}]), "hold no text"),
        ("a.jsonl", "version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("a.pdf", b"%PDF-1.7\n\xe2\xe3\xcf\xd3\n", "is not utf-8"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_file_that_cannot_be_read_whole_is_named_and_nothing_is_written(
    write, tiny_pieces, quiz, name, content, cause
):
    tiny_pieces(20)
    write("corpus/0.jsonl", GOOD)
    with pytest.raises(InputError, match=f"corpus/{name}: .*{cause}"):
        scan(str(Path(write(f"corpus/{name}", content)).parent), quiz, out="o", matches="m.csv")
    assert {path.name for path in Path().iterdir()} == {"corpus", "evals"}


@pytest.mark.parametrize("content", ["", "[]", lines([{"text": " "}, {"text": None}])])
def test_a_corpus_or_a_benchmark_with_no_text_is_refused(write, quiz, content):
    write("a.jsonl", content)
    with pytest.raises(InputError, match=r"a\.jsonl: .*no (rows|text)"):
        scan("a.jsonl", quiz)
    with pytest.raises(InputError, match=r"no items|none of its 2 items"):
        scan(quiz, "a.jsonl")


def test_an_item_in_what_is_not_a_row_does_not_pass(write, quiz, questions):
    write("a.json", {"example": questions[0], "rows": [{"text": "Hello"}]})
    with pytest.raises(InputError, match="item 0 of quiz is in what is beside its list of rows"):
        scan("a.json", quiz)
    write("a.csv", f"{quoted(questions[1])}\n\nid,text,n\n1,Hello,2\n")
    with pytest.raises(InputError, match="item 1 of quiz is in what was taken for a title"):
        scan("a.csv", quiz)


def test_a_corpus_leaves_nothing_in_the_scratch(write, tiny_pieces, quiz, texts, monkeypatch):
    tiny_pieces(50)
    write("corpus/a.jsonl.gz", gzip.compress(lines(records(texts * 9)).encode()))
    pq.write_table(pa.table({"text": texts * 9}), "corpus/b.parquet")
    monkeypatch.setattr("splitgate.engine.scratch.Scratch.folder", None)
    assert scan("corpus", quiz, out="clean").matched_rows == 54


def test_a_web_server_that_sends_no_ranges(write, quiz, texts):
    write("a.jsonl.gz", gzip.compress(lines(records(texts)).encode()))
    write("a.parquet", {"text": texts})
    with ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            for name in ("a.jsonl.gz", "a.parquet"):
                url = f"http://127.0.0.1:{server.server_port}/{name}"
                result = scan(f"{url}?token=hush", quiz, out=name + ".clean")
                assert (result.matched_rows, result.files[0].path) == (3, url)
                assert result.files[0].sha256 == scan(name, quiz).files[0].sha256
                assert scan(f"{name}.clean/{name}", quiz).summary == "overlap=0/37 rows"
        finally:
            server.shutdown()


def test_rows_that_each_have_a_key_of_their_own_make_no_columns(write, quiz, questions):
    rows = [{"votes": {f"u{n}": "yes"}} for n in range(20_000)]
    corpus = write("a.jsonl", lines([*rows[:777], {"votes": {"x": questions[0]}}, *rows[777:]]))
    pool = pa.default_memory_pool()
    before = pool.total_bytes_allocated()
    assert found(scan(corpus, quiz)) == [(777, 0)]
    assert pool.total_bytes_allocated() - before < 10**8  # a column for each would take 10**9


def chat(*turns):
    roles = ("user", "assistant")
    return {"messages": [{"role": roles[n % 2], "content": t} for n, t in enumerate(turns)]}


@pytest.mark.parametrize("form", [lines, json.dumps])
@pytest.mark.parametrize("other", ["Hi", '{"a": 1}', [{"type": "text", "text": "Hi"}]])
def test_a_chat_is_read_alike_in_any_file_and_beside_any_row(write, form, other):
    asked = ["Which river runs through the old town of Vienna?", "Name two moons of Mars"]
    items = [chat(asked[0], "I am sorry, I cannot help"), chat(asked[1], other)]
    rows = [
        chat("Which river runs through", "the old town of Vienna?"),
        chat("Which river runs through", "Go on", "the old town of Vienna?"),
        chat(other, "I am sorry, I cannot help"),
    ]
    assert found(scan(write("a.json", form(rows)), write("b.json", form(items)))) == [
        (0, 0),
        (1, 0),
    ]


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.parquet"])
def test_escapes_and_markup_hide_no_item(write, quiz, questions, name):
    wrapped = textwrap.fill(questions[0], 30)
    texts = [
        f"<tool_call>{json.dumps({'q': wrapped})}</tool_call>",
        "Plain <b>words</b> &amp; a \\n",
        f"Calling {json.dumps({'arguments': json.dumps({'q': questions[2]})})}",
        "<p>" + questions[1].replace(" the ", " <a href='x'>the</a> "),
        questions[1].replace(" the ", "&nbsp;th&#101; "),
        ascii([{"content": questions[2]}]),
        questions[1].replace(" the ", " [the](https://a.example/b) "),
    ]
    content = {"a.jsonl": lines(records(texts)), "a.json": texts, "a.parquet": {"text": texts}}
    result = scan(write(name, content[name]), quiz, show_text=True)
    assert found(result) == [(0, 0), (2, 2), (3, 1), (4, 1), (5, 2), (6, 1)]
    assert result.excerpts(result.matches[1])[0].shared == questions[2][:-1]


@pytest.mark.parametrize("form", [lines, json.dumps])
def test_tokens_do_not_pass_for_having_an_id(write, quiz, form):
    rows = [{"id": f"doc-{n}", "input_ids": [n, 7, 9]} for n in range(3)]
    with pytest.raises(InputError, match="hold no text"):
        scan(write("a.json", form(rows)), quiz)
    assert scan(write("b.json", form([r | {"text": "A poem"} for r in rows])), quiz).rows == 3


@pytest.mark.parametrize("layout", ["columns", "index", "split", "lists", "ids", "questions"])
def test_the_rows_of_an_object_are_told_apart(write, quiz, questions, layout):
    asked = ["Name two moons of Mars", questions[1], "Who wrote the play Hamlet?"]
    frame = pd.DataFrame({"question": asked, "answer": "B"})
    others = {
        "lists": frame.to_dict("list"),
        "ids": frame.set_axis(["a", "b", "c"]).to_dict("index"),
        "questions": dict.fromkeys(asked, "B"),
    }
    write("a.json", others.get(layout) or frame.to_json(orient=layout))
    assert found(scan("a.json", quiz)) == [(1, 1)]
    assert found(scan(write("b.json", ["B", f"So: {asked[2]}"]), "a.json")) == [(1, 2)]
    with pytest.raises(InputError, match=r"a\.json: --out cannot write"):
        scan("a.json", quiz, out="clean")


def test_the_readme_of_a_repository_is_searched(write, quiz, questions):
    write("repo/README.md", questions[0])
    write("repo/index.js", "let x = 1")
    write("repo/package.json", {"name": "x"})
    assert scan("repo", quiz).summary == "overlap=1/3 rows"


@pytest.mark.parametrize("width", [16, 24, 32])
def test_every_line_of_a_wrapped_item_is_removed(write, quiz, questions, width):
    write("a.txt", f"A title\n{textwrap.fill(questions[0], width)}\nThe end\n")
    scan("a.txt", quiz, out="clean")
    assert Path("clean/a.txt").read_text() == "A title\nThe end\n"


def test_a_benchmarks_keys_that_are_data_are_searched_for_and_never_named(write):
    items = [{"Who is the play's author?": "Will", "ann@example.com": "http://a.example"}]
    result = scan(write("a.json", ["So who is the play's author?"]), write("b.jsonl", lines(items)))
    assert result.matched_rows == 1
    assert not any(word in str(result.to_dict()) for word in ("author", "ann@"))


def test_bytes_with_a_stray_one_are_text_and_a_long_row_shows_its_span(quiz, questions):
    cells = [b"\x89PNG\0\xff", b"caf\xe9 " * 3000 + questions[0].encode() + b" Hm."]
    result = scan(pa.table({"page": cells}), quiz, show_text=True)
    assert found(result) == [(1, 0)]
    assert result.excerpts(result.matches[0])[0].shared == questions[0][:-1]


def test_a_sentence_in_the_key_of_a_map_is_text(quiz, questions):
    cells = pa.array([[("a", "b")], [(questions[1], "b")]], pa.map_(pa.string(), pa.string()))
    assert found(scan(pa.table({"votes": cells}), quiz)) == [(1, 1)]


def test_an_answer_stays_one_in_records_whose_types_differ(write, questions):
    answers = ["The first of these", 3]
    items = [
        {"doc": {"q": q, "answer": a}, "\ud83d": 1}
        for q, a in zip(questions[:2], answers, strict=True)
    ]
    corpus = write("a.json", [answers[0], questions[1]])
    assert found(scan(corpus, write("b.jsonl", lines(items)))) == [(1, 1)]


def test_an_item_with_markup_is_found_with_and_without_it(write, questions):
    items = [questions[1].replace(" the ", " <em>the</em> "), "What&#39;s the capital of Peru?"]
    rows = [*items, questions[1], "So what's the capital of Peru?"]
    result = scan(write("a.json", rows), write("b.jsonl", lines({"question": i} for i in items)))
    assert found(result) == [(0, 0), (1, 1), (2, 0), (3, 1)]
