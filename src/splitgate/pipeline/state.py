"""Run: the small frozen record that stages hand on. Rows stay in the engine's scratch."""

from __future__ import annotations

import pickle
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from splitgate.checks.contamination import Search
from splitgate.checks.ledger import Ledgers
from splitgate.checks.overlap import RowMatch
from splitgate.checks.protocol import Check, Outside
from splitgate.inputs.columns import Task
from splitgate.inputs.input import InputFile
from splitgate.inputs.schema import ColumnTypes
from splitgate.keys.comparison import Comparison
from splitgate.keys.labels import Labels
from splitgate.keys.rows import SPLITS, Rows
from splitgate.keys.waivers import Waiver, unused
from splitgate.releases.counts import Counts, Stages, with_counts
from splitgate.releases.lineage import Lineage
from splitgate.releases.manifest import PreviousRelease, RunManifest, StoredErasure, StoredModel
from splitgate.releases.overlay import Overlay
from splitgate.releases.store import FolderStore, Versions, open_versions
from splitgate.releases.traces import ERASED
from splitgate.report.release import ReportDetails
from splitgate.scoring.metrics import DEFAULT_METRICS
from splitgate.scoring.scores import CandidateScore, Impact
from splitgate.spec import Spec
from splitgate.splitting.rolling import Window

if TYPE_CHECKING:
    from splitgate.scoring.fitting import Trial


def save_whole(path: Path, value: object) -> None:
    """A stage may be killed and tried again, so it must never leave half a file."""
    (unfinished := path.with_suffix(".unfinished")).write_bytes(pickle.dumps(value))
    unfinished.replace(path)


@dataclass(frozen=True)
class Results:
    """What the stages have found so far. Each becomes the manifest's field of the same name."""

    labels: Labels = field(default_factory=Labels)
    overlap: int | None = None
    waived: int = 0
    checks: Sequence[Check] = ()
    matches: Sequence[RowMatch] = ()
    reported: Sequence[RowMatch] = ()
    impact: Impact | None = None
    scores_comparable: bool | None = None
    metric: str | None = None
    candidates: Sequence[CandidateScore] = ()
    chosen: str | None = None
    lead: str | None = None
    test_score: CandidateScore | None = None
    sampled: dict[str, dict[str, int]] = field(default_factory=dict)
    model: StoredModel | None = None
    windows: dict[str, Window] | None = None


@dataclass(frozen=True)
class Run:
    spec: Spec
    base: Path  # the spec's folder, which its paths are relative to
    workdir: Path
    inputs: dict[str, tuple[InputFile, ...]]
    fingerprint: str
    comparison: Comparison
    task: Task
    types: ColumnTypes
    splits: dict[str, Path] = field(default_factory=dict)
    pool_rows: int | None = None  # what a fractional size refers to, once a pool was split
    counts: Stages = field(default_factory=Stages)
    results: Results = field(default_factory=Results)
    notes: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()  # any of these blocks the release
    previous: PreviousRelease | None = None  # the release that this run has checked itself against
    lineage: Lineage = field(default_factory=Lineage)
    ledgers: Path | None = None  # None if the run starts a lineage
    search: Path | None = None  # for the items of the spec's benchmarks, if it has any
    release: int | None = None  # the version that holds these inputs, once there is one
    is_recalled: bool = False  # found unchanged from hashes alone, so it has no rows
    show_text: bool = False
    accept_shrinkage: bool = False
    dry_run: bool = False
    used_waivers: frozenset[str] = frozenset()  # by name
    erasures: tuple[StoredErasure, ...] = ()  # whose rows were left out of the inputs

    @property
    def versions(self) -> Versions:
        store = open_versions(self.spec.store, self.spec.name, self.base)
        return Overlay(store, FolderStore(self.workdir / "store")) if self.dry_run else store

    @property
    def metric(self) -> str:
        return self.spec.metric.called or DEFAULT_METRICS[self.task]

    def trial(self, splits: Sequence[Rows]) -> Trial:
        from splitgate.scoring.fitting import Trial  # an unchanged run loads no scikit-learn

        metric = self.spec.metric.built_in or DEFAULT_METRICS[self.task]
        trial = Trial.of(self.spec.columns, self.types, metric, splits, self.spec.split.seed)
        return replace(trial, paths=self.comparison.paths, show_text=self.show_text)

    def rows_in(self, *names: str) -> int:
        """Rows read from the named inputs, or from all the data."""
        wanted = names or self.spec.data.locations
        return sum(file.rows or 0 for name in wanted for file in self.inputs.get(name, ()))

    def load(self, name: str) -> Rows:
        rows: Rows = pickle.loads(self.splits[name].read_bytes())
        return rows

    def load_all(self, names: Iterable[str] = ("pool", *SPLITS)) -> list[Rows]:
        """Load those of the named splits that exist, in that order."""
        return [self.load(name) for name in names if name in self.splits]

    def keep(self, *splits: Rows, instead_of: Iterable[str] = ()) -> Run:
        """Save where the splits' rows are, under new paths: an earlier Run keeps its own."""
        gone = set(instead_of)
        paths = {name: path for name, path in self.splits.items() if name not in gone}
        for rows in splits:
            paths[rows.name] = self.workdir / f"{rows.name}-{uuid.uuid4().hex}"
            paths[rows.name].write_bytes(pickle.dumps(rows))
        return replace(self, splits=paths)

    def load_ledgers(self) -> Ledgers:
        return pickle.loads(self.ledgers.read_bytes()) if self.ledgers else {}

    @property
    def rows_age(self) -> bool:
        return self.spec.split.rolling is not None

    @property
    def outside(self) -> Outside:
        return Outside(
            self.load_ledgers(),
            continues_lineage=bool(self.lineage.first_version),
            holdout_to_come="holdout" not in self.splits,
            benchmarks=tuple(self.spec.benchmarks),
            search=self.load_search(),
            waiting=self.load_all(["pool"]) if "train" in self.splits else (),
            rows_age=self.rows_age,
        )

    def load_search(self) -> Search | None:
        return pickle.loads(self.search.read_bytes()) if self.search else None

    def keep_search(self, search: Search) -> Run:
        (path := self.workdir / "search").write_bytes(pickle.dumps(search))
        return replace(self, search=path)

    def keep_ledgers(self, ledgers: Ledgers) -> Run:
        (path := self.workdir / "ledgers").write_bytes(pickle.dumps(ledgers))
        return replace(self, ledgers=path)

    @property
    def details(self) -> ReportDetails:
        path = self.workdir / "details"
        return pickle.loads(path.read_bytes()) if path.exists() else ReportDetails()

    def keep_details(self, **fields: Any) -> None:
        """Set these fields of the report's details, which are too large to hand on."""
        save_whole(self.workdir / "details", replace(self.details, **fields))

    def counted(self, stage: str, counts: Counts, notes: Sequence[str] = (), **results: Any) -> Run:
        """Add to a stage's counts and to the notes, and set the named fields of `Results`."""
        return replace(
            self,
            counts=with_counts(self.counts, stage, counts),
            results=replace(self.results, **results),
            notes=tuple(dict.fromkeys((*self.notes, *notes))),
        )

    def having_used(self, waivers: Iterable[str]) -> Run:
        return replace(self, used_waivers=self.used_waivers.union(waivers))

    @property
    def recorded_waivers(self) -> tuple[Waiver, ...]:
        """Those that were used. After an erasure, a pair's row that was not met goes unnamed."""
        recorded = {}
        for waiver in self.comparison.waivers:
            used = [name for name in waiver.names if name in self.used_waivers]
            if used and (waiver.name in used or not self.erasures):
                recorded[waiver.name] = waiver
            else:
                recorded |= {name: replace(waiver, match=name, reason=ERASED) for name in used}
        return tuple(recorded.values())

    def unused_waivers(self, manifest: RunManifest) -> tuple[Waiver, ...]:
        """The store does not name them, since one may be the digest of an erased row's text."""
        used = (waiver.name for waiver in manifest.comparison.waivers)
        return unused(self.comparison.waivers, used) if manifest.overlap is not None else ()

    def blocked_by(self, problems: Iterable[str]) -> Run:
        return replace(self, problems=(*self.problems, *problems))
