"""What a release run returns: a view of the manifest that it wrote or found."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

from splitgate.checks.overlap import RowMatch
from splitgate.checks.protocol import Check
from splitgate.errors import BlockedError
from splitgate.keys.waivers import Waiver, unused_notes
from splitgate.pipeline.state import Run
from splitgate.releases.counts import Stages
from splitgate.releases.manifest import BlockedManifest
from splitgate.releases.parts import SplitFolder, split_folders
from splitgate.results import UNLESS_DEFAULT, Bar, Plot, Result, shares
from splitgate.scoring.scores import CandidateScore, Impact
from splitgate.splitting.rolling import Window

Status = Literal["published", "unchanged", "blocked"]


@dataclass(frozen=True)
class ReleaseResult(Result):
    """How a release run ended, as its manifest records it.

    Attributes
    ----------
    status
        `unchanged` means that the latest release already holds these inputs.
    version, problems
        A blocked run has no version, and `problems` say what blocked it.
    overlap, checks
        How many rows have a blocking match, and what each check found.
    waived, waivers, unused_waivers
        How many rows have only waived matches; the waivers that were used; and the others.
    matches, reported
        The first matches that block, and the first that are only reported.
    candidates, chosen, lead
        The scores on the holdout or the folds, the best candidate, and how far it leads.
    scores_comparable
        Whether test scores compare with those of the release before; None if unknown.
    stages
        What each stage counted.
    windows
        Under `split.rolling`, the first and the last time of the holdout and of test.
    """

    status: Status
    name: str
    version: int | None
    path: Path | str  # the release, or a blocked run's evidence; a URL is text
    splits: dict[str, SplitFolder]
    overlap: int | None  # None if the run was blocked before the check
    checks: tuple[Check, ...]
    matches: tuple[RowMatch, ...]  # the first few; the evidence lists them all
    reported: tuple[RowMatch, ...]
    impact: Impact | None
    metric: str | None
    candidates: tuple[CandidateScore, ...]
    chosen: str | None
    lead: str | None
    test_score: CandidateScore | None
    scores_comparable: bool | None
    stages: Stages
    notes: tuple[str, ...]
    problems: tuple[str, ...] = ()
    sampled: dict[str, dict[str, int]] = field(default_factory=dict)  # where scoring.max_rows bit
    windows: dict[str, Window] | None = field(default=None, metadata={UNLESS_DEFAULT: True})
    waived: int = 0
    waivers: tuple[Waiver, ...] = ()
    unused_waivers: tuple[Waiver, ...] = ()

    def _said(self) -> list[str]:
        failed = (f"{own.name} failed: {own.error}" for own in self.candidates if own.error)
        return [*super()._said(), *failed]

    def _overview(self) -> dict[str, Any]:
        score = self.test_score.score if self.test_score else None
        return super()._overview() | ({} if score is None else {"test_score": score})

    def _plot(self) -> Plot:
        scores = {own.name: own.score for own in self.candidates if isinstance(own.score, float)}
        return {
            "Rows": shares({name: own.rows for name, own in self.splits.items()}),
            "Rows with a blocking match": [
                Bar(f"{own.pair[1]} in {own.pair[0]}, {own.kind}", own.rows, own.compared[1])
                for own in self.checks
                if own.rows and own.action == "block"
            ],
            f"Candidates, by {self.metric}": [Bar(*own) for own in scores.items()],
        }


class BlockedReleaseError(BlockedError):
    """The data of a flow run's Blocked state, and what a flow that calls ours will catch."""

    def __init__(self, result: ReleaseResult) -> None:
        super().__init__(f"{'; '.join(result.problems)}. Evidence: {result.path}")
        self.result = result


def read_result(run: Run, folder: str, status: Status) -> ReleaseResult:
    manifest, place = run.versions.run_manifest(folder), partial(run.versions.place, folder)
    unused = run.unused_waivers(manifest)
    return ReleaseResult(
        status=status,
        name=manifest.name,
        version=manifest.version,
        path=place(),
        splits=split_folders(place, manifest),
        overlap=manifest.overlap,
        checks=manifest.checks,
        matches=manifest.matches,
        reported=manifest.reported,
        impact=manifest.impact,
        metric=manifest.metric,
        candidates=manifest.candidates,
        chosen=manifest.chosen,
        lead=manifest.lead,
        test_score=manifest.test_score,
        scores_comparable=manifest.scores_comparable,
        stages=manifest.stages,
        notes=(*manifest.notes, *unused_notes(unused)),
        problems=manifest.problems if isinstance(manifest, BlockedManifest) else (),
        sampled=manifest.sampled,
        windows=manifest.windows,
        waived=manifest.waived,
        waivers=manifest.comparison.waivers,
        unused_waivers=unused,
    )
