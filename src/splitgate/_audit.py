"""`audit`: a read-only overlap check of one test set against one training set."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from splitgate._policy import DEFAULT_STEPS, Blank, Policy
from splitgate._records import as_json
from splitgate.keys._comparison import index_inputs, settle_comparison
from splitgate.leaks._finding import Check
from splitgate.leaks._overlap import distinct_keys, find_overlap
from splitgate.tables._columns import as_names, choose_columns
from splitgate.tables._input import InputFile, ReadOptions
from splitgate.tables._read import Source, read_inputs


@dataclass(frozen=True)
class Match:
    """A matched test row and the first train row that it matches."""

    test: int
    train: int
    kind: str
    column: str | None
    labels_agree: bool | None
    test_id: str | None
    train_id: str | None


@dataclass(frozen=True)
class AuditResult:
    verdict: Literal["clean", "overlap"]
    train_rows: int
    test_rows: int
    matched_test_rows: int
    matched_distinct: int
    blank_rows: int
    label_conflicts: int
    matches: tuple[Match, ...]
    checks: tuple[Check, ...]
    policy: dict[str, Any]
    files: tuple[InputFile, ...]
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return as_json(self)


def audit(
    train: Source,
    test: Source,
    *,
    key: str | Sequence[str] | None = None,
    id: str | None = None,
    label: str | None = None,
    group: str | Sequence[str] | None = None,
    normalize: str | Sequence[str] = DEFAULT_STEPS,
    blank: Blank = "warn",
    encoding: str | None = None,
    delimiter: str | None = None,
    header: bool = True,
) -> AuditResult:
    """Find the test rows that share a normalized key, or a group value, with a train row.

    Overlap is a verdict, not an exception. Raises InputError if there is nothing to check.
    """
    policy = Policy(as_names(normalize), blank)
    options = ReadOptions(encoding, delimiter, header)
    inputs = read_inputs({"train": train, "test": test}, options)
    columns, inferred = choose_columns(inputs, "audit", key=key, id=id, label=label, group=group)
    comparison, assumed = settle_comparison(inputs, columns, policy)
    splits, blanks = index_inputs(inputs, comparison)
    overlap = find_overlap(splits, comparison)
    found = overlap.matches()
    matches = tuple(
        Match(m.row, m.earlier_row, m.kind, m.column, m.labels_agree, m.id, m.earlier_id)
        for m in found
    )
    return AuditResult(
        verdict="overlap" if overlap.rows else "clean",
        train_rows=len(splits[0]),
        test_rows=len(splits[1]),
        matched_test_rows=overlap.rows,
        matched_distinct=distinct_keys(splits[1], overlap.matched("test")),
        blank_rows=sum(rows.blank_rows for rows in splits),
        label_conflicts=sum(match.conflicts for match in found),
        matches=matches,
        checks=overlap.checks,
        policy={
            "key": list(columns.key),
            "normalize": list(policy.normalize),
            "blank": policy.blank,
            "group": {"action": policy.group.action, "columns": list(columns.group)},
        },
        files=tuple(file for side in inputs for file in side.files),
        notes=(*inferred, *assumed, *blanks, *overlap.notes()),
    )
