"""Run a command with the network off, and stop it at a time limit.

This is a script of the standard library alone, since a process with threads cannot enter a user
namespace: sandbox.py REPORT SECONDS COMMAND... It is no defence against a hostile command.
"""

from __future__ import annotations

import ctypes
import json
import os
import signal
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict

_NEW_USER, _NEW_NETWORK = 0x10000000, 0x40000000
_SET_FLAGS, _UP = 0x8914, 1
_SIGNAL_IF_ORPHANED, _ADOPT_ORPHANS = 1, 36  # options of prctl
# The kernel's counts of packets with no route, and of connections and lookups that met no one.
_ATTEMPTS = ("IpOutNoRoutes", "Ip6OutNoRoutes", "TcpAttemptFails", "UdpNoPorts", "Udp6NoPorts")


def leave_network() -> bool:
    """Enter a network with a loopback of its own and nothing else, if the system allows."""
    if sys.platform != "linux":
        return False
    # Some systems let a user in and then deny the rest, and there is no way back: try a child.
    for flags in (_NEW_NETWORK, _NEW_USER | _NEW_NETWORK):
        if not (child := os.fork()):
            os._exit(not _enter(flags))
        if not os.waitpid(child, 0)[1]:
            return _enter(flags)
    return False


def _enter(flags: int) -> bool:
    import fcntl

    user, group = os.geteuid(), os.getegid()
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    if ctypes.CDLL(None).unshare(flags):
        return False
    try:
        for name, text in maps.items() if flags & _NEW_USER else ():
            Path("/proc/self", name).write_text(text)
        with socket.socket() as handle:  # notebooks and worker pools talk to themselves over it
            fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    except OSError:
        return False
    return True


def count_attempts(tables: str, pairs: str) -> int:
    """Count tries to use the network, from the text of /proc/net/snmp and /proc/net/snmp6."""
    rows = [line.replace(":", "").split() for line in tables.splitlines()]
    counts = {
        names[0] + name: value
        for names, values in zip(rows[::2], rows[1::2], strict=True)
        for name, value in zip(names[1:], values[1:], strict=True)
    }
    counts |= {name: value for name, value in map(str.split, pairs.splitlines())}  # noqa: C416
    return sum(int(counts.get(name, 0)) for name in _ATTEMPTS)


def _counters(name: str) -> str:
    with suppress(OSError):
        return Path("/proc/self/net", name).read_text()
    return ""


def _children() -> list[int]:
    found = []
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            if int((path / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(path.name))
    return found


def _end(child: subprocess.Popen[bytes]) -> None:
    _on_stop(signal.SIG_IGN)
    with suppress(AttributeError, OSError):  # Windows has no groups, and it may be empty
        os.killpg(child.pid, signal.SIGKILL)
    child.kill()
    child.wait()


def _end_orphans() -> None:
    """End the processes that left the command's group, which come to us as their parents die."""
    _on_stop(signal.SIG_IGN)
    spared: set[int] = set()
    while orphans := set(_children()) - spared:
        for pid in orphans:
            try:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
            except OSError:  # it belongs to another user, as under sudo
                spared.add(pid)


def _on_stop(handler: Any) -> None:
    for name in {"SIGINT", "SIGTERM", "SIGHUP"} & set(dir(signal)):
        signal.signal(getattr(signal, name), handler)


def _interrupt(*_: object) -> None:
    """Interrupt only once: the caller's SIGTERM follows Ctrl-C, and must not cut `_end` short."""
    _on_stop(signal.SIG_IGN)
    raise KeyboardInterrupt


class Report(TypedDict, total=False):
    """How the command ended, or else the `error` that kept it from starting."""

    exit_code: int | None  # None if it was stopped at the time limit
    seconds: float
    network_attempts: int | None  # None if the network could not be switched off
    error: str | None


def supervise(command: Sequence[str], seconds: float) -> Report:
    offline, start, code = leave_network(), time.monotonic(), None
    if sys.platform == "linux":
        for option, value in ((_ADOPT_ORPHANS, 1), (_SIGNAL_IF_ORPHANED, signal.SIGTERM)):
            ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))
    try:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
    except OSError as error:
        return {"error": error.strerror}
    try:
        with suppress(subprocess.TimeoutExpired):
            code = child.wait(seconds)
        took = time.monotonic() - start
    finally:
        _end(child)
    attempts = count_attempts(_counters("snmp"), _counters("snmp6")) if offline else None
    return {"exit_code": code, "seconds": took, "network_attempts": attempts}


if __name__ == "__main__":
    _on_stop(_interrupt)
    with suppress(KeyboardInterrupt):
        try:
            report = supervise(sys.argv[3:], float(sys.argv[2]))
        finally:
            _end_orphans()  # and the command itself, if a signal came while it was being started
        Path(sys.argv[1]).write_text(json.dumps(report))
