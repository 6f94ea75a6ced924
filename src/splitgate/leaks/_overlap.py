"""Check every pair of splits, and sum up the findings without a case for each kind."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pyarrow.compute as pc

from splitgate.keys._comparison import Comparison
from splitgate.keys._digests import digest_rows
from splitgate.keys._normalize import normalizer
from splitgate.keys._rows import KEY, Indices, Rows
from splitgate.leaks import _equal
from splitgate.leaks._controls import run_controls
from splitgate.leaks._finding import Check, Finding


@dataclass(frozen=True)
class RowMatch:
    """A row of a later split and the first earlier row that it matches, by input row number."""

    split: str
    row: int
    id: str | None
    earlier_split: str
    earlier_row: int
    earlier_id: str | None
    kind: str
    column: str | None
    labels_agree: bool | None

    @property
    def conflicts(self) -> bool:
        """The same example under two labels. Rows that only share a group may well differ."""
        return self.labels_agree is False and self.column is None


@dataclass(frozen=True)
class Overlap:
    comparison: Comparison
    findings: tuple[Finding, ...]
    controls: int

    @property
    def checks(self) -> tuple[Check, ...]:
        return tuple(finding.check for finding in self.findings)

    @property
    def blocking(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.action == "block"]

    @property
    def rows(self) -> int:
        """Rows, once each, with a blocking match in an earlier split."""
        return sum(len(self.matched(name)) for name in {f.later.name for f in self.findings})

    def matched(self, split: str) -> Indices:
        found = [finding.matched for finding in self.blocking if finding.later.name == split]
        return np.unique(np.concatenate([np.empty(0, np.int64), *found]))

    def matches(self) -> list[RowMatch]:
        """One entry for each row counted in `rows`, with its strongest kind."""
        best: dict[tuple[str, int], RowMatch] = {}
        for finding in sorted(self.blocking, key=lambda finding: finding.kind != "normalized"):
            for index, match in zip(finding.matched, self._explain(finding), strict=True):
                known = best.setdefault((finding.later.name, index), match)
                same_check = (known.kind, known.earlier_split) == (match.kind, match.earlier_split)
                if same_check and match.earlier_row < known.earlier_row:
                    best[finding.later.name, index] = match
        return [best[place] for place in sorted(best)]

    def notes(self) -> list[str]:
        """Point out matches that do not block, and group values that only just differ."""
        notes = [
            f"{check.rows} {check.pair[1]} row(s) share a '{check.column}' with {check.pair[0]}; "
            "the policy reports this and does not block"
            for check in self.checks
            if check.rows and check.action == "report"
        ]
        loosely = normalizer(("nfkc", "casefold", "whitespace"))
        rules = {rule.name: rule for rule in self.comparison.groups if rule.kind == "text"}
        for finding in self.findings:
            if finding.column not in rules:
                continue
            earlier, later = (
                digest_rows(rows.cells, [rules[finding.column]], loosely)
                for rows in (finding.earlier, finding.later)
            )
            alike = pc.is_in(later, value_set=earlier, skip_nulls=True)
            if extra := int(np.asarray(alike).sum()) - len(finding.matched):
                notes.append(
                    f"{extra} {finding.later.name} row(s) have a '{finding.column}' that differs "
                    f"from one in {finding.earlier.name} only in case or spacing; group values "
                    "compare exactly, so these are not counted as matches"
                )
        return notes

    def _explain(self, finding: Finding) -> list[RowMatch]:
        later = finding.later.pick(finding.matched)
        earlier = finding.earlier.pick(finding.partners)
        kinds = [finding.kind] * len(later)
        if finding.kind == "normalized":
            raw = [digest_rows(rows.cells, self.comparison.key, str) for rows in (later, earlier)]
            same = pc.equal(*raw).to_pylist()
            kinds = ["identical" if equal else "normalized" for equal in same]
        agree = pc.equal(later.facts["label"], earlier.facts["label"]).to_pylist()
        places = [
            rows.facts[fact].to_pylist()
            for rows in (later, earlier)
            for fact in ("source", "row", "id")
        ]
        return [
            RowMatch(*values)
            for values in zip(*places, kinds, [finding.column] * len(later), agree, strict=True)
        ]


def find_overlap(splits: Sequence[Rows], comparison: Comparison) -> Overlap:
    """Check each split against every earlier one, after proving that the checks work."""
    for rows in splits:
        rows.require_keys()
    controls = run_controls(splits[0], comparison, _equal.check_pair)
    findings = [
        finding
        for earlier, later in combinations(splits, 2)
        for finding in _equal.check_pair(earlier, later, comparison)
    ]
    return Overlap(comparison, tuple(findings), controls)


def distinct_keys(rows: Rows, indices: Indices) -> int:
    return int(pc.count_distinct(rows.facts[KEY].take(indices)).as_py())
