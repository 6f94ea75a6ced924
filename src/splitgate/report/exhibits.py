"""What a release's page shows beyond its manifest."""

from __future__ import annotations

from dataclasses import dataclass, field

from splitgate.checks.overlap import RowMatch
from splitgate.checks.protocol import Check
from splitgate.releases.changes import RowChanges
from splitgate.releases.manifest import ReleaseManifest
from splitgate.report.mistakes import Confusion, Residuals

MOST_MATCHES = 1000  # of each list

Place = tuple[str, int | None]  # an input, and a row number in it


@dataclass(frozen=True)
class Exhibits:
    blocking: tuple[RowMatch, ...] = ()
    reported: tuple[RowMatch, ...] = ()
    reported_rows: int = 0
    repaired: tuple[RowMatch, ...] = ()
    checks_before_repair: tuple[Check, ...] = ()
    cells: dict[Place, dict[str, str]] | None = None  # of matched rows, only with --show-text
    sources: dict[str, dict[str, int]] = field(default_factory=dict)  # of each split's rows
    classes: dict[str, dict[str, int]] = field(default_factory=dict)
    mistakes: tuple[str, Confusion | Residuals] | None = None  # with the split they were made on
    previous: ReleaseManifest | None = None
    row_changes: dict[str, RowChanges] = field(default_factory=dict)

    @property
    def matches(self) -> tuple[RowMatch, ...]:
        return self.blocking + self.repaired + self.reported
