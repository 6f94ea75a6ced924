"""The entry point: run a command, and turn every outcome into its exit code."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Sequence

from splitgate._errors import SplitgateError, crash
from splitgate.cli._terminal import warn


def main(arguments: Sequence[str] | None = None) -> int:
    # Killed outright, the process would leave Prefect's embedded server running.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Python exits 1 on an uncaught error, which would read as a verdict on the data.
    try:
        from splitgate.cli._commands import run

        code = run(sys.argv[1:] if arguments is None else arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return SplitgateError.exit_code
    except KeyboardInterrupt:
        return _fail(SplitgateError("splitgate: interrupted"))
    except SplitgateError as error:
        return _fail(error)
    except BaseException as error:
        return _fail(crash(error))
    finally:
        signal.signal(signal.SIGTERM, previous)
    return code


def _fail(error: SplitgateError) -> int:
    for line in str(error).split("\n"):
        warn(f"ERROR: {line}")
    return error.exit_code
