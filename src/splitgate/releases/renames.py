"""Tell by their values which published column each of today's columns is.

The strongest evidence is a row that both tables hold, known by its key or its id: the same column
has the same value there. Failing that, it is the share of values that two columns have in common.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from splitgate.engine.arrays import one_array, valid
from splitgate.engine.frame import Column, Frame
from splitgate.errors import InputError
from splitgate.inputs.cells import as_text, plain
from splitgate.inputs.dates import date_spellings, proven_order
from splitgate.inputs.derived import as_one_text, source_of, with_paths
from splitgate.inputs.input import Input
from splitgate.inputs.paths import paths_in
from splitgate.keys.comparison import Comparison
from splitgate.keys.digests import Tie, digest_column
from splitgate.keys.rules import REVISION, ColumnRule
from splitgate.keys.times import TimeRule
from splitgate.releases.lineage import ColumnChanges

Hashes = NDArray[np.uint64]  # one for each row; 0 for a blank
Pairs = Mapping[str, str]  # the published name of each of today's columns

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 200_000, 2000, 2_000_000  # of a sample
_SKETCHED = 256
_FEWEST_SHARED = 3  # rows, for their agreement to be evidence
_AGREE = 0.8  # of the shared rows have one value in the same column
_DISAGREE = 0.5  # and fewer than this in another
_COMMON = 0.2  # of a column's values are still there, if no row is known to be the same
_ROLES = {"key": "in the key", "id": "the id", "group": "a group column", "time": "the time column"}
_VALUE = Tie("value", (ColumnRule("value", "identifier", True, revision=REVISION),))


class UntracedError(Exception):
    """The values do not show what became of a column. Holds the change and its remedy."""


def roles_of(comparison: Comparison) -> dict[str, list[str]]:
    """The columns that a lineage depends on, by the names that a spec gives them."""
    return {
        "key": [source_of(rule.name) for rule in comparison.key],
        "id": [*filter(None, [comparison.id])],
        "group": [source_of(rule.name) for rule in comparison.groups],
        "time": [comparison.time.name] if comparison.time else [],
    }


def names_in(comparison: Comparison) -> list[str]:
    return list(dict.fromkeys(name for names in roles_of(comparison).values() for name in names))


def hashed(columns: Sequence[Column]) -> list[Column]:
    """Digests of one column of several tables, blind to its type and to a date's spelling."""
    columns = [cells.view(plain) for cells in columns]  # repeated texts are read back as codes
    inputs = [Input("", "", Frame({"value": cells})) for cells in columns]
    read = _as_value
    if any(date_spellings(c) or pa.types.is_temporal(c.type) for c in columns):
        with suppress(InputError):
            proof = proven_order("value", inputs)
            read = partial(_as_moment, TimeRule("", True, None, 0, date_order=proof and proof[0]))
    return [digest_column(Frame({"value": cells.view(read)}), _VALUE)[0] for cells in columns]


def _as_value(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return as_text(as_one_text(cells))


def _as_moment(rule: TimeRule, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    moments = as_text(pa.chunked_array([rule.read(cells)]))
    return pc.coalesce(moments, _as_value(cells))


def _words(digests: pa.ChunkedArray) -> Hashes:
    array = one_array(digests)
    words = np.frombuffer(array.buffers()[1], np.uint64)[2 * array.offset :: 2][: len(array)]
    return np.where(valid(array), words, np.uint64(0))


class Sample:
    """Evenly spaced rows of one release or run, with the values of any column as hashes."""

    def __init__(self, tables: Sequence[Frame], paths: Iterable[str] = ()) -> None:
        own = {name: c.type for table in tables for name, c in table.columns.items()}
        inner = paths_in(pa.field(n, kind) for n, kind in own.items() if pa.types.is_struct(kind))
        rows = sum(map(len, tables))
        self.step = -(-rows // min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_CELLS // len(own))))
        picked = (t.filter(np.arange(len(t)) % self.step == 0) for t in tables if len(t))
        self._tables = [_with_paths(table, {*paths, *inner}) for table in picked]
        present = dict.fromkeys(name for table in self._tables for name in table.columns)
        self.names = [name for name in present if source_of(name) == name]
        self.integers = {name for name, kind in own.items() if pa.types.is_integer(kind)}
        self.values, self.sketch = cache(self._values), cache(self._sketch)
        self._total = cache(self._sum)

    def _values(self, name: str) -> Hashes:
        try:
            return self._hashed(name)
        except pa.ArrowException:  # a type that has no text, and that no rule could read
            return np.zeros(sum(map(len, self._tables)), np.uint64)

    def _hashed(self, name: str) -> Hashes:
        digests = iter(hashed([t[name] for t in self._tables if name in t.columns]))
        return np.concatenate(
            [
                next(digests).gather(_words, np.uint64)
                if name in table.columns
                else np.zeros(len(table), np.uint64)
                for table in self._tables
            ]
        )

    def _sketch(self, name: str) -> set[int]:
        """The lowest hashes, some of which two columns with much in common both have."""
        return set(np.unique(self.values(name))[:_SKETCHED].tolist()) - {0}

    def _sum(self, names: tuple[str, ...]) -> Hashes:
        return reduce(np.add, (self._term(names, name) for name in names))

    def _term(self, names: tuple[str, ...], name: str) -> Hashes:
        return self.values(name) * np.uint64(4 * names.index(name) + 3)

    def rows_by(self, names: tuple[str, ...], but: str | None) -> Hashes:
        """One hash of these columns, but for one."""
        total = self._total(names)
        return total - self._term(names, but) if but in names else total


def _with_paths(table: Frame, paths: Collection[str]) -> Frame:
    found = Input("", "", table)
    for path in sorted(paths):
        with suppress(InputError):
            found = with_paths(found, {path: path})
    return found.table


@dataclass(frozen=True)
class _Rows:
    """The rows that both samples hold, each once, by their places there."""

    old: NDArray[np.intp]
    new: NDArray[np.intp]
    share: float  # of the smaller table

    @classmethod
    def shared(cls, old: Hashes, new: Hashes, step: int) -> _Rows:
        (ours, here), (theirs, there) = map(_lone, (old, new))
        _, a, b = np.intersect1d(ours, theirs, assume_unique=True, return_indices=True)
        return cls(here[a], there[b], step * len(a) / min(len(old), len(new)))


def _lone(hashes: Hashes) -> tuple[Hashes, NDArray[np.intp]]:
    distinct, places, counts = np.unique(hashes, return_index=True, return_counts=True)
    lone = (counts == 1) & (distinct != 0)
    return distinct[lone], places[lone]


@dataclass
class Evidence:
    """How far each published column resembles each of today's."""

    old: Sample
    new: Sample
    key: dict[str, str] = field(default_factory=dict)  # the pairs that are settled so far
    id: dict[str, str] = field(default_factory=dict)
    interchangeable: Collection[str] = ()  # columns whose cells may change places
    _rows: dict[object, _Rows | None] = field(default_factory=dict)

    def in_common(self, old: str, new: str) -> float:
        """The share of the fewer values that the other column has too."""
        ours, theirs = (np.unique(v[v != 0]) for v in (self.old.values(old), self.new.values(new)))
        common = len(np.intersect1d(ours, theirs, assume_unique=True))
        return min(1, self._step * common / max(1, min(len(ours), len(theirs))))

    def agreement(self, by: Pairs, old: str, new: str, but: str) -> float | None:
        """The share of shared rows with one value in both. None if too few rows are shared.

        Rows are known `by` those columns, but for the one that is in question.
        """
        but_one = but if but in by else None
        if (cached := (*by.items(), but_one)) not in self._rows:
            self._rows[cached] = self._shared(by, but_one)
        if (rows := self._rows[cached]) is None:
            return None
        ours, theirs = self.old.values(old)[rows.old], self.new.values(new)[rows.new]
        filled = (ours != 0) & (theirs != 0)
        return float((ours == theirs)[filled].mean()) if filled.sum() >= _FEWEST_SHARED else None

    def _shared(self, by: Pairs, but: str | None) -> _Rows | None:
        if not by.keys() - {but}:
            return None
        old = self.old.rows_by(tuple(by.values()), but and by[but])
        rows = _Rows.shared(old, self.new.rows_by(tuple(by), but), self._step)
        # A few stock phrases turn up in any two weeks, and are not the same rows.
        return rows if rows.share >= _COMMON else None

    @property
    def _step(self) -> int:
        """A value of the smaller sample is in the other sample once in so many times."""
        return max(self.old.step, self.new.step)

    def sources(self, name: str, candidates: Sequence[str]) -> list[str]:
        """The published columns that fit this one best. More than one leaves it in doubt."""
        for by in (self.key, self.id):
            scores = {old: self.agreement(by, old, name, name) for old in candidates}
            best = max((score or 0 for score in scores.values()), default=0)
            if best >= _AGREE:
                return [old for old, score in scores.items() if score == best]
            if by is self.key and name not in by and any(s is not None for s in scores.values()):
                return []  # the rows are the same, and these values are not
        shares = {old: self.in_common(old, name) for old in candidates}
        best = max(shares.values(), default=0)
        return [old for old, share in shares.items() if best >= _COMMON and 2 * share >= best]

    def fits(self, old: str, name: str) -> bool:
        return self.sources(name, [old]) == [old]

    def has_stayed(self, old: str, name: str) -> bool:
        """Whether a published column is still under its own name, and `name` is no copy of it."""
        if old not in self.new.names:
            return False
        if (score := self.agreement(self.key, old, name, name)) is not None:
            return score < 1 and (self.agreement(self.key, old, old, name) or 0) >= _DISAGREE
        return 2 * self.in_common(old, old) >= self.in_common(old, name)

    def mix_up(self, name: str, old: str) -> tuple[str, str] | None:
        """A published column and one of today's that fit better than `old` and `name` do."""
        rivals = [
            *((old, other) for other in self.new.names if other != name),
            *((other, name) for other in self.old.names if other != old),
        ]
        rivals = [pair for pair in rivals if not {*pair} <= {*self.interchangeable}]
        rivals = [(o, n) for o, n in rivals if self.old.sketch(o) & self.new.sketch(n)]

        def is_elsewhere(
            score: Callable[[str, str], float | None], o: str, n: str, than: float
        ) -> bool:
            """A column that fits its own namesake as well is only alike by nature."""
            other = n if o == old else o
            has_namesake = other in self.old.names and other in self.new.names
            return not has_namesake or (score(other, other) or 0) < than

        for by in (self.key, self.id):
            score = partial(self.agreement, by, but=name)
            if (own := score(old, name)) is None:
                continue
            fits = {pair: score(*pair) or 0 for pair in rivals}
            better = [p for p, s in fits.items() if s >= _AGREE and s > own]
            better = [p for p in better if is_elsewhere(score, *p, fits[p])]
            # Edits to a few rows leave the old values in a copy, but no other column's in this one.
            if better and (own < _DISAGREE or len({p[0] == old for p in better}) == 2):
                return max(better, key=fits.__getitem__)
            if own >= _AGREE or (by is self.key and name not in by):
                return None
        own = self.in_common(old, name)
        fits = {pair: self.in_common(*pair) for pair in rivals}
        better = [p for p, s in fits.items() if s >= _DISAGREE and s > 2 * own]
        better = [p for p in better if is_elsewhere(self.in_common, *p, fits[p] / 2)]
        return max(better, key=fits.__getitem__, default=None)

    def is_rewritten(self, name: str, old: str) -> bool:
        """Whether most rows that are known to be the same have another value now."""
        if name not in self.key:
            score = self.agreement(self.key, old, name, name)
            return score is not None and score < _DISAGREE
        # Ids are often reused, so they count only if a further column with many values agrees.
        score = self.agreement(self.id, old, name, name)
        others = {*self.old.names} & {*self.new.names} - {name, *self.id, *self.id.values()}
        return score == 0 and any(map(self._confirms_ids, sorted(others)))

    def _confirms_ids(self, name: str) -> bool:
        values = self.old.values(name)
        if 2 * len(np.unique(values)) < len(values) or name in self.old.integers:  # a row number
            return False
        return (self.agreement(self.id, name, name, name) or 0) >= _AGREE


def trace(
    then: Comparison,
    now: Comparison,
    evidence: Evidence | None,
    told: ColumnChanges,
    *,
    is_cut: bool,
) -> dict[str, str | None]:
    """The published name of each column that today's rules read, or None if it can have none.

    `evidence` is None if the published splits are gone. A name that is in use keeps its column,
    until `require_same_column` finds otherwise.
    """
    published = {*names_in(then), *(evidence.old.names if evidence else ())}
    was: dict[str, str | None] = {n: o for o, n in told.renamed.items() if o in published}
    taken, before = {*was.values(), *told.dropped}, roles_of(then)
    # A column that holds rows to their sides may not just go, and no other may be replaced by one
    # that has no past.
    binding = ("group", "id") if then.policy.id.action == "block" else ("group",)
    replaced = ("key", "id", "time") if is_cut else ("key", "id")
    for role, names in roles_of(now).items():
        for name in (name for name in names if name not in was and name in before[role]):
            was[name] = None if name in taken else name
        found: dict[str, list[str]] = {}
        while evidence:  # each column of a key that is found helps to find the others
            if role in ("key", "id"):
                pairs = ((name, was.get(name)) for name in names)
                getattr(evidence, role).update((n, o) for n, o in pairs if o in evidence.old.names)
            gone = [old for old in before[role] if old not in {*taken, *map(was.get, names)}]
            used = {*taken, *was.values()}
            found = {n: sources_of(n, gone, used, evidence) for n in names if n not in was}
            claims = Counter(own[0] for own in found.values() if len(own) == 1)
            sure = {n: own[0] for n, own in found.items() if len(own) == 1 and claims[own[0]] == 1}
            if not sure:
                break
            was |= sure
        for name in (name for name in names if name not in was):
            if sources := found.get(name):
                raise in_doubt(sources, [n for n, own in found.items() if own == sources])
            was[name] = None if name in taken else name
        gone = [old for old in before[role] if old not in {*told.dropped, *map(was.get, names)}]
        fresh = [name for name in names if was[name] not in published]
        if gone and (role in binding or (fresh and role in replaced)):
            raise _unaccounted(role, gone[0], fresh)
    return was


def sources_of(
    name: str, gone: Sequence[str], used: Collection[str | None], evidence: Evidence
) -> list[str]:
    """What a column may have been: one that had its role, itself, or one that has disappeared."""
    old, new = evidence.old.names, evidence.new.names
    if name not in new:
        return []
    left = [o for o in gone if o in old and not evidence.has_stayed(o, name)]
    if found := evidence.sources(name, left):
        return found
    itself = [name] if name in old and name not in used else []
    found = evidence.sources(name, [*itself, *(o for o in old if o not in {*new, *used})])
    return itself if name in found else found


def in_doubt(olds: Sequence[str], news: Sequence[str]) -> UntracedError:
    old, new = (" or ".join(map(repr, names)) for names in (olds, news))
    return UntracedError(
        f"the values do not show whether {old} is now called {new}",
        f"say which, by adding a line like {saying(renamed={olds[0]: news[0]})}",
    )


def _unaccounted(role: str, old: str, fresh: Sequence[str]) -> UntracedError:
    """For a column whose history has nowhere to go. The `fresh` ones have its role, and no past."""
    forget = f"to let its values change sides, add {saying(dropped=[old])}"
    if not fresh:
        return UntracedError(f"'{old}' is no longer {_ROLES[role]}", forget)
    rename = f"if it is, add {saying(renamed={old: fresh[0]})}"
    return UntracedError(
        f"'{old}' is no longer {_ROLES[role]}, and the values do not show that '{fresh[0]}' is the "
        "same column",
        rename if role in ("key", "time") else f"{rename}; {forget}",
    )


def require_same_column(role: str, name: str, old: str, evidence: Evidence, *, binds: bool) -> None:
    """Raise if the values show that today's column is not the published one."""
    if old not in evidence.old.names or name not in evidence.new.names:
        return
    remedy = f"if '{name}' is still the same column, add {saying(renamed={old: name})}"
    if role in ("group", "id"):
        remedy += f"; to forget its earlier values, add {saying(dropped=[old])}"
    if pair := evidence.mix_up(name, old):
        moved = dict([pair])
        if pair[0] == old and pair[1] in evidence.old.names and evidence.fits(pair[1], name):
            moved[pair[1]] = name  # they have swapped
        raise UntracedError(
            f"the values that were published as '{pair[0]}' are now in '{pair[1]}'",
            f"mend the data or the spec's `columns`; if it was renamed, add "
            f"{saying(renamed=moved)}; {remedy}",
        )
    if binds and evidence.is_rewritten(name, old):
        raise UntracedError(f"most published rows now have another value in '{name}'", remedy)


def saying(renamed: Pairs | None = None, dropped: Sequence[str] = ()) -> str:
    """The line for the spec, as the object of "add"."""
    pairs = ", ".join(f"{_in_yaml(old)}: {_in_yaml(new)}" for old, new in (renamed or {}).items())
    value = f"renamed: {{{pairs}}}" if pairs else f"dropped: [{', '.join(map(_in_yaml, dropped))}]"
    return f"`lineage: {{{value}}}` to the spec"


def _in_yaml(name: str) -> str:
    is_plain = re.fullmatch(r"(?!(?i:null|true|false)$)[A-Za-z_][\w.]*", name)
    return name if is_plain else json.dumps(name, ensure_ascii=False)
