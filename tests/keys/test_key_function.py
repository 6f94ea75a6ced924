"""The user's own canonical form of a key."""

import hashlib
import json
import shutil
import threading
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import splitgate
from splitgate import InputError
from splitgate.cli.main import main

EXAMPLE = Path(__file__).parents[2] / "examples/molecules"
SORTED = "def form(cell):\n    return ' '.join(sorted(cell.split()))\n"


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(*texts):
    return pd.DataFrame({"text": texts})


def pairs(result):
    return [(match.test, match.train) for match in result.matches]


def test_it_replaces_normalization_and_sees_each_cell_once():
    seen = []

    def form(cell):
        seen.append((cell, threading.get_ident()))
        return None if cell == "-" else cell.rstrip("!")

    train, test = table("a", "B", "a", "-", "7", None), table("b", "a!", "-", "7.0", "a")
    result = splitgate.audit(train, test, key="text", key_function=form, near=1.0)
    assert (pairs(result), result.blank_rows) == ([(1, 0), (4, 0)], 3)
    cells = ["-", "7", "7.0", "B", "a", "a!", "b"]
    assert sorted(seen) == [(cell, threading.get_ident()) for cell in cells]


def test_it_is_given_each_value_of_a_path():
    train = pd.DataFrame({"turns": [[{"say": "ab"}, {"say": "cd"}], [{"say": "x"}]]})
    test = pd.DataFrame({"turns": [[{"say": "y"}], [{"say": "ba"}, {"say": "dc"}]]})
    result = splitgate.audit(train, test, key="turns.say", key_function=lambda t: min(t))
    assert pairs(result) == [(1, 0)]


@pytest.mark.parametrize(("match", "found"), [("any", [(0, 0), (1, 0)]), ("unordered", [(0, 0)])])
def test_it_comes_before_the_way_of_matching(match, found):
    train = pd.DataFrame({"a": ["ab"], "b": ["cd"]})
    test = pd.DataFrame({"a": ["dc", "dc", "AB"], "b": ["ba", "x", "y"]})
    result = splitgate.audit(
        train, test, key=["a", "b"], key_function=lambda c: "".join(sorted(c)), match=match
    )
    assert pairs(result) == found


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("def form(c):\n    return c if c < 's' else int(c)", "b.csv: row 1, 'text'.*raised Value"),
        ("def form(c):\n    return c if c < 's' else 3", "b.csv: row 1, 'text'.*returned int"),
        ("def form(c):\n    raise SystemExit(0)", "a.csv: row 0, 'text'.*raised SystemExit"),
        ("import not_installed", "cannot be imported.*not_installed"),
        ("form = 3", "is not a function"),
        ("def form(:", "cannot be imported.*SyntaxError"),
    ],
)
def test_a_fault_names_the_row_and_no_cell(body, said):
    Path("own.py").write_text(body)
    Path("train").mkdir()
    table("one", "more").to_csv("train/a.csv", index=False)
    table("other", "secret").to_csv("train/b.csv", index=False)
    with pytest.raises(InputError, match=said) as raised:
        splitgate.audit("train", table("a"), key="text", key_function="own:form")
    assert "secret" not in str(raised.value)


def test_split_needs_no_function_to_be_verified():
    pool = table(*(f"{a} {b}" for a in "abcdef" for b in "abcdef"))
    splitgate.split(pool, "out", test=0.3, key="text", key_function=lambda c: str(sorted(c)))
    train, test = (pd.read_parquet(f"out/{name}") for name in ("train", "test"))
    assert list(test.columns) == ["text"]
    assert not {text[::-1] for text in test["text"]} & set(train["text"])
    verified = splitgate.verify("out")
    assert not verified.problems
    assert "was not run" in verified.notes[0]
    shutil.rmtree("out/canonical/test")
    assert splitgate.verify("out").problems


def test_a_lineage_outlives_only_an_edit_that_changes_no_text(publish):
    def release(numbers, swapped=False, **more):
        table(*(f"x{n} y{n}" if swapped else f"y{n} x{n}" for n in numbers)).to_csv(
            "pool.csv", index=False
        )
        columns = {"key": "text", "key_function": "own:form"}
        return publish(data={"pool": "pool.csv"}, columns=columns, policy={"near": 0.9}, **more)

    def in_test(result):
        texts = pq.read_table(Path(result.path, "test"))["text"].to_pylist()
        return {min(text.split()) for text in texts}

    Path("own.py").write_text(SORTED)
    first = release(range(30))
    manifest = json.loads(Path(first.path, "manifest.json").read_text())
    sha256 = hashlib.sha256(SORTED.encode()).hexdigest()
    assert manifest["comparison"]["key_function"] == {"name": "own:form", "sha256": sha256}
    assert release(range(30)).status == "unchanged"
    assert release(range(20, 50)).version == 2
    third = release(range(50), swapped=True)
    assert in_test(first) <= in_test(third)
    assert splitgate.diff(first.path, third.path).splits["test"].removed == 0

    Path("own.py").write_text(f"# a remark\n{SORTED}")
    assert release(range(50), swapped=True).version == 4
    Path("own.py").write_text(SORTED.replace("' '", "'-'"))
    last = release(range(50))
    assert in_test(last) == in_test(third)
    Path("own.py").write_text("form = lambda text: 0 if 'y7 ' in text else text")
    with pytest.raises(InputError, match=r"of v1: row \d+, 'text'.* returned int.*--new-lineage"):
        release(range(10, 50))
    Path("own.py").write_text("raise SystemExit")
    assert not splitgate.verify(last.path).problems


def test_the_example(capsys):
    shutil.copytree(EXAMPLE, "example")
    result = splitgate.release("example/splitgate.yaml", prefect=False)
    aside = pd.read_parquet(Path(result.path, "quarantine"))
    assert list(aside["name"]) == ["ethanol", "toluene"]
    files = ["example/train.csv", "example/test.csv", "--key", "smiles"]
    assert main(["audit", *files, "--key-function", "example.chem:canonical_smiles"]) == 1
    assert "overlap=2/5" in capsys.readouterr().out


def test_freesolv_in_esol(real_data):
    shutil.copy(EXAMPLE / "chem.py", "chem.py")
    esol, freesolv = sorted((real_data / "molecules").glob("*.csv"))
    result = splitgate.audit(esol, freesolv, key="smiles", key_function="chem:canonical_smiles")
    assert result.summary == "overlap=340/642 test rows"


def test_gsm8k_in_instructions(real_data):
    (train,), (test,) = real_data.glob("math_instructions/*.json*"), real_data.glob("gsm8k/test*")
    result = splitgate.audit(train, test, key="instruction", test_key="question")
    assert result.summary == "overlap=1055/1319 test rows"
