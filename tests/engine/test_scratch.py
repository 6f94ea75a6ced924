import errno
import fcntl
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from splitgate.engine.frame import Frame
from splitgate.engine.runtime import start_engine, temporary_scratch
from splitgate.engine.scratch import Scratch, leased, sweep
from splitgate.engine.settings import EngineSettings


def test_sweeps_that_race_with_owners_take_no_folder_that_is_in_use(tmp_path):
    done = threading.Event()

    def keep_sweeping():
        while not done.is_set():
            sweep(tmp_path, "run-*")

    with ThreadPoolExecutor(2) as pool:
        sweepers = [pool.submit(keep_sweeping) for _ in range(2)]
        try:
            for number in range(100):
                with leased(tmp_path / f"run-{number}", private=True) as folder:
                    (folder / "rows").write_text("mine")
                    sweep(tmp_path, "run-*")
                    assert (folder / "rows").read_text() == "mine"
                    assert folder.stat().st_mode & 0o777 == 0o700
        finally:
            done.set()
    assert [sweeper.exception() for sweeper in sweepers] == [None, None]
    sweep(tmp_path, "run-*")
    assert not list(tmp_path.iterdir())


def test_a_file_system_without_locks_is_written_to_and_never_swept(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", refuse)
    with leased(tmp_path / "run") as folder:
        sweep(tmp_path, "run")
        assert folder.is_dir()
    assert not folder.exists()


def test_a_workers_copy_of_the_scratch_cannot_remove_it(tmp_path):
    scratch = Scratch.under(str(tmp_path), 0, shared=False)
    folder = scratch.folder()
    copy = pickle.loads(pickle.dumps(scratch))
    copy.remove()
    assert (copy.folder(), folder.is_dir()) == (folder, True)
    scratch.remove()
    assert not folder.exists()


def test_a_scratch_outside_a_run_removes_only_its_own_folder(tmp_path):
    (temporary := tmp_path / "temporary").mkdir(0o755)
    (temporary / "theirs").write_text("kept")
    script = "from splitgate.engine.runtime import current; current().scratch.new_file().touch()"
    mode = temporary.stat().st_mode
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"TMPDIR": str(temporary)}, check=True
    )
    assert ([file.name for file in temporary.iterdir()], temporary.stat().st_mode) == (
        ["theirs"],
        mode,
    )


def test_a_temporary_scratch_frees_its_own_pieces_and_no_others(tiny_pieces):
    tiny_pieces(2)
    table = pa.table({"n": range(6)})
    with start_engine(EngineSettings(scratch=".")) as engine:
        before, files = Frame.of(table), set(engine.scratch.folder().iterdir())
        with temporary_scratch():
            outer = before.map(lambda rows: rows)
            with temporary_scratch():
                outer.map(lambda rows: rows)
                assert len(list(engine.scratch.folder().iterdir())) == len(files) + 6
            assert outer.load() == table
        assert set(engine.scratch.folder().iterdir()) == files
        assert before.load() == table


def test_a_temporary_scratch_gives_its_memory_back():
    with start_engine(EngineSettings()) as engine:
        room = engine.scratch.room
        with temporary_scratch():
            Frame.of(pa.table({"n": range(6)}))
            assert engine.scratch.room == room - 48
        assert (engine.scratch.room, engine.scratch.lease) == (room, None)
