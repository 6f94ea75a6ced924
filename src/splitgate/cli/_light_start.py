"""Skip what an audit would load and never use. Only for a process that does nothing else."""

from __future__ import annotations

import gc
import os
import sys


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def start_lightly() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # starting its threads costs the most
    gc.disable()
    import pyarrow as pa

    # Arrow imports pandas to ask whether a list is a Series, unless it has once failed to.
    sys.meta_path.insert(0, refusal := _NoPandas())
    try:
        pa.array([0])
    finally:
        sys.meta_path.remove(refusal)
    import splitgate._audit  # noqa: F401

    gc.freeze()  # so that neither a collection nor the exit walks the modules again
    gc.enable()
