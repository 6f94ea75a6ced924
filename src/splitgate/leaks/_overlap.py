"""Check every pair of splits, and sum up the findings without a case for each kind."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitgate._policy import Action
from splitgate.keys._comparison import Comparison
from splitgate.keys._rows import KEY, Indices, Mask, Rows
from splitgate.leaks._checkers import checkers
from splitgate.leaks._controls import run_controls
from splitgate.leaks._finding import Check, Checker, Finding


@dataclass(frozen=True, kw_only=True)
class Reason:
    """Why two rows match."""

    kind: str
    action: Action
    column: str | None
    labels_agree: bool | None
    similarity: float | None
    steps: tuple[str, ...] = ()  # of normalization, that an equal key needed
    differs_in: tuple[str, ...] = ()  # `number`, `negation`

    @property
    def conflicts(self) -> bool:
        """The same example under two labels. Rows that are only related may well differ."""
        return self.labels_agree is False and self.kind in ("identical", "normalized")


@dataclass(frozen=True)
class RowMatch(Reason):
    """A row of a later split and the first earlier row that it matches, by input row number."""

    split: str
    row: int
    id: str | None
    earlier_split: str
    earlier_row: int
    earlier_id: str | None


@dataclass(frozen=True)
class Overlap:
    findings: tuple[Finding, ...]  # strongest kind first
    controls: int

    @property
    def checks(self) -> tuple[Check, ...]:
        return tuple(finding.check for finding in self.findings)

    @property
    def blocking(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.checker.action == "block"]

    @property
    def rows(self) -> int:
        """Rows, once each, with a blocking match in an earlier split."""
        splits = {finding.later.name: finding.later for finding in self.findings}
        return sum(int(self.matched(rows).sum()) for rows in splits.values())

    def matched(self, rows: Rows) -> Mask:
        matched = np.zeros(len(rows), bool)
        for finding in self.blocking:
            if finding.later.name == rows.name:
                matched[finding.found.matched] = True
        return matched

    def matches(self) -> tuple[list[RowMatch], list[RowMatch]]:
        """Each row counted in `rows`, then each other row that a check reports, once."""
        taken = {
            finding.later.name: np.zeros(len(finding.later), bool) for finding in self.findings
        }
        listed: dict[Action, list[RowMatch]] = {"block": [], "report": []}
        for action, matches in listed.items():
            for finding in self.findings:
                if finding.checker.action == action:
                    seen, matched = taken[finding.later.name], finding.found.matched
                    matches += _explain(finding, np.flatnonzero(~seen[matched]))
                    seen[matched] = True
            matches.sort(key=lambda match: (match.split, match.row))
        return listed["block"], listed["report"]

    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for f in self.findings for note in f.checker.notes(f)))


def _explain(finding: Finding, which: Indices) -> list[RowMatch]:
    if not len(which):
        return []
    checker, found = finding.checker, finding.found
    later = finding.later.pick(found.matched[which])
    earlier = finding.earlier.pick(found.partners[which])
    if any(rule.name == checker.comparison.id for rule in checker.comparison.groups):
        # Group values are private, even where they serve as ids.
        later, earlier = (rows.with_fact("id", pa.nulls(len(rows))) for rows in (later, earlier))
    sides = (rows.facts.select(["source", "row", "id"]).to_pydict() for rows in (later, earlier))
    places = zip(*(column for side in sides for column in side.values()), strict=True)
    agree = pc.equal(later.facts["label"], earlier.facts["label"]).to_pylist()
    scores = [None] * len(which) if found.similarity is None else found.similarity[which].tolist()
    common: dict[str, Any] = {
        "kind": checker.kind,
        "action": checker.action,
        "column": checker.column,
    }
    return [
        RowMatch(*place, labels_agree=agrees, similarity=score, **(common | more))
        for place, agrees, score, more in zip(
            places, agree, scores, checker.explain(earlier, later), strict=True
        )
    ]


def blocks(checker: Checker) -> bool:
    return checker.action == "block"


def find_overlap(
    splits: Sequence[Rows], comparison: Comparison, only: Callable[[Checker], bool] | None = None
) -> Overlap:
    """Check each split against every earlier one, after proving that the checks work."""
    for rows in splits:
        rows.require_keys()
    wanted = list(filter(only, checkers(comparison)))
    controls = run_controls(wanted, splits[0])
    findings = (
        Finding(checker, earlier, later, checker.compare(earlier, later))
        for checker in wanted
        for earlier, later in combinations(splits, 2)
    )
    return Overlap(tuple(findings), controls)


def distinct_keys(rows: Rows, which: Mask) -> int:
    return int(pc.count_distinct(rows.facts[KEY].filter(which)).as_py())
