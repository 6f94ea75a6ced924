"""The entry point: run a command, and turn every outcome into its exit code."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Sequence

from splitgate.cli.light_start import start_lightly
from splitgate.cli.terminal import progress_bars, warn
from splitgate.errors import SplitgateError, crash


def main(arguments: Sequence[str] | None = None) -> int:
    # Killed outright, the process would leave Prefect's embedded server running.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Python exits 1 on an uncaught error, which would read as a verdict on the data.
    try:
        code = _run(sys.argv[1:] if arguments is None else arguments, alone=arguments is None)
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


def _run(arguments: Sequence[str], *, alone: bool) -> int:
    """`alone` says that the process is ours, and does nothing else."""
    from splitgate.cli.audit_command import parse_plain_audit, run_audit

    with progress_bars():
        if not (audit := parse_plain_audit(arguments)):
            from splitgate.cli.commands import run

            return run(arguments)
        *_, own, engine = audit
        if alone and not (own.impact or own.semantic or own.show_text or engine.dask):
            start_lightly()
        return run_audit(*audit)


def _fail(error: SplitgateError) -> int:
    for line in str(error).split("\n"):
        warn(f"ERROR: {line}")
    return error.exit_code
