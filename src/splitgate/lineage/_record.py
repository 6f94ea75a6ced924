"""Lineage: what a manifest says of the releases across which no row changed sides."""

from __future__ import annotations

import datetime as dt
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from splitgate._policy import DEFAULT_STEPS
from splitgate.keys._digests import DIGEST_ENCODING, Tie
from splitgate.keys._rows import KEY
from splitgate.keys._rules import REVISION, ColumnRule
from splitgate.keys._times import TimeRule
from splitgate.lineage._spellings import Spelling


@dataclass(frozen=True)
class Lineage:
    first_version: int | None = None  # None until it is published
    new_lineage: bool = False  # this release was told to forget the earlier ones
    test_is_carved: bool = False
    cuts: dict[str, float] = field(default_factory=dict)  # where each split starts in time
    digest_encoding: str = DIGEST_ENCODING
    newest_unicode: str = field(default_factory=lambda: unicodedata.unidata_version)
    unassigned_in: str | None = None  # the oldest Unicode that lacked a code point of some key
    spellings: dict[str, Spelling] = field(default_factory=dict)  # by column
    history: dict[str, str] = field(default_factory=dict)  # each ledger's folder, by its fact
    origin: str | None = None  # the fingerprint of its first release
    former: tuple[Tie, ...] = ()  # rules that made digests whose rows can no longer be read

    def seen_here(self, *, unassigned: bool) -> Lineage:
        """Once this Python has digested keys, which may hold code points that it does not know."""
        here = unicodedata.unidata_version
        lacking = [*filter(None, [self.unassigned_in]), *([here] if unassigned else [])]
        return replace(
            self,
            newest_unicode=max(self.newest_unicode, here, key=_numbers),
            unassigned_in=min(lacking, key=_numbers, default=None),
        )

    @property
    def unicode_change(self) -> str | None:
        """Why two of the Unicode versions in use may have normalized a key differently."""
        if self.unassigned_in in (None, self.newest_unicode):
            return None
        return (
            f"keys hold code points that Unicode {self.unassigned_in} had not assigned, and "
            f"Unicode {self.newest_unicode} may normalize them differently"
        )


def moment(cut: float, rule: TimeRule) -> str:
    """A cut as a spec would give it."""
    if not rule.dates:
        return repr(cut).removesuffix(".0")
    try:
        return (dt.datetime(1970, 1, 1, tzinfo=dt.UTC) + dt.timedelta(microseconds=cut)).isoformat()
    except OverflowError:
        return f"{cut:.0f} microseconds from 1970"


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def redefinitions(then: Tie, now: Tie) -> Iterator[str]:
    """How the spec has changed what makes two rows the same."""
    added = {*now.steps} - {*then.steps}
    upgraded = then.rules[0].revision < REVISION and now.steps == DEFAULT_STEPS
    if then.names != now.names:
        yield f"the key was {', '.join(then.names)} and is now {', '.join(now.names)}"
    elif now.fact == KEY and ({*then.steps} - {*now.steps} or (added and not upgraded)):
        old, new = (", ".join(tie.steps) or "none" for tie in (then, now))
        yield f"the normalization was {old} and is now {new}"


def retypings(then: Tie, now: Tie) -> Iterator[str]:
    """How the columns' types keep the digests of one from equalling those of the other."""
    earlier, upgraded = {rule.name: rule for rule in then.rules}, is_upgraded(then, now)
    for rule in now.rules:
        old, column = (
            earlier[rule.name],
            f"the {'group' if now.column else 'key'} column '{rule.name}'",
        )
        if upgraded and (now.column or {old.kind, rule.kind} == {"text", "number"}):
            continue  # the same cells have another kind under today's rules
        if old.kind != rule.kind:
            yield f"{column} compared as {old.kind} and now as {rule.kind}"
        elif {old.date_order, rule.date_order} == {"dmy", "mdy"}:
            yield f"the day and the month have changed places in {column}"
        elif old.float_bits != rule.float_bits:
            yield f"{column} compared at {old.float_bits} bits and now at {rule.float_bits}"
        elif _readings(old) != _readings(rule):
            yield f"leading zeros, lists or missing values are read another way in {column}"


def _readings(rule: ColumnRule) -> tuple[bool, ...]:
    return rule.lost_zeros, rule.lists, rule.marks_are_null


def is_upgraded(then: Tie, now: Tie) -> bool:
    return (then.steps, then.rules[0].revision) != (now.steps, now.rules[0].revision)
