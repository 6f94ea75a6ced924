"""waivers.yaml, as people edit it and as racing commands write it."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import splitgate

FILE = Path("waivers.yaml")
HEAD = "format_version: 1\nwaivers:\n"
ENTRY = "  - match: abcdef-123456\n    reason: fine\n"


@pytest.fixture
def listed(write):
    train, test = write("a.csv", {"text": ["one"]}), write("b.csv", {"text": ["two"]})
    return lambda: splitgate.audit(train, test, key="text", waivers=FILE).unused_waivers


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("name: tickets\n", "has no `waivers` list"),
        ("waivers: []\n", "format_version: 1"),
        ("format_version: 2\nwaivers: []\n", "upgrade splitgate"),
        (HEAD + "  match: abcdef-123456\n", "is not a list"),
        (HEAD + "  - my secret\n", "waiver 1: needs `text` or `match`"),
        (
            HEAD + ENTRY + "  - text: my secret\n    reason: x\n",
            "waiver 2: its `text` is not a dig",
        ),
        (HEAD + "  - match: abcdef\n    reason: x\n", "is not the id of a match"),
        (HEAD + "  - match: abcdef-123456\n", "needs a `reason`"),
        (HEAD + ENTRY + "    reasn: x\n", "did you mean 'reason'"),
        (HEAD + ENTRY + "    text: x\n", "either `text` or `match`"),
        (HEAD + ENTRY + "    date: soon\n", "its `date`"),
        (HEAD + "<<<<<<< HEAD\n" + ENTRY + "=======\n", "invalid YAML"),
    ],
)
def test_a_damaged_file_is_refused_and_left_alone(cli, write, text, said):
    write(FILE, text)
    data = write("a.csv", {"text": ["one"]})
    for command in (("audit", data, data), ("waive", "--text", "x", "--reason", "y")):
        ran = cli(*command, "--waivers", FILE)
        assert (ran.code, said in ran.err, "secret" in ran.err) == (2, True, False), ran.err
        assert str(FILE) in ran.err
    assert FILE.read_text() == text


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# ask Ann\n",
        HEAD + "# ask Ann\n",
        "# ask Ann\nformat_version: 1\nwaivers: []\n",
        HEAD + "  # ask Ann\n" + ENTRY,
        HEAD + ENTRY + "# ask Ann",
        "\ufeff" + (HEAD + ENTRY + "    date: 2025-03-04  # ask Ann\n").replace("\n", "\r\n"),
        "waivers:\n- {match: abcdef-123456, reason: 'fine'}  # ask Ann\nformat_version: 1\n",
    ],
)
def test_adding_keeps_entries_and_comments(write, listed, text):
    write(FILE, text)
    before = listed()
    added = splitgate.waive(waivers=FILE, text="ok", reason="no: it's #1\n- of [many] é").waiver
    assert listed() == (*before, added)
    assert FILE.read_text().count("# ask Ann") == text.count("# ask Ann")


def test_waiving_twice_changes_nothing(cli):
    command = ("waive", "--waivers", FILE, "--text", "ok", "--json", "--reason")
    first, written = json.loads(cli(*command, "one").out), FILE.read_bytes()
    assert json.loads(cli(*command, "two").out) == first | {"added": False}
    assert FILE.read_bytes() == written


def test_racing_writers_lose_nothing(listed):
    ids = [f"abcdef-{n:06}" for n in range(12)]
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda id: splitgate.waive(waivers=FILE, match=id, reason="x"), ids))
    assert sorted(waiver.match for waiver in listed()) == ids
    assert not list(Path().glob(".waivers*"))


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--text", "ok"], "--reason"),
        (["--text", "ok", "--reason", " "], "say why"),
        (["--reason", "x"], "either --text or --match"),
        (["--text", " ", "--reason", "x"], "blank"),
        (["--text", "a", "--text", "b", "--reason", "x"], "each column of the key"),
        (["--match", "t17", "--reason", "x"], "no match's id"),
    ],
)
def test_bad_usage_writes_nothing(cli, spec_file, arguments, said):
    ran = cli("waive", spec_file(), *arguments)
    assert (ran.code, said in ran.err, FILE.exists()) == (2, True, False)
