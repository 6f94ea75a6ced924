"""The YAML at the top of a dataset card, from which Hugging Face `datasets` loads a release."""

from __future__ import annotations

import io
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pyarrow as pa
from pyarrow import types
from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString as Quoted

from splitgate.describing._types import is_list, stored
from splitgate.store._manifest import Manifest, checksum
from splitgate.tables._input import ClassNames

_DTYPES = {"halffloat": "float16", "float": "float32", "double": "float64"}
_DTYPES |= {"date32[day]": "date32", "date64[ms]": "date64"}


def front_matter(
    manifest: Manifest, schemas: Mapping[str, pa.Schema], private: Collection[str]
) -> str:
    parts = {split: manifest["splits"][split]["files"] for split in schemas}
    config = {
        "config_name": "default",
        # `datasets` keys its cache on this YAML and the folder's name, which is `v1` for all.
        "description": f"splits {checksum(parts)}",
        "data_files": [{"split": split, "path": f"{split}/*.parquet"} for split in schemas],
    }
    class_names = manifest.get("labels", {}).get("class_names", {})
    fields = {
        "pretty_name": Quoted(f"{manifest['name']} v{manifest['version']}"),
        **_license(manifest["spec"].get("about", {}).get("license")),
        "configs": [config],
        "dataset_info": {"features": _features(list(schemas.values()), private, class_names)},
    }
    if private and not class_names and _needs_no_features(list(schemas.values())):
        del fields["dataset_info"]  # which would make JSON of the private columns
    # Users' strings are quoted and escaped, since its reader takes `no` for false.
    yaml, text = YAML(), io.StringIO()
    yaml.allow_unicode, yaml.width = False, 2**30
    yaml.dump(fields, text)
    return f"---\n{text.getvalue()}---"


def _license(name: str | None) -> dict[str, str]:
    if name and "://" in name:
        return {"license": "other", "license_link": Quoted(name)}
    return {"license": Quoted(name)} if name else {}


def _needs_no_features(schemas: Sequence[pa.Schema]) -> bool:
    """Whether `datasets` can take every type from train's Parquet."""
    is_odd = re.search(r"map<|decimal(32|64)|extension<", " ".join(map(str, schemas[0].types)))
    return not is_odd and all(schema == schemas[0] for schema in schemas)


def _features(
    schemas: Sequence[pa.Schema], private: Collection[str], class_names: ClassNames
) -> list[dict[str, Any]]:
    """`datasets` casts every split to one schema. Without this list, it takes train's."""
    kinds: dict[str, list[pa.DataType]] = {}
    for schema in schemas:
        for column in schema:
            kinds.setdefault(column.name, []).append(stored(column.type))
    features = []
    for name, found in kinds.items():
        kind = pa.json_() if name in private else _common(found)
        feature = _feature(kind)
        if name in class_names and types.is_integer(kind):
            names = {Quoted(str(code)): Quoted(own) for code, own in enumerate(class_names[name])}
            feature = {"dtype": {"class_label": {"names": names}}}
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
