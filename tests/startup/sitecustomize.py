"""Run by pytest, and by each Python that a test starts: servers, workers and commands."""

import atexit
import gc

# Each full collection walks the millions of objects that the libraries hold, as does the exit.
gc.set_threshold(50_000, 20, 100)
atexit.register(gc.freeze)
