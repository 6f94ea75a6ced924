"""The checks for equal values: a normalized key, or a group value, in two splits."""

from __future__ import annotations

import numpy as np
import pyarrow.compute as pc

from splitgate.keys._comparison import Comparison
from splitgate.keys._rows import KEY, Indices, Rows, group_tie
from splitgate.leaks._finding import Finding

# A Finding's matched, partners, leaking and compared.
_Joined = tuple[Indices, Indices, Indices, tuple[int, int]]


def check_pair(earlier: Rows, later: Rows, comparison: Comparison) -> list[Finding]:
    """Run every check of the policy on two splits. Stronger kinds come first."""
    findings = [Finding("normalized", "block", earlier, later, *_join(earlier, later, KEY))]
    action = comparison.policy.group.action
    for rule in comparison.groups:
        joined = _join(earlier, later, group_tie(rule.name))
        findings.append(Finding("group", action, earlier, later, *joined, column=rule.name))
    return findings


def _join(earlier: Rows, later: Rows, fact: str) -> _Joined:
    ours, theirs = earlier.facts[fact], later.facts[fact]
    # Only the later split is put in a hash table: it is usually the small one.
    leaking = np.flatnonzero(np.asarray(pc.is_in(ours, value_set=theirs, skip_nulls=True)))
    first = np.asarray(pc.fill_null(pc.index_in(theirs, value_set=ours.take(leaking)), -1))
    matched = np.flatnonzero(first >= 0)
    compared = len(ours) - ours.null_count, len(theirs) - theirs.null_count
    return matched, leaking[first[matched]], leaking, compared
