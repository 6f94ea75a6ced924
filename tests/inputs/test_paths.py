import json

import pyarrow as pa
import pytest

from splitgate import InputError
from splitgate.inputs.paths import follow, no_such_path


def turn(role, content):
    return {"role": role, "content": content}


CHATS = [
    [turn("system", "be kind"), turn("User", "q1"), turn("assistant", "a1"), turn("user", "q2")],
    None,
    [],
    [turn("assistant", "a2"), turn(None, "aside"), turn("user", None)],
    [turn("user", "q3")],
]
ALL = [["be kind", "q1", "a1", "q2"], None, None, ["a2", "aside"], ["q3"]]
ASKED = [["q1", "q2"], None, None, None, ["q3"]]


def cells(path, **columns):
    table = pa.table(columns)
    whole = follow(path, table)
    if whole is None:
        return None
    pieces = [follow(path, table.slice(row, 1)) for row in range(len(table))]
    assert {piece.type for piece in (*pieces, follow(path, table.slice(0, 0)))} == {whole.type}
    assert [piece[0].as_py() for piece in pieces] == whole.to_pylist()
    return whole.to_pylist()


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("messages", CHATS),
        ("messages.content", ALL),
        ("messages[].content", ALL),
        ("Messages[*].Content", ALL),
        ("messages[role=user].content", ASKED),
        ("messages[ role == 'user' ].content", ASKED),
        ("messages[role=user][content=q2].content", [["q2"], None, None, None, None]),
        ("messages[role=nobody].content", [None] * 5),
        ("messages[0].content", ["be kind", None, None, "a2", "q3"]),
        ("messages[-1].role", ["user", None, None, "user", "user"]),
        ("messages[role=user][-1].content", ["q2", None, None, None, "q3"]),
        ("messages.text", None),
        ("messages[from=human].content", None),
        ("turns.content", None),
    ],
)
def test_a_path_through_a_list(path, expected):
    assert cells(path, messages=CHATS) == expected


@pytest.mark.parametrize(
    ("path", "expected"), [("messages.content", ALL), ("messages[role=user].content", ASKED)]
)
def test_records_written_as_json_are_followed_too(path, expected):
    assert cells(path, messages=[chat if chat is None else json.dumps(chat) for chat in CHATS]) == (
        expected
    )


def test_records_as_python_prints_them_are_refused():
    with pytest.raises(InputError, match=r"'messages.content'.*as Python prints"):
        cells("messages.content", messages=[str(CHATS[0])])


def test_a_record_and_a_map_give_one_value_a_row():
    pairs = [{"en": "cat", "de": "Katze"}, None, {"de": "Hund"}]
    as_map = pa.array(pairs, pa.map_(pa.string(), pa.string()))
    assert cells("t.en", t=pairs) == cells("t.en", t=as_map) == ["cat", None, None]


def test_a_name_with_a_dot_wins_over_a_path():
    assert cells("a.b", **{"a": [{"b": 1}], "a.b": [2]}) == [2]
    assert cells("a.b.c", a=[{"b": {"c": 1}, "b.c": 2}]) == [2]


def test_lists_inside_lists_give_one_flat_list():
    pages = [[{"qas": [{"q": "one"}, {"q": "two"}]}, {"qas": [{"q": "three"}]}], [{"qas": []}]]
    assert cells("pages.qas.q", pages=pages) == [["one", "two", "three"], None]
    assert cells("pages.qas[0].q", pages=pages) == [["one", "three"], None]


def test_a_bracket_that_cannot_be_read_is_named():
    with pytest.raises(InputError, match=r"messages\[role\].*\[role=user\]"):
        cells("messages[role].content", messages=CHATS)


def test_the_paths_that_exist_are_listed_without_names_that_are_data():
    table = pa.table({"n": [1] * 5, "messages": CHATS, "by": [{"ann@example.org": 1}] * 5})
    assert str(no_such_path("a.jsonl", "messages.text", table.schema)) == (
        "a.jsonl: the path 'messages.text' finds nothing; those that exist are messages.role, "
        "messages.content, n, by"
    )
