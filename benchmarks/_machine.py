"""The hardware and library versions that a result depends on."""

import os
import platform
import re
from importlib import metadata
from pathlib import Path

_LIBRARIES = "splitgate pyarrow numpy numba polars duckdb rensa scikit-learn prefect distributed"


def describe_machine() -> str:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    versions = ", ".join(f"{name} {_version(name)}" for name in _LIBRARIES.split())
    return (
        f"- {_processor()}, {cores} cores, {memory / 1e9:.0f} GB, {platform.platform()}\n"
        f"- Python {platform.python_version()}, {versions}"
    )


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", listing.read_text()) if listing.exists() else None
    return model[1] if model else platform.machine()


def _version(library: str) -> str:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return "not installed"
