"""A release's dataset card. It holds names and counts, and says only what the manifest does."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

import pyarrow as pa

from splitgate._records import figure
from splitgate.describing._front_matter import front_matter
from splitgate.describing._markdown import block, code, codes, document, table
from splitgate.keys._rows import QUARANTINE
from splitgate.scoring._scores import TRUSTED
from splitgate.store._manifest import Manifest
from splitgate.tables._type_names import type_name

_LOADING = """
import os

import datasets

splits = datasets.load_dataset(os.getcwd())  # in this folder
"""
_PREDICTING = """
import pandas as pd
import skops.io

trusted = [{trusted}]
model = skops.io.load("{path}", trusted=trusted)
predicted = model.{method}(pd.read_parquet("test"))
"""


def dataset_card(
    manifest: Manifest, schemas: Mapping[str, pa.Schema], private: Collection[str]
) -> str:
    """The fields inside the `private` columns are not named."""
    about = manifest["spec"].get("about", {})
    return document(
        [
            front_matter(manifest, schemas, private),
            f"# {code(manifest['name'])} v{manifest['version']}",
            about.get("description"),  # the author's own Markdown
            *_splits(manifest, schemas),
            *_columns(manifest, schemas),
            *_checks(manifest),
            *_model(manifest),
            *_terms(about),
        ]
    )


def _splits(manifest: Manifest, schemas: Mapping[str, pa.Schema]) -> Iterator[str]:
    splits = manifest["splits"]
    yield "## Splits"
    yield table(["split", "rows"], ([name, splits[name]["rows"]] for name in schemas))
    if QUARANTINE in splits:
        yield f"{splits[QUARANTINE]['rows']} more row(s) were set aside in `{QUARANTINE}/`."
    yield block(_LOADING, "python")


def _columns(manifest: Manifest, schemas: Mapping[str, pa.Schema]) -> Iterator[str]:
    roles: dict[str, list[str]] = {}
    for role, named in manifest["spec"]["columns"].items():
        for name in [named] if isinstance(named, str) else named or ():
            roles.setdefault(name, []).append(role)
    found: dict[str, dict[str, str]] = {}
    for split, schema in schemas.items():
        for column in schema:
            found.setdefault(column.name, {})[split] = type_name(column.type)
    rows = (
        [
            code(name),
            codes(dict.fromkeys(kinds.values())),
            ", ".join(roles.get(name, ())),
            "all" if len(kinds) == len(schemas) else ", ".join(kinds),
        ]
        for name, kinds in found.items()
    )
    yield "## Columns"
    yield table(["column", "type", "role", "splits"], rows)


def _checks(manifest: Manifest) -> Iterator[str]:
    steps = ", ".join(manifest["comparison"]["policy"]["normalize"]) or "none"
    yield "## Overlap"
    yield (
        "No row has a blocking match in an earlier split under this policy. That is no proof "
        f"that nothing leaks. The steps that normalize keys are: {steps}."
    )
    rows = (
        [
            check["kind"]
            + (f": {code(said)}" if (said := check["detail"] or check["column"]) else ""),
            " and ".join(check["pair"]),
            check["action"],
            check["rows"],
        ]
        for check in manifest["checks"]
    )
    yield table(["check", "between", "action", "rows"], rows)
    yield "`manifest.json` is the full record, and `splitgate verify .` checks the files."


def _model(manifest: Manifest) -> Iterator[str]:
    if not manifest["chosen"]:
        return
    chosen = next(c for c in manifest["candidates"] if c["name"] == manifest["chosen"])
    scores = {"holdout": chosen, "test": manifest["test_score"]}
    yield "## Model"
    yield (
        f"{code(chosen['name'])} was chosen on the holdout, and refitted on train and holdout to "
        "write `submission.csv`."
    )
    rows = ([split, figure(float(s["score"]))] for split, s in scores.items() if s)
    yield table(["split", manifest["metric"]], rows)
    if model := manifest["model"]:
        own = [name for name in model["trusted"] if name not in TRUSTED]
        lines = [f'"{name}",' for name in TRUSTED]
        lines += [f'"{name}",  # of this candidate: know what it does first' for name in own]
        trusted = "".join(f"\n    {line}" for line in lines) + "\n"
        yield block(_PREDICTING.format_map(model | {"trusted": trusted}), "python")
        yield (
            "Whoever can change the model can change this card too, so take the list of types "
            "from splitgate's documentation unless you trust the store."
        )


def _terms(about: Mapping[str, str | None]) -> Iterator[str]:
    for key, title in (("license", "License"), ("url", "Source")):
        if value := about.get(key):
            yield f"## {title}\n\n{code(value)}"
    if citation := about.get("citation"):
        yield f"## Citation\n\n{block(citation)}"
