"""Decide which of the given files is which split."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from splitgate._errors import InputError
from splitgate.tables._ready_made import SPLIT_WORDS, find_splits

_BY_ORDER = {2: ("train", "test"), 3: ("train", "holdout", "test")}


@dataclass(frozen=True)
class Places:
    splits: dict[str, str]
    why: str
    others: list[str] = field(default_factory=list)

    @property
    def sample(self) -> str | None:
        return next((path for path in self.others if _is_sample(path)), None)


def _words(path: str) -> list[str]:
    return re.findall(r"[a-z]+", path.lower())


def _is_sample(path: str) -> bool:
    return _words(Path(path).stem) in (["sample"], ["sample", "submission"], ["samplesubmission"])


def _split_named(path: str) -> str | None:
    """By the last part of the path that names one split, as `test/seq.in` and `adult.test` do."""
    parts = [part for name in Path(path).parts[-2:] for part in name.split("#")]  # and a sheet
    for part in reversed(parts):
        if len(named := {SPLIT_WORDS[word] for word in _words(part) if word in SPLIT_WORDS}) == 1:
            return named.pop()
    return None


def place_files(files: Sequence[str]) -> Places:
    if not files:
        raise InputError("init: name a file, a folder of splits, or the train and test files")
    if len(files) == 1:
        splits, others = find_splits(files[0], Path())
        if splits:
            return Places(splits, "by the names of the files", others)
        return Places({"pool": files[0]}, "one input, so it is split here")
    samples = list(filter(_is_sample, files))
    named = {path: _split_named(path) for path in files if path not in samples}
    taken = [split for split in named.values() if split]
    if len(set(taken)) == len(taken) and {"train", "test"} <= set(taken):
        splits = {split: path for path, split in named.items() if split}
        others = [path for path in files if not named.get(path)]
        return Places(_in_order(splits), "by the names of the files", others)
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
    return Places(
        _in_order(splits), "by their names, or else the order they were given in", samples
    )


def _in_order(splits: dict[str, str]) -> dict[str, str]:
    return {split: splits[split] for split in _BY_ORDER[3] if split in splits}
