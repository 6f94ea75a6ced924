"""The kinds of leak. All that is particular to one is in its own module."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from pkgutil import resolve_name

from splitgate.checks.protocol import Check, Checker, Kind, NameOf, Outside, Pair
from splitgate.errors import SplitgateError
from splitgate.inputs.columns import Columns, Task
from splitgate.inputs.schema import ColumnTypes
from splitgate.keys.comparison import Comparison
from splitgate.keys.rows import Rows
from splitgate.policy import POLICY_KEYS, Policy

# Strongest first: a row that several checks match is listed under the first.
_KINDS = (
    "equal:NORMALIZED",
    "parts:UNORDERED",
    "parts:ANY",
    "rounded:ROUNDED",
    "similar:SIMILAR",
    "near:NEAR",
    "contained:CONTAINED",
    "semantic:SEMANTIC",
    "group:GROUP",
    "equal:ID",
    "time:OUT_OF_ORDER",
    "contamination:BENCHMARKS",
    "history:HISTORY",
    "target:TARGET",
)


@cache
def kinds() -> tuple[Kind, ...]:
    return tuple(resolve_name(f"{__package__}.{place}") for place in _KINDS)


@cache
def kind_named(name: str) -> Kind:
    """The kind of a check or of a match."""
    for kind in kinds():
        if name in (kind.name, *kind.aliases):
            return kind
    raise _unknown(name)


def _unknown(name: str) -> SplitgateError:
    return SplitgateError(f"policy.{name}: this splitgate has no such check; upgrade it")


def added_settings() -> dict[str, type]:
    """The keys of a spec's policy that are no fields of `Policy`."""
    return {k.name: k.settings for k in kinds() if k.settings and k.name not in POLICY_KEYS}


def _switched_on(policy: Policy) -> list[Kind]:
    if unknown := policy.added.keys() - added_settings().keys():
        raise _unknown(min(unknown))
    return [kind for kind in kinds() if kind.is_on(policy)]


def checkers(comparison: Comparison) -> list[Checker]:
    """The checks between rows that a policy calls for."""
    makers = filter(None, (kind.checkers for kind in _switched_on(comparison.policy)))
    return [checker for make in makers for checker in make(comparison)]


def checks_more_than_keys(policy: Policy) -> bool:
    """Whether an optional check is switched on."""
    return any(kind.settings or kind.when for kind in _switched_on(policy))


def advice_on(blocking: Sequence[Check]) -> str | None:
    """What the strongest kind that has advice of its own says about these blocking checks."""
    return next(filter(None, (kind.advice(blocking) for kind in kinds() if kind.advice)), None)


def outside_checkers(comparison: Comparison, outside: Outside) -> list[Checker]:
    """The checks of the splits against what is outside them."""
    makers = filter(None, (kind.outside_checkers for kind in _switched_on(comparison.policy)))
    return [checker for make in makers for checker in make(comparison, outside)]


def examine_columns(
    splits: Sequence[Rows], comparison: Comparison, types: ColumnTypes, task: Task, name_of: NameOf
) -> list[Check]:
    """Run the checks whose findings are columns."""
    tests = filter(None, (kind.examine for kind in _switched_on(comparison.policy)))
    return [c for examine in tests for c in examine(splits, comparison, types, task, name_of)]


def required(
    policy: Policy, columns: Columns, splits: Sequence[str], outside: Outside
) -> Iterator[tuple[Pair, str, str | None]]:
    """The pair, the kind and the column of each check that must run before a release."""
    for kind in kinds():
        for column in kind.required_columns(policy, columns):
            for pair in kind.required_pairs(splits, outside):
                yield pair, kind.name, column


def unchecked(checks: Iterable[Check]) -> list[str]:
    """The optional kinds that are not among these, but for those that are on where they apply."""
    ran = {check.kind for check in checks}
    return [
        kind.name for kind in kinds() if kind.settings and not kind.when and kind.name not in ran
    ]


def columns_read(comparison: Comparison) -> list[str]:
    own = (name for c in checkers(comparison) for name in (c.column, *c.also_reads) if name)
    return list(dict.fromkeys([*comparison.columns, *own]))


def located(policy: Policy, base: Path) -> Policy:
    """The policy with the paths in its settings taken as relative to the spec's folder."""
    for kind in kinds():
        if kind.located and kind.is_on(policy):
            policy = kind.located(policy, base)
    return policy


def key_part(policy: Policy) -> Policy:
    """The policy for a table of just the key: normalization, and optional checks that block."""
    blocking = blocking_part(policy)
    names = (kind.name for kind in kinds() if kind.settings and kind.name in POLICY_KEYS)
    optional = {name: getattr(blocking, name) for name in names}
    return Policy(policy.normalize, match=policy.match, added=blocking.added, **optional)


def blocking_part(policy: Policy) -> Policy:
    """The policy without the optional checks that only report."""
    optional = [kind for kind in _switched_on(policy) if kind.settings]
    off = {kind.name for kind in optional if kind.settings_in(policy).action != "block"}
    added = {name: settings for name, settings in policy.added.items() if name not in off}
    return replace(policy, added=added, **dict.fromkeys(off.intersection(POLICY_KEYS)))  # type: ignore[arg-type]
