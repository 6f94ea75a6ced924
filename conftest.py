"""Settings that must come before any library is imported."""

import gc
import os

# A worker runs on every core already, and these libraries' idle threads spin.
for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(name, "1")
# Each full collection walks the millions of objects that the libraries hold.
gc.set_threshold(50_000, 20, 100)
