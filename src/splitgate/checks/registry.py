"""The checks that a policy calls for."""

from __future__ import annotations

from collections.abc import Iterator

from splitgate.checks.contained import ContainedText
from splitgate.checks.equal import EqualIds, EqualKeys, EqualValues, SharedItems
from splitgate.checks.protocol import Checker
from splitgate.checks.rounded import RoundedValues
from splitgate.checks.semantic import Paraphrases
from splitgate.checks.time import OutOfOrder
from splitgate.errors import InputError
from splitgate.keys.comparison import Comparison
from splitgate.keys.precision import needs_search
from splitgate.keys.rows import KEY, group_tie
from splitgate.keys.rules import ColumnRule
from splitgate.keys.tokens import text_rules


def checkers(comparison: Comparison) -> list[Checker]:
    """Strongest first: a row that several checks match is listed under the first."""
    return list(_checkers(comparison))


def _checkers(comparison: Comparison) -> Iterator[Checker]:
    policy = comparison.policy
    for name, wanted in (("contained", policy.contained), ("semantic", policy.semantic)):
        if wanted and not text_rules(comparison.key):
            raise InputError(f"{name}: this check reads text, and the key has no text column")
    yield EqualKeys(comparison, "normalized", "block", None, KEY, comparison.key)
    if any(needs_search(rule.grids, rule.float_bits) for rule in comparison.key):
        yield RoundedValues(comparison, "rounded", "block", None, KEY, comparison.key)
    if policy.near:
        from splitgate.checks.near import NearDuplicates  # SciPy is slow to import

        yield NearDuplicates(comparison, "near", policy.near.action, settings=policy.near)
    if contained := policy.contained:
        yield ContainedText(comparison, "contained", contained.action, settings=contained)
    if policy.semantic:
        yield Paraphrases(comparison, "semantic", "report", settings=policy.semantic)
    for rule in comparison.groups:
        named = comparison, "group", policy.group.action, rule.name
        if rule.lists:
            yield SharedItems(*named, rule=rule)
        elif needs_search(rule.grids, rule.float_bits):
            yield RoundedValues(*named, group_tie(rule.name), (rule,))
        else:
            yield EqualValues(*named, group_tie(rule.name), (rule,))
    if comparison.id:
        as_text = ColumnRule(comparison.id, "text", empty_is_null=True)
        yield EqualIds(comparison, "id", policy.id.action, comparison.id, "id", (as_text,))
    if time := comparison.time:
        yield OutOfOrder(comparison, "time", policy.time.action, time.name, rule=time)
