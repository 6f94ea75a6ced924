"""A repeated run reads no rows, yet notices all that reading them would."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import splitgate
from splitgate.errors import InputError
from splitgate.pipeline import ingest, unchanged

RELEASE = Path("releases/tickets/v1")


@pytest.fixture
def first(publish, monkeypatch, tmp_path):
    monkeypatch.setenv("SPLITGATE_CACHE_DIR", str(tmp_path / "cache"))
    return publish()


@pytest.fixture
def again(first, monkeypatch):
    """Runs the release, and gives its status and whether it read the inputs."""
    calls, prepare = [], ingest.prepare
    monkeypatch.setattr(ingest, "prepare", lambda *given: calls.append(1) or prepare(*given))

    def again():
        calls.clear()
        return splitgate.release(prefect=False).status, bool(calls)

    return again


def edit(path, old, new):
    """It keeps the size and the time, so that only the hash tells."""
    before, data = path.stat(), path.read_bytes()
    assert old in data
    path.write_bytes(data.replace(old, new, 1))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_it_gives_what_reading_the_inputs_gives(again):
    assert again() == ("unchanged", False)
    recalled = splitgate.release(prefect=False)
    shutil.rmtree("cache")
    assert splitgate.release(prefect=False) == recalled
    assert again() == ("unchanged", False)


def test_it_loads_no_models_and_no_expectations(first):
    script = (
        "import sys, splitgate; status = splitgate.release(prefect=False).status;"
        "print(status, {'sklearn', 'great_expectations', 'prefect'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "unchanged set()\n"


@pytest.mark.parametrize(
    "change",
    [
        lambda: edit(Path("train.csv"), b"order number 0", b"order number x"),
        lambda: edit(RELEASE / "README.md", b"tickets", b"pickets"),
        lambda: (RELEASE / "train" / "notes.txt").write_text("one more file"),
        lambda: edit(Path("splitgate.yaml"), b'"name"', b'"split": {"seed": 7}, "name"'),
    ],
    ids=["an input", "a stored file", "an added file", "the spec"],
)
def test_a_change_is_noticed(again, change):
    change()
    assert again() == ("published", True)


def test_other_code_reads_the_inputs_once(again, monkeypatch):
    monkeypatch.setattr(unchanged, "_CODE", "an upgrade")
    assert [again(), again()] == [("unchanged", True), ("unchanged", False)]


def test_a_lost_later_version_still_stops_the_run(again):
    shutil.copy("releases/tickets/.published/v1", "releases/tickets/.published/v2")
    with pytest.raises(InputError, match="v2: was published, and is missing"):
        again()


def test_after_an_erasure_the_inputs_are_read_and_the_cache_has_only_a_hash(again):
    splitgate.erase("splitgate.yaml", id=["t0"], reason="asked")
    assert [again()[1], again()[1]] == [True, True]
    (note,) = Path("cache").glob("release-*")
    assert len(bytes.fromhex(note.read_text())) == 32


def test_a_cache_that_is_damaged_or_cannot_be_written_changes_nothing(again, monkeypatch):
    next(Path("cache").glob("release-*")).write_bytes(b"\xff")
    assert again() == ("unchanged", True)
    monkeypatch.setenv("SPLITGATE_CACHE_DIR", str(Path("train.csv").absolute()))
    assert again() == ("unchanged", True)


def test_the_cache_forgets_the_datasets_that_ran_longest_ago(again, monkeypatch):
    monkeypatch.setattr(unchanged, "_MOST_NOTES", 3)
    (own,) = Path("cache").glob("release-*")
    for age in (1, 2, 3, 4):
        (other := Path(f"cache/release-{age}")).touch()
        os.utime(other, (1000 - age, 1000 - age))
    os.utime(own, (0, 0))
    assert again() == ("unchanged", False)
    shutil.copy("splitgate.yaml", "other.yaml")
    edit(Path("other.yaml"), b"tickets", b"pickets")
    splitgate.release("other.yaml", prefect=False)
    left = {note.name for note in Path("cache").glob("release-*")}
    assert len(left) == 3
    assert left > {own.name, "release-1"}
