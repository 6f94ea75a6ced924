"""Any program that reads a prompt on stdin and writes its answer on stdout."""

from __future__ import annotations

import os
import shlex
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from splitgate._errors import InputError, SplitgateError
from splitgate.gold._spec import ModelSpec
from splitgate.gold.models._endpoint import RESUME
from splitgate.gold.models._reply import Reply


def ask_command(model: ModelSpec, base: Path, prompt: str) -> Reply:
    try:
        words = shlex.split(model.command[0]) if len(model.command) == 1 else model.command
        process = subprocess.Popen(
            words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=base, start_new_session=True
        )
    except (OSError, ValueError, IndexError) as error:
        cause = getattr(error, "strerror", "check its quotes")
        raise InputError(f"model.command: cannot be started: {cause}") from None
    with process:
        try:
            output, _ = process.communicate(prompt.encode(), model.timeout)
        except BaseException as error:
            _stop(process)
            if isinstance(error, subprocess.TimeoutExpired):
                late = f"model.command: no answer in {model.timeout:g} s; {RESUME}"
                raise SplitgateError(late) from None
            raise
    if process.returncode:
        raise SplitgateError(f"model.command: exited with {process.returncode}; {RESUME}")
    return Reply(output.decode(errors="replace"))


def _stop(process: subprocess.Popen[bytes]) -> None:
    """With its children, since a wrapper script's would go on calling the model."""
    if hasattr(os, "killpg"):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
