"""python -m benchmarks.data GENERATOR FOLDER SIZE..."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.data import contamination, corpora, near, photographs, pools, templates

GENERATORS: dict[str, Callable[..., dict[str, object]]] = {
    "mostly_ascii": corpora.mostly_ascii,
    "rarely_ascii": corpora.rarely_ascii,
    "cjk": corpora.cjk,
    "documents": corpora.documents,
    "text_files": corpora.text_files,
    "wide": corpora.wide,
    "table": corpora.table,
    "sharded": corpora.sharded,
    "small_files": corpora.small_files,
    "near_copies": near.near_copies,
    "categories": near.categories,
    "cluster": templates.cluster,
    "near_misses": templates.near_misses,
    "contaminated": contamination.contaminated,
    "photographs": photographs.photographs,
    "snapshots": photographs.snapshots,
    "pool": pools.pool,
    "customers": pools.customers,
}


def generate(generator: str, folder: Path, *sizes: int) -> None:
    folder.mkdir()
    (folder / "truth.json").write_text(json.dumps(GENERATORS[generator](folder, *sizes)))


if __name__ == "__main__":
    generate(sys.argv[1], Path(sys.argv[2]), *map(int, sys.argv[3:]))
