"""Publishers in processes of their own, and the steps at which a fault can strike one."""

import itertools
import multiprocessing
import os
import shutil
import signal
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import splitgate
from splitgate.pipeline import publish as _publish

# Forked from a process that has paid for the imports, and has no threads.
processes = multiprocessing.get_context("forkserver")
_LIBRARIES = ["filelock", "httpx", "pytest", "s3fs", "sklearn.feature_extraction.text"]
processes.set_forkserver_preload(["splitgate.expectations.gates", *_LIBRARIES])

_DISK_STEPS = [(os, "mkdir"), (os, "fsync"), (os, "rename"), (Path, "write_text")]
_DISK_STEPS += [(pq.ParquetWriter, "write_table")]


def spare_charts(monkeypatch):
    """Drawing takes much of the time of a tiny release."""
    monkeypatch.setattr("splitgate.report.charts._as_svg", lambda name, _draw: name)


def strike_at(monkeypatch, step, fault, *, s3=False):
    """Call `fault` once, before that step of publishing. Returns a list that is filled if so."""
    steps, struck, write = itertools.count(), [], _publish._write_next_version

    def counted(call):
        def step_or_fault(*arguments, **named):
            is_read = s3 and arguments[1].startswith(("get_", "head_", "list_"))
            # filelock asks for a folder that is there, which writes nothing.
            is_made = call.__name__ == "mkdir" and Path(arguments[0]).is_dir()
            if not is_read and not is_made and next(steps) == step:
                struck.append(step)
                fault()
            return call(*arguments, **named)

        return step_or_fault

    def write_with_faults(*arguments):
        import s3fs

        with pytest.MonkeyPatch.context() as patch:
            for owner, name in [(s3fs.S3FileSystem, "_call_s3")] if s3 else _DISK_STEPS:
                patch.setattr(owner, name, counted(getattr(owner, name)))
            return write(*arguments)

    monkeypatch.setattr(_publish, "_write_next_version", write_with_faults)
    return struck


def start(work, *arguments):
    process = processes.Process(
        target=_in_our_environment, args=[dict(os.environ), work, *arguments]
    )
    process.start()
    return process


def _in_our_environment(environment, work, *arguments):
    os.environ.update(environment)
    with pytest.MonkeyPatch.context() as patch:
        spare_charts(patch)
        work(patch, *arguments)


def die_at(patch, spec, step, s3):
    strike_at(patch, step, lambda: os.kill(os.getpid(), signal.SIGKILL), s3=s3)
    splitgate.release(spec, prefect=False)


def race(patch, spec, barrier, results):
    """All have staged the same version before any commits it."""
    audit = _publish.release_problems

    def wait_for_the_others(staged):
        patch.setattr(_publish, "release_problems", audit)
        problems = audit(staged)
        barrier.wait(300)
        return problems

    patch.setattr(_publish, "release_problems", wait_for_the_others)
    result = splitgate.release(spec, prefect=False)
    results.put((spec, result.status, result.version))


def erase(_patch, spec, id, barrier=None):
    if barrier:
        barrier.wait(300)
    splitgate.erase(spec, id=id, reason="a request")


def die_erasing_at(patch, spec, id, step, s3):
    """Before that step among those that change what the store holds."""
    import s3fs

    steps = itertools.count()

    def counted(call):
        def step_or_death(*arguments, **named):
            is_read = s3 and arguments[1].startswith(("get_", "head_", "list_"))
            if not is_read and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return call(*arguments, **named)

        return step_or_death

    on_disk = [(os, "rename"), (os, "replace"), (shutil, "rmtree"), (Path, "unlink")]
    for owner, name in [(s3fs.S3FileSystem, "_call_s3")] if s3 else on_disk:
        patch.setattr(owner, name, counted(getattr(owner, name)))
    erase(patch, spec, id)
