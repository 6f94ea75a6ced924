"""Give freed memory back under a limit, and say whether a run kept to that limit."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from splitgate.engine._engine import current
from splitgate.engine._settings import EngineSettings


def give_back() -> None:
    """Allocators keep hundreds of megabytes for reuse, which is faster when there is no limit."""
    if current().limit:
        pa.default_memory_pool().release_unused()
        pa.system_memory_pool().release_unused()  # trims the heap that NumPy uses


def peak_bytes() -> int | None:
    """Only Linux tells: `ru_maxrss` would include the peak of the process that started this one."""
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text()):
            return int(found[1]) * 1024
    return None


def limit_notes(memory_limit: str | int | None) -> list[str]:
    limit = EngineSettings(memory_limit).limit
    if not limit or (peak := peak_bytes() or 0) <= limit:
        return []
    return [
        f"the run took {peak / 10**9:.2f}GB, more than its memory limit; models and lists of "
        "matches do not spill, so lower max_rows or raise the limit"
    ]
