"""Find ready-made splits in a folder, named as Hugging Face and competitions name them."""

from __future__ import annotations

import glob
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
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
from splitgate.inputs.files import FoundFile, find_files
from splitgate.inputs.input import Input, ReadOptions
from splitgate.inputs.names import DATA_SUFFIXES, PACKED_SUFFIXES
from splitgate.inputs.paths import is_path
from splitgate.inputs.read import Source, read_files
from splitgate.inputs.schema import Schema

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("holdout", "heldout", "validation", "valid", "val"), "holdout"),
    **dict.fromkeys(("dev", "devel", "eval", "evaluation", "testa"), "holdout"),
    **dict.fromkeys(("test", "testing", "tst", "testb"), "test"),
}
_WORD = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])"
# As in `y_train.csv` and `test_labels.csv`, which go with a split and are not the split.
_COMPANION_WORDS = {"y", "label", "labels", "target", "targets", "answers", "solution", "metadata"}
_NO_ROWS = (
    r"(?is).*\.(py|pyc|ipynb|r|sh|ya?ml|toml|cfg|ini|lock|pdf|html?|rst|docx|names|bib|cff"
    r"|md5|sha256|dvc|skops|png|jpe?g|svg)|makefile|dockerfile|thumbs\.db"
    r"|(citation|changelog|notice|copying|requirements|.*(readme|description))(\.txt)?"
    r"|(labels?|class(es)?|categories|tags|vocab)([-_]?(names|map|list))?\.(txt|json)"
    r"|vocab\.[a-z]{2}"
    r"|(.*[-_.])?(manifest|croissant|metadata|config|schema|stats|id2label|label2id)\.json"
    r"|((sample|example|gender)[-_ ]?submission[^.]*|submission([-_ ]?(sample|format))?)\.[\w.]+"
)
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


@dataclass(frozen=True)
class _Name:
    """A file's or a folder's name with a split's word in it: `banking_` `train` `-01` `.csv`."""

    split: str
    before: str
    word: str
    after: str
    suffixes: str

    @classmethod
    def of(cls, name: str) -> _Name | None:
        words = [(_split_of(word[0]), word) for word in re.finditer(_WORD, name)]
        named = [(split, word) for split, word in words if split]
        if len({split for split, _ in named}) != 1:
            return None
        split, word = named[0]
        after, dot, suffixes = name[word.end() :].partition(".")
        found = cls(split, name[: word.start()], word[0], after, dot + suffixes)
        if "=" in name:  # a partition, whose value is a cell: `env=dev` is no split
            about_splits = split != "holdout" or re.search("(?i)split|set", found.before)
            return found if about_splits and name.endswith(f"={word[0]}") else None
        return found

    @property
    def series(self) -> str:
        """What the parts of one split have in common."""
        return self.before + self.word + re.sub(r"[-_ ]?[0-9].*", "", self.after)

    @property
    def is_bare(self) -> bool:
        return self.series == self.word or self.before.endswith("=")

    @property
    def is_companion(self) -> bool:
        return any(word.lower() in _COMPANION_WORDS for word in re.findall(_WORD, self.series))


def _split_of(word: str) -> str | None:
    return _SPLIT_WORDS.get(word.lower().removesuffix("set").removesuffix("data"))


def split_named(name: str) -> str | None:
    found = _Name.of(name)
    return found.split if found else None


def is_no_data(name: str) -> bool:
    """By its name alone: code, a document, a list of classes or a sample submission."""
    return bool(re.fullmatch(_NO_ROWS, name))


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
    names = [(n.is_bare, depth, n.split) for depth, p in enumerate(own) if (n := _Name.of(p))]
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


def _name_of(holder: Parts) -> _Name:
    name = _Name.of(holder[-1])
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
    files = {_path_of(file)[len(root.parts) :]: file for file in find_files(folder, base)}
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


NAME_THE_SPLITS = "name the splits, as in `splitgate audit TRAIN TEST --holdout HOLDOUT`"


def audit_sources(
    train: Source, test: Source | None, holdout: Source | None
) -> tuple[dict[str, Source], ReadyMade | None]:
    """The splits of an audit in their order, and the folder's contents if `train` is all given."""
    if test is not None:
        given = {"train": train, "holdout": holdout, "test": test}
        return {name: source for name, source in given.items() if source is not None}, None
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
