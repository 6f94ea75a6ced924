"""A run's undecided.yaml: the pairs that the scorer could not decide, for a person to settle."""

from __future__ import annotations

import io
from collections.abc import Iterable, Mapping
from pathlib import Path

from ruamel.yaml import YAML

from splitgate.documents import load_document
from splitgate.errors import InputError, newer_format
from splitgate.gold import store
from splitgate.gold.scorer import KINDS, Pair

FILE = "undecided.yaml"
FORMAT_VERSION = 1

# So that the file stays under the limit of `load_document`.
_MOST_OPEN, _LONGEST = 2000, 1000
_REPLIES = {"yes": True, "true": True, "да": True, "no": False, "false": False, "нет": False}
_EMPTY = f"""\
# The scorer could not tell whether these answers mean the same as their references, so it did not
# count them as right. Type yes or no after each `same:`, and run `splitgate gold rescore`.
format_version: {FORMAT_VERSION}
pairs:
"""


def read_pairs(run: Path) -> dict[Pair, bool | None]:
    """Each listed pair, with what a person said of it."""
    path = run / FILE
    if not path.exists():
        return {}
    document = load_document(path, str(path))
    version = document.get("format_version") if isinstance(document, dict) else None
    if type(version) is int and version > FORMAT_VERSION:
        raise newer_format(path, version, FORMAT_VERSION)
    if version != FORMAT_VERSION or not isinstance(document.get("pairs") or [], list):
        raise InputError(f"{path}: expected `format_version: {FORMAT_VERSION}` and a list `pairs`")
    found: dict[Pair, bool | None] = {}
    for number, entry in enumerate(document.get("pairs") or [], start=1):
        pair, same = _entry(entry, f"{path}: pair {number}")
        if (earlier := found.get(pair.key)) is not None and same not in (None, earlier):
            raise InputError(f"{path}: pair {number}: an earlier entry says the opposite; keep one")
        found[pair.key] = earlier if same is None else same
    return found


def _entry(entry: object, place: str) -> tuple[Pair, bool | None]:
    if not isinstance(entry, dict) or entry.keys() != {"kind", "reference", "answer", "same"}:
        raise InputError(f"{place}: expected the keys `kind`, `reference`, `answer` and `same`")
    kind, reference, answer, same = (
        "" if entry[key] is None else str(entry[key])
        for key in ("kind", "reference", "answer", "same")
    )
    if kind not in KINDS:
        raise InputError(f"{place}: kind: expected one of {', '.join(KINDS)}")
    if same and same.lower() not in _REPLIES:
        raise InputError(f"{place}: same: expected yes, no or nothing")
    return Pair(kind, reference, answer), _REPLIES.get(same.lower())


def read_settled(runs: Iterable[Path]) -> dict[Pair, bool]:
    """The decisions in some runs. Where they disagree, the last run's stands."""
    listed = (item for run in runs for item in read_pairs(run).items())
    return {pair: same for pair, same in listed if same is not None}


def add_pairs(run: Path, pairs: Mapping[Pair, bool | None]) -> None:
    """List the pairs that the file lacks, and keep all that a person typed in it."""
    path, listed = run / FILE, read_pairs(run)
    new = {pair.key: (pair, same) for pair, same in pairs.items() if pair.key not in listed}
    room = max(0, _MOST_OPEN - sum(same is None for same in listed.values()))
    short = [p for p, same in new.values() if same is None and _size(p) <= _LONGEST][:room]
    if not (added := [*short, *(pair for pair, same in new.values() if same is not None)]):
        return
    yaml, text = YAML(), io.StringIO()
    yaml.width = 2 * _LONGEST
    document = yaml.load(path if path.exists() else _EMPTY)
    document["pairs"] = document.get("pairs") or []
    document["pairs"].extend(
        {"kind": p.kind, "reference": p.reference, "answer": p.answer, "same": pairs[p]}
        for p in added
    )
    yaml.dump(document, text)
    store.write_whole(path, text.getvalue())


def _size(pair: Pair) -> int:
    return len(f"{pair.reference}{pair.answer}".encode())
