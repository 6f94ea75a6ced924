"""What a run tells whoever started it, through a logger that is silent unless they listen."""

from __future__ import annotations

import logging
from contextlib import suppress

from prefect import get_run_logger
from prefect.exceptions import MissingContextError

progress = logging.getLogger("splitgate.progress")
progress.addHandler(logging.NullHandler())
progress.propagate = False


def warn(line: str) -> None:
    """Report something that does not change the verdict, in the run's log too."""
    progress.warning("%s", line)
    with suppress(MissingContextError):
        get_run_logger().warning("%s", line)
