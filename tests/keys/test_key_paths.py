"""Paths wherever a column is named, and a test whose key has other names."""

import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import splitgate
from splitgate import InputError
from splitgate.cli.main import main

ASKED = "messages[role=user].content"


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def chat(*asked, reply="ok"):
    turns = [
        [{"role": "user", "content": q}, {"role": "assistant", "content": reply}] for q in asked
    ]
    return {"messages": [turn for pair in turns for turn in pair]}


def save(name, rows):
    path = Path(name)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".csv":
        cells = [
            {k: v if isinstance(v, str) else json.dumps(v) for k, v in r.items()} for r in rows
        ]
        pd.DataFrame(cells).to_csv(path, index=False)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def pairs(result):
    return [(match.test, match.train) for match in result.matches]


def records(numbers):
    return [
        chat(f"is {('red', 'blue')[n % 2]} number {n} fine", *["and then"] * (n == 70))
        | {"meta": {"id": f"r{n}", "label": "ab"[n % 2], "user": n // 2, "size": n % 7}}
        for n in numbers
    ]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "csv"])
def test_a_path_finds_a_prompt_under_another_reply(suffix, capsys):
    train = save(f"train.{suffix}", [chat("a b", "c"), chat("Why?", reply="so"), chat("d")])
    test = save("test.jsonl", [chat("e"), chat("WHY?", reply="no"), chat("A b", "c")])
    result = splitgate.audit(train, test, key=ASKED)
    assert pairs(result) == [(1, 1), (2, 0)]
    assert result.clean_rows().to_pylist() == [chat("e")]
    assert main(["audit", train, test, "--key", ASKED, "--show-text"]) == 1
    assert "WHY?" in capsys.readouterr().out


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "csv"])
@pytest.mark.parametrize("path", ["messages.text", "messages[role=human].content"])
def test_a_path_that_finds_nothing_lists_the_others(suffix, path):
    train = save(f"train.{suffix}", [chat("a") | {"n": "x"}, chat("b") | {"n": "y"}])
    with pytest.raises(InputError, match=r"finds nothing.*messages\.role, messages\.content, n"):
        splitgate.audit(train, train, key=path)


@pytest.mark.parametrize("more", [[], [chat("x", "y")]])
def test_a_lone_turn_equals_a_question(more, capsys):
    train = save("train.jsonl", [chat("one"), chat("Two"), *more])
    rows = [{"question": "six", "messages": "one"}, {"question": "two", "messages": "-"}]
    test = save("test.csv", rows)
    result = splitgate.audit(train, test, key=ASKED, test_key="question")
    assert pairs(result) == [(1, 1)]
    assert result.clean_rows().to_pylist() == rows[:1]
    assert (
        main(["audit", train, test, "--key", ASKED, "--test-key", "question", "--show-text"]) == 1
    )
    assert "'two'" in capsys.readouterr().out


def test_one_turn_of_several_never_passes():
    train = save("train.jsonl", [chat("one"), chat("two", "three")])
    test = save("test.jsonl", [{"q": "six"}, {"q": "Three"}])
    with pytest.raises(InputError, match=r"first row 1.*--match any"):
        splitgate.audit(train, test, key=ASKED, test_key="q")
    with pytest.raises(InputError, match="--match any"):
        splitgate.audit(test, train, key="q", test_key=ASKED)
    assert pairs(splitgate.audit(train, test, key=ASKED, test_key="q", match="any")) == [(1, 1)]


@pytest.mark.parametrize("key", [ASKED, None])
def test_one_turn_of_several_is_never_split_from_its_chat(key):
    chats = [chat(f"what is number {n}") for n in range(20)]
    pool = save("pool.jsonl", [*chats, chat("and then", "What is number 4")])
    with pytest.raises(InputError, match=r"first row 4.*--match any"):
        splitgate.split(pool, "refused", test=0.5, key=key)
    assert splitgate.split(pool, "tied", test=0.5, key=ASKED, match="any").groups["groups"] == 20
    assert (
        splitgate.split(pool, "whole", test=0.5, key="messages[role=user]").groups["groups"] == 21
    )


@pytest.mark.parametrize(
    ("listed", "text"),
    [(["my", "card"], "my card"), (["my", "card"], "['my', 'card']"), (["card"], '["card"]')],
)
def test_a_list_and_the_text_that_stands_for_it_are_never_clean(listed, text):
    with pytest.raises(InputError, match="give the column one type"):
        splitgate.audit(pa.table({"q": [listed]}), pa.table({"q": [text]}), key="q")


def test_the_test_key_replaces_a_column_of_the_same_name():
    train = pd.DataFrame({"a": ["x", "p"], "b": ["y", "q"]})
    test = pd.DataFrame({"a": ["y", "p"], "b": ["x", "q"]})
    assert pairs(splitgate.audit(train, test, key=["a", "b"], test_key=["b", "a"])) == [(0, 0)]


@pytest.mark.parametrize("name", ["prompt", "q"])
def test_a_holdout_has_either_names(name):
    train, test = pd.DataFrame({"prompt": ["a", "b"]}), pd.DataFrame({"q": ["c", "d"]})
    holdout = pd.DataFrame({name: ["b", "d"]})
    result = splitgate.audit(train, test, holdout=holdout, key="prompt", test_key="q")
    assert (result.matched_holdout_rows, result.matched_test_rows) == (1, 1)


@pytest.mark.parametrize(
    ("named", "said"),
    [
        ({"test_key": "q"}, "give --key too"),
        ({"key": "a", "test_key": ["q", "r"]}, "one --test-key for each"),
        ({"key": "a", "test_key": "nope"}, "no column 'nope'; it has q, r"),
        ({"key": "a", "test_key": "q", "label": "q"}, "is the label"),
    ],
)
def test_a_wrong_test_key_is_refused(named, said):
    with pytest.raises(InputError, match=said):
        splitgate.audit(pd.DataFrame({"a": ["x"]}), pd.DataFrame({"q": ["x"], "r": [1]}), **named)


@pytest.mark.parametrize(
    "named",
    [
        {"key": "meta", "label": "meta.label"},
        {"key": "meta", "id": "meta.id"},
        {"key": "messages.content", "label": "messages[1].content"},
        {"key": "messages[role=assistant]", "label": "messages[1].content"},
    ],
)
def test_a_key_may_not_hold_the_label_or_the_id(named):
    train = save("train.jsonl", records(range(6)))
    with pytest.raises(InputError, match="would hide matches"):
        splitgate.audit(train, train, **named)


def test_split_keeps_the_columns_and_ties_by_a_path():
    rows = records(range(40))
    pool = save("pool.parquet", rows)
    splitgate.split(pool, "out", test=0.3, key=ASKED, group="meta.user", label="meta.label")
    train, test = (pq.read_table(f"out/{name}").to_pylist() for name in ("train", "test"))
    assert sorted(train + test, key=str) == sorted(rows, key=str)
    assert not {r["meta"]["user"] for r in train} & {r["meta"]["user"] for r in test}
    assert not splitgate.verify("out").problems


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_a_release_by_paths_from_its_first_version_to_a_pack(suffix, publish):
    import skops.io

    keys = {
        "data": {"pool": f"pool.{suffix}"},
        "columns": {
            **{"key": [ASKED], "id": "meta.id", "label": "meta.label", "group": "meta.user"},
            "features": [ASKED, "meta.size"],
        },
        "policy": {"near": 0.95, "target": {"ignore": ["meta.size"]}},
        "candidates": None,
    }
    save(f"pool.{suffix}", records(range(60)))
    first = Path(publish(**keys).path)
    save(f"pool.{suffix}", records(range(10, 80)))
    second = Path(publish(**keys).path)
    assert not splitgate.verify(second).problems
    changes = splitgate.diff(first, second).splits.values()
    assert [sum(getattr(c, n) for c in changes) for n in ("added", "moved_in")] == [20, 0]

    test = pd.read_parquet(second / "test")
    assert list(test.columns) == ["messages", "meta"]
    stored = json.loads((second / "manifest.json").read_text())["model"]
    model = skops.io.load(second / "model.skops", trusted=stored["trusted"])
    assert list(model.predict(test)) == list(pd.read_csv(second / "submission.csv")["meta.label"])

    splitgate.pack(second, "task", seed=0)
    (public,) = Path("task/public").glob("test.*")
    shown = pd.read_csv(public) if public.suffix == ".csv" else pd.read_parquet(public)
    assert set(shown.columns) == {"messages", "meta.id", "meta.user", "meta.size"}


def test_features_may_not_hold_the_label(publish):
    columns = {"key": ASKED, "label": "meta.label", "features": "meta"}
    with pytest.raises(InputError, match="given the answer"):
        publish(data={"pool": save("pool.jsonl", records(range(20)))}, columns=columns)


def test_one_row_with_its_label_in_the_key_is_enough():
    rows = [chat(f"q{n}", reply="ab"[n % 2]) for n in range(150)] + [chat("b", reply="b")]
    train, label = save("train.jsonl", rows), "messages[role=assistant].content"
    assert splitgate.audit(train, train, key=ASKED, label=label).matched_test_rows == 151
    train = save("train.jsonl", [*rows[:-1], {"messages": chat("last")["messages"][:1]}])
    with pytest.raises(InputError, match="holds the label"):
        splitgate.audit(train, train, key=ASKED, label="messages[-1].content")
