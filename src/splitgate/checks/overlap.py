"""Check every pair of splits, and sum up the findings without a case for each kind."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from splitgate.checks.protocol import Check, Checker, Finding, Matches, Outside, run_controls
from splitgate.checks.registry import checkers, kind_named, outside_checkers
from splitgate.checks.waivers import unwaived_matches
from splitgate.engine.arrays import blocks, positions
from splitgate.engine.joins import first_equal, may_repeat
from splitgate.errors import InputError, suggest
from splitgate.keys.comparison import Comparison
from splitgate.keys.rows import Indices, Mask, Rows
from splitgate.keys.tokens import stream_texts, text_rules, words
from splitgate.keys.waivers import match_ids
from splitgate.policy import Action

_PLACE = ("source", "row", "id")
_EXPLAINED_ROWS = 50_000
_EXPLAINED_BYTES = 32 * 2**20
_FIRST_ROWS = 64
_NOTABLE_CHANCE = 0.01
_SENTENCE_TOKENS = 3
_SAMPLE = 1000

Cleared = tuple[str, str | None, str, str]  # a kind, its column, the earlier and the later split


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
    id: str | None = None  # of the match, for a waiver; None in what earlier formats stored

    @property
    def conflicts(self) -> bool:
        """The same example under two labels. Rows that are only related may well differ."""
        return self.labels_agree is False and kind_named(self.kind).same_example


@dataclass(frozen=True)
class RowMatch(Reason):
    """A row of a later split and the first earlier row that it matches, by input row number."""

    split: str
    row: int
    row_id: str | None
    earlier_split: str
    earlier_row: int | None  # None for a row of an earlier release
    earlier_id: str | None


@dataclass(frozen=True)
class Overlap:
    findings: tuple[Finding, ...]  # strongest kind first
    controls: int

    def __add__(self, other: Overlap) -> Overlap:
        return Overlap(self.findings + other.findings, self.controls + other.controls)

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

    @property
    def waived(self) -> int:
        """Rows, once each, whose blocking matches are all waived."""
        by_split: dict[str, Mask] = {}
        for finding in (f for f in self.blocking if f.found.excused is not None):
            none = np.zeros(len(finding.later), bool)
            by_split.setdefault(finding.later.name, none)[finding.found.excused] = True
        splits = {finding.later.name: finding.later for finding in self.blocking}
        return sum(int((own & ~self.matched(splits[n])).sum()) for n, own in by_split.items())

    @property
    def waivers(self) -> frozenset[str]:
        """The names of those that covered a match."""
        return frozenset(name for finding in self.findings for name in finding.found.waivers)

    def matched(self, rows: Rows) -> Mask:
        matched = np.zeros(len(rows), bool)
        for finding in self.blocking:
            if finding.later.name == rows.name:
                matched[finding.found.matched] = True
        return matched

    def _listed(self, action: Action) -> Iterator[tuple[Finding, Indices]]:
        """The matches of each finding whose rows no stronger or blocking check has matched."""
        taken = {f.later.name: np.zeros(len(f.later), bool) for f in self.findings}
        for finding in sorted(self.findings, key=lambda f: not is_blocking(f.checker)):
            seen, matched = taken[finding.later.name], finding.found.matched
            if finding.checker.action == action:
                yield finding, positions(~seen[matched])
            seen[matched] = True

    def matches(self, action: Action) -> Iterator[RowMatch]:
        """Each row counted in `rows`, or else each other row that a check reports, in order."""
        listed = [(finding, which) for finding, which in self._listed(action) if len(which)]
        for name in sorted({finding.later.name for finding, _ in listed}):
            streams = [_explain_all(f, which) for f, which in listed if f.later.name == name]
            for _, match in heapq.merge(*streams, key=lambda pair: pair[0]):
                yield match

    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for f in self.findings for note in f.checker.notes(f)))


def _explain_all(finding: Finding, which: Indices) -> Iterator[tuple[int, RowMatch]]:
    """Each match with its place in the later split. Only a few are in memory at a time."""
    size = max(rows.cells.size // len(rows) for rows in (finding.earlier, finding.later))
    step = max(1, min(_EXPLAINED_ROWS, _EXPLAINED_BYTES // (size + 1)))
    for start in range(0, len(which), step):
        some = which[start : start + step]
        yield from zip(finding.found.matched[some].tolist(), _explain(finding, some), strict=True)


def _explain(finding: Finding, which: Indices) -> list[RowMatch]:
    checker, found = finding.checker, finding.found
    later = finding.later.pick(found.matched[which])
    earlier = finding.earlier.pick(found.partners[which])
    sides = [rows.attributes.select(_PLACE).load().to_pydict() for rows in (later, earlier)]
    if any(rule.name == checker.comparison.id for rule in checker.comparison.groups):
        # Group values are private, even where they serve as ids.
        sides = [side | {"id": [None] * len(which)} for side in sides]
    places = zip(*(column for side in sides for column in side.values()), strict=True)
    agree = pc.equal(
        later.attributes["label"].load(), earlier.attributes["label"].load()
    ).to_pylist()
    scores = [None] * len(which) if found.similarity is None else found.similarity[which].tolist()
    ids = match_ids(checker.marks(earlier), checker.marks(later)).to_pylist()
    return [
        RowMatch(
            *place,
            kind=more.get("kind", checker.kind),
            action=checker.action,
            column=checker.column,
            labels_agree=agrees,
            similarity=score,
            steps=more.get("steps", ()),
            differs_in=more.get("differs_in", ()),
            id=name,
        )
        for place, agrees, score, name, more in zip(
            places, agree, scores, ids, checker.explain(earlier, later), strict=True
        )
    ]


def is_blocking(checker: Checker) -> bool:
    return checker.action == "block"


def find_overlap(
    splits: Sequence[Rows],
    comparison: Comparison,
    only: Callable[[Checker], bool] | None = None,
    *,
    inputs: bool = True,
    cleared: Collection[Cleared] = (),
) -> Overlap:
    """Check each split against every earlier one, after proving that the checks work.

    A blocking check must have something to compare in each of the `inputs`. A part that was
    carved out of one may well have nothing, such as only rows with no customer. What is
    `cleared` is not joined again.
    """
    for rows in splits:
        rows.require_keys()
    return run_checks(list(filter(only, checkers(comparison))), splits, cleared, inputs=inputs)


def find_outside_overlap(
    splits: Sequence[Rows], comparison: Comparison, outside: Outside
) -> Overlap:
    """Check each split against what is outside the splits, after proving that the checks work."""
    return run_checks(outside_checkers(comparison, outside), splits)


def run_checks(
    wanted: Sequence[Checker],
    splits: Sequence[Rows],
    cleared: Collection[Cleared] = (),
    *,
    inputs: bool = False,
) -> Overlap:
    """Run the controls of these checks, and then each check on each of its pairs."""
    controls = run_controls(wanted, splits[0])
    findings = []
    for checker in wanted:
        for pair in checker.pairs(splits):
            is_clear = (checker.kind, checker.column, pair[0].name, pair[1].name) in cleared
            found = (is_clear and _no_matches(checker, *pair)) or unwaived_matches(checker, *pair)
            if inputs and is_blocking(checker) and 0 in found.compared:
                raise _nothing_to_compare(checker, pair[found.compared.index(0)])
            finding = Finding(checker, *pair, found)
            findings.append(replace(finding, found=checker.without_waived(finding, splits)))
    return Overlap(tuple(findings), controls)


def cleared_by(checks: Iterable[Check]) -> set[Cleared]:
    """The checks that matched nothing, and so cannot match once rows have left the splits."""
    return {
        (check.kind, check.column, *check.pair)
        for check in checks
        if not (check.rows or check.waived)
    }


def _no_matches(checker: Checker, earlier: Rows, later: Rows) -> Matches | None:
    ours, theirs = map(checker.count_comparable, (earlier, later))
    if ours is None or theirs is None:
        return None
    none = np.empty(0, np.int32)
    return Matches(none, none, np.zeros(len(earlier), bool), (ours, theirs))


def require_comparable(rows: Rows, comparison: Comparison) -> None:
    """Refuse an input in which a blocking check has nothing to compare."""
    first = rows.pick(np.arange(len(rows)) < _FIRST_ROWS)
    one = rows.pick(np.arange(len(rows)) < 1)
    for checker in checkers(comparison):
        column = checker.column
        if checker.kind in comparison.policy.added and column not in (None, *rows.cells.columns):
            advice = suggest(str(column), rows.cells.column_names)
            raise InputError(f"policy.{checker.kind}: {rows.name} has no '{column}'; {advice}")
        if is_blocking(checker) and not any(_comparable(checker, r, one) for r in (first, rows)):
            raise _nothing_to_compare(checker, rows)


def _comparable(checker: Checker, rows: Rows, one: Rows) -> int:
    count = checker.count_comparable(rows)
    return checker.compare(rows, one).compared[0] if count is None else count


def _nothing_to_compare(checker: Checker, rows: Rows) -> InputError:
    lacking, remedy = checker.lack_and_remedy()
    return InputError(
        f"{rows.name}: none of its {len(rows)} rows has {lacking}, so the {checker.kind} check "
        f"has nothing to compare; {remedy}"
    )


@dataclass(frozen=True)
class Repeats:
    """How often keys repeat inside train, which in a table tells chance overlap from copying."""

    rows: int  # beyond the first of each key
    rate: float
    # The share of rows whose key another row has too: how often a fresh row would match.
    chance_overlap: float


def count_repeats(rows: Rows) -> Repeats:
    first = first_equal(may_repeat(rows.attributes[rows.example]))
    total = len(rows) - rows.blank_rows
    repeated, repeats = np.zeros(len(first), bool), 0
    for block in blocks(len(first)):
        own = first[block]
        originals = own[(own >= 0) & (own != np.arange(block.start, block.stop))]
        repeated[originals], repeats = True, repeats + len(originals)
    return Repeats(repeats, repeats / total, (repeats + int(np.count_nonzero(repeated))) / total)


def chance_notes(equal_keys: Finding, repeats: Repeats) -> list[str]:
    """Note how much overlap chance would give, unless the key holds sentences."""
    check, train = equal_keys.check, equal_keys.earlier
    if not check.rows or repeats.chance_overlap < _NOTABLE_CHANCE:
        return []
    for rule in text_rules(equal_keys.checker.comparison.key):
        texts = stream_texts(train.cells[rule.name].head(_SAMPLE))
        if np.mean([len(words(text)) for text in texts]) >= _SENTENCE_TOKENS:
            return []
    return [
        f"{check.rows / check.compared[1]:.1%} of test rows have a key that is in train; inside "
        f"train, {repeats.rows} rows ({repeats.rate:.1%}) are repeats, so about "
        f"{repeats.chance_overlap:.1%} of rows drawn from the same source would"
    ]
