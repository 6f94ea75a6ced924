"""Keep what a flow prints apart from its result."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from splitgate.cli._flow_progress import flow_progress
from splitgate.cli._terminal import warn


@contextmanager
def flow_output(verbose: bool) -> Iterator[None]:
    """Keep stdout for the result while a flow runs. Enter this before importing Prefect."""
    sys.stdout.flush()
    # At the descriptor too: estimators print from C, and the embedded server inherits it.
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with flow_progress(verbose, warn), redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
