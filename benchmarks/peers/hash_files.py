"""The SHA-256 of every file under some folders, and nothing else."""

import hashlib
import sys
from pathlib import Path

for folder in sys.argv[1:]:
    for path in filter(Path.is_file, Path(folder).rglob("*")):
        with path.open("rb") as file:
            hashlib.file_digest(file, "sha256")
