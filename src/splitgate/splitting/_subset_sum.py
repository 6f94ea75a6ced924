"""Reach a size that no single swap reaches, by solving subset sum over the group sizes."""

from __future__ import annotations

import numpy as np

from splitgate.keys._rows import Mask
from splitgate.splitting._problem import Bounds, Problem


def reach_size(problem: Problem, chosen: Mask, bounds: Bounds) -> None:
    """Change `chosen` in place to the best size that moves none of the bounds' witnesses."""
    free = np.flatnonzero(~_witnesses(problem, chosen, bounds))
    fixed = problem.sizes[chosen].sum() - problem.sizes[free[chosen[free]]].sum()
    sizes, available = np.unique(problem.sizes[free], return_counts=True)
    # Bundles of 1, 2, 4, ... equal groups can make up any number of them.
    bundles = []
    for kind, left in enumerate(available.tolist()):
        bundle = 1
        while left:
            bundles.append((kind, min(bundle, left)))
            left, bundle = left - bundles[-1][1], bundle * 2
    limit = 2 * max(problem.target, 0) + 1
    sums = [1]  # bit n of sums[i] is set if the first i bundles can total n rows
    for kind, bundle in bundles:
        sums.append((sums[-1] | sums[-1] << int(sizes[kind]) * bundle) & ((1 << limit) - 1))
    packed = np.frombuffer(sums[-1].to_bytes(limit // 8 + 1, "little"), np.uint8)
    totals = np.flatnonzero(np.unpackbits(packed, bitorder="little"))
    reached = totals + fixed
    total = int(totals[np.lexsort((np.abs(reached - problem.target), problem.miss(reached)))[0]])

    wanted = np.zeros_like(available)
    held = np.bincount(
        np.searchsorted(sizes, problem.sizes[free[chosen[free]]]), minlength=len(sizes)
    )
    for (kind, bundle), before in zip(reversed(bundles), reversed(sums[:-1]), strict=True):
        rest = total - int(sizes[kind]) * bundle
        can_take, can_skip = rest >= 0 and before >> rest & 1, before >> total & 1
        # Where both work, stay near the present mix of large and small groups.
        if can_take and (not can_skip or wanted[kind] + bundle <= held[kind]):
            wanted[kind] += bundle
            total = rest
    free = free[np.lexsort((~chosen[free], problem.sizes[free]))]
    place = np.arange(len(free)) - np.repeat(np.cumsum(available) - available, available)
    chosen[free] = place < np.repeat(wanted, available)


def _witnesses(problem: Problem, chosen: Mask, bounds: Bounds) -> Mask:
    """Groups that, left in place, keep the bounds: small chosen ones and large unchosen ones."""
    witness = np.zeros(len(chosen), bool)
    by_class = problem.has.tocsc()
    for label, members in enumerate(np.split(by_class.indices, by_class.indptr[1:-1])):
        members = members[np.argsort(problem.sizes[members], kind="stable")]
        inside, outside = members[chosen[members]], members[~chosen[members]][::-1]
        for side, needed in (
            (inside, bounds.fewest[label]),
            (outside, len(members) - bounds.most[label]),
        ):
            witness[side[np.argsort(~witness[side], kind="stable")][:needed]] = True
    return witness
