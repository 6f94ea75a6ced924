"""`init`: look at the data, and write a short spec that runs as it is."""

from __future__ import annotations

import glob
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from splitgate._errors import InputError
from splitgate._policy import Policy
from splitgate._records import Result, as_json
from splitgate.drafting._places import NAME_THE_SPLITS, Places, place_files
from splitgate.drafting._roles import Roles, knows_a_name
from splitgate.drafting._writing import spec_text
from splitgate.engine._engine import start_engine
from splitgate.engine._settings import EngineSettings
from splitgate.keys._comparison import settle_comparison
from splitgate.keys._hidden import require_no_hidden_match
from splitgate.tables._columns import Task
from splitgate.tables._input import DateOrder, Quoting, ReadOptions, with_unconfirmed_names
from splitgate.tables._read import open_inputs, read_input
from splitgate.tables._ready_made import require_one_split
from splitgate.tables._strays import require_no_rows
from splitgate.tables._typing import settle_task

_POLICY_REASONS = {"repair": "overlap blocks; drop-from-train or resplit would repair it"}
_TASK_REASONS = {
    "classification": "the labels are names, or whole numbers that repeat",
    "regression": "the labels are numbers that have fractions or seldom repeat",
}


@dataclass(frozen=True)
class InitResult(Result):
    path: Path
    data: dict[str, str]
    columns: dict[str, Any]
    task: Task | None
    reasons: dict[str, str]
    text: str
    notes: tuple[str, ...]


def init(
    *files: str | os.PathLike[str],
    out: str | os.PathLike[str] = "splitgate.yaml",
    mix_splits: bool = False,
    encoding: str | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    date_order: DateOrder | None = None,
    quoting: Quoting | None = None,
) -> InitResult:
    """Write a spec for a pool, a folder of splits, or the files of train, any holdout and test.

    `out` must not exist yet. Each proposal stands in the spec beside its reason. Files that are
    named as different splits make one pool only with `mix_splits`.
    """
    path = Path(out)
    if os.path.lexists(path):
        raise InputError(f"{path}: exists already; remove it, or choose another name with --out")
    if not all(isinstance(file, str | os.PathLike) for file in files):
        raise InputError("init: a spec names files, so give paths; save a table as Parquet first")
    reading: dict[str, Any] = {
        "encoding": encoding,
        "delimiter": delimiter,
        "header": header,
        "date_order": date_order,
        "quoting": quoting,
    }
    with start_engine(EngineSettings()):
        places = place_files([os.fspath(file) for file in files], mix_splits=mix_splits)
        for place in places.splits.values():
            if path.resolve().is_relative_to(Path(place).resolve()):
                raise InputError(
                    f"{path}: inside {place} it would be read as data; choose an --out"
                )
        if "pool" in places.splits and not mix_splits:
            require_one_split(places.splits["pool"], f"{NAME_THE_SPLITS}, or add --mix-splits")
        result = _draft(places, reading, path, mix_splits=mix_splits)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(result.text)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}; choose an --out") from None
    return result


def _draft(places: Places, reading: dict[str, Any], path: Path, *, mix_splits: bool) -> InitResult:
    inputs = open_inputs(places.splits, ReadOptions(**reading), streamed=places.splits)
    if (doubtful := with_unconfirmed_names(inputs)) and not knows_a_name(doubtful):
        raise InputError(
            f"{doubtful.origin}: its first row may be cells, which a spec would show as names; "
            "add --header or --no-header"
        )
    asked = []
    if sample := places.sample:
        asked = read_input("sample", sample, ReadOptions(reading["encoding"])).table.column_names
    roles = Roles(inputs, asked[1:])
    columns = roles.columns
    require_no_hidden_match(inputs, columns, "columns.key in a spec that you write")
    sample = sample if asked == [columns.id, columns.label] else None
    notes = settle_comparison(inputs, columns, Policy())[1]
    doubtful_files = [file for file in places.doubtful if file.shown != sample]
    require_no_rows(doubtful_files, inputs[0], columns.key, ReadOptions(**reading), NAME_THE_SPLITS)
    notes += replace(places, others=[file for file in places.others if file.shown != sample]).notes
    reasons, task = {"data": places.why, **roles.reasons}, None
    if columns.label:
        task = settle_task(None, inputs[0], columns.label)[0]
        reasons["task"] = _TASK_REASONS[task]
    data = {split: _from(path.parent, place) for split, place in places.splits.items()}
    numbered = all(found.headerless for found in inputs)
    mixing = {"mix_splits": mix_splits or None}
    keys = {
        "name": _name(places),
        "data": data | reading | ({"header": False} if numbered else {}) | mixing,
        "columns": as_json(columns),
        "task": task,
        "policy": None if "pool" in data else {"repair": "none"},
        "submission": sample and {"sample": _from(path.parent, sample)},
    }
    text = spec_text(keys, reasons | _POLICY_REASONS, roles.remarks)
    return InitResult(path, data, as_json(columns), task, reasons, text, tuple(notes))


def _from(folder: Path, place: str) -> str:
    """A spec's paths are relative to it."""
    if "://" in place or place.startswith(("~", "/")):
        return place
    here = os.path.relpath(Path.cwd(), folder.resolve())
    is_glob = glob.has_magic(place) and not Path(place).exists()
    return Path(glob.escape(here) if is_glob else here, place).as_posix()


def _name(places: Places) -> str:
    """A pool's own, or else that of the nearest folder that says more than `data`."""
    (split, place), *_ = places.splits.items()
    path = Path(place).absolute()
    names = [path.name.split(".")[0]] * (split == "pool") + [p.name for p in path.parents]
    dull = ("", "data", "train", "..")
    name = next((n for n in names if n.lower() not in dull and not glob.has_magic(n)), "")
    return re.sub(r"[^\w.-]+", "-", name).strip(".-")[:100] or "dataset"
