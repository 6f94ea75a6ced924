"""A file format in one new file and one line of the registry is read by every command."""

import json

import pyarrow as pa
import pytest
from pyarrow import orc

from tests.extended import extend


@pytest.fixture(scope="module")
def splitgate(tmp_path_factory):
    return extend(tmp_path_factory.mktemp("orc"), "Add a file format")


def test_it_is_found_in_a_folder_and_matches_another_format(splitgate, tmp_path):
    (train := tmp_path / "train").mkdir()
    orc.write_table(pa.table({"text": ["one row", "a copy"]}), train / "part-0.orc")
    # Only its suffix tells a hidden table from a tool's settings.
    orc.write_table(pa.table({"text": ["a hidden copy"]}), train / ".part-1.orc")
    (test := tmp_path / "test.csv").write_text("text\nA COPY\nanother row\na hidden copy\n")
    done = splitgate("audit", train, test, "--key", "text", "--json")
    assert done.returncode == 1, done.stderr
    result = json.loads(done.stdout)
    assert (result["train_rows"], result["matched_test_rows"]) == (3, 2)
    assert [file["read_as"]["format"] for file in result["files"]][:2] == ["orc", "orc"]


def test_a_file_that_is_cut_short_is_refused(splitgate, tmp_path):
    orc.write_table(pa.table({"text": ["one row"]}), path := tmp_path / "train.orc")
    path.write_bytes(path.read_bytes()[:-20])
    done = splitgate("audit", path, path)
    assert done.returncode == 2
    assert "train.orc: is cut short or damaged" in done.stderr
