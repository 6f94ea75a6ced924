"""Write the files that describe a release to other tools."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types
from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString as Quoted

from splitgate.checks.contamination import BENCHMARK
from splitgate.inputs.cells import is_text, plain, type_name
from splitgate.inputs.derived import is_decoded
from splitgate.inputs.input import ClassNames
from splitgate.inputs.paths import column_of
from splitgate.inputs.storage import features_of
from splitgate.keys.rows import FOLD, QUARANTINE, SPLITS
from splitgate.releases.counts import scored_on
from splitgate.releases.croissant import croissant, is_list, keyed_by_data, stored
from splitgate.releases.licenses import for_hub
from splitgate.releases.manifest import (
    CANONICAL,
    PREDICTIONS,
    ReleaseManifest,
    StoredFile,
    checksum,
)
from splitgate.releases.markdown import block, code, codes, document, table
from splitgate.releases.parts import has_folds
from splitgate.results import as_json, figure
from splitgate.scoring.scores import TRUSTED

CARD, CROISSANT = "README.md", "croissant.json"

_HASHES_SHOWN = 3  # of one benchmark

_DTYPES = {"halffloat": "float16", "float": "float32", "double": "float64"}
_DTYPES |= {"date32[day]": "date32", "date64[ms]": "date64"}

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
predicted = model.{method}(pd.read_parquet("{split}"))
"""
_MATCHING = {
    "all": "",
    "any": " Two keys match if they share any one text.",
    "unordered": " Two keys match if they have the same cells and items in any order.",
}


def write_descriptions(
    folder: Path, manifest: ReleaseManifest, others: Path | None = None
) -> list[Path]:
    """`folder` holds the parts that `manifest` lists, apart from any that are in `others`."""

    def place(file: StoredFile) -> Path:
        return (others if others and not (folder / file.path).exists() else folder) / file.path

    schemas = {
        name: pq.read_schema(place(manifest.splits[name].files[0]))
        for name in SPLITS
        if name in manifest.splits
    }
    parts = [place(file) for name in schemas for file in manifest.splits[name].files]
    private = keyed_by_data(parts)
    texts = {
        CARD: dataset_card(manifest, schemas, private, _text_classes(manifest, schemas, parts)),
        CROISSANT: json.dumps(croissant(manifest, schemas, private), indent=2) + "\n",
    }
    for name, text in texts.items():
        (folder / name).write_bytes(text.encode())
    return [folder / name for name in texts]


def _media(schemas: Iterable[pa.Schema]) -> dict[str, str]:
    """The columns of images and of clips, each with the name that `datasets` has for its type."""
    kinds = ((n, own["_type"]) for schema in schemas for n, own in features_of(schema).items())
    return {name: kind.lower() for name, kind in kinds if kind in ("Image", "Audio")}


def _text_classes(
    manifest: ReleaseManifest, schemas: Mapping[str, pa.Schema], parts: Sequence[Path]
) -> ClassNames:
    """The labels of images and clips are stored as text, and `datasets` gives them codes."""
    label = manifest.comparison.label
    kinds = [stored(s.field(label).type) for s in schemas.values() if label in s.names]
    is_coded = manifest.task == "classification" and kinds and all(map(is_text, kinds))
    if manifest.comparison.tags or not (label and is_coded and _media(schemas.values())):
        return {}
    labelled = (part for part in parts if label in pq.read_schema(part).names)
    cells = (plain(pq.read_table(part, columns=[label])[label]).drop_null() for part in labelled)
    return {label: tuple(sorted({name for own in cells for name in own.unique().to_pylist()}))}


def front_matter(
    manifest: ReleaseManifest,
    schemas: Mapping[str, pa.Schema],
    private: Collection[str],
    classes: ClassNames,
) -> str:
    """The YAML at the top of a card, from which Hugging Face `datasets` loads a release."""
    parts = {split: manifest.splits[split].files for split in schemas}
    config = {
        "config_name": "default",
        # `datasets` keys its cache on this YAML and the folder's name, which is `v1` for all.
        "description": f"splits {checksum(as_json(parts))}",
        "data_files": [{"split": split, "path": f"{split}/*.parquet"} for split in schemas],
    }
    class_names = manifest.labels.class_names if manifest.labels else {}
    fields = {
        "pretty_name": Quoted(f"{manifest.name} v{manifest.version}"),
        **_license(manifest.about.get("license")),
        "configs": [config],
        "dataset_info": {
            "features": _features(list(schemas.values()), private, class_names, classes)
        },
    }
    if private and not (class_names or classes) and _needs_no_features(list(schemas.values())):
        del fields["dataset_info"]  # which would make JSON of the private columns
    # Users' strings are quoted and escaped, since its reader takes `no` for false.
    yaml, text = YAML(), io.StringIO()
    yaml.allow_unicode, yaml.width = False, 2**30
    yaml.dump(fields, text)
    return f"---\n{text.getvalue()}---"


def _license(name: str | None) -> dict[str, str]:
    return {key: Quoted(text) for key, text in for_hub(name).items()} if name else {}


def _needs_no_features(schemas: Sequence[pa.Schema]) -> bool:
    """Whether `datasets` can take every type from train's Parquet."""
    is_odd = re.search(r"map<|decimal(32|64)|extension<", " ".join(map(str, schemas[0].types)))
    return not is_odd and all(schema == schemas[0] for schema in schemas)


def _features(
    schemas: Sequence[pa.Schema],
    private: Collection[str],
    class_names: ClassNames,
    text_classes: ClassNames,
) -> list[dict[str, Any]]:
    """`datasets` casts every split to one schema. Without this list, it takes train's."""
    kinds: dict[str, list[pa.DataType]] = {}
    for schema in schemas:
        for column in schema:
            kinds.setdefault(column.name, []).append(stored(column.type))
    features, media = [], _media(schemas)
    for name, found in kinds.items():
        kind = pa.json_() if name in private else _common(found)
        feature = {"dtype": media[name]} if name in media else _feature(kind)
        item = kind.value_type if is_list(kind) else kind
        if classes := (class_names if types.is_integer(item) else text_classes).get(name):
            names = {Quoted(str(code)): Quoted(own) for code, own in enumerate(classes)}
            coded = {"dtype": {"class_label": {"names": names}}}
            feature = dict.fromkeys(feature, coded) if is_list(kind) else coded
        features.append({"name": Quoted(name), **feature})
    return features


def _common(kinds: Sequence[pa.DataType]) -> pa.DataType:
    if len(set(kinds)) == 1:
        return kinds[0]
    if pa.uint64() in kinds and all(map(types.is_integer, kinds)):
        return pa.decimal128(20)  # Arrow would choose int64
    try:
        schemas = [pa.schema({"column": kind}) for kind in kinds]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.json_() if any(map(types.is_nested, kinds)) else pa.large_string()


def _feature(kind: pa.DataType) -> dict[str, Any]:
    if kind == pa.json_() or types.is_map(kind := stored(kind)):  # it has no type for a map
        return {"dtype": "json"}
    if types.is_struct(kind):
        return {"struct": [{"name": Quoted(f.name), **_feature(f.type)} for f in kind]}
    if is_list(kind):
        item = _feature(kind.value_type)
        return {"large_list" if types.is_large_list(kind) else "list": item.get("struct", item)}
    if types.is_decimal(kind) and kind.bit_width < 128:
        kind = pa.decimal128(kind.precision, kind.scale)
    return {"dtype": Quoted(_DTYPES.get(str(kind), str(kind)))}


def dataset_card(
    manifest: ReleaseManifest,
    schemas: Mapping[str, pa.Schema],
    private: Collection[str],
    classes: ClassNames,
) -> str:
    """The fields inside the `private` columns are not named."""
    about = manifest.about
    return document(
        [
            front_matter(manifest, schemas, private, classes),
            f"# {code(manifest.name)} v{manifest.version}",
            about.get("description") or "",  # the author's own Markdown
            *_splits(manifest, schemas),
            *_columns(manifest, schemas),
            *_checks(manifest),
            *_benchmarks(manifest),
            *_model(manifest),
            *_terms(about),
        ]
    )


def _splits(manifest: ReleaseManifest, schemas: Mapping[str, pa.Schema]) -> Iterator[str]:
    splits = manifest.splits
    yield "## Splits"
    yield table(["split", "rows"], ([name, splits[name].rows] for name in schemas))
    if has_folds(manifest):
        yield (
            f"Train's `{FOLD}` column numbers {manifest.spec['split']['folds']} folds from 0, for "
            "cross-validation. Rows that match are in one fold. It is no feature."
        )
    if windows := manifest.windows:
        spans = ", and ".join(f"{name} covers {window}" for name, window in windows.items())
        yield (
            f"The cuts roll: {spans}. In later versions these rows age into train, so score a "
            "model only on the version that it was trained on, or on a later one."
        )
    if QUARANTINE in splits:
        yield f"{splits[QUARANTINE].rows} more row(s) were set aside in `{QUARANTINE}/`."
    if manifest.erased_rows:
        yield f"{manifest.erased_rows} more row(s) were erased, and are in no file."
    yield block(_LOADING, "python")


def _columns(manifest: ReleaseManifest, schemas: Mapping[str, pa.Schema]) -> Iterator[str]:
    roles: dict[str, list[str]] = {}
    for role, named in manifest.spec["columns"].items():
        for name in named if isinstance(named, list) else filter(None, [named]):
            if name in manifest.comparison.paths:
                root = column_of(name, [n for schema in schemas.values() for n in schema.names])
                roles.setdefault(root or name, []).append(f"{role} at {code(name)}")
            else:
                roles.setdefault(str(name), []).append(role)
    if has_folds(manifest):
        roles[FOLD] = [FOLD]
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


def _checks(manifest: ReleaseManifest) -> Iterator[str]:
    policy = manifest.comparison.restored().policy
    steps = ", ".join(policy.normalize) or "none"
    how = f"The steps that normalize keys are: {steps}."
    if function := manifest.comparison.key_function:
        how = f"Keys were compared by the texts that {code(function.name)} gave, in `{CANONICAL}/`."
    elif all(is_decoded(rule.name) for rule in manifest.comparison.key):
        how = "Files were compared by what they decode to, whatever their names and formats."
    yield "## Overlap"
    yield (
        "No row has a blocking match in an earlier split under this policy. That is no proof "
        f"that nothing leaks. {how}{_MATCHING[policy.match]}"
    )
    rows = (
        [
            check.kind + (f": {code(said)}" if (said := check.detail or check.column) else ""),
            " and ".join(code(n) if n.startswith(BENCHMARK) else n for n in check.pair),
            check.action,
            check.rows,
        ]
        for check in manifest.checks
    )
    yield table(["check", "between", "action", "rows"], rows)
    if waivers := manifest.comparison.waivers:
        yield (
            f"That leaves out the matches that {len(waivers)} waiver(s) cover. "
            f"{manifest.waived} row(s) have only such matches."
        )
        listed = ([code(w.name), code(w.reason), w.date or ""] for w in waivers)
        yield table(["waiver", "reason", "date"], listed)
    yield "`manifest.json` is the full record, and `splitgate verify .` checks the files."


def _benchmarks(manifest: ReleaseManifest) -> Iterator[str]:
    if not (files := manifest.benchmarks):
        return
    yield "## Benchmarks"
    yield (
        "No row holds an item of these benchmarks, whole or as a long run of words. A translated "
        f"or reworded item is not found. A row that held one is counted in `{QUARANTINE}/`, with "
        "none of its cells."
        + " The matches that waivers cover are left in."
        * bool(manifest.comparison.waivers)
    )
    rows = (
        [
            code(found["name"]),
            codes(manifest.spec["benchmarks"][found["name"]]["fields"]) or "all",
            found["items"],
            found["matched_items"],
            found["matched_rows"],
            codes(file.sha256 for file in files[found["name"]][:_HASHES_SHOWN])
            + " ..." * (len(files[found["name"]]) > _HASHES_SHOWN),
        ]
        for found in manifest.stages["overlap"]["benchmarks"]
    )
    yield table(["benchmark", "fields", "items", "items found", "rows set aside", "SHA-256"], rows)


def _model(manifest: ReleaseManifest) -> Iterator[str]:
    if not manifest.chosen:
        return
    chosen = next(c for c in manifest.candidates if c.name == manifest.chosen)
    where, folded = scored_on(manifest.stages), "folds" in manifest.stages["scoring"]
    scores = {where.removeprefix("the "): chosen, "test": manifest.test_score}
    yield "## Model"
    known = [name for name in ("train", "holdout") if name in manifest.splits]
    last = "test" if manifest.has_test else known[-1]
    aim = " to write `submission.csv`" * manifest.has_test
    refitted = f"and refitted on {' and '.join(known)}{aim}"
    if PREDICTIONS + chosen.name in manifest.inputs:
        refitted = "and is a file of predictions that were made elsewhere"
    yield f"{code(chosen.name)} was chosen on {where}, {refitted}."
    metric = code(str(manifest.metric)) if manifest.metric_function else str(manifest.metric)
    if folded:  # which is for small data, where a score says little without its noise
        yield table(
            ["split", metric, "95% interval"],
            (
                [split, figure(s.score), " to ".join(map(figure, s.interval or ()))]
                for split, s in scores.items()
                if s
            ),
        )
        yield block(manifest.lead or "")
    else:
        rows = ([split, figure(s.score)] for split, s in scores.items() if s)
        yield table(["split", metric], rows)
    if model := manifest.model:
        own = [name for name in model.trusted if name not in TRUSTED]
        lines = [f'"{name}",' for name in TRUSTED]
        lines += [f'"{name}",  # of this candidate: know what it does first' for name in own]
        trusted = "".join(f"\n    {line}" for line in lines) + "\n"
        yield block(
            _PREDICTING.format(path=model.path, method=model.method, split=last, trusted=trusted),
            "python",
        )
        yield (
            "Whoever can change the model can change this card too, so take the list of types "
            "from splitgate's documentation unless you trust the store."
        )


def _terms(about: Mapping[str, str | None]) -> Iterator[str]:
    for key, title in (("creator", "Creator"), ("license", "License"), ("url", "Source")):
        if value := about.get(key):
            yield f"## {title}\n\n{code(value)}"
    if citation := about.get("citation"):
        yield f"## Citation\n\n{block(citation)}"
