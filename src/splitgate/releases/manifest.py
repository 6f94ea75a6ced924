"""The manifest: the record of a release, a split or a blocked run.

These classes are the current format. A file is read in three steps: its checksum is compared on
the JSON as it was written, the JSON is upgraded one format at a time, and the result is validated.
"""

from __future__ import annotations

import datetime as dt
import hashlib
import json
import platform
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from splitgate.adapters import AS_WRITTEN, adapter
from splitgate.checks.contamination import BENCHMARK
from splitgate.checks.overlap import RowMatch
from splitgate.checks.protocol import Check
from splitgate.errors import BlockedError, newer_format
from splitgate.inputs.columns import Task
from splitgate.inputs.input import DateOrder, InputFile
from splitgate.keys.encoding import KEY_ENCODING
from splitgate.releases.counts import GroupCounts, Stages
from splitgate.releases.stored_rules import StoredComparison, StoredLabels, StoredLineage
from splitgate.releases.stored_spec import StoredSpec
from splitgate.results import UNLESS_DEFAULT, as_json
from splitgate.scoring.scores import CandidateScore, Impact
from splitgate.splitting.rolling import Window

FORMAT_VERSION = 3
PREDICTIONS = "predictions of "  # and a candidate's name, among the inputs
CANONICAL = "canonical"  # the folder of what a key function made of each split
MANIFEST = "manifest.json"
CHANGED = f"{MANIFEST}: it was changed after it was written"
MALFORMED = f"{MANIFEST}: a field is missing or has the wrong form"

_LIBRARIES = (
    "splitgate",
    "pyarrow",
    "numpy",
    "ftfy",
    "scipy",
    "pandas",
    "scikit-learn",
    "skops",
    "prefect",
    "great-expectations",
)

Document = dict[str, Any]  # plain JSON


class DamagedManifestError(Exception):
    pass


class DamagedReleaseError(BlockedError):
    pass


@dataclass(frozen=True)
class StoredInput:
    path: str
    sha256: str
    rows: int | None
    read_as: Document  # each file format has its own keys

    @classmethod
    def of(cls, files: Iterable[InputFile]) -> tuple[Self, ...]:
        return tuple(cls(file.path, file.sha256, file.rows, file.read_as) for file in files)


@dataclass(frozen=True)
class StoredFile:
    path: str  # relative to the manifest
    sha256: str
    rows: int | None  # None if it is not a table


@dataclass(frozen=True, kw_only=True)
class StoredSplit:
    """A field that is None is left out of the file."""

    rows: int
    classes: dict[str, int] | None = None
    reasons: dict[str, int] | None = None  # why rows are in quarantine
    added_columns: tuple[str, ...] | None = None
    files: tuple[StoredFile, ...]


@dataclass(frozen=True)
class StoredModel:
    path: str
    method: str
    features: tuple[str, ...]
    trusted: tuple[str, ...]
    # What the columns of its predictions stand for, if it predicts tags.
    tags: tuple[str, ...] = field(default=(), metadata={UNLESS_DEFAULT: True})


@dataclass(frozen=True)
class PreviousRelease:
    """The link from a release to the one before it."""

    version: int
    manifest_sha256: str | None


@dataclass(frozen=True)
class StoredErasure:
    """An erasure that was carried out in this folder, or on the inputs that it was made from."""

    number: int
    sha256: str  # of its record
    rows: dict[str, int]  # by the split that lost them, or the input that they were left out of
    manifest_sha256: str | None = None  # before it; None if the folder was written afterwards


@dataclass(frozen=True, kw_only=True)
class SplitManifest:
    """The manifest of a folder that `split` wrote."""

    kind: ClassVar[str] = "split"

    created: str
    split: dict[str, int | float]  # the sizes that were asked for, and the seed
    task: Task
    comparison: StoredComparison
    labels: StoredLabels | None  # None before format 3
    inputs: dict[str, tuple[StoredInput, ...]]
    rows_in: int
    splits: dict[str, StoredSplit]
    files: tuple[StoredFile, ...] = ()
    groups: Annotated[GroupCounts, AS_WRITTEN]
    notes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class RunManifest:
    """What a release and a blocked run both record.

    A result that no stage reached is None, never a zero that would read as a pass.
    """

    created: str
    name: str
    version: int | None
    previous: PreviousRelease | None
    fingerprint: str
    spec: Annotated[StoredSpec, AS_WRITTEN]
    task: Task
    comparison: StoredComparison
    inputs: dict[str, tuple[StoredInput, ...]]
    rows_in: int
    splits: dict[str, StoredSplit]
    files: tuple[StoredFile, ...]
    overlap: int | None
    waived: int = field(default=0, metadata={UNLESS_DEFAULT: True})
    metric: str | None
    chosen: str | None
    lead: str | None
    test_score: CandidateScore | None
    scores_comparable: bool | None
    impact: Impact | None
    checks: tuple[Check, ...]
    matches: tuple[RowMatch, ...]
    reported: tuple[RowMatch, ...]
    candidates: tuple[CandidateScore, ...]
    sampled: dict[str, dict[str, int]]
    model: StoredModel | None
    labels: StoredLabels | None  # None before format 3
    windows: dict[str, Window] | None = field(default=None, metadata={UNLESS_DEFAULT: True})
    stages: Annotated[Stages, AS_WRITTEN]
    notes: tuple[str, ...]
    erasures: tuple[StoredErasure, ...] = field(default=(), metadata={UNLESS_DEFAULT: True})

    @property
    def erased_rows(self) -> int:
        """Of those that came in."""
        return sum(sum(entry.rows.values()) for entry in self.erasures)

    @property
    def lost_rows(self) -> dict[str, int]:
        """Those that were erased from each split after it was published."""
        lost = (Counter(entry.rows) for entry in self.erasures if entry.manifest_sha256)
        return dict(sum(lost, Counter[str]()))

    @property
    def about(self) -> dict[str, str | None]:
        return dict(self.spec.get("about", {}))

    @property
    def date_order(self) -> DateOrder | None:
        return self.spec["data"].get("date_order")

    @property
    def has_sample(self) -> bool:
        return bool(self.spec["submission"]["sample"])

    @property
    def benchmarks(self) -> dict[str, tuple[StoredInput, ...]]:
        """The files of each, by its name."""
        return {name: self.inputs[BENCHMARK + name] for name in self.spec.get("benchmarks", ())}

    @property
    def metric_function(self) -> tuple[str, ...]:
        """The user's function that chose, and the hashes of its code. Empty if there is none."""
        function = self.spec.get("metric", {}).get("function")
        return (function, *(f.sha256 for f in self.inputs.get("metric", ()))) if function else ()

    @property
    def has_test(self) -> bool:
        """Whether the spec calls for one, as every spec without benchmarks does."""
        return self.was_given("test") or self.was_given("pool") or bool(self.spec["split"]["test"])

    def was_given(self, name: str) -> bool:
        """Whether the spec named this input, such as `pool` or `holdout`."""
        return bool(self.spec["data"].get(name))


@dataclass(frozen=True, kw_only=True)
class ReleaseManifest(RunManifest):
    kind: ClassVar[str] = "release"

    version: int
    lineage: StoredLineage | None  # None in format 1
    checksum: str | None = None  # None until it is written


@dataclass(frozen=True, kw_only=True)
class BlockedManifest(RunManifest):
    kind: ClassVar[str] = "blocked"

    problems: tuple[str, ...]


Manifest = SplitManifest | ReleaseManifest | BlockedManifest

_KINDS: dict[str, type[Manifest]] = {
    model.kind: model for model in (SplitManifest, ReleaseManifest, BlockedManifest)
}


def _from_format_1(document: Document) -> Document:
    """Upgrade format 1, which had no history, scored every row and saved no model."""
    return {"lineage": None, "sampled": {}, "model": None} | document


def _from_format_2(document: Document) -> Document:
    """Upgrade format 2, which did not record how labels were read, and whose matches had no id."""
    matches = {
        name: [match | {"row_id": match["id"], "id": None} for match in document[name]]
        for name in ("matches", "reported")
        if name in document
    }
    return {"labels": None} | document | matches


_UPGRADES: dict[int, Callable[[Document], Document]] = {1: _from_format_1, 2: _from_format_2}


def checksum(document: Document) -> str:
    content = {name: value for name, value in document.items() if name != "checksum"}
    return hashlib.sha256(json.dumps(content, sort_keys=True, allow_nan=False).encode()).hexdigest()


def now() -> str:
    return dt.datetime.now(dt.UTC).isoformat(timespec="microseconds")


def write_manifest(folder: Path, manifest: Manifest, replaces: Document | None = None) -> None:
    """One that `replaces` another still names the libraries that made the release."""
    fields = as_json(manifest)
    fields.pop("checksum", None)
    fields["splits"] = {
        name: {key: value for key, value in split.items() if value is not None}
        for name, split in fields["splits"].items()
    }
    document: Document = {
        "format_version": FORMAT_VERSION,
        "kind": manifest.kind,
        **{name: fields[name] for name in ("created", "problems") if name in fields},  # read first
        **fields,
        "key_encoding": KEY_ENCODING,
        "versions": {
            "python": platform.python_version(),
            "unicode": unicodedata.unidata_version,
            **{name: version(name) for name in _LIBRARIES},
        },
    }
    if replaces:
        document["versions"] = replaces["versions"]
    document["checksum"] = checksum(document)
    text = json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False)
    (folder / MANIFEST).write_text(text + "\n", encoding="utf-8")


def read_manifest(folder: Path) -> Manifest:
    """Read a folder's manifest. Raises DamagedManifestError unless it is as it was written."""
    return _intact(read_document(folder))


def parse_manifest(data: bytes | None, shown: object) -> Manifest:
    """Parse a manifest's bytes, as `read_manifest` does. `shown` names the file."""
    return _intact(_decoded(data, shown))


def read_document(folder: Path) -> Document:
    """The JSON as it is, for a caller that goes on to describe the damage."""
    path = folder / MANIFEST
    return _decoded(path.read_bytes() if path.is_file() else None, path)


def is_intact(document: Document) -> bool:
    try:
        return bool(document.get("checksum") == checksum(document))
    except ValueError:  # a NaN, which splitgate never writes
        return False


def upgraded(document: Document) -> Manifest:
    """The manifest in the current format, whatever its checksum."""
    try:
        for number in range(document["format_version"], FORMAT_VERSION):
            document = _UPGRADES[number](document)
        return adapter(_KINDS[document["kind"]]).validate_python(document)
    except (ValueError, LookupError, TypeError):
        raise DamagedManifestError(MALFORMED) from None


def _intact(document: Document) -> Manifest:
    if not is_intact(document):
        raise DamagedManifestError(CHANGED)
    return upgraded(document)


def _decoded(data: bytes | None, shown: object) -> Document:
    if data is None:
        raise DamagedManifestError(f"{MANIFEST}: the file is missing")
    try:
        document: Document = json.loads(data)
        newer = document["format_version"] > FORMAT_VERSION
    except (ValueError, LookupError, TypeError):
        raise DamagedManifestError(f"{MANIFEST}: the file is not a whole manifest") from None
    if newer:
        raise newer_format(shown, document["format_version"], FORMAT_VERSION)
    return document
