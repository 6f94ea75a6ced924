"""imagehash_audit.py TRAIN TEST: the test images whose pHash is within 6 bits of one in train.

NumPy compares the hashes, since subtracting them in a loop would take most of the time.
"""

import json
import sys
from pathlib import Path

import imagehash
import numpy as np
from PIL import Image


def hashes(folder: str) -> np.ndarray:
    files = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    bits = [imagehash.phash(Image.open(file)).hash.ravel() for file in files]
    return np.packbits(bits, axis=1).view(np.uint64).ravel()


if __name__ == "__main__":
    train, test = map(hashes, sys.argv[1:3])
    rows = [row for row, own in enumerate(test) if np.bitwise_count(train ^ own).min() <= 6]
    print(json.dumps(rows))
