"""Choose whole groups for one side of a split. Arrays in, a mask out, no I/O.

`choose_rows` puts the groups in a random order. Past a few hundred thousand, neighbours in that
order are weighed as one bundle: small ones near where the cut will fall, and ever larger ones away
from it. A `Problem` then holds each group's class counts, and the size to reach:

- `cover_classes` moves groups until each class is on both sides, as far as its groups allow;
- `improve` swaps groups while that improves the size, and then the class shares;
- `reach_size` solves subset sum, for a size that no single swap reaches.

A `TagProblem` is the same for rows that have any number of classes. `even_out` then
works on the tags that are furthest from their share.
"""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from splitgate.engine.arrays import blocks, look_up, positions, tally
from splitgate.engine.hashing import Words, mix
from splitgate.keys.labels import Strata
from splitgate.keys.rows import Indices, Mask
from splitgate.splitting.groups import Groups

# One row off the size costs as much as this many classes that are each one row off their share.
_SIZE_WEIGHT = 4
# With groups of mixed classes this is NP-hard, so the search for one class is capped.
_MOVES_PER_CLASS = 5_000
_MOVES_IN_ALL = 200_000
_LONGEST_CHAIN = 200
_OFFERED = 128  # groups from each side that one round weighs against each other
_ROUNDS = 12
_SWAPS_PER_ROUND = 64
_WORST = np.iinfo(np.int64).max
EXHAUSTIVE_GROUPS = 14
_RESTARTS = 40
_RESTART_GROUPS = 20_000  # restarts times groups: large inputs get few or none
_MOST_GROUPS = 200_000
_NOTABLE_SHARE = 64  # a group with this fraction of a class's rows is never bundled
_OCTAVES = 32  # of distance from the cut
_MOST_STRATA = 2048
FEWEST_TAGGED = 50  # rows, from which a tag's share is held to account
_HEAVIEST = 64  # the weight of a rare tag, beside 1 for the commonest
_ALLOWED = 100  # hundredths of a point: half of what is promised, since train bears two carvings
_EMPHASES, _FOCUSED, _MOST_EMPHASIS = 100, 4, 2**10  # tries, tags in each, and the highest factor
_PROMISING = 0.25  # the share of a side's groups that an offer is chosen from


@dataclass(frozen=True)
class Bounds:
    """For each class, the fewest and the most of its groups that may be chosen."""

    fewest: Indices
    most: Indices

    def matches(self, other: Bounds) -> bool:
        return np.array_equal(self.fewest, other.fewest) and np.array_equal(self.most, other.most)


@dataclass(frozen=True)
class Problem:
    """Groups come in a random order, and every tie goes to the earlier one.

    Costs are integers, so that no choice depends on how a machine rounds.
    """

    counts: csr_array  # rows of each class (columns) in each group (rows)
    target: int  # rows to choose; negative if too many are on that side already
    inside: Indices  # rows of each class that are on the chosen side already
    outside: Indices  # and on the other

    @property
    def effort(self) -> tuple[int, int]:
        """The most rounds of swaps, and how many in a row may find none."""
        return _ROUNDS, 1

    @cached_property
    def sizes(self) -> Indices:
        return np.asarray(self.counts.sum(axis=1), np.int64)

    @cached_property
    def totals(self) -> Indices:
        return np.asarray(self.counts.sum(axis=0), np.int64)

    @cached_property
    def has(self) -> csr_array:
        return (self.counts > 0).astype(np.int64)

    @cached_property
    def groups_per_class(self) -> Indices:
        return np.asarray(self.has.sum(axis=0), np.int64)

    @cached_property
    def strata(self) -> Indices:
        """The most frequent class of each group."""
        classes = self.counts.shape[1]
        ranked = self.counts.data * classes + (classes - 1 - self.counts.indices)
        best = np.maximum.reduceat(ranked, self.counts.indptr[:-1])
        return np.asarray(classes - 1 - best % classes, np.int64)

    @cached_property
    def quotas(self) -> Indices:
        """The whole size shared out among the classes by largest remainder, less what is there."""
        totals, size = self.totals + self.inside + self.outside, self.target + self.placed
        quotas, remainders = np.divmod(totals * size, totals.sum())
        quotas[np.argsort(-remainders, kind="stable")[: size - quotas.sum()]] += 1
        return np.asarray(quotas - self.inside, np.int64)

    @cached_property
    def placed(self) -> int:
        return int(self.inside.sum())

    @cached_property
    def weights(self) -> Indices:
        """What it costs for each class to be one row off its share."""
        return np.ones_like(self.totals)

    @cached_property
    def weighted(self) -> csr_array:
        return csr_array(self.counts * self.weights)

    def start(self) -> Mask:
        return _proportional(self)

    def offer(self, side: Mask, surplus: Indices, turn: int) -> Indices:
        """Pick groups of varied class and size, mostly of classes that `side` has too much of."""
        groups = np.flatnonzero(side)
        if len(groups) <= _OFFERED:
            return groups
        strata, sizes = self.strata[groups], self.sizes[groups]
        first = np.sort(np.unique(strata * (sizes.max() + 1) + sizes, return_index=True)[1])
        needed = first[np.lexsort((sizes[first], -surplus[strata[first]]))][: _OFFERED // 2]
        varied = np.unique(sizes, return_index=True)[1][: _OFFERED // 4]
        return groups[np.union1d(np.union1d(needed, varied), np.arange(_OFFERED // 2))]

    def miss(self, size: Indices) -> Indices:
        """Rows by which `size` is more than 1% off. Under half, or everything, is worst."""
        rows, wanted = self.totals.sum() + self.outside.sum(), self.target + self.placed
        beyond = np.maximum(np.abs(size - self.target) - wanted // 100, 0)
        useless = (2 * (size + self.placed) < wanted) | (size >= rows)
        return np.asarray(beyond + rows * useless, np.int64)

    def imbalance(self, size: Indices, squared_class_errors: Indices) -> Indices:
        return squared_class_errors + _SIZE_WEIGHT * (size - self.target) ** 2


@dataclass(frozen=True)
class TagProblem(Problem):
    """The classes are tags, so a group's counts do not add up to its size."""

    by_rarest: Problem  # the same rows, each counted once, under its rarest tag
    emphasis: Indices | int = 1  # a factor on each tag's weight
    focus: tuple[int, ...] = ()  # tags whose groups are offered in every round

    @property
    def effort(self) -> tuple[int, int]:
        return (4, 1) if self.focus else (400, 8)

    @cached_property
    def all_rows(self) -> Indices:
        return np.asarray(self.totals + self.inside + self.outside)

    @cached_property
    def sizes(self) -> Indices:
        return self.by_rarest.sizes

    @cached_property
    def placed(self) -> int:
        return self.by_rarest.placed

    @cached_property
    def quotas(self) -> Indices:
        """The nearest whole rows to each tag's share, less what is there."""
        rows = int(self.sizes.sum() + self.by_rarest.outside.sum()) + self.placed
        wanted = self.all_rows * (self.target + self.placed)
        return np.asarray((2 * wanted + rows) // (2 * rows) - self.inside, np.int64)

    @cached_property
    def weights(self) -> Indices:
        """A row matters more to a rare tag's share."""
        totals = np.maximum(self.all_rows, FEWEST_TAGGED)
        return np.asarray(np.minimum(totals.max() // totals, _HEAVIEST) * self.emphasis, np.int64)

    @cached_property
    def own_costs(self) -> Indices:
        return np.asarray((self.weighted * self.counts).sum(axis=1), np.int64)

    def start(self) -> Mask:
        return self.by_rarest.start()

    def offer(self, side: Mask, surplus: Indices, turn: int) -> Indices:
        """The groups whose going would help most, and others in turn to make up for them."""
        groups = np.flatnonzero(side)
        if len(groups) <= _OFFERED:
            return groups
        costs = (self.own_costs - 2 * (self.weighted @ surplus))[groups]
        near = np.flatnonzero(costs <= np.quantile(costs, _PROMISING, method="higher"))
        near = near[np.argsort(costs[near], kind="stable")]
        strata = self.by_rarest.strata[groups[near]]
        unlike = np.unique(np.column_stack([costs[near], strata]), axis=0, return_index=True)[1]
        others = (np.arange(_OFFERED // 2) + turn * (_OFFERED // 2)) % len(groups)
        offered = np.union1d(near[unlike[: _OFFERED // 2]], others)
        if self.focus:
            # Two groups of one tag may be worth swapping though neither is worth moving.
            own = np.flatnonzero(self.counts[:, list(self.focus)].sum(axis=1)[groups])
            offered = np.union1d(offered, np.roll(own, -turn * _OFFERED)[:_OFFERED])
        return np.asarray(groups[offered])

    def strays(self, chosen: Mask) -> Indices:
        """By how many hundredths of a point each tag is off its share, beyond what is allowed."""
        excess = self.counts.T @ chosen.astype(np.int64) - self.quotas
        beyond = 10_000 * np.abs(excess) // np.maximum(self.all_rows, 1) - _ALLOWED
        return np.asarray(beyond.clip(0) * (self.all_rows >= FEWEST_TAGGED))

    def miss(self, size: Indices) -> Indices:
        return self.by_rarest.miss(size)


def cover_classes(problem: Problem, chosen: Mask, reserve: int) -> Bounds:
    """Change `chosen` in place, and return the bounds that it now meets.

    In order of priority, each class keeps one group unchosen, has one chosen, and keeps
    `reserve` groups unchosen. Rarer classes are served first. Rows that are placed already count.
    """
    search = _Search(problem, chosen)
    groups = problem.groups_per_class
    spare = np.where(problem.outside > 0, groups, np.maximum(groups - 1, 0))
    needed = np.minimum(spare, problem.inside == 0)
    search.tighten(search.bounds.most, spare)
    search.tighten(search.bounds.fewest, needed)
    search.tighten(
        search.bounds.most,
        np.where(problem.outside > 0, groups, np.maximum(groups - reserve, needed)),
    )
    return search.bounds


class _Search:
    def __init__(self, problem: Problem, chosen: Mask) -> None:
        self.problem, self.chosen = problem, chosen
        self.by_class = problem.has.tocsc()
        self.taken: Indices = problem.has.T @ chosen.astype(np.int64)
        self.bounds = Bounds(np.zeros_like(self.taken), problem.groups_per_class.copy())
        self.moves_left = _MOVES_IN_ALL
        self.stop_at = 0

    def tighten(self, bound: Indices, wanted: Indices) -> None:
        """Raise or lower one of the bounds to `wanted`, for each class where that can be met."""
        before = bound.copy()
        bound[:] = wanted
        unmet = self._broken(np.arange(len(bound)))
        bound[unmet] = before[unmet]
        for label in unmet[np.argsort(self.problem.totals[unmet], kind="stable")]:
            bound[label] = wanted[label]
            self.moves_left = max(self.moves_left, _LONGEST_CHAIN)
            self.stop_at = max(self.moves_left - _MOVES_PER_CLASS, 0)
            start = np.array([label])
            if not any(self._mend(start, set(), depth) for depth in (1, 3, _LONGEST_CHAIN)):
                bound[label] = before[label]

    def _broken(self, labels: Indices) -> Indices:
        taken = self.taken[labels]
        return labels[(taken < self.bounds.fewest[labels]) | (taken > self.bounds.most[labels])]

    def _flip(self, group: int) -> Indices:
        has = self.problem.has
        labels: Indices = has.indices[has.indptr[group] : has.indptr[group + 1]]
        self.taken[labels] += -1 if self.chosen[group] else 1
        self.chosen[group] = not self.chosen[group]
        return labels

    def _mend(self, suspects: Indices, fixed: set[int], depth: int) -> bool:
        """Backtrack over the groups of a class that breaks its bounds: one of them must move."""
        broken = self._broken(suspects)
        if not len(broken):
            return True
        if not depth:
            return False
        label = broken[np.argmin(self.problem.groups_per_class[broken])]
        members = self.by_class.indices[
            self.by_class.indptr[label] : self.by_class.indptr[label + 1]
        ]
        movable = members[self.chosen[members] == (self.taken[label] > self.bounds.most[label])]
        fixed = set(fixed)
        for group in movable[np.argsort(self.problem.sizes[movable], kind="stable")]:
            if self.moves_left <= self.stop_at:
                break
            if group not in fixed:
                self.moves_left -= 1
                fixed.add(group)
                if self._mend(np.union1d(broken, self._flip(group)), fixed, depth - 1):
                    return True
                self._flip(group)
        return False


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


def improve(problem: Problem, chosen: Mask, bounds: Bounds) -> None:
    """Change `chosen` in place, never breaking `bounds`."""
    idle, (rounds, patience) = 0, problem.effort
    for turn in range(rounds):
        excess = problem.counts.T @ chosen.astype(np.int64) - problem.quotas
        if not excess.any() and problem.sizes[chosen].sum() == problem.target:
            return
        idle = 0 if _swap_round(problem, chosen, bounds, excess, turn) else idle + 1
        if idle == patience:
            return


def even_out(problem: TagProblem, chosen: Mask, bounds: Bounds) -> Mask:
    """Give ever more weight to the tags that are still off their share, and keep the best try."""

    def fault(choice: Mask) -> tuple[int, int]:
        return _miss(problem, choice), int(np.square(problem.strays(choice)).sum())

    best, chosen, emphasis = chosen, chosen.copy(), np.ones_like(problem.totals)
    for _ in range(_EMPHASES):
        strays = problem.strays(chosen) * (emphasis < _MOST_EMPHASIS)
        worst = np.argsort(-strays, kind="stable")[: min(_FOCUSED, np.count_nonzero(strays))]
        if not len(worst):
            break
        emphasis[worst] *= 2
        improve(replace(problem, emphasis=emphasis, focus=tuple(worst)), chosen, bounds)
        best = min(best, chosen.copy(), key=fault)
    return best


def _swap_round(problem: Problem, chosen: Mask, bounds: Bounds, excess: Indices, turn: int) -> bool:
    sides = problem.offer(chosen, excess, turn), problem.offer(~chosen, -excess, turn)
    offered = np.concatenate(sides)
    counts = problem.counts[offered]
    labels = np.unique(counts.indices)
    # The added empty group is on both sides: swapping with it moves a single group.
    dense = np.vstack([counts[:, labels].toarray(), np.zeros(len(labels), np.int64)])
    empty, has, sizes = len(offered), dense > 0, np.append(problem.sizes[offered], 0)
    products = np.pad((problem.weighted[offered] @ counts.T).toarray(), (0, 1))
    size, excess, weights = problem.sizes[chosen].sum(), excess[labels], problem.weights[labels]
    taken = (problem.has.T @ chosen.astype(np.int64))[labels]
    for swaps in range(_SWAPS_PER_ROUND):
        leave = np.append(np.flatnonzero(chosen[offered]), empty)
        enter = np.append(np.flatnonzero(~chosen[offered]), empty)
        new_size = size - sizes[leave, None] + sizes[enter]
        pull, own = 2 * (dense @ (weights * excess)), products.diagonal()
        change = (
            (own - pull)[leave, None] + (own + pull)[enter] - 2 * products[np.ix_(leave, enter)]
        )
        allowed = _replaces(has[leave], has[enter], taken <= bounds.fewest[labels])
        allowed &= _replaces(has[enter], has[leave], taken >= bounds.most[labels]).T
        miss = np.where(allowed, problem.miss(new_size), _WORST)
        cost = np.where(miss == miss.min(), problem.imbalance(new_size, change), _WORST)
        if cost[-1, -1] == cost.min():
            return swaps > 0
        row, column = np.unravel_index(np.argmin(cost), cost.shape)
        for index, sign in ((leave[row], -1), (enter[column], 1)):
            if index != empty:
                chosen[offered[index]] = sign > 0
                size += sign * sizes[index]
                excess += sign * dense[index]
                taken += sign * has[index]
    return True


def _replaces(going: Mask, coming: Mask, scarce: Mask) -> Mask:
    """For each pair: does the coming group have every scarce class that the going one has?"""
    lost = going[:, scarce].astype(np.float32) @ (~coming[:, scarce]).astype(np.float32).T
    return np.asarray(lost == 0)


def choose_groups(problem: Problem, reserve: int) -> Mask:
    """Mark the groups that go to the smaller side.

    The aims, in order: unless `reserve` is 0, every stratum on both sides, with that many of its
    groups left for later splits; the target, within 1%; each stratum's share.
    With up to EXHAUSTIVE_GROUPS groups no other choice meets the last two better.
    """
    target = problem.target
    chosen = problem.start()
    if reserve:
        bounds = cover_classes(problem, chosen, reserve)
    else:
        bounds = Bounds(np.zeros_like(problem.totals), problem.groups_per_class)
    if len(chosen) <= EXHAUSTIVE_GROUPS:
        return _best_of_all(problem, bounds)
    best = _search(problem, chosen, bounds)
    for attempt in range(min(_RESTARTS, _RESTART_GROUPS // len(chosen))):
        if not _miss(problem, best):
            break
        # Few large groups leave few good choices, and another start may find one.
        start = _scattered(len(chosen), attempt) < target / problem.sizes.sum()
        if not reserve or cover_classes(problem, start, reserve).matches(bounds):
            best = min(best, _search(problem, start, bounds), key=partial(_miss, problem))
    return even_out(problem, best, bounds) if isinstance(problem, TagProblem) else best


def _miss(problem: Problem, chosen: Mask) -> int:
    return int(problem.miss(problem.sizes[chosen].sum()))


def _search(problem: Problem, chosen: Mask, bounds: Bounds) -> Mask:
    improve(problem, chosen, bounds)
    if not _miss(problem, chosen):
        return chosen
    other = chosen.copy()
    reach_size(problem, other, bounds)
    improve(problem, other, bounds)
    return min(chosen, other, key=partial(_miss, problem))


def _scattered(count: int, attempt: int) -> NDArray[np.float64]:
    """Uniform numbers that are the same with every version of NumPy."""
    noise = hashlib.shake_128(bytes([attempt])).digest(2 * count)
    return np.frombuffer(noise, "<u2").astype(np.float64) / 2**16


def _proportional(problem: Problem) -> Mask:
    """Take the same fraction from the front of each stratum, or what each still lacks.

    The order inside a stratum is random, so large groups are as likely to be taken as small
    ones, except those too large to fit.
    """
    sizes, strata = problem.sizes, problem.strata
    room = np.minimum(np.maximum(problem.quotas[strata], 2 * np.median(sizes)), problem.target)
    order = np.lexsort((np.where(sizes > room, sizes, 0), strata))
    rows = np.bincount(strata, sizes).astype(np.int64)
    reached = np.cumsum(sizes[order]) - (np.cumsum(rows) - rows)[strata[order]]
    midpoint = np.empty(len(sizes))
    midpoint[order] = reached - sizes[order] / 2
    if problem.placed or problem.outside.any():
        midpoint -= problem.quotas[strata]
    else:
        midpoint /= rows[strata]
    queue = np.argsort(midpoint, kind="stable")
    queue = queue[sizes[queue] <= problem.target]
    chosen = np.zeros(len(sizes), bool)
    chosen[queue[np.cumsum(sizes[queue]) <= problem.target]] = True
    return chosen


def _best_of_all(problem: Problem, bounds: Bounds) -> Mask:
    count = len(problem.sizes)
    options = (np.arange(2**count)[:, None] >> np.arange(count)) & 1
    # Classes with the same groups and bounds need only one test.
    rules = np.unique(np.vstack([problem.has.toarray(), bounds.fewest, bounds.most]), axis=1)
    for rule in rules.T:
        taken = options @ rule[:-2]
        options = options[(taken >= rule[-2]) & (taken <= rule[-1])]
    size = options @ problem.sizes
    products = (problem.weighted @ problem.counts.T).toarray()
    errors = ((options @ products - 2 * (problem.weighted @ problem.quotas)) * options).sum(axis=1)
    best = np.lexsort((problem.imbalance(size, errors), problem.miss(size)))[0]
    return np.asarray(options[best], bool)


def choose_rows(
    groups: Groups,
    strata: Strata,
    target: int,
    seed: str,
    reserve: int,
    placed: tuple[Indices, Indices] | None = None,
) -> Mask:
    """With a `reserve` of 0, strata need not be on both sides.

    `placed` counts each stratum's other rows: those that are chosen already, which count toward
    the target, and those that cannot be.
    """
    inside, outside = placed or np.zeros((2, strata.kinds), np.int64)
    codes, tags = strata.codes, strata.tags
    rarest = (
        None if tags is None else _rarest_tags(tags, inside + outside + tally(codes, len(inside)))
    )
    target -= int(inside.sum())
    draws = groups.marks()
    salt = np.frombuffer(hashlib.sha256(seed.encode()).digest(), "<u8")[0]
    for block in blocks(len(draws)):
        draws[block] = mix(draws[block] ^ salt)
    if groups.count > _MOST_GROUPS:
        kinds = codes if rarest is None else look_up(rarest, codes)
        unit, draws = _bundle(groups, kinds, draws, min(max(target / len(codes), 0), 1))
    else:
        unit = np.arange(groups.count, dtype=np.int32)
    place = np.argsort(np.argsort(draws, kind="stable")).astype(np.int32)
    unit = look_up(place, unit)
    counts = csr_array((len(place), len(inside)), dtype=np.int64)
    for block in blocks(len(codes)):
        cells = unit[groups.of_row[block]], codes[block]
        counts += csr_array((np.ones(len(cells[0]), np.int64), cells), counts.shape)
    problem = Problem(counts, target, inside, outside)
    if tags is not None and rarest is not None:
        one = csr_array((np.ones(len(rarest), np.int64), (np.arange(len(rarest)), rarest)))
        by_rarest = Problem(counts @ one, target, inside @ one, outside @ one)
        problem = TagProblem(counts @ tags, target, inside @ tags, outside @ tags, by_rarest)
    return look_up(look_up(choose_groups(problem, reserve), unit), groups.of_row)


def _rarest_tags(tags: csr_array, rows: Indices) -> Indices:
    """For each set of tags, which has so many `rows`, the rank of its rarest. No tag is last."""
    ranks = np.argsort(np.argsort(rows @ tags, kind="stable"))
    rarest = np.full(len(rows), len(ranks), np.int32)
    sets, members = tags.nonzero()
    np.minimum.at(rarest, sets, ranks[members])
    return rarest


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
