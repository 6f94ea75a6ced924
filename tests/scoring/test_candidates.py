import sys
from pathlib import Path

import pytest

import splitgate
from splitgate.inputs.columns import Columns
from splitgate.pipeline.own_code import code_inputs
from splitgate.spec import Data, Spec

MODEL = """
from pathlib import Path

from sklearn.dummy import DummyClassifier

from . import choice


class Model(DummyClassifier):
    def predict(self, rows):
        word = Path(__file__).with_name("word.txt").read_text()
        return [choice.CLASSES[(word in text) ^ choice.FLIP] for text in rows["text"]]
"""
CHOICE = "from own_flip import FLIP\nCLASSES = 'delivery', 'refund'\n"


def source_files(candidates, base):
    spec = Spec("a", Data(pool="a.csv"), Columns(("text",), label="y"), candidates=candidates)
    return code_inputs(spec, base)["candidates"]


@pytest.fixture
def own(write, monkeypatch, tmp_path):
    files = {"__init__.py": "", "model.py": MODEL, "choice.py": CHOICE, "word.txt": "refund"}
    for name, text in files.items():
        write(f"own/{name}", text)
    write("own_flip.py", "FLIP = 0")
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name in ("own", "own.model", "own.choice", "own_flip"):
        sys.modules.pop(name, None)


def test_an_edit_makes_a_new_version_with_the_new_score(own, spec_file, write):
    suite = '{"expectations": [{"type": "expect_column_to_exist", "kwargs": {"column": "id"}}]}'
    spec = spec_file(candidates={"own": ["own.model.Model"]}, expectations=[write("s.json", suite)])

    def released():
        result = splitgate.release(spec, prefect=False)
        return result.status, result.test_score.score

    assert released() == ("published", 1)
    write("own/unused.py", "")
    assert released() == ("unchanged", 1)
    for name, old, new, score in [
        ("own_flip.py", "0", "1", 0),
        ("own/word.txt", "refund", "parcel", 1),
        ("own/model.py", "word in", "word not in", 0),
        ("s.json", '"id"', '"text"', 0),
    ]:
        write(name, Path(name).read_text().replace(old, new))
        assert released() == ("published", score), name


def test_estimators_among_parameters_count_and_libraries_do_not(own):
    bagged = {"sklearn.ensemble.BaggingClassifier": {"estimator": {"own.model.Model": None}}}
    names = [file.path for file in source_files({"a": [bagged]}, Path())]
    assert names == ["own", "own.choice", "own.model", "own.model: word.txt", "own_flip"]
    assert source_files({"a": ["sklearn.svm.LinearSVC", "missing.Model"]}, Path()) == ()


def test_a_class_with_no_file_is_never_taken_to_be_the_same(monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", type(sys)("__main__"))
    assert source_files({"a": ["__main__.Model"]}, Path()) != source_files(
        {"a": ["__main__.Model"]}, Path()
    )
