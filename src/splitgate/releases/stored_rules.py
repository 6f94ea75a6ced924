"""How a manifest stores the rules that rows were compared by, and the state of a lineage.

The names of these fields are the disk format. The classes that do the work are converted field by
field, so they can change without changing it. A default is what releases meant before the field
was added, and must never change.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Annotated, Literal, Self

from splitgate.adapters import AS_WRITTEN, adapter
from splitgate.inputs.input import DateOrder
from splitgate.keys.comparison import Comparison
from splitgate.keys.digests import Tie
from splitgate.keys.key_function import KeyFunction
from splitgate.keys.labels import Labels
from splitgate.keys.precision import Grid
from splitgate.keys.rules import ColumnRule, Kind
from splitgate.keys.tags import TagRule
from splitgate.keys.times import TimeRule
from splitgate.keys.waivers import Waiver
from splitgate.policy import Policy
from splitgate.releases.lineage import Lineage, Rename, Spelling
from splitgate.releases.stored_spec import StoredPolicy, stored_policy
from splitgate.results import UNLESS_DEFAULT


@dataclass(frozen=True)
class StoredGrid:
    unit: Literal["decimals", "digits", "bits", "microseconds"]
    count: int


@dataclass(frozen=True)
class StoredColumnRule:
    name: str
    kind: Kind
    empty_is_null: bool
    float_bits: int = 64
    date_order: DateOrder | None = None
    revision: int = 1
    grids: tuple[StoredGrid, ...] = ()
    lost_zeros: bool = False
    lists: bool = False
    marks_are_null: bool = False

    @classmethod
    def of(cls, rule: ColumnRule) -> Self:
        return cls(
            name=rule.name,
            kind=rule.kind,
            empty_is_null=rule.empty_is_null,
            float_bits=rule.float_bits,
            date_order=rule.date_order,
            revision=rule.revision,
            grids=tuple(StoredGrid(grid.unit, grid.count) for grid in rule.grids),
            lost_zeros=rule.lost_zeros,
            lists=rule.lists,
            marks_are_null=rule.marks_are_null,
        )

    def restored(self) -> ColumnRule:
        return ColumnRule(
            name=self.name,
            kind=self.kind,
            empty_is_null=self.empty_is_null,
            float_bits=self.float_bits,
            date_order=self.date_order,
            revision=self.revision,
            grids=tuple(Grid(unit=grid.unit, count=grid.count) for grid in self.grids),
            lost_zeros=self.lost_zeros,
            lists=self.lists,
            marks_are_null=self.marks_are_null,
        )


@dataclass(frozen=True)
class StoredTimeRule:
    name: str
    dates: bool
    zone: str | None
    gap: float
    whole_days: bool = False
    date_order: DateOrder | None = None

    @classmethod
    def of(cls, rule: TimeRule) -> Self:
        return cls(rule.name, rule.dates, rule.zone, rule.gap, rule.whole_days, rule.date_order)

    def restored(self) -> TimeRule:
        return TimeRule(
            name=self.name,
            dates=self.dates,
            zone=self.zone,
            gap=self.gap,
            whole_days=self.whole_days,
            date_order=self.date_order,
        )


@dataclass(frozen=True)
class StoredKeyFunction:
    name: str
    sha256: str | None


@dataclass(frozen=True)
class StoredTagRule:
    separator: str | None
    indicators: bool


@dataclass(frozen=True)
class StoredComparison:
    policy: Annotated[StoredPolicy, AS_WRITTEN]
    key: tuple[StoredColumnRule, ...]
    groups: tuple[StoredColumnRule, ...]
    id: str | None
    label: str | None
    time: StoredTimeRule | None
    revision: int = 1
    stock: tuple[str, ...] = ()
    paths: tuple[str, ...] = field(default=(), metadata={UNLESS_DEFAULT: True})
    key_function: StoredKeyFunction | None = field(default=None, metadata={UNLESS_DEFAULT: True})
    stock_prompts: tuple[str, ...] = field(default=(), metadata={UNLESS_DEFAULT: True})
    waivers: tuple[Waiver, ...] = field(default=(), metadata={UNLESS_DEFAULT: True})  # those used
    tags: StoredTagRule | None = field(default=None, metadata={UNLESS_DEFAULT: True})

    @classmethod
    def of(cls, comparison: Comparison) -> Self:
        function, tags = comparison.key_function, comparison.tags
        return cls(
            policy=stored_policy(comparison.policy),
            key=tuple(map(StoredColumnRule.of, comparison.key)),
            groups=tuple(map(StoredColumnRule.of, comparison.groups)),
            id=comparison.id,
            label=comparison.label,
            time=StoredTimeRule.of(comparison.time) if comparison.time else None,
            revision=comparison.revision,
            stock=comparison.stock,
            paths=comparison.paths,
            key_function=StoredKeyFunction(function.name, function.sha256) if function else None,
            stock_prompts=comparison.stock_prompts,
            waivers=comparison.waivers,
            tags=StoredTagRule(tags.separator, tags.indicators) if tags else None,
        )

    def restored(self) -> Comparison:
        function = self.key_function
        return Comparison(
            policy=adapter(Policy).validate_python(self.policy),
            key=tuple(rule.restored() for rule in self.key),
            groups=tuple(rule.restored() for rule in self.groups),
            id=self.id,
            label=self.label,
            time=self.time.restored() if self.time else None,
            revision=self.revision,
            stock=self.stock,
            paths=self.paths,
            key_function=KeyFunction(function.name, function.sha256) if function else None,
            stock_prompts=self.stock_prompts,
            waivers=self.waivers,
            tags=TagRule(self.tags.separator, self.tags.indicators) if self.tags else None,
        )


@dataclass(frozen=True)
class StoredLabels:
    column: str | None
    unlabelled: tuple[str, ...]
    spellings: dict[str, str]
    class_names: dict[str, tuple[str, ...]]
    doubts: tuple[str, ...]

    @classmethod
    def of(cls, labels: Labels) -> Self:
        class_names = dict(labels.class_names)
        return cls(labels.column, labels.unlabelled, labels.spellings, class_names, labels.doubts)

    def restored(self) -> Labels:
        return Labels(
            column=self.column,
            unlabelled=self.unlabelled,
            spellings=self.spellings,
            class_names=self.class_names,
            doubts=self.doubts,
        )


@dataclass(frozen=True)
class StoredSpelling:
    ways: dict[str, tuple[str, ...]]
    fewest_digits: int | None
    padded_to: int

    @classmethod
    def of(cls, spelling: Spelling) -> Self:
        return cls(spelling.ways, spelling.fewest_digits, spelling.padded_to)

    def restored(self) -> Spelling:
        return Spelling(ways=self.ways, fewest_digits=self.fewest_digits, padded_to=self.padded_to)


@dataclass(frozen=True)
class StoredTie:
    fact: str
    rules: tuple[StoredColumnRule, ...]
    steps: tuple[str, ...]

    @classmethod
    def of(cls, tie: Tie) -> Self:
        return cls(tie.attribute, tuple(map(StoredColumnRule.of, tie.rules)), tie.steps)

    def restored(self) -> Tie:
        rules = tuple(rule.restored() for rule in self.rules)
        return Tie(attribute=self.fact, rules=rules, steps=self.steps)


@dataclass(frozen=True)
class StoredRename:
    until: int
    was: str | None
    now: str


@dataclass(frozen=True)
class StoredLineage:
    first_version: int
    new_lineage: bool
    test_is_carved: bool
    cuts: dict[str, float]
    digest_encoding: str
    newest_unicode: str
    unassigned_in: str | None
    spellings: dict[str, StoredSpelling] = field(default_factory=dict)
    renames: tuple[StoredRename, ...] = field(default=(), metadata={UNLESS_DEFAULT: True})
    stale_texts: int = field(default=0, metadata={UNLESS_DEFAULT: True})
    history: dict[str, str] = field(default_factory=dict)
    origin: str | None = None
    former: tuple[StoredTie, ...] = ()
    rolled: float | None = field(default=None, metadata={UNLESS_DEFAULT: True})

    @classmethod
    def of(cls, lineage: Lineage) -> Self:
        assert lineage.first_version, "only a published lineage is stored"
        return cls(
            first_version=lineage.first_version,
            new_lineage=lineage.new_lineage,
            test_is_carved=lineage.test_is_carved,
            cuts=lineage.cuts,
            digest_encoding=lineage.digest_encoding,
            newest_unicode=lineage.newest_unicode,
            unassigned_in=lineage.unassigned_in,
            spellings={name: StoredSpelling.of(own) for name, own in lineage.spellings.items()},
            renames=tuple(StoredRename(r.until, r.was, r.now) for r in lineage.renames),
            stale_texts=lineage.stale_texts,
            history=lineage.history,
            origin=lineage.origin,
            former=tuple(map(StoredTie.of, lineage.former)),
            rolled=lineage.rolled,
        )

    def restored(self) -> Lineage:
        return Lineage(
            first_version=self.first_version,
            new_lineage=self.new_lineage,
            test_is_carved=self.test_is_carved,
            cuts=self.cuts,
            digest_encoding=self.digest_encoding,
            newest_unicode=self.newest_unicode,
            unassigned_in=self.unassigned_in,
            spellings={name: own.restored() for name, own in self.spellings.items()},
            renames=tuple(Rename(r.until, r.was, r.now) for r in self.renames),
            stale_texts=self.stale_texts,
            history=self.history,
            origin=self.origin,
            former=tuple(tie.restored() for tie in self.former),
            rolled=self.rolled,
        )
