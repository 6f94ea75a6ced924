import ast
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from splitgate import InputError, SplitgateError, audit, split, verify
from splitgate.engine import scratch
from splitgate.engine.frame import Frame
from splitgate.engine.runtime import running, sized, start_engine
from splitgate.engine.settings import EngineSettings, Sizes
from splitgate.inputs import dates, default_key, media_tables, parquet, schema
from splitgate.inputs.input import ReadOptions
from splitgate.inputs.read import read_input
from splitgate.keys import hidden_matches, rules

ROLES = {"key": ["text", "n"], "id": "id", "label": "label", "group": "who"}


def messy(seed, rows):
    random = np.random.default_rng(seed)
    words = random.choice(["Refund", "refund", "late", "FEE", "née", "card", "my"], (rows, 4))
    return {
        "id": [f"r{n}" for n in random.permutation(3 * rows)[:rows]],
        "text": [" ".join(row[: random.integers(5)]) or None for row in words],
        "n": [[None, 1, 2.5][n] for n in random.integers(3, size=rows)],
        "label": random.choice(list("abc"), rows).tolist(),
        "who": [f"c{n}" if n % 5 else None for n in random.integers(6 * rows, size=rows)],
        "at": (random.integers(50, size=rows) + 20 * seed).tolist(),
    }


@pytest.fixture(params=["parquet", "csv", "jsonl"])
def stored(request, write):
    def stored(name, columns):
        path = f"{name}.{request.param}"
        if request.param == "parquet":
            pq.write_table(pa.table(columns), path, row_group_size=25)
            return path
        records = "\n".join(map(json.dumps, pa.table(columns).to_pylist()))
        return write(path, records if request.param == "jsonl" else columns)

    return stored


@pytest.mark.parametrize(
    "options", [{"key": ["text", "n"]}, {**ROLES, "time": "at", "near": 0.7, "contained": 4}]
)
def test_an_audit_is_the_same_in_tiny_spilled_pieces(stored, tiny_pieces, options):
    files = stored("train", messy(0, 90)), stored("test", messy(2, 40))
    whole = audit(*files, **options)
    assert 0 < whole.matched_test_rows < 40
    tiny_pieces()
    assert audit(*files, **options) == whole


@pytest.mark.parametrize("options", [{}, {"near": 0.9}, {"time": "at", "gap": 1}])
def test_a_split_is_the_same_in_tiny_spilled_pieces(stored, tiny_pieces, options):
    pool = stored("pool", messy(0, 120))
    whole = split(pool, "whole", test=0.2, holdout=0.1, **ROLES, **options)
    tiny_pieces()
    pieces = split(pool, "pieces", test=0.2, holdout=0.1, **ROLES, **options)
    assert (pieces.notes, pieces.groups["groups"]) == (whole.notes, whole.groups["groups"])
    for name, folder in whole.splits.items():
        assert pq.read_table(pieces.splits[name].path) == pq.read_table(folder.path)
    assert verify("pieces").ok


def test_no_thread_runs_pythons_parser(stored, tiny_pieces, monkeypatch):
    """Under Python 3.11, two threads in it can raise SystemError."""
    pool, threads, parse = stored("pool", messy(0, 60)), set(), ast.parse
    split(pool, "imports", test=0.2, near=0.9, **ROLES)

    def watched(*arguments, **options):
        threads.add(threading.current_thread())
        return parse(*arguments, **options)

    monkeypatch.setattr(ast, "parse", watched)
    tiny_pieces()
    split(pool, "pieces", test=0.2, near=0.9, **ROLES)
    assert threads <= {threading.main_thread()}


def test_an_audit_of_keys_decodes_train_once(write, tiny_pieces, monkeypatch):
    tiny_pieces(10)
    for module in (dates, rules):
        monkeypatch.setattr(module, "_LOOKED_AT", 10)  # still within the first piece
    for module, name in ((schema, "SAMPLE"), (schema, "GLANCE"), (default_key, "GLANCE")):
        monkeypatch.setattr(module, name, (10, 2**20))
    monkeypatch.setattr(schema, "_TOP_ROWS", 10)
    monkeypatch.setattr(hidden_matches, "_SAMPLE_ROWS", 10)
    monkeypatch.setattr(media_tables, "_GLANCED_ROWS", 10)
    train = write("train.parquet", {"text": [f"row {n}" for n in range(100)], "other": range(100)})
    reads, read = [], parquet._Run.read
    monkeypatch.setattr(parquet._Run, "read", lambda *a: reads.append(a[1:]) or read(*a))
    assert audit(train, pa.table({"text": ["ROW 55", "row 71"]})).matched_test_rows == 2
    assert [place for place in reads if place[1]] == [("text", n) for n in range(1, 10)]


def test_a_streamed_file_that_changes_gives_no_verdict(write, monkeypatch):
    train, read = write("train.parquet", {"text": ["a", "b"]}), parquet._Run.read

    def rewrite_first(*arguments):
        write("train.parquet", {"text": ["c", "d", "e"]})
        return read(*arguments)

    monkeypatch.setattr(parquet._Run, "read", rewrite_first)
    with pytest.raises(SplitgateError, match=r"train\.parquet: changed during the run"):
        audit(train, pa.table({"text": ["a"]}))


@pytest.mark.parametrize("key", ["text", "missing"])
def test_the_scratch_is_used_and_then_removed(write, tiny_pieces, monkeypatch, key):
    tiny_pieces()
    Path("scratch").mkdir()
    made, new_file = [], scratch.Scratch.new_file
    monkeypatch.setattr(
        scratch.Scratch, "new_file", lambda *a: made.append(new_file(*a)) or made[-1]
    )
    file = write("a.csv", messy(0, 30))
    with pytest.raises(InputError) if key == "missing" else monkeypatch.context():
        audit(file, file, key=key, scratch="scratch")
    assert {path.parent.parent.name for path in made} == {"scratch"}
    assert not list(Path("scratch").iterdir())


def test_the_scratch_is_private_and_a_straggler_cannot_bring_it_back():
    with start_engine(EngineSettings(scratch=".")) as engine:
        folder = engine.scratch.folder()
        assert os.name != "posix" or folder.stat().st_mode & 0o077 == 0
    with running(engine), pytest.raises(SplitgateError, match="the run has ended"):
        Frame.whole(pa.table({"text": ["late"]}))
    assert not engine.scratch.new_file().parent.exists()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_scratch_is_named(cli, write, tiny_pieces, monkeypatch):
    tiny_pieces()
    monkeypatch.setattr(scratch.Scratch, "new_file", lambda *_: Path("/dev/full"))
    ran = cli("audit", write("a.json", ["a"]), "a.json", "--scratch", ".")
    assert ran.code == 3
    assert f"{Path.cwd()}: rows cannot be spilled there: No space left on device; free" in ran.err


@pytest.mark.parametrize(
    ("written", "size"), [("2GB", 2 * 10**9), ("1.5 GiB", 3 * 2**29), ("800m", 8 * 10**8)]
)
def test_sizes(written, size):
    assert EngineSettings(written).limit == EngineSettings(size).limit == size


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--memory-limit", "lots"], "not a size such as 2GB"),
        (["--memory-limit", "2"], "give at least 400MB"),
        (["--memory-limit", "400MB"], "2 rows need about 0.5GB, which is over the memory limit"),
        (["--scratch", "nowhere"], "nowhere is not a folder"),
    ],
)
def test_settings_that_cannot_work_are_refused(cli, write, flags, cause):
    ran = cli("split", write("a.json", ["a", "b"]), "--out", "out", "--test", "1", *flags)
    assert ran.code == 2
    assert cause in ran.err


@pytest.mark.parametrize("peak", [10**9, 3 * 10**9])
def test_a_run_that_went_past_its_limit_says_so(cli, write, monkeypatch, peak):
    monkeypatch.setattr("splitgate.engine.settings.peak_bytes", lambda: peak)
    ran = cli("audit", write("a.json", ["a"]), "a.json", "--memory-limit", "2GB")
    assert ("took 3.00GB, more than its memory limit" in ran.err) == (peak > 2 * 10**9)


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_progress_shows_on_a_terminal_only(write):
    script = "from splitgate.cli import main, terminal\nterminal._PATIENCE_SECONDS = 0\nmain.main()"
    command = [sys.executable, "-c", script, "audit", write("a.json", ["a"]), "a.json", "--json"]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
    screen, terminal = os.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=environment) as run:
        os.close(terminal)
        shown = b""
        try:
            while chunk := os.read(screen, 4096):
                shown += chunk
        except OSError:  # how Linux says that the other end has closed
            pass
        assert json.loads(run.stdout.read())["verdict"] == "overlap"
    os.close(screen)
    assert b"keying train" in shown


def test_a_run_sweeps_only_the_scratch_of_dead_runs(tmp_path):
    settings = EngineSettings(scratch=str(tmp_path))
    dead, foreign = (tmp_path / f"splitgate-{kind}{'0' * 16}" for kind in ("leased-", ""))
    for folder in (dead, foreign):
        folder.mkdir()
    with start_engine(settings) as first, start_engine(settings) as second:
        live = {first.scratch.folder(), second.scratch.folder()}
        assert set(tmp_path.iterdir()) == {*live, foreign}


def test_sizes_reach_the_engines_that_start_under_them_and_no_others(stored):
    path = stored("train", {"text": [f"row {n}" for n in range(12)]})

    def pieces():
        with start_engine(EngineSettings()):
            return len(read_input("train", path, ReadOptions()).table["text"].pieces)

    with sized(Sizes(piece_rows=3)):
        assert pieces() >= 4
    assert pieces() == 1
