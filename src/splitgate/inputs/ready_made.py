"""Find ready-made splits in a folder, named as Hugging Face and competitions name them."""

from __future__ import annotations

import glob
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePath

import pyarrow as pa
import pyarrow.compute as pc

from splitgate.errors import InputError, reading, without_credentials
from splitgate.inputs.cells import as_text, is_text
from splitgate.inputs.columns import ID_NAME
from splitgate.inputs.default_key import Sketch, sketch
from splitgate.inputs.derived import with_paths
from splitgate.inputs.files import FoundFile, find_files, locate_files
from splitgate.inputs.input import Input, ReadOptions
from splitgate.inputs.media_files import MediaFile
from splitgate.inputs.memory import held, splits_in
from splitgate.inputs.names import DATA_SUFFIXES, PACKED_SUFFIXES, may_hold_data, medium_named
from splitgate.inputs.paths import is_path
from splitgate.inputs.read import Source, read_files
from splitgate.inputs.schema import Schema
from splitgate.inputs.split_names import SplitName, is_no_data, split_named

# What people keep beside their data, and what may yet be a file of lines.
_LOG = r"(?i).*\.log(\.\d+)?|(.*[-_.])?logs?\.txt|nohup\.out"
_REMARKS = rf"{_LOG}|(notes?|todo|info|about|sources?|authors|credits|version)(\.txt)?"
_NOTED = 5

Parts = tuple[str, ...]  # of a path, below the folder


@dataclass(frozen=True)
class ReadyMade:
    splits: dict[str, str]  # the location of each
    others: list[FoundFile] = field(default_factory=list)  # in no split
    doubtful: list[FoundFile] = field(default_factory=list)  # the others that may hold rows

    @property
    def notes(self) -> list[str]:
        """For when the doubtful files have been cleared."""
        names = [file.shown for file in self.others]
        listed = ", ".join(names[:_NOTED]) + " and more" * (len(names) > _NOTED)
        return [f"{listed}: left out, since no rows of the data are there"] if names else []


def is_doubtful(file: FoundFile) -> bool:
    """Whether it must be opened to tell: `labels.json` may be a list of classes, or the records."""
    return not is_no_data(file.path.name) or file.path.suffix == ".json"


def _path_of(file: FoundFile) -> Parts:
    """With the values of partitions, which `shown` hides."""
    values = iter(file.partitions)
    return tuple(next(values, p) if "=#" in p else p for p in PurePath(file.shown).parts)


def _split_at(parts: Parts) -> tuple[str | None, int]:
    """A file's split, and the part of its path that says so: the last bare name, else the last."""
    own = parts[:-1] if parts and is_no_data(parts[-1]) else parts
    names = [(n.is_bare, depth, n.split) for depth, p in enumerate(own) if (n := SplitName.of(p))]
    _, depth, split = max(names, default=(False, 0, None))
    return split, depth


def _holders(files: Collection[Parts]) -> dict[str, dict[Parts, list[Parts]]]:
    """For each split, the files and whole folders that are named for it, each with its files."""
    placed = {parts: _split_at(parts) for parts in files}
    below: dict[Parts, set[str | None]] = {}
    for parts, (split, _) in placed.items():
        for depth in range(len(parts)):
            below.setdefault(parts[: depth + 1], set()).add(split)
    holders: dict[str, dict[Parts, list[Parts]]] = {}
    for parts, (split, last) in placed.items():
        if split:
            outer = (parts[: n + 1] for n in range(last) if split_named(parts[n]) == split)
            whole = next((folder for folder in outer if below[folder] == {split}), None)
            holders.setdefault(split, {}).setdefault(whole or parts[: last + 1], []).append(parts)
    return holders


def _without_logs(files: Collection[Parts]) -> Collection[Parts]:
    """Beside a table or a text file that is train, `train.log` and `eval.log` are no splits."""
    others = [parts for parts in files if not re.fullmatch(_LOG, parts[-1])]
    has_train = any(
        PurePath(parts[-1]).suffix.lower() in (*DATA_SUFFIXES, ".txt")
        for holder, own in _holders(others).get("train", {}).items()
        if not _name_of(holder).is_companion
        for parts in own
    )
    return others if has_train else files


def _name_of(holder: Parts) -> SplitName:
    name = SplitName.of(holder[-1])
    assert name
    return name


def _any_value(folder: str) -> str:
    return f"{glob.escape(folder.partition('=')[0])}=*" if "=" in folder else glob.escape(folder)


def _series_of(holders: Collection[Parts]) -> list[list[Parts]]:
    """The sets of files that could be the split. `test.csv` leaves out `test_labels.csv`."""
    sets: dict[Parts, list[Parts]] = {}
    for holder in holders:
        name = _name_of(holder)
        # Tables in two formats are copies. Text files, such as train.en and train.vi, pair up.
        suffixes = PurePath(f"x{name.suffixes.lower()}").suffixes
        form = [s for s in suffixes if s in DATA_SUFFIXES and s not in PACKED_SUFFIXES]
        sets.setdefault((*map(_any_value, holder[:-1]), name.series, *form), []).append(holder)
    own = [s for s in sets.values() if not _name_of(s[0]).is_companion] or list(sets.values())
    return [s for s in own if _name_of(s[0]).is_bare] or own


def _locations(root: Path, series: Sequence[Parts]) -> Iterator[str]:
    """Paths and globs that may name just these files, the best first."""
    first, names = series[0], sorted({holder[-1] for holder in series})
    folder, name = Path(glob.escape(str(root)), *map(_any_value, first[:-1])), _name_of(first)
    if name.suffixes and (shard := re.match(r"([^0-9]*[-_])[0-9]", name.after)):
        start = glob.escape(name.before + name.word + shard[1])
        yield str(folder / f"{start}[0-9]*{glob.escape(name.suffixes)}")
    if len(names) > 1:
        rests = [other.removeprefix(name.series) for other in names]
        dot = "." * all(rest.startswith(".") for rest in rests)
        ends = {PurePath(other).suffix for other in names}
        end = ends.pop() if len(ends) == 1 else ""
        yield str(folder / f"{glob.escape(name.series)}{dot}*{glob.escape(end)}")
    elif any("=" in part for part in first[:-1]):
        yield str(folder / glob.escape(first[-1]))
    else:
        yield str(root.joinpath(*first))


def find_splits(folder: str, base: Path, fix: str) -> ReadyMade | None:
    """None unless there is a train and another split. With no test, the holdout is the test."""
    root = Path(folder).expanduser() if folder.startswith("~/") else Path(folder)
    if not (base / root).is_dir():
        return None
    listed = find_files(folder, base)
    if members := listed[0].members:
        if found := _media_splits(root, members, fix):
            return found
        # Else they are figures, or the files that the tables list.
        listed = locate_files(folder, base, _is_no_medium) if _has_tables(members) else []
    files = {_path_of(file)[len(root.parts) :]: file for file in listed}
    holders = _holders(_without_logs(files))
    if "train" not in holders or len(holders) < 2:
        return None
    if "test" not in holders:
        holders["test"] = holders.pop("holdout")
    splits: dict[str, str] = {}
    others = dict(files)
    for split in (split for split in ("train", "holdout", "test") if split in holders):
        series, *rivals = _series_of(holders[split])
        own = [others.pop(parts) for holder in series for parts in holders[split][holder]]
        if rivals:
            rival = files[holders[split][rivals[0][0]][0]]
            raise InputError(
                f"{folder}: both {own[0].shown} and {rival.shown} could be {split}; {fix}"
            )
        for location in _locations(root, series):
            if {file.path for file in find_files(location, base)} == {file.path for file in own}:
                splits[split] = location
                break
        else:
            raise InputError(f"{folder}: no one path or glob holds just {split}'s files; {fix}")
    # What splitgate itself writes beside the splits of a release.
    ours = ("quarantine", "history") if (base / root / "manifest.json").is_file() else ()
    doubtful = [
        file for parts, file in others.items() if parts[0] not in ours and is_doubtful(file)
    ]
    return ReadyMade(splits, list(others.values()), doubtful)


def _is_no_medium(path: PurePath) -> bool:
    return may_hold_data(path) and not medium_named(path.name)


def _has_tables(members: Sequence[MediaFile]) -> bool:
    return any(not medium_named(f.name) and may_hold_data(Path(f.path)) for f in members)


def _media_holders(members: Sequence[MediaFile]) -> dict[str | None, set[Parts]]:
    """The folders of images or clips that are named for each split, and under None the others.

    The outermost name counts, since a class may be called `train`.
    """
    holders: dict[str | None, set[Parts]] = {}
    for folder in {file.name.rpartition("/")[0] for file in members if medium_named(file.name)}:
        parts = tuple(filter(None, folder.split("/")))
        named = ((split, parts[: n + 1]) for n, p in enumerate(parts) if (split := split_named(p)))
        split, holder = next(named, (None, parts))
        holders.setdefault(split, set()).add(holder)
    return holders


def _media_splits(root: Path, members: Sequence[MediaFile], fix: str) -> ReadyMade | None:
    holders = _media_holders(members)
    strays = holders.pop(None, set()) - {()}  # a picture at the top is the folder's banner
    if "train" not in holders or len(holders) < 2:
        return None
    if "test" not in holders:
        holders["test"] = holders.pop("holdout")
    if strays:
        raise InputError(
            f"{root.joinpath(*min(strays))}: is in no split and holds images or clips, which would "
            f"go unchecked; move it away, or {fix}"
        )
    splits: dict[str, str] = {}
    for split in (split for split in ("train", "holdout", "test") if split in holders):
        first, *rivals = sorted(holders[split])
        if odd := [own for own in rivals if (len(own), own[-1]) != (len(first), first[-1])]:
            one, other = root.joinpath(*first), root.joinpath(*odd[0])
            raise InputError(f"{root}: both {one} and {other} could be {split}; {fix}")
        wild = Path(glob.escape(str(root)), *"*" * len(first[1:]), glob.escape(first[-1]))
        splits[split] = str(wild if rivals else root.joinpath(*first))  # as in cat/train
    inside = tuple("/".join((*holder, "")) for own in holders.values() for holder in own)
    outside = [file for file in members if not file.name.startswith(inside)]
    stems = {PurePath(file.name).stem for file in members if outside and medium_named(file.name)}
    others = [FoundFile(Path(file.path), str(root / file.name)) for file in outside]
    for file in others:
        name = SplitName.of(file.path.name)
        if name and name.is_bare and name.split == "train" and file.path.suffix in DATA_SUFFIXES:
            raise InputError(
                f"{root}: both {file.shown} and {splits['train']} could be train; {fix}"
            )
    doubtful = [file for file in others if file.path.stem not in stems and is_doubtful(file)]
    return ReadyMade(splits, others, doubtful)


def require_splits(folder: str, base: Path, fix: str) -> ReadyMade:
    if found := find_splits(folder, base, fix):
        return found
    raise _no_splits(folder, fix)


def _no_splits(folder: str, fix: str) -> InputError:
    folder = without_credentials(folder)
    return InputError(
        f"{folder}: is not a folder of splits such as train-*.parquet and test-*.parquet; {fix}"
    )


def require_one_split(pool: Source, fix: str, base: Path = Path()) -> None:
    """Pooled, a test set's rows would be dealt out to train. Files with no name count as train."""
    if not isinstance(pool, str | os.PathLike):
        return
    pool = os.fspath(pool)
    files = [file for file in find_files(pool, base) if not is_no_data(file.path.name)]
    if files and files[0].members:
        files = _one_of_each_split(files[0])
    paths = list(map(_path_of, files))
    shared = len(os.path.commonprefix(paths))  # noqa: RUF071 (of parts, not of characters)
    first: dict[str, str] = {}
    for file, parts in zip(files, paths, strict=True):
        first.setdefault(_split_at(parts[shared:])[0] or "train", file.shown)
    # A word such as `latest` names no split, but `bankingtest` beside `bankingtrain` does.
    shown = {file.shown.lower(): file.shown for file in files}
    for name in shown:
        for word in re.finditer("train", name):
            if other := shown.get(f"{name[: word.start()]}test{name[word.end() :]}"):
                first = {"train": shown[name], "test": other}
    if len(first) > 1:
        one, other, *_ = first.values()
        raise InputError(
            f"{without_credentials(pool)}: {one} and {other} are named as different splits, which "
            f"a pool would mix; {fix}"
        )


def _one_of_each_split(folder: FoundFile) -> list[FoundFile]:
    """Stand-ins for the folders, or else the files, that are named as splits."""
    holders = _media_holders(folder.members)
    names = [min(own)[-1] for split, own in holders.items() if split]
    if len(names) < 2:
        starts = (re.search(r"(?i)(?:^|/)(train|test)[-_]\d[^/]*$", f.name) for f in folder.members)
        names = [f"{word}_*" for word in sorted({start[1] for start in starts if start})]
    return [FoundFile(folder.path / name, f"{folder.shown}/{name}") for name in names]


NAME_THE_SPLITS = "name the splits, as in `splitgate audit TRAIN TEST --holdout HOLDOUT`"


def audit_sources(
    train: Source, test: Source | None, holdout: Source | None
) -> tuple[dict[str, Source], ReadyMade | None]:
    """The splits of an audit in their order, and the folder's contents if `train` is all given."""
    if isinstance(train, Mapping) and test is None and holdout is None:
        splits = splits_in("train", train)
        if splits.keys() >= {"train", "test"}:
            return {name: held(name, source) for name, source in splits.items()}, None
    if test is not None:
        given = {"train": train, "holdout": holdout, "test": test}
        return {name: held(name, own) for name, own in given.items() if own is not None}, None
    if holdout is not None or not isinstance(train, str | os.PathLike):
        raise InputError("test: give the test set too")
    found = find_splits(os.fspath(train), Path(), NAME_THE_SPLITS)
    if not found:
        raise _no_splits(os.fspath(train), "give the test set too")
    return dict(found.splits), found


def require_no_rows(
    files: Sequence[FoundFile], schema: Schema, key: Sequence[str], options: ReadOptions, fix: str
) -> None:
    """Refuse a file beside the splits that may hold rows, which would go unchecked."""
    for file in files:
        if _may_hold_rows(file, schema, key, options):
            raise InputError(
                f"{file.shown}: is in no split and may hold rows, which would go unchecked; move "
                f"it away, or {fix}"
            )


def _may_hold_rows(
    file: FoundFile, schema: Schema, key: Sequence[str], options: ReadOptions
) -> bool:
    """Unless it can be read, and too few of its columns could be the key's under any name."""
    with reading(file.shown):
        if file.path.is_file() and _is_empty_or_a_report(file):
            return False
    is_remark = bool(re.fullmatch(_REMARKS, file.path.name))
    suspect = not is_no_data(file.path.name) and not is_remark
    try:
        options = replace(options, names=(), verbatim=())
        stray = read_files("stray", file.shown, [file], options, streamed=True)
    except InputError:
        return suspect
    if is_remark and _shares_a_text(stray, schema, key):
        return True
    if not len(stray.table) or (stray.width == 1 and not suspect):
        return False
    stray = with_paths(stray, {name: name for name in filter(is_path, key)})
    keys = {name.casefold() for name in key}
    if 2 * len(keys & {name.casefold() for name in stray.table.columns}) >= len(keys):
        return True
    if not suspect:
        return False
    train = schema.inputs[0]
    known = {name.casefold() for name in (*train.table.columns, *train.unread)} - keys
    strays = Schema([stray])
    spare = [
        sketch(strays[name])
        for name in stray.table.columns
        if name.casefold() not in known and not ID_NAME.fullmatch(name)
    ]
    # Whole rows may be inside a line or a record.
    if any(c.kind == "other" or (c.kind == "prose" and stray.width == 1) for c in spare):
        return True
    wanted = [sketch(schema[name]) for name in key]
    if all(column.kind == "prose" for column in wanted):
        spare = [column for column in spare if column.length > 1]
    return 2 * (Counter(map(_kind, wanted)) & Counter(map(_kind, spare))).total() > len(key)


def _shares_a_text(stray: Input, schema: Schema, key: Sequence[str]) -> bool:
    """Whether a file that is named as notes or a log has a line that is also a key."""
    theirs = (column for column in stray.table.columns.values() if is_text(column.type))
    lines = [chunk for column in theirs for chunk in _tidied(column.load()).chunks]
    test = partial(_is_among, pc.unique(pa.chunked_array(lines, pa.large_string())).drop_null())
    ours = (own.cells for name in key for own in schema[name].texts.values())
    return any(column.first(test) is not None for column in ours)


def _tidied(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_lower(pc.utf8_trim_whitespace(as_text(cells)))


def _is_among(lines: pa.Array, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.is_in(_tidied(cells), lines)


def _kind(column: Sketch) -> str:
    return "text" if column.kind in ("prose", "word", "other") else "number"


def _is_empty_or_a_report(file: FoundFile) -> bool:
    """`--junit` and `--markdown` may write into the folder."""
    with file.path.open("rb") as opened:
        start = opened.read(300)
    return not start or b'<testsuite name="splitgate audit' in start or b"## splitgate" in start
