"""The record of an erasure: why it was made, what it took, and how to know those rows again.

A record is written once, before any row is removed, and is all that a later run needs to finish
the work. Every manifest holds the hash of every record, so none can be edited or removed unseen.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from pathlib import PurePosixPath
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate.adapters import adapter
from splitgate.engine.arrays import Indices, Mask, one_array, positions, valid
from splitgate.engine.frame import Column
from splitgate.errors import newer_format
from splitgate.inputs.cells import as_text
from splitgate.inputs.derived import with_paths
from splitgate.inputs.input import Input
from splitgate.keys.comparison import Comparison
from splitgate.keys.identifiers import list_items
from splitgate.releases.lineage import Lineage, Rename
from splitgate.releases.manifest import (
    DamagedReleaseError,
    ReleaseManifest,
    RunManifest,
    checksum,
    is_intact,
)
from splitgate.releases.store import Versions
from splitgate.releases.traces import ERASED
from splitgate.results import as_json

Run = TypeVar("Run", bound=RunManifest)

ERASURES = "erasures"

_RECORD = "erasure.json"
_FORMAT = 1
_MIDNIGHT = r"^(\d{4}-\d\d-\d\d)[ t]00:00(:00(\.0+)?)?z?$"
_HEXADECIMAL = r"^[[:xdigit:]-]{16,}$"


@dataclass(frozen=True)
class Marks:
    """Salted digests of some ids, or of some values of a group column."""

    column: str
    is_id: bool
    salt: str
    digests: tuple[str, ...] = ()
    beside: tuple[str, ...] = ()  # the columns that it has been seen with, and so is not
    version: int = 0  # the last that had the column under this name
    respelled: bool = False  # whether the id 007 is 7, and a UUID is the same in capitals

    def name_in(self, version: int, renames: Sequence[Rename]) -> str:
        """What an earlier or a later version calls its column."""
        name = self.column
        if version < self.version:
            return Lineage(renames=tuple(renames)).name_in(version, name, self.version) or name
        for until in sorted({r.until for r in renames if self.version <= r.until < version}):
            name = next((r.now for r in renames if (r.until, r.was) == (until, name)), name)
        return name

    def is_void_in(self, version: int, renames: Sequence[Rename]) -> bool:
        """Whether these are ids, and the spec has since said that other rows may have them."""
        return self.is_id and any(
            r.was is None and r.now == self.name_in(r.until + 1, renames)
            for r in renames
            if self.version <= r.until < version
        )

    def digests_of(self, cells: pa.ChunkedArray) -> tuple[Indices, list[str]]:
        """The row and the digest of each value. A cell that is a list has several."""
        if self.is_id:  # exactly, since ids that differ in case are those of two rows
            texts = pc.utf8_trim_whitespace(one_array(as_text(cells)))
            rows = positions(valid(pa.chunked_array([texts])))
            values = pc.replace_substring_regex(texts.drop_null(), r"^(-?\d+)\.0+$", r"\1")
            if self.respelled:
                values = pc.replace_substring_regex(values, r"^0+(\d+)$", r"\1")
                is_hexadecimal = pc.match_substring_regex(values, _HEXADECIMAL)
                values = pc.if_else(is_hexadecimal, pc.ascii_lower(values), values)
        else:
            rows, items = list_items(cells, marks_are_null=False)
            values = pc.replace_substring_regex(items, _MIDNIGHT, r"\1")
        salt, coded = bytes.fromhex(self.salt), values.dictionary_encode()
        digests = [
            hashlib.blake2b(value.encode(), digest_size=16, key=salt).hexdigest()
            for value in coded.dictionary.to_pylist()
        ]
        return rows, [digests[code] for code in coded.indices.to_pylist()]

    def rows_in(self, cells: Column) -> Mask:
        return cells.gather(partial(self._rows_in, frozenset(self.digests)), bool)

    def _rows_in(self, known: frozenset[str], cells: pa.ChunkedArray) -> Mask:
        (rows, digests), marked = self.digests_of(cells), np.zeros(len(cells), bool)
        marked[rows[np.array([digest in known for digest in digests], bool)]] = True
        return marked

    def columns_in(self, found: Input, comparison: Comparison) -> dict[str, Column]:
        """Its column, or else those that have taken its place, as after a rename."""
        table = with_paths(found, {self.column: self.column}, comparison.single).table
        if self.column in table.columns:
            return {self.column: table[self.column]}
        others = [comparison.id] if self.is_id else [rule.name for rule in comparison.groups]
        return {n: table[n] for n in others if n and n in table.columns and n not in self.beside}


@dataclass(frozen=True)
class ErasedVersion:
    version: int
    rows: dict[str, int]  # by split
    manifest_sha256: str  # before the erasure


@dataclass(frozen=True, kw_only=True)
class Erasure:
    number: int
    created: str
    reason: str
    rows: int  # each once, however many versions had it
    versions: tuple[ErasedVersion, ...]
    marks: tuple[Marks, ...]  # of what was asked for
    ids: Marks | None  # of the rows that a group value took, for a table without that column

    def encoded(self) -> bytes:
        document = {"format_version": _FORMAT, "kind": "erasure", **as_json(self)}
        return json.dumps(document | {"checksum": checksum(document)}, indent=2).encode() + b"\n"

    def as_in(self, version: int, renames: Sequence[Rename]) -> Erasure:
        """With the names that a version has for its columns."""
        marks = (
            replace(own, column=own.name_in(version, renames))
            for own in self.marks
            if not own.is_void_in(version, renames)
        )
        ids = None if self.ids and self.ids.is_void_in(version, renames) else self.ids
        return replace(self, marks=tuple(marks), ids=ids)

    def needs_ids(self, columns: Collection[str]) -> bool:
        """Whether it knows any of its rows in a table with these columns only by their ids."""
        return any(own.is_id or (self.ids and own.column not in columns) for own in self.marks)

    def find(self, found: Input, comparison: Comparison) -> tuple[Mask, list[str]]:
        """The rows that it erases, and the columns without which there may be more."""
        erased, lacking = np.zeros(len(found.table), bool), []
        for marks in self.marks:
            columns = marks.columns_in(found, comparison)
            sought = [(marks, cells) for cells in columns.values()]
            if marks.column not in columns and not marks.is_id and self.ids:
                sought += [(self.ids, c) for c in self.ids.columns_in(found, comparison).values()]
            for own, cells in sought:
                erased |= own.rows_in(cells)
            if not sought:
                lacking.append(marks.column)
        return erased, lacking


@dataclass(frozen=True)
class Recorded:
    erasure: Erasure
    sha256: str  # of its file


def renames_in(manifests: Iterable[RunManifest]) -> list[Rename]:
    """Of every lineage, since an erasure outlasts them."""
    lineages = (m.lineage for m in manifests if isinstance(m, ReleaseManifest) and m.lineage)
    return list(dict.fromkeys(r for own in lineages for r in own.restored().renames))


def without_erased_paths(manifest: Run, erasures: Iterable[Erasure]) -> Run:
    """An input's file or folder may be named after its rows, as `c17.csv` is."""
    paths = [file.path for files in manifest.inputs.values() for file in files]
    names = sorted({name for path in paths for name in _names_in(path)})
    cells, named = pa.chunked_array([names], pa.large_string()), set[str]()
    for marks in (marks for own in erasures for marks in (*own.marks, own.ids) if marks):
        known, found = {*marks.digests}, zip(*marks.digests_of(cells), strict=True)
        named.update(names[at] for at, digest in found if digest in known)
    if not (hidden := sorted((p for p in paths if named & _names_in(p)), key=len, reverse=True)):
        return manifest
    gone, pattern = {*hidden}, re.compile("|".join(map(re.escape, hidden)))
    inputs = {
        name: tuple(replace(f, path=ERASED) if f.path in gone else f for f in files)
        for name, files in manifest.inputs.items()
    }
    return replace(
        manifest, inputs=inputs, notes=(*(pattern.sub(ERASED, n) for n in manifest.notes),)
    )


def _names_in(path: str) -> set[str]:
    """The file's own, with and without its suffixes, and its folder's."""
    file = PurePosixPath(path)
    stems = accumulate(file.name.split("."), "{}.{}".format)
    return {*stems, file.parent.name} - {""}


def record_name(number: int) -> str:
    return f"{ERASURES}/{number}/{_RECORD}"


def erasure_numbers(versions: Versions) -> list[int]:
    places = (name.partition("/") for name in versions.files(ERASURES))
    return sorted(int(n) for n, _, file in places if n.isdecimal() and file == _RECORD)


def read_erasure(versions: Versions, number: int) -> Recorded:
    name = record_name(number)
    if (data := versions.read(name)) is None:
        raise _damaged(versions, number, "the file is missing")
    try:
        document = json.loads(data)
        is_newer = document["format_version"] > _FORMAT
        erasure = None if is_newer else adapter(Erasure).validate_python(document)
    except (ValueError, LookupError, TypeError):
        raise _damaged(versions, number, "it is not the record of an erasure") from None
    if not erasure:
        raise newer_format(versions.place(name), document["format_version"], _FORMAT)
    if not is_intact(document) or erasure.number != number:
        raise _damaged(versions, number, "it was changed after it was written")
    return Recorded(erasure, hashlib.sha256(data).hexdigest())


def read_erasures(versions: Versions, manifests: Sequence[RunManifest] = ()) -> list[Recorded]:
    """Every record, oldest first. Raises unless they are those that the manifests name."""
    named = [entry for manifest in manifests for entry in manifest.erasures]
    last = max([*erasure_numbers(versions), *(entry.number for entry in named)], default=0)
    records = [read_erasure(versions, number) for number in range(1, last + 1)]
    for entry in named:
        if records[entry.number - 1].sha256 != entry.sha256:
            raise _damaged(versions, entry.number, "its SHA-256 differs from the manifest's")
    return records


def erasure_problems(versions: Versions, manifest: RunManifest) -> Iterator[str]:
    """Where the store's records and a version's manifest disagree."""
    try:
        records = read_erasures(versions, [manifest])
    except DamagedReleaseError as error:
        yield str(error).removeprefix(f"{versions.place()}: is damaged: ")
        return
    for number in range(len(manifest.erasures) + 1, len(records) + 1):
        yield unfinished(number, manifest)


def unfinished(number: int, manifest: RunManifest) -> str:
    return (
        f"{record_name(number)}: this erasure has not been carried out in v{manifest.version}; "
        "`splitgate erase` finishes it"
    )


def _damaged(versions: Versions, number: int, problem: str) -> DamagedReleaseError:
    return DamagedReleaseError(f"{versions.place()}: is damaged: {record_name(number)}: {problem}")
