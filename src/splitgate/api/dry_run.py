"""`release --dry-run`: a whole release into the scratch, and how it differs from the latest."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from splitgate.api.releases import DiffResult, compare_releases
from splitgate.engine.settings import EngineSettings
from splitgate.pipeline.expectations import Expectations
from splitgate.pipeline.result import ReleaseResult
from splitgate.pipeline.runner import run_dry
from splitgate.pipeline.state import Run
from splitgate.releases.diff import NoSharedKeyError
from splitgate.releases.manifest import DamagedReleaseError


@dataclass(frozen=True, kw_only=True)
class DryRunResult(ReleaseResult):
    """The `ReleaseResult` that a release would have. Nothing was written at its paths.

    Attributes
    ----------
    changes
        What `diff` would say of the latest version and the new one. None if either is lacking.

    Examples
    --------
    >>> preview = splitgate.release("splitgate.yaml", dry_run=True)
    >>> preview.status, preview.changes.splits["train"].added
    ('published', 12)
    """

    dry_run: bool = True
    changes: DiffResult | None = None

    def _verdict(self) -> str:
        return f"dry run: would be {self.status}"


def preview(
    spec: Path, expectations: Expectations, settings: EngineSettings, **flags: bool
) -> DryRunResult:
    """`flags` are those of `run_dry`."""
    with run_dry(spec, expectations, settings, **flags) as (run, ended):
        result = DryRunResult(**vars(ended))
        if result.status == "blocked":  # whose evidence would have had a folder of its own
            return replace(result, path=run.versions.place())
        return _with_changes(result, run) if result.status == "published" else result


def _with_changes(result: DryRunResult, run: Run) -> DryRunResult:
    if not run.previous:
        return result
    versions = run.versions
    old, new = (f"v{number}" for number in (run.previous.version, result.version))
    try:
        return replace(result, changes=compare_releases((versions, old), (versions, new)))
    except (DamagedReleaseError, NoSharedKeyError) as error:
        note = f"the changes since {old} are unknown: {error}"
        return replace(result, notes=(*result.notes, note))
