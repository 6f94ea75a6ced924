"""Stop another process when this one dies, even by SIGKILL, which runs no clean-up of ours."""

from __future__ import annotations

import atexit
import subprocess
import sys
from functools import cache

# Its input ends when the last holder of the pipe is gone.
_WATCH = """import os, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.stdin.read()
os.kill(int(sys.argv[1]), signal.SIGTERM)"""


@cache
def stop_with_us(pid: int) -> None:
    command = [sys.executable, "-I", "-S", "-c", _WATCH, str(pid)]
    silent = subprocess.DEVNULL
    watchdog = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=silent, stderr=silent)
    atexit.register(_dismiss, watchdog)


def _dismiss(watchdog: subprocess.Popen[bytes]) -> None:
    watchdog.kill()
    watchdog.communicate()
