"""`init`: look at the data, and write a short spec that runs as it is."""

from __future__ import annotations

import glob
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import InitVar, dataclass, replace
from pathlib import Path
from typing import Any

from splitgate.api.roles import Roles, knows_a_name
from splitgate.corpus.benchmarks import named as by_name
from splitgate.engine.runtime import start_engine
from splitgate.engine.settings import EngineSettings
from splitgate.errors import InputError, writing
from splitgate.inputs.columns import Task, as_names
from splitgate.inputs.default_paths import with_default_paths
from splitgate.inputs.files import find_files
from splitgate.inputs.input import (
    NO_MEDIA,
    DateOrder,
    Quoting,
    ReadOptions,
    TextFormat,
    with_unconfirmed_names,
)
from splitgate.inputs.media_tables import require_listed_files
from splitgate.inputs.memory import Source, held, is_location, splits_in
from splitgate.inputs.read import open_inputs, read_input
from splitgate.inputs.ready_made import (
    ReadyMade,
    find_splits,
    is_doubtful,
    require_no_rows,
    require_one_split,
)
from splitgate.inputs.schema import Schema
from splitgate.inputs.split_names import split_named
from splitgate.inputs.stored_types import settle_task
from splitgate.keys.comparison import settle_comparison
from splitgate.keys.hidden_matches import require_no_hidden_match
from splitgate.keys.tags import separator_of, settle_tags
from splitgate.pipeline.benchmarks import read_spec_benchmarks
from splitgate.pipeline.given_spec import save_table
from splitgate.pipeline.spec_object import Spec
from splitgate.policy import MatchMode, Policy
from splitgate.results import Result, as_code, as_json
from splitgate.spec import BenchmarkFile

Location = str | os.PathLike[str]

_BY_ORDER = {2: ("train", "test"), 3: ("train", "holdout", "test")}
NAME_THE_SPLITS = "name the splits, as in `splitgate init TRAIN HOLDOUT TEST`"
_HEADING = "# Drafted by `splitgate init`. Check the key: an id or a label in it hides every match."
_FOOTING = "# To keep near copies of a text on one side too, set `near: 0.75` under `policy`."
_PLAIN = re.compile(r"(?ai)(?!(true|false|null|yes|no|on|off)$)(\.\./)*[a-z_/][\w./-]*")
_COMMENT_COLUMN = 30
_POLICY_REASONS = {"repair": "overlap blocks; drop-from-train or resplit would repair it"}
_BENCHMARK_REASONS = {
    "benchmarks": "searched for in every text of a row, and never published",
    "repair": "a match blocks; drop-from-train would set its row aside",
}
_TASK_REASONS = {
    "classification": "the labels are names, or whole numbers that repeat",
    "regression": "the labels are numbers that have fractions or seldom repeat",
}


@dataclass(frozen=True)
class Places(ReadyMade):
    why: str = "by the names of the files"

    @property
    def sample(self) -> str | None:
        return next((file.shown for file in self.others if _is_sample(file.shown)), None)


def _words(path: str) -> list[str]:
    return re.findall(r"[a-z]+", path.lower())


def _is_sample(path: str) -> bool:
    return _words(Path(path).stem) in (["sample"], ["sample", "submission"], ["samplesubmission"])


def _split_named(path: str) -> str | None:
    """By the last part of the path that names one split, as `test/seq.in` and `adult.test` do."""
    parts = [part for name in Path(path).parts[-2:] for part in name.split("#")]  # and a sheet
    return next(filter(None, map(split_named, reversed(parts))), None)


def _beside(splits: dict[str, str], paths: Sequence[str], why: str = Places.why) -> Places:
    others = [file for path in paths for file in find_files(path, Path())]
    ordered = {split: splits[split] for split in _BY_ORDER[3] if split in splits}
    return Places(ordered, others, list(filter(is_doubtful, others)), why)


def place_files(files: Sequence[str], *, mix_splits: bool = False) -> Places:
    if not files:
        raise InputError("init: name a file, a folder of splits, or the train and test files")
    if len(files) == 1:
        if not mix_splits and (found := find_splits(files[0], Path(), NAME_THE_SPLITS)):
            return Places(found.splits, found.others, found.doubtful)
        return Places({"pool": files[0]}, why="one input, so it is split here")
    if mix_splits:
        raise InputError("mix_splits: a pool is one input; give a folder or a quoted glob")
    samples = list(filter(_is_sample, files))
    named = {path: _split_named(path) for path in files if path not in samples}
    if len(named) == 2:  # a holdout takes the place of the split that is not named
        lacking = "train" if "test" in named.values() else "test"
        named = {path: lacking if split == "holdout" else split for path, split in named.items()}
    taken = [split for split in named.values() if split]
    if len(set(taken)) == len(taken) and {"train", "test"} <= set(taken):
        splits = {split: path for path, split in named.items() if split}
        others = [path for path in files if not named.get(path)]
        return _beside(splits, others)
    if len(set(taken)) == 1 < len(taken):  # such as a folder called `test` that holds them all
        named, taken = dict.fromkeys(named), []
    wanted = _BY_ORDER.get(len(named), ())
    if not wanted or len(set(taken)) < len(taken) or not set(taken) <= set(wanted):
        raise InputError(
            f"{files[0]}: cannot tell which of these {len(files)} files is which split; give "
            "train, then any holdout, then test, with a folder or a quoted glob for a split "
            "of several files"
        )
    free = (split for split in wanted if split not in taken)
    splits = {split or next(free): path for path, split in named.items()}
    return _beside(splits, samples, "by their names, or else the order they were given in")


def spec_text(keys: Mapping[str, Any], reasons: Mapping[str, str], remarks: Sequence[str]) -> str:
    """As YAML, with each key's reason beside it, and the remarks under `columns`."""
    lines = [_HEADING]
    for name, value in _without_blanks(keys).items():
        lines += _lines(name, value, reasons, "")
        lines += (f"  # {remark}" for remark in remarks if name == "columns")
    # A line break in a column's name must not start a key of its own.
    return "".join(f"{_printable(line)}\n" for line in (*lines, _FOOTING))


def _without_blanks(keys: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in keys.items() if value not in (None, [])}
    return {name: _without_blanks(v) if isinstance(v, dict) else v for name, v in given.items()}


def _lines(name: str, value: Any, reasons: Mapping[str, str], indent: str) -> Iterator[str]:
    is_section = isinstance(value, dict) and not indent
    written = f"{indent}{_inline(name)}:" + ("" if is_section else f" {_inline(value)}")
    yield f"{written:<{_COMMENT_COLUMN}}  # {reasons[name]}" if name in reasons else written
    for inner, given in value.items() if is_section else ():
        yield from _lines(inner, given, {} if name == "benchmarks" else reasons, "  ")


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name}: {_inline(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    if isinstance(value, str) and _PLAIN.fullmatch(value):
        return value
    return json.dumps(value, ensure_ascii=False)


def _printable(line: str) -> str:
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in line)


@dataclass(frozen=True)
class InitResult(Result):
    r"""The spec that `init` drafted. `to_dict` gives it as `--json` prints it.

    Attributes
    ----------
    path, text
        Where the spec is, and its YAML. The path is None if nothing was written.
    data
        The location of each split, or of the pool, relative to the spec.
    columns, task
        The proposed roles of the columns, and the task if there is a label.
    reasons
        Why each was proposed.
    notes
        What was assumed or left out on the way.

    Examples
    --------
    >>> from pathlib import Path
    >>> import splitgate
    >>> _ = Path("all.csv").write_text("id,text\n1,Where is my card?\n2,Close my account\n")
    >>> splitgate.init("all.csv", out="pool.yaml").data
    {'pool': 'all.csv'}
    """

    path: Path | None
    data: dict[str, str]
    columns: dict[str, Any]
    task: Task | None
    reasons: dict[str, str]
    text: str
    notes: tuple[str, ...]
    drafted: InitVar[Spec | None] = None  # no field, since it is not part of the JSON

    def __post_init__(self, drafted: Spec | None) -> None:
        object.__setattr__(self, "_drafted", drafted)

    @property
    def spec(self) -> Spec:
        """The draft as a `Spec`, with any tables that were given, to change or to release."""
        drafted: Spec = vars(self)["_drafted"]
        return drafted

    def _overview(self) -> dict[str, Any]:
        roles = {name: self.columns[name] for name in ("key", "label", "id", "group", "time")}
        named = {role: ",".join(as_names(names)) for role, names in roles.items() if names}
        return named | {name: v for name, v in super()._overview().items() if name != "text"}

    def _body(self) -> str:
        return as_code(self.text)


def init(
    *files: Source,
    out: str | os.PathLike[str] | None = None,
    match: MatchMode = "all",
    benchmarks: Location | Sequence[Location] | Mapping[str, Location] = (),
    mix_splits: bool = False,
    encoding: str | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    date_order: DateOrder | None = None,
    quoting: Quoting | None = None,
    format: TextFormat | None = None,
    path_columns: str | None = None,
    media_root: str | None = None,
) -> InitResult:
    r"""Draft a spec for a pool, a folder of splits, or train, any holdout and test.

    The spec proposes a role for each column, with the reason beside it.

    Parameters
    ----------
    *files
        One pool, one folder of splits, or two or three splits. Their names say which split each
        is, or else their order does. They may all be tables in memory, or one DatasetDict.
    out
        Where to write the spec, which must not exist yet. For files it is splitgate.yaml by
        default. For tables, nothing is written without it; with it, they are saved as Parquet in
        a folder beside the spec.
    match
        How two keys match: "all", "any" or "unordered". With the last two, every column of texts
        joins the key.
    benchmarks
        Outside test sets that the data must not contain, each named after its file or folder; or
        a dict by name. A lone input is then all train, and no test is carved.
    mix_splits
        Let files that are named as different splits make one pool.
    encoding, delimiter, header
        How to read text files, where their contents do not show it. The delimiter "none" keeps
        lines whole, and without a header the columns are named 0, 1, and so on.
    date_order
        Whether 03/04/2025 has the day first ("dmy") or the month ("mdy").
    quoting
        Whether quotes in TSV files enclose cells ("csv") or are text ("none").
    format
        "conll" or "fasta", for text files whose extension and content do not show it.
    path_columns
        A pattern, such as "{label}_{speaker}_{take}.wav", that makes columns of the names of images
        or clips.
    media_root
        The folder where a table's paths of images or clips start, if it is not beside the table.
        With "none", only the paths are compared.

    Returns
    -------
    InitResult
        The spec's path and text, what it proposes, and the `spec` itself.

    Examples
    --------
    >>> from pathlib import Path
    >>> import splitgate
    >>> _ = Path("train.csv").write_text("id,text\n1,Where is my card?\n2,Close my account\n")
    >>> _ = Path("test.csv").write_text("id,text\n3,Raise my limit please\n")
    >>> splitgate.init("train.csv", "test.csv").columns["key"]
    ['text']
    """
    tables = _tables_among(files)
    path = Path("splitgate.yaml" if out is None else out)
    writes = out is not None or not tables
    folder = path.with_name(f"{path.stem}-data") if tables else None
    for taken in filter(os.path.lexists, filter(None, (path, folder)) if writes else ()):
        raise InputError(f"{taken}: exists already; remove it, or choose another name with --out")
    if not isinstance(benchmarks, Mapping):
        benchmarks = by_name(benchmarks if isinstance(benchmarks, list | tuple) else [benchmarks])
    if not all(map(is_location, benchmarks.values())):
        raise InputError("benchmarks: a spec names them as files; save a table as Parquet first")
    if benchmarks and "pool" in tables:
        tables = {"train": tables["pool"]}
    reading: dict[str, Any] = {
        "encoding": encoding,
        "delimiter": delimiter,
        "header": header,
        "date_order": date_order,
        "quoting": quoting,
        "format": format,
        "path_columns": path_columns,
        "media_root": media_root,
    }
    with start_engine(EngineSettings()):
        if folder:
            saved = {name: (folder / f"{name}.parquet").as_posix() for name in tables}
            shown = saved if writes else dict.fromkeys(tables, "in memory")
            places = Places(shown, why="the tables that were given")
        else:
            paths = [os.fspath(file) for file in files if isinstance(file, str | os.PathLike)]
            places = _place_apart(paths, path, mix_splits=mix_splits)
        entries = {name: BenchmarkFile(os.fspath(place)) for name, place in benchmarks.items()}
        read_spec_benchmarks(entries, () if tables else places.splits.values(), Path())
        if entries and "pool" in places.splits:
            places = Places(
                {"train": places.splits["pool"]}, why="with benchmarks, no test is needed"
            )
        policy = Policy(match=match)
        result = _draft(places, tables, reading, entries, path, policy, mix_splits=mix_splits)
    if not writes:
        spec = result.spec.replace(data=result.spec["data"] | tables)
        return replace(result, path=None, drafted=spec)
    for name, table in tables.items():
        with writing(folder):
            (file := Path(places.splits[name])).parent.mkdir(parents=True, exist_ok=True)
            save_table(name, table, file)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as written:
            written.write(result.text)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}; choose an --out") from None
    return result


def _tables_among(sources: Sequence[Any]) -> dict[str, Any]:
    """By split, or none if the sources are files."""
    if all(map(is_location, sources)):
        return {}
    if any(map(is_location, sources)):
        raise InputError("init: give only files, or only tables")
    if len(sources) == 1 and isinstance(sources[0], Mapping) and len(sources[0]) > 1:
        named = splits_in("init", sources[0])
        if "train" not in named:
            raise InputError("init: none of the splits is train; give them one by one, train first")
    elif len(sources) > 3:
        raise InputError("init: give one table to split, or train, any holdout and test")
    else:
        named = dict(zip(_BY_ORDER.get(len(sources), ("pool",)), sources, strict=True))
    return {name: held(name, table) for name, table in named.items()}


def _place_apart(files: Sequence[str], spec: Path, *, mix_splits: bool) -> Places:
    """No input may hold the spec, and a pool may not hold splits."""
    places = place_files(files, mix_splits=mix_splits)
    for place in places.splits.values():
        if spec.resolve().is_relative_to(Path(place).resolve()):
            raise InputError(f"{spec}: inside {place} it would be read as data; choose an --out")
    if "pool" in places.splits and not mix_splits:
        require_one_split(places.splits["pool"], f"{NAME_THE_SPLITS}, or add --mix-splits")
    return places


def _draft(
    places: Places,
    tables: Mapping[str, Source],
    reading: dict[str, Any],
    benchmarks: Mapping[str, BenchmarkFile],
    path: Path,
    policy: Policy,
    *,
    mix_splits: bool,
) -> InitResult:
    inputs = open_inputs(tables or places.splits, ReadOptions(**reading), streamed=places.splits)
    if (doubtful := with_unconfirmed_names(inputs)) and not knows_a_name(doubtful):
        raise InputError(
            f"{doubtful.origin}: its first row may be cells, which a spec would show as names; "
            "add --header or --no-header"
        )
    asked = []
    if sample := places.sample:
        asked = read_input("sample", sample, ReadOptions(reading["encoding"])).table.column_names
    schema = Schema(inputs)
    roles = Roles(schema, asked[1:], policy.match)
    columns = roles.columns
    if policy.match == "all":
        schema, columns = with_default_paths(schema, columns, sides=True)
    if columns.group != roles.columns.group:
        roles.reasons["key"] = "one side of the translation"
        roles.reasons["group"] = "each other side matches by itself"
    elif columns.key != roles.columns.key:
        roles.reasons["key"] = "the user's turns, since another reply would hide a copy"
    if policy.match != "any":  # which finds a shared prompt by itself
        require_no_hidden_match(schema, columns, "columns.key in a spec that you write")
    if columns.label and set(places.splits) == {"train"}:  # a label would cost it a holdout
        roles.remarks.append(f"to carve a holdout and score on it, add `label: {columns.label}`")
        columns = replace(columns, label=None, features=())
        roles.reasons = {k: v for k, v in roles.reasons.items() if k not in ("label", "features")}
    if roles.media and not columns.label and not reading["path_columns"]:
        roles.remarks.append("if the files' names hold labels or people, draft with --path-columns")
    sample = sample if asked == [columns.id, columns.label] else None
    require_listed_files(inputs, columns.key, ReadOptions(**reading))
    notes = settle_comparison(schema, columns, policy)[1]
    doubtful_files = [file for file in places.doubtful if file.shown != sample]
    require_no_rows(doubtful_files, schema, columns.key, ReadOptions(**reading), NAME_THE_SPLITS)
    notes += replace(places, others=[file for file in places.others if file.shown != sample]).notes
    reasons, task = {"data": places.why, **roles.reasons}, None
    if columns.label:
        if separator := separator_of(inputs[0].table[columns.label]):
            reading = reading | {"label_separator": separator}
            reasons["label_separator"] = "labels are tags, since their parts also occur alone"
        tags = settle_tags(inputs, columns.label, separator)
        task = settle_task("classification" if tags else None, inputs[0], columns.label)[0]
        reasons["task"] = "a row may have several tags" if tags else _TASK_REASONS[task]
    data = {split: _from(path.parent, place) for split, place in places.splits.items()}
    numbered = all(found.headerless for found in inputs)
    mixing = {"mix_splits": mix_splits or None}
    if reading["media_root"] not in (None, NO_MEDIA):
        reading = reading | {"media_root": _from(path.parent, reading["media_root"])}
    settings: dict[str, str] = {} if policy.match == "all" else {"match": policy.match}
    settings |= {} if "pool" in data else {"repair": "none"}
    keys = {
        "name": _name(["data"] if tables else list(places.splits.values())),
        "data": data | reading | ({"header": False} if numbered else {}) | mixing,
        "columns": as_json(columns),
        "task": task,
        "benchmarks": {n: _from(path.parent, b.path) for n, b in benchmarks.items()} or None,
        "policy": settings or None,
        "submission": sample and {"sample": _from(path.parent, sample)},
    }
    text = spec_text(
        keys, reasons | (_BENCHMARK_REASONS if benchmarks else _POLICY_REASONS), roles.remarks
    )
    spec = Spec(path.parent, **_without_blanks(keys))
    return InitResult(path, data, as_json(columns), task, reasons, text, tuple(notes), spec)


def _from(folder: Path, place: str) -> str:
    """A spec's paths are relative to it."""
    if "://" in place or place.startswith(("~", "/")):
        return place
    if folder.parts and Path(place).is_relative_to(folder) and ".." not in Path(place).parts:
        return Path(place).relative_to(folder).as_posix()
    here = os.path.relpath(Path.cwd(), folder.resolve())
    is_glob = glob.has_magic(place) and not Path(place).exists()
    return Path(glob.escape(here) if is_glob else here, place).as_posix()


def _name(places: Sequence[str]) -> str:
    """A pool's own, or else that of the nearest folder that says more than `data`."""
    place, *others = places
    path = Path(place).absolute()
    names = [path.name.split(".")[0]] * (not others) + [p.name for p in path.parents]
    dull = ("", "data", "train", "..")
    name = next((n for n in names if n.lower() not in dull and not glob.has_magic(n)), "")
    return re.sub(r"[^\w.-]+", "-", name).strip(".-")[:100] or "dataset"
