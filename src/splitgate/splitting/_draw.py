"""Put groups in a random order, and choose among them in bounded memory.

The splitter weighs every group that it is given. Past a few hundred thousand, groups that are
neighbours in the order go to it as one bundle: small bundles near where the cut will fall,
and ever larger ones away from it.
"""

from __future__ import annotations

import hashlib

import numpy as np
from scipy.sparse import csr_array

from splitgate.engine._arrays import blocks, look_up, positions, tally
from splitgate.engine._hashing import Words, mix
from splitgate.keys._rows import Indices, Mask
from splitgate.splitting._groups import Groups
from splitgate.splitting._problem import Problem
from splitgate.splitting._splitter import choose_groups

_MOST_GROUPS = 200_000
_NOTABLE_SHARE = 64  # a group with this fraction of a class's rows is never bundled
_OCTAVES = 32  # of distance from the cut
_MOST_STRATA = 2048


def choose_rows(
    groups: Groups,
    strata: Indices,
    target: int,
    seed: str,
    reserve: int,
    placed: tuple[Indices, Indices] | None = None,
) -> Mask:
    """With a `reserve` of 0, strata need not be on both sides.

    `placed` counts each stratum's other rows: those that are chosen already, which count toward
    the target, and those that cannot be.
    """
    inside, outside = placed or np.zeros((2, int(strata.max()) + 1), np.int64)
    target -= int(inside.sum())
    draws = groups.marks()
    salt = np.frombuffer(hashlib.sha256(seed.encode()).digest(), "<u8")[0]
    for block in blocks(len(draws)):
        draws[block] = mix(draws[block] ^ salt)
    if groups.count > _MOST_GROUPS:
        unit, draws = _bundle(groups, strata, draws, min(max(target / len(strata), 0), 1))
    else:
        unit = np.arange(groups.count, dtype=np.int32)
    place = np.argsort(np.argsort(draws, kind="stable")).astype(np.int32)
    unit = look_up(place, unit)
    counts = csr_array((len(place), len(inside)), dtype=np.int64)
    for block in blocks(len(strata)):
        cells = unit[groups.of_row[block]], strata[block]
        counts += csr_array((np.ones(len(cells[0]), np.int64), cells), counts.shape)
    chosen = choose_groups(Problem(counts, target, inside, outside), reserve)
    return look_up(look_up(chosen, unit), groups.of_row)


def _bundle(groups: Groups, strata: Indices, draws: Words, cut: float) -> tuple[Indices, Words]:
    """Each group's bundle, and each bundle's lowest draw."""
    totals, unit = tally(strata, int(strata.max()) + 1), groups.sizes()
    alone = np.zeros(groups.count, bool)
    stratum = np.full(groups.count, len(totals) - 1, strata.dtype)
    for block in blocks(len(strata)):
        own = groups.of_row[block]
        alone[own[unit[own] > totals[strata[block]] // _NOTABLE_SHARE]] = True
        np.minimum.at(stratum, own, strata[block])

    kinds = min(len(totals), _MOST_STRATA)
    steps = max(4, _MOST_GROUPS // (kinds * _OCTAVES))  # bundles to an octave
    half = steps * _OCTAVES
    for block in blocks(groups.count):  # the sizes have served, so their array is used again
        offset = (draws[block] >> np.uint64(11)) / 2**53 - cut
        # frexp is exact, where a logarithm might round differently on another machine.
        fraction, exponent = np.frexp(np.maximum(np.abs(offset), 2.0**-_OCTAVES))
        far = (exponent + _OCTAVES - 1) * steps + ((2 * fraction - 1) * steps).astype(np.int32)
        kind = stratum[block].astype(np.int32) % kinds
        unit[block] = (2 * kind + (offset > 0)) * half + np.minimum(far, half - 1)
    singles = positions(alone)
    unit[singles] = 2 * half * kinds + np.arange(len(singles))

    used = tally(unit, 2 * half * kinds + len(singles)) > 0
    lowest, number = np.full(len(used), ~np.uint64(0)), (np.cumsum(used) - 1).astype(np.int32)
    for block in blocks(groups.count):
        np.minimum.at(lowest, unit[block], draws[block])
        unit[block] = number[unit[block]]
    return unit, lowest[used]
