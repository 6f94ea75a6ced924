"""The task of the tests' boards: 100 public rows and then 100 private ones."""

import numpy as np

TRUTH = np.arange(200) % 2
ANSWERS = {"id": range(200), "y": TRUTH, "usage": ["public"] * 100 + ["private"] * 100}
