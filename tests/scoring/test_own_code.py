"""Candidates whose code is beside the spec: finding it, and saying where it fails."""

import sys
from pathlib import Path

import pytest

import splitgate

MODEL = """from sklearn.dummy import DummyClassifier

class Model(DummyClassifier):
    def predict(self, rows):
        import beside_words
        return [beside_words.CLASSES[{test}] for text in rows["text"]]
"""
OWN = {"own": ["beside.Model"]}


@pytest.fixture
def released(spec_file, write, tmp_path, monkeypatch):
    spec = Path(spec_file(candidates=OWN)).resolve()
    (tmp_path / "elsewhere").mkdir()
    write("beside_words.py", "CLASSES = {False: 'delivery', True: 'refund'}")
    monkeypatch.chdir(tmp_path / "elsewhere")

    def run(test, **flags):
        spec.with_name("beside.py").write_text(MODEL.format(test=test))
        return splitgate.release(spec, prefect=False, **flags)

    return run


def test_a_module_beside_the_spec_is_found_hashed_and_forgotten(released):
    first = released("'refund' in text")
    assert (first.status, first.test_score.score) == ("published", 1)
    assert (first.path / "model.skops").exists()
    assert released("'refund' in text").status == "unchanged"
    edited = released("'refund' not in text")
    assert (edited.version, edited.test_score.score) == (2, 0)
    assert not {"beside", "beside_words"} & set(sys.modules)


def test_a_failure_gives_its_line_and_only_stderr_gets_the_cell(released, capsys):
    cell = "PRIVATE ABOUT"
    quiet = released("'private about '.upper() + text")
    assert quiet.candidates[0].error == "KeyError: <redacted> (beside.py, line 6)"
    assert quiet.candidates[0].error in quiet.problems[1]
    assert cell not in capsys.readouterr().err
    shown = released("'private about '.upper() + text", show_text=True)
    printed = capsys.readouterr().err
    assert "Traceback" in printed
    assert f"KeyError: '{cell}" in printed
    records = [path.read_bytes() for path in shown.path.rglob("*") if path.is_file()]
    assert records
    assert not any(cell.encode() in record for record in records)


@pytest.mark.parametrize(
    ("step", "code", "cause"),
    [
        ("nowhere.Model", "", "No module named 'nowhere'"),
        ("beside.Missing", "", "has no attribute 'Missing'"),
        ("beside.Model", "def (", r"SyntaxError.*beside.py, line 1"),
        ("beside.Model", "\n1 / 0", r"ZeroDivisionError.*beside.py, line 2"),
        ({"sklearn.ensemble.BaggingClassifier": {"estimator": {"no.Model": None}}}, "", "no.Model"),
    ],
)
def test_what_cannot_be_imported_is_refused_before_any_work(spec_file, write, step, code, cause):
    write("beside.py", code)
    spec = spec_file(candidates={"own": [step]}, data={"pool": "unread.csv"})
    with pytest.raises(splitgate.InputError, match=f"candidates.own: cannot import.*{cause}"):
        splitgate.release(spec, prefect=False)
    assert not Path("releases").exists()
