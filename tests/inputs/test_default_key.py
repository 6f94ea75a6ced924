import json
import re

import pyarrow.parquet as pq
import pytest

from splitgate import InputError, audit, init, release, split
from splitgate.spec import load_spec

TRAIN, TEST = range(60), range(100, 120)
COPIES = 5


def asked(n):
    return f"why is order {n} so late"


def table(rows, columns, *, leak):
    """Each column is a function of the example, and of the row that holds it."""
    examples = [n - 100 if leak and 100 <= n < 100 + COPIES else n for n in rows]
    cells = {name: list(map(make, examples, rows)) for name, make in columns.items()}
    return cells | {"label": ["ab"[n % 2] for n in examples]}


def files(write, columns, *, leak=True):
    parts = {"train.csv": TRAIN, "test.csv": TEST}
    return [write(name, table(rows, columns, leak=leak)) for name, rows in parts.items()]


def main(example, row):
    return asked(example)


def other(example, row):
    return f"we are very sorry to hear that about case {row}"


FEATURES = {"x": lambda example, _: example * 0.37, "y": lambda example, _: example % 7}
SHAPES = {
    "a timestamp": {
        "note": main,
        "seen": lambda _, row: f"2025-01-01 {row // 60:02}:{row % 60:02}",
    },
    "a reply": {"reply": other, "complaint": main},
    "a reply to text": {"text": main, "reply": other},
    "an unnamed reply": {"complaint": main, "agent": other},
    "a title": {"title": other, "body": main},
    "a longer text": {"about": lambda _, row: f"on case {row}", "complaint": main},
    "a template": {"question": main, "text": lambda e, row: f"{asked(e)} {other(e, row)}"},
    "a source": {"complaint": main, "source": lambda _, row: f"site{row % 3}"},
    "a text with gaps": FEATURES | {"comment": lambda e, _: asked(e) * (e % 3 > 0)},
    "a reply first, in Spanish": {"respuesta": other, "pregunta": main},
    "a vague name": {"comment": other, "complaint": main},
    "a word": {"word": lambda e, _: "x" * (e + 1), "source": lambda _, row: f"site{row % 3}"},
    "a remark": FEATURES | {"z": lambda e, _: e**0.5, "note": other},
    "a description": FEATURES | {"z": lambda e, _: e**0.5, "description": other},
    "a stock description": FEATURES
    | {"z": lambda e, _: e**0.5, "description": lambda _, row: other(0, row % 3)},
    "an annotator": FEATURES | {"z": lambda e, _: e**0.5, "by": lambda _, row: "abc"[row % 3]},
    "elapsed time": FEATURES | {"time_s": lambda _, row: row * 0.75},
    "an event's time": FEATURES | {"event_time": lambda _, row: row * 37 % 101 + 0.5},
    "two dates": FEATURES
    | dict.fromkeys(("made", "sent"), lambda _, row: f"{1900 + row // 2}-03-04"),
    "seconds": FEATURES | {"seen": lambda _, row: 1.7e9 + row // 2 + 0.5},
    "a clock": FEATURES | {"seen": lambda _, row: f"{row // 60}:{row % 60 // 2:02}:00"},
    "a line": FEATURES | {"line": lambda _, row: row % 45},
    "a short reply": FEATURES | {"response": lambda _, row: f"r{row % 3}"},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_chosen_key_hides_no_match_and_invents_none(write, shape):
    inputs = files(write, SHAPES[shape], leak=False)
    assert audit(*inputs, label="label").verdict == "clean"
    # Drafted before the leak arrives.
    columns = load_spec(init(*inputs).path).columns
    files(write, SHAPES[shape])
    for flags in ({}, {"key": columns.key, "group": columns.group}):
        assert [m.test for m in audit(*inputs, label="label", **flags).matches] == [*range(COPIES)]


def test_a_key_that_was_named_is_taken_as_given(write):
    inputs = files(write, SHAPES["a reply"])
    assert audit(*inputs, key=["complaint", "reply"]).verdict == "clean"


def test_a_stock_reply_or_a_shared_title_is_no_match(write):
    stock = {"title": lambda _, row: f"a late order {row % 50}", "reply": lambda *_: other(0, 0)}
    assert audit(*files(write, stock | {"text": main}, leak=False)).verdict == "clean"


def test_the_suggested_command_hides_no_match(write):
    with pytest.raises(InputError, match=r"test\.csv --key complaint$"):
        audit(*files(write, SHAPES["a reply"]))


def test_rows_that_only_a_date_tells_apart_need_a_key(write):
    sales = {"day": lambda _, row: f"{1900 + row // 2}-03-04", "shop": lambda _, row: row % 3}
    with pytest.raises(InputError, match=r"'day' would hide matches.*--key"):
        audit(*files(write, sales), label="label")


def test_a_prompt_with_several_replies_is_the_key_and_no_label(write):
    pool = {"prompt": [asked(n // 3) for n in TRAIN], "response": [other(n, n) for n in TRAIN]}
    columns = init(write("pool.csv", pool)).columns
    assert (columns["key"], columns["label"]) == (["prompt"], None)


def test_remarks_on_a_few_rows_are_not_the_main_text(write):
    remarks = {"remark": lambda example, _: asked(example) * (example % 10 == 9)}
    assert audit(*files(write, FEATURES | remarks), label="label").matched_test_rows == COPIES


def test_split_keeps_a_text_on_one_side_whatever_its_timestamp(write):
    pool = table(TRAIN, SHAPES["a timestamp"], leak=False) | {
        "note": [asked(n % 20) for n in TRAIN]
    }
    split(write("pool.csv", pool), "out", test=0.3, label="label")
    train, test = (set(pq.read_table(f"out/{s}")["note"].to_pylist()) for s in ("train", "test"))
    assert (len(train | test), train & test) == (20, set())


def test_a_totals_row_or_an_error_cell_changes_no_role(write):
    rows = [f"{asked(n)},{n}.25,{'ab'[n % 2]}" for n in TRAIN]
    lines = ["complaint,amount,label", f"{asked(99)},#DIV/0!,a", *rows, ",1785.5,", ""]
    columns = init(write("pool.csv", "\n".join(lines))).columns
    assert (columns["key"], columns["id"], columns["group"]) == (["complaint"], None, [])


def test_a_search_for_near_copies_is_not_run_on_a_guess_between_two_texts(write):
    inputs = files(write, SHAPES["a reply first, in Spanish"], leak=False)
    with pytest.raises(InputError, match=r"'respuesta' and 'pregunta' may be the main text.*--key"):
        audit(*inputs, label="label", near=0.9)
    assert audit(*inputs, key="pregunta", near=0.9).verdict == "clean"


def chat(example, row):
    said = {"system": "be kind", "user": asked(example), "assistant": other(example, row)}
    return [{"role": role, "content": content} for role, content in said.items()]


HIDING = {
    "a transcript": {"log": lambda e, row: f"Human: {asked(e)}\nAssistant: {other(e, row)}"},
    "turns": {"dialog": lambda e, row: [asked(e), other(e, row)]},
    "a record": {"pair": lambda e, row: {"question": asked(e), "answer": other(e, row)}},
    "a stock phrase": {
        "comment": other,
        "complaint": lambda e, _: asked(e) if e < COPIES or e % 4 == 0 else "see the file below",
    },
}


@pytest.mark.parametrize("shape", HIDING)
def test_a_match_that_no_key_can_express_is_refused(write, shape):
    def save(name, rows, leak):
        return write(f"{name}.parquet", table(rows, HIDING[shape], leak=leak))

    train = save("train", TRAIN, False)
    assert audit(train, save("test", TEST, False), label="label").verdict == "clean"
    assert audit(train, train, label="label").matched_test_rows == len(TRAIN)
    test, pool = save("test", TEST, True), save("pool", [*TRAIN, *TEST], True)
    with pytest.raises(InputError, match=r"^test\.parquet: row 0 has the same .*--key"):
        audit(train, test, label="label")
    with pytest.raises(InputError, match=r"^pool\.parquet: row 60 has the same .*--key"):
        split(pool, "out", test=0.2, label="label")
    with pytest.raises(InputError, match=r"row 0 has the same .*columns\.key"):
        init(train, test)


ASKED = "messages[role=user].content"
AT_A_PATH = {
    "a chat": ({"messages": chat}, [ASKED], []),
    "a chat as text": ({"messages": lambda *at: json.dumps(chat(*at))}, [ASKED], []),
    "ShareGPT": (
        {"chat": lambda *at: [{"from": "human", "value": asked(at[0])}, {"value": other(*at)}]},
        ["chat[from=human].value"],
        [],
    ),
    "a translation": (
        {"translation": lambda e, row: {"de": other(e, row), "en": asked(e)}},
        ["translation.de"],
        ["translation.en"],
    ),
}


@pytest.mark.parametrize("shape", AT_A_PATH)
def test_a_chat_or_a_translation_is_keyed_by_a_path(write, shape):
    cells, key, groups = AT_A_PATH[shape]

    def save(name, rows, leak):
        return write(f"{name}.parquet", table(rows, cells, leak=leak))

    train = save("train", TRAIN, False)
    assert audit(train, save("test", TEST, False), label="label").verdict == "clean"
    test, pool = save("test", TEST, True), save("pool", [*TRAIN, *TEST], True)
    result = audit(train, test, label="label")
    assert (result.policy["key"], result.matched_test_rows) == (key, COPIES)
    with pytest.raises(InputError, match=re.escape(key[0])):
        audit(train, test)
    split(pool, "out", test=0.5, label="label")
    assert audit("out/train", "out/test", label="label").verdict == "clean"
    drafted = init(train, test)
    assert (drafted.columns["key"], drafted.columns["group"]) == (key, groups)
    assert release(drafted.path, prefect=False).status == "blocked"


def test_files_with_other_columns_are_sent_to_test_key_and_scan(write):
    train = write("train.csv", f"instruction,output\n{asked(1)},a\n{asked(2)},b\n")
    test = write("test.csv", f"question,answer\n{asked(1)},a\n{asked(3)},b\n")
    for command in (audit, init):
        with pytest.raises(InputError, match=r"--test-key.*splitgate scan"):
            command(train, test)
    with pytest.raises(InputError, match=r"it has question, answer.*--test-key"):
        audit(train, test, key="output")


def test_small_counts_beside_a_text_are_no_key(write):
    counts = {"likes": lambda e, _: e * e % 11, "shares": lambda e, _: e % 7, "post": main}
    assert audit(*files(write, counts, leak=False), label="label").policy["key"] == ["post"]
