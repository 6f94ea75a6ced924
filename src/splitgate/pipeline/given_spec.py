"""A spec that was given as a dict or a `Spec`, written out for the length of one run.

A run hashes its inputs, reads them again before it publishes, and may hand their paths to Prefect
or Dask. So tables in memory become files, and take the same way as any other input. Models and
functions become references to objects that this process holds.
"""

from __future__ import annotations

import datetime as dt
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from pathlib import Path, PurePath
from typing import Any

import pyarrow.parquet as pq
from filelock import FileLock
from ruamel.yaml import YAML

from splitgate.errors import InputError, about, writing
from splitgate.inputs.memory import from_memory, is_location, splits_in
from splitgate.inputs.objects import holding_objects, reference
from splitgate.inputs.storage import require_readable, takeable
from splitgate.pipeline.spec_object import keys_and_folder
from splitgate.results import as_json
from splitgate.scoring.candidates import unfitted
from splitgate.spec import Data

_SPLITS = ("pool", "train", "holdout", "test")
_WITH_OBJECTS = ("candidates", "metric", "set_aside")


@contextmanager
def spec_file(spec: Any) -> Iterator[Path]:
    """The path of a spec. One from memory is written to the folder where its paths start."""
    if is_location(spec):
        yield Path(spec)
        return
    document, base = keys_and_folder(spec)
    # The same in every run, or the same rows would count as a changed spec.
    folder = base / (".splitgate-" + re.sub(r"[^\w.-]", "_", str(document["name"]))[:100])
    path = Path(f"{folder}.yaml")
    place = hashlib.sha256(os.fsencode(folder.absolute())).hexdigest()
    lock = FileLock(Path(tempfile.gettempdir(), f"splitgate-{place}.lock"))
    with lock, holding_objects() as held:
        folder_now, path_now = folder.absolute(), path.absolute()  # a model may change folder
        try:
            with writing(base.absolute()):
                shutil.rmtree(folder, ignore_errors=True)  # left by a run that was killed
                folder.mkdir(0o700)
                path.touch(0o600)
                yaml = YAML(typ="safe", pure=True)
                yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
                document = _with_files(document, folder)
                for key in filter(document.__contains__, _WITH_OBJECTS):
                    with about(f"spec: {key}"):
                        document[key] = _with_references(document[key], held)
                yaml.dump(_plain(document), path)
            yield path
        except InputError as error:
            error.args = (str(error).replace(f"{path}:", "spec:"),)
            raise
        finally:
            shutil.rmtree(folder_now, ignore_errors=True)
            path_now.unlink(missing_ok=True)


def _with_references(value: Any, held: dict[str, Any]) -> Any:
    """As a spec file would have it, with a reference for whatever YAML cannot hold."""
    if type(value) in (list, tuple):
        return [_with_references(item, held) for item in value]
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: _with_references(item, held) for key, item in value.items()}
    if isinstance(value, str | Real | PurePath | dt.date | None):
        return value
    try:
        copy = unfitted(value) if hasattr(value, "fit") else value
    except Exception as error:
        raise InputError(
            f"{_name_of(value)} cannot be copied ({type(error).__name__}), and each fit needs a "
            "new one; give a function that makes it"
        ) from None
    held[text := reference(copy, _name_of(value))] = copy
    return text


def _name_of(value: Any) -> str:
    """With no parameter, since one may be a secret or a list of cells."""
    from sklearn.pipeline import Pipeline

    if isinstance(value, Pipeline):
        return f"Pipeline({', '.join(_name_of(step) for _, step in value.steps)})"
    return str(getattr(value, "__name__", type(value).__name__)).strip("<>")


def save_table(name: str, source: Any, file: Path) -> None:
    table = from_memory(name, source)
    require_readable(table.schema, name)
    kept = {k: v for k, v in (table.schema.metadata or {}).items() if k == b"huggingface"}
    pq.write_table(takeable(table).replace_schema_metadata(kept), file)


def _with_files(document: dict[str, Any], folder: Path) -> dict[str, Any]:
    def saved(name: str, source: Any) -> Any:
        if source is None or is_location(source):
            return source
        save_table(name, source, folder / f"{name}.parquet")
        return f"{folder.name}/{name}.parquet"

    data = document.get("data")
    if isinstance(data, Mapping):
        options = {k: v for k, v in data.items() if k in Data.__dataclass_fields__}
        # A DatasetDict has its own words for the splits, such as `validation`.
        others = {k: v for k, v in data.items() if k not in options}
        if any(not isinstance(v, str | bool | os.PathLike | None) for v in others.values()):
            named = {k: options.pop(k) for k in _SPLITS[1:] if options.get(k) is not None}
            data = options | splits_in("data", named | others)
        document["data"] = {k: saved(k, v) if k in _SPLITS else v for k, v in data.items()}
    elif data is not None and not is_location(data):
        document["data"] = {"pool": saved("pool", data)}
    if isinstance(submission := document.get("submission"), Mapping) and "sample" in submission:
        document["submission"] = {**submission, "sample": saved("sample", submission["sample"])}
    if isinstance(candidates := document.get("candidates"), Mapping):
        document["candidates"] = {
            name: {**own, "predictions": saved(f"predictions-{at}", own["predictions"])}
            if isinstance(own, Mapping) and "predictions" in own
            else own
            for at, (name, own) in enumerate(candidates.items())
        }
    return document


def _plain(document: dict[str, Any]) -> dict[str, Any]:
    plain: dict[str, Any] = {}
    for key, value in document.items():
        try:
            plain |= as_json({key: value})
        except TypeError as error:
            raise InputError(f"spec: {key}: {error}; write it as a spec file would") from None
    return plain
