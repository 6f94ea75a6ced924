"""Write the files that describe a release to other tools."""

from __future__ import annotations

import json
from pathlib import Path

import pyarrow.parquet as pq

from splitgate.keys.rows import SPLITS
from splitgate.releases.card import dataset_card
from splitgate.releases.croissant import croissant, keyed_by_data
from splitgate.releases.manifest import ReleaseManifest

CARD, CROISSANT = "README.md", "croissant.json"


def write_descriptions(folder: Path, manifest: ReleaseManifest) -> list[Path]:
    """`folder` holds the splits, which `manifest` lists."""
    schemas = {
        name: pq.read_schema(folder / manifest.splits[name].files[0].path)
        for name in SPLITS
        if name in manifest.splits
    }
    parts = [folder / file.path for name in schemas for file in manifest.splits[name].files]
    private = keyed_by_data(parts)
    texts = {
        CARD: dataset_card(manifest, schemas, private),
        CROISSANT: json.dumps(croissant(manifest, schemas, private), indent=2) + "\n",
    }
    for name, text in texts.items():
        (folder / name).write_bytes(text.encode())
    return [folder / name for name in texts]
