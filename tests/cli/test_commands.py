import hashlib
import json
import os
import subprocess
import sys
import tomllib
from importlib.metadata import metadata
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

from splitgate.checks import equal
from splitgate.cli.commands import app, run
from splitgate.errors import InputError
from splitgate.keys import normalize
from splitgate.policy import DEFAULT_STEPS

TRAIN = ["Reset my password", "Track my parcel"]


@pytest.mark.parametrize(
    ("test", "code", "out"),
    [
        (["Change my address"], 0, "overlap=0/1 test rows\n"),
        (["Please reset my password"], 0, "overlap=0/1 test rows\n"),
        (["Reset my password"], 1, "MATCH test[0] -> train[0]\noverlap=1/1 test rows\n"),
        (["  ＲＥＳＥＴ\tmy  PASSWORD  "], 1, "MATCH test[0] -> train[0]\noverlap=1/1 test rows\n"),
        (["new", "track my parcel"], 1, "MATCH test[1] -> train[1]\noverlap=1/2 test rows\n"),
    ],
)
def test_audit_of_two_json_arrays_prints_exactly_this(cli, write, test, code, out):
    ran = cli("audit", write("train.json", TRAIN), write("test.json", test))
    assert (ran.code, ran.out, ran.err) == (code, out, "")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (["ok", "  "], "expected nonempty strings"),
        (["ok", 3], "expected nonempty strings"),
        ([None], "expected nonempty strings"),
        ([{"a": 1}, "ok"], "expected nonempty strings"),
        ([], "expected a nonempty list"),
        ({"text": "ok"}, "expected a nonempty list"),
    ],
)
def test_an_invalid_array_exits_2(cli, write, content, message):
    ran = cli("audit", write("train.json", TRAIN), write("invalid.json", content))
    assert (ran.code, ran.out) == (2, "")
    assert ran.err.startswith(f"ERROR: invalid.json: {message}")


def test_audit_json_has_the_contracts_keys_and_no_text(cli, write):
    ran = cli("audit", write("a.json", TRAIN), write("b.json", TRAIN[1:]), "--json")
    result = json.loads(ran.out)
    counts = ("train_rows", "test_rows", "matched_test_rows", "matched_distinct", "blank_rows")
    assert [result[name] for name in ("verdict", *counts)] == ["overlap", 2, 1, 1, 1, 0]
    assert result["matches"][0].items() >= {"test": 0, "train": 1, "kind": "identical"}.items()
    check = {"kind": "normalized", "pair": ["train", "test"], "action": "block", "rows": 1}
    assert result["checks"][0].items() >= check.items()
    assert result["policy"]["normalize"] == list(DEFAULT_STEPS)
    assert result["files"][1]["sha256"] == hashlib.sha256(Path("b.json").read_bytes()).hexdigest()
    assert "parcel" not in ran.out


def test_flags_reach_the_audit_and_shown_text_is_inert(cli, write):
    train, test = write("a.csv", "Hi\x1b[2J,1,x\n"), write("b.csv", "hi\x1b[2J,1,y\n")
    flags = ("--no-header", "--key", "0", "--key", "1", "--label", "2")
    assert cli("audit", train, test, *flags, "--normalize", "none").code == 0
    assert cli("audit", train, test, *flags, "--show-text").out.splitlines()[:3] == [
        "MATCH test[0] -> train[0] (label conflict)",
        r"  test    'hi\x1b[2J', '1'",
        r"  train   'Hi\x1b[2J', '1'",
    ]


def test_split_and_verify(cli, write, tickets):
    pool = write("pool.csv", tickets(0, 50))
    ran = cli("split", pool, "--out", "out", "--test", "0.2", "--holdout", "5", "--json")
    splits = json.loads(ran.out)["splits"]
    assert {name: part["rows"] for name, part in splits.items()} == {
        "train": 35,
        "holdout": 5,
        "test": 10,
    }
    assert json.loads(cli("verify", "out", "--json").out) == {
        "ok": True,
        "problems": [],
        "notes": [],
    }
    Path(splits["test"]["path"], "part-00000.parquet").write_bytes(b"")
    assert cli("verify", "out").code == 1
    assert cli("split", pool, "--out", "other", "--test", "50").code == 1


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["audti"],
        ["audit", "a.json"],
        ["audit", "a.json", "a.json", "--colour"],
        ["audit", "a.json", "missing.json"],
        ["split", "a.json", "--out", "out", "--test", "most"],
        ["split", "a.json", "--out", "out", "--test", "0"],
        ["release"],
    ],
    ids=" ".join,
)
def test_bad_usage_exits_2_with_one_line(cli, write, arguments):
    write("a.json", TRAIN)
    ran = cli(*arguments)
    assert (ran.code, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert ran.err.startswith("ERROR: ")


@pytest.mark.parametrize("error", [ValueError("my secret"), SystemExit(0), KeyboardInterrupt()])
def test_a_crash_exits_3_and_quotes_nothing(cli, write, monkeypatch, error):
    def fail(*_):
        raise error

    monkeypatch.delenv("SPLITGATE_DEBUG", raising=False)
    monkeypatch.setattr(equal.EqualValues, "compare", fail)
    ran = cli("audit", write("a.json", TRAIN), "a.json")
    assert (ran.code, ran.out, ran.err.count("\n")) == (3, "", 1)
    assert "secret" not in ran.err


def test_a_failed_control_exits_3(cli, write, monkeypatch):
    monkeypatch.setitem(normalize._STEPS, "casefold", str.lower)
    ran = cli("audit", write("a.json", TRAIN), write("b.json", ["new"]))
    assert (ran.code, ran.out) == (3, "")


def test_only_the_flow_commands_load_prefect(write, tickets):
    write("pool.csv", tickets(0, 20))
    script = """if True:
        import sys
        from splitgate.cli.main import main
        commands = "audit pool.csv pool.csv", "split pool.csv --out out --test 5", "verify out"
        print([main(command.split()) for command in commands])
        print({"prefect", "great_expectations", "sklearn"} & set(sys.modules))
    """
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert ran.stdout.splitlines()[-2:] == ["[1, 0, 0]", "set()"]


def test_help_for_a_reader_that_has_left_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        command = [sys.executable, "-m", "splitgate", "split", "--help"]
        ran = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, text=True)
    assert (ran.returncode, ran.stderr) == (3, "")


def test_no_python_is_promised_that_great_expectations_refuses():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    ours = SpecifierSet(project["requires-python"])
    theirs = SpecifierSet(metadata("great-expectations")["Requires-Python"])
    promised = list(ours.filter(f"3.{minor}" for minor in range(30)))
    assert list(theirs.filter(promised)) == promised != []


def arguments_of(group):
    for command in (group[name] for name in group if not name.startswith("-")):
        yield from command.assemble_argument_collection()
        yield from arguments_of(command)


def test_no_whole_number_is_rounded():
    whole = (int, int | None, list[int], list[int] | None, tuple[int, ...])
    arguments = [own for own in arguments_of(app) if own.hint in whole]
    assert [own.name for own in arguments if not own.parameter.converter] == []
    assert len(arguments) > 15
    with pytest.raises(InputError, match=r"--folds.*give a whole number"):
        run(["split", "pool.csv", "--out", "splits", "--test", "0.2", "--folds", "2.5"])
    _, bound, _ = app.parse_args(["gold", "run", "--seed", "3", "--seed", "1e3", "--fresh", "2.0"])
    assert (bound.arguments["seed"], bound.arguments["fresh"]) == ([3, 1000], 2)
    _, bound, _ = app.parse_args(["board", "select", "board", "7", "8", "9", "--team", "a"])
    assert bound.args[1:] == (7, 8, 9)
