import tempfile
from dataclasses import fields

import pytest

from splitgate.cli import commands, table_commands
from splitgate.cli.audit_command import _GROUPS, parse_plain_audit

FLAGS = [f"--{field.name.replace('_', '-')}" for group in _GROUPS for field in fields(group)]
VALUES = ["0.5", "7", "Text", "a b", "a,b", "None", "null", "true", "./x", '["a"]', "-1", ""]


def test_the_shortcut_reads_flags_as_the_full_parser_does(monkeypatch):
    monkeypatch.setattr(table_commands, "run_audit", lambda *given: parsed.append(given))
    lines = [
        *([flag] for flag in FLAGS),
        *([flag, value] for flag in FLAGS for value in VALUES),
        *([f"{flag}=1", flag, "2"] for flag in FLAGS),
    ]
    taken = 0
    for line in lines:
        if quick := parse_plain_audit(arguments := ["audit", "a.csv", *line, "b.csv"]):
            parsed, taken = [], taken + 1
            commands.run(arguments)
            assert parsed == [quick], line
    assert taken > 100


@pytest.mark.parametrize(
    "line",
    ["audit a --help", "audit a b c", "audit a b --near x", "split a b", "audit a b --json=no"],
)
def test_anything_unusual_goes_to_the_full_parser(line):
    assert parse_plain_audit(line.split()) is None


def test_the_header_flags_outrank_the_guess_and_exclude_each_other(cli, write):
    file = write("a.csv", "2019\n1\n")
    endings = [cli("audit", file, file, *flags).out[-14:] for flags in ([], ["--header"])]
    assert endings == ["2/2 test rows\n", "1/1 test rows\n"]
    assert cli("audit", file, file, "--header", "--no-header").code == 2


def test_shown_text_is_that_of_the_row_that_matched(cli, write):
    train = write("a.csv", "By Ann\n\nQ,Y\nwhy,a\n,\nhow,b\n")
    ran = cli("audit", train, write("b.csv", "q,y\nHow,b\n"), "--key", "q", "--show-text")
    assert " ".join(ran.out.split()[:8]) == "MATCH test[0] -> train[1] test 'How' train 'how'"


def test_names_from_a_file_reach_the_terminal_inert(cli, write):
    file = write("a.csv", {"text": ["a", "b"], "y": ["[red]\x1b]0;x\x07", "[RED]\x1b]0;x\x07"]})
    assert (
        r"'[RED]\x1b]0;x\x07' and '[red]\x1b]0;x\x07'"
        in cli("audit", file, file, "--label", "y").err
    )


def test_show_text_spills_cells_only_to_the_chosen_scratch(cli, write, tiny_pieces, monkeypatch):
    tiny_pieces()
    files = write("train.json", ["late fee", "refund"]), write("test.json", ["Refund"])
    with monkeypatch.context() as patch:
        patch.setattr(tempfile, "tempdir", "absent")
        ran = cli("audit", *files, "--show-text", "--scratch", ".")
    assert ran.code == 1
    assert "'Refund'" in ran.out
