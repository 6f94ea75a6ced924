"""Stop another process when this one dies, even by SIGKILL, which runs no clean-up of ours."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO

_GRACE_SECONDS = 10

# Its input ends when the last holder of the pipe is gone. A negative target is a process group.
_WATCH = """import os, signal, sys, time
target, first, seconds = map(int, sys.argv[1:])
signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.stdin.read()
os.kill(target, first)
for _ in range(10 * seconds):
    time.sleep(0.1)
    os.kill(target, 0)
os.kill(target, signal.SIGKILL)"""


@contextmanager
def watched(
    command: Sequence[str],
    environment: Mapping[str, str],
    output: IO[bytes] | int,
    stop: int,
    pass_fds: Sequence[int] = (),
) -> Iterator[subprocess.Popen[bytes]]:
    """Run a command that outlives neither the block nor this process, and nor do its children.

    It gets the signal `stop`, and some seconds to obey. It has a session of its own, so that
    Ctrl-C reaches only us, and we choose the order in which things stop.
    """
    process = subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        pass_fds=pass_fds,
        start_new_session=True,
    )
    watchdog = None
    try:
        watchdog = _watch(-process.pid, stop)
        yield process
    finally:
        try:
            process.send_signal(stop)
            with suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE_SECONDS)
        finally:  # a second Ctrl-C cuts the wait short
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            if watchdog:
                _dismiss(watchdog)


def _watch(target: int, stop: int) -> subprocess.Popen[bytes]:
    numbers = (str(int(number)) for number in (target, stop, _GRACE_SECONDS))
    command, silent = [sys.executable, "-I", "-S", "-c", _WATCH, *numbers], subprocess.DEVNULL
    # In a session of its own, or a signal to our whole group would end it with us.
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=silent, stderr=silent, start_new_session=True
    )


def _dismiss(watchdog: subprocess.Popen[bytes]) -> None:
    watchdog.kill()
    watchdog.communicate()
