"""The engine and the folder that last as long as one release run."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from splitgate.engine.runtime import start_engine
from splitgate.engine.settings import EngineSettings
from splitgate.spec.load import load_spec
from splitgate.spec.model import Spec


def engine_for(spec: Spec, base: Path, given: EngineSettings) -> EngineSettings:
    """What is `given` outranks the spec."""
    own = spec.engine
    scratch = own.scratch and str(base / Path(own.scratch).expanduser())
    return EngineSettings(
        given.memory_limit or own.memory_limit, given.dask or own.dask, given.scratch or scratch
    )


@contextmanager
def workspace(spec: Path, given: EngineSettings) -> Iterator[Path]:
    # Only tiny pieces are held in memory, so that what tasks hand each other stays small.
    with start_engine(engine_for(load_spec(spec), spec.parent, given), spill_all=True) as engine:
        workdir = engine.scratch.folder() / "run"
        workdir.mkdir(0o700)
        yield workdir
