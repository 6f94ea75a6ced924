"""Settings that must come before any library is imported."""

import os
import runpy
from pathlib import Path

# A worker runs on every core already, and these libraries' idle threads spin.
for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(name, "1")

STARTUP = Path(__file__).parent / "tests/startup"
runpy.run_path(str(STARTUP / "sitecustomize.py"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(STARTUP), os.getenv("PYTHONPATH")]))
