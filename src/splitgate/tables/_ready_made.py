"""Find ready-made splits in a folder, named as Hugging Face and competitions name them."""

from __future__ import annotations

import glob
import os
import re
from pathlib import Path

from splitgate._errors import InputError
from splitgate.tables._files import find_files
from splitgate.tables._read import Source

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("holdout", "validation", "valid", "val", "dev"), "holdout"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# Not `test_labels.csv`, which is no shard of test.
_NAMED = rf"(?i)({'|'.join(SPLIT_WORDS)})(?:([-_])[0-9][^.]*)?(\..*)?"


def find_splits(folder: str, base: Path) -> tuple[dict[str, str], list[str]]:
    """The location of each split, and the files that are in none.

    No split is found unless both train and test are.
    """
    root = Path(folder).expanduser() if folder.startswith("~/") else Path(folder)
    if not (base / root).is_dir():
        return {}, []
    places: dict[str, dict[str, None]] = {}
    others = []
    for file in find_files(folder, base):
        parts = Path(file.shown).parts
        for depth in range(len(root.parts), len(parts)):
            if named := re.fullmatch(_NAMED, parts[depth]):
                place = str(Path(*parts[: depth + 1]))
                if named[2] and depth == len(parts) - 1:  # one of a split's shards
                    shards = f"{named[1]}{named[2]}[0-9]*{glob.escape(named[3] or '')}"
                    place = str(Path(glob.escape(str(Path(*parts[:depth]))), shards))
                places.setdefault(SPLIT_WORDS[named[1].lower()], {})[place] = None
                break
        else:
            others.append(file.shown)
    if not {"train", "test"} <= places.keys():
        return {}, []
    for split, (first, *more) in places.items():
        if more:
            raise InputError(
                f"{folder}: both {first} and {more[0]} could be {split}; name each split's files"
            )
    order = ("train", "holdout", "test")
    return {split: next(iter(places[split])) for split in order if split in places}, others


def require_splits(folder: str, base: Path, fix: str) -> tuple[dict[str, str], list[str]]:
    splits, others = find_splits(folder, base)
    if not splits:
        raise InputError(
            f"{folder}: is not a folder of splits such as train-*.parquet and test-*.parquet; {fix}"
        )
    return splits, others


def train_and_test(train: Source, test: Source | None) -> tuple[dict[str, Source], list[str]]:
    """The two sources of an audit, with notes if they were found in the folder `train`."""
    if test is not None:
        return {"train": train, "test": test}, []
    if not isinstance(train, str | os.PathLike):
        raise InputError("test: give the test set too")
    folder = os.fspath(train)
    splits, others = require_splits(folder, Path(), "give the test set too")
    unread = [*filter(None, [splits.pop("holdout", None)]), *others]
    notes = [f"{folder}: took {splits['train']} as train and {splits['test']} as test"]
    return dict(splits), notes + [f"{place}: was not checked" for place in unread]
