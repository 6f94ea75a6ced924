"""Decide which of the given files is which split."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from splitgate._errors import InputError
from splitgate.tables._files import find_files
from splitgate.tables._ready_made import ReadyMade, find_splits, is_doubtful, split_named

_BY_ORDER = {2: ("train", "test"), 3: ("train", "holdout", "test")}
NAME_THE_SPLITS = "name the splits, as in `splitgate init TRAIN HOLDOUT TEST`"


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
    if len(named) == 2 and "test" not in named.values():  # the holdout takes its place
        named = {path: "test" if split == "holdout" else split for path, split in named.items()}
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
