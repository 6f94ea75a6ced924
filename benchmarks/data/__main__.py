"""python -m benchmarks.data GENERATOR FOLDER SIZE..."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.data import _corpora, _near, _pools, _templates

GENERATORS: dict[str, Callable[..., dict[str, object]]] = {
    "mostly_ascii": _corpora.mostly_ascii,
    "rarely_ascii": _corpora.rarely_ascii,
    "cjk": _corpora.cjk,
    "documents": _corpora.documents,
    "table": _corpora.table,
    "sharded": _corpora.sharded,
    "small_files": _corpora.small_files,
    "near_copies": _near.near_copies,
    "cluster": _templates.cluster,
    "near_misses": _templates.near_misses,
    "pool": _pools.pool,
    "customers": _pools.customers,
}


def generate(generator: str, folder: Path, *sizes: int) -> None:
    folder.mkdir()
    (folder / "truth.json").write_text(json.dumps(GENERATORS[generator](folder, *sizes)))


if __name__ == "__main__":
    generate(sys.argv[1], Path(sys.argv[2]), *map(int, sys.argv[3:]))
