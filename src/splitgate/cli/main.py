"""The entry point: run a command, and turn every outcome into its exit code."""

from __future__ import annotations

import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence

from splitgate.cli.terminal import progress_bars, warn
from splitgate.errors import SplitgateError, crash


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:  # the process is ours, and need not collect garbage as it exits
        atexit.register(gc.freeze)
    # Killed outright, the process would leave Prefect's embedded server running.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Python exits 1 on an uncaught error, which would read as a verdict on the data.
    try:
        from splitgate.cli.commands import run

        with progress_bars():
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
        if isinstance(error, SystemExit) and isinstance(error.__context__, BrokenPipeError):
            return SplitgateError.exit_code  # Rich, which prints the help, has seen to stdout
        return _fail(crash(error))
    finally:
        signal.signal(signal.SIGTERM, previous)
    return code


def _fail(error: SplitgateError) -> int:
    for line in str(error).split("\n"):
        warn(f"ERROR: {line}")
    return error.exit_code
