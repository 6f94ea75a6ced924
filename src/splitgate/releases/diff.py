"""How the rows, the columns, the class shares and the test scores differ between two releases."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from splitgate.engine.arrays import Indices, Mask, look_up, one_array, raw_values, tally
from splitgate.engine.frame import Column, Frame
from splitgate.engine.joins import first_equal
from splitgate.errors import InputError
from splitgate.inputs.cells import as_text, type_name
from splitgate.inputs.derived import source_of
from splitgate.inputs.input import Input
from splitgate.inputs.schema import Schema
from splitgate.keys.comparison import Comparison
from splitgate.keys.digests import DIGEST, Tie, digest_column, digests_of
from splitgate.keys.rows import KEY, SPLITS
from splitgate.keys.rules import ColumnRule, settle_key
from splitgate.releases.manifest import ReleaseManifest, RunManifest
from splitgate.releases.parts import read_published
from splitgate.results import UNLESS_DEFAULT

Release = tuple[Path, ReleaseManifest]
Examples = dict[str, tuple[Column, Column]]  # each split's digests of keys, and of keys with labels

_OWN_LABEL = "\0label"  # which no column is called, since the label may have been renamed too
_LABEL = Tie("label", (ColumnRule("label", "text", empty_is_null=True),))


@dataclass(frozen=True)
class RowChanges:
    """Rows are told apart by their keys, and copies count one by one."""

    before: int
    after: int
    added: int
    removed: int
    relabelled: int
    moved_in: int  # of those added, the rows whose key was in another of these splits
    # Under rolling cuts, those that came from a later split. They are not in `moved_in`.
    aged: int | None = field(default=None, metadata={UNLESS_DEFAULT: True})


@dataclass(frozen=True)
class ShareShift:
    split: str
    label: str
    before: float
    after: float

    @property
    def is_visible(self) -> bool:
        """Whether the shift shows in a percentage with one decimal."""
        return abs(self.after - self.before) >= 0.0005


@dataclass(frozen=True)
class ColumnChange:
    """A column that came, went, or changed its name or type. A type is None where it is absent."""

    name: str
    before: str | None
    after: str | None
    splits: tuple[str, ...]
    renamed_from: str | None = field(default=None, metadata={UNLESS_DEFAULT: True})


@dataclass(frozen=True)
class ReleaseScore:
    candidate: str
    metric: str | None
    score: float
    interval: tuple[float, float] | None


class NoSharedKeyError(InputError):
    pass


def compare_splits(old: Release, new: Release, names: Collection[str]) -> dict[str, RowChanges]:
    before, after = _examples([old, new], names)
    parts = [*before.values(), *after.values()]
    ends = np.cumsum([len(keys) for keys, _ in parts])
    # A blank key is -1, which becomes a value like any other.
    keys, pairs = (first_equal(Column.joined(side)) for side in zip(*parts, strict=True))
    keys += 1
    spans = map(slice, [0, *ends[:-1]], ends)
    was, now = ({name: next(spans) for name in side} for side in (before, after))
    order = _order_of_ageing(old[1], new[1])

    def came_from(others: Collection[str], name: str) -> Mask:
        """For each row of this split, whether its key has come from one of those."""
        known = np.zeros(len(keys) + 1, bool)
        for other in was.keys() & others:
            known[keys[was[other]]] = True
        known[0] = known[keys[was.get(name, slice(0))]] = False
        return look_up(known, keys[now.get(name, slice(0))])

    changes = {}
    for name in (name for name in names if name in was or name in now):
        a, b = was.get(name, slice(0)), now.get(name, slice(0))
        kept, same = _shared(keys, a, b), _shared(pairs, a, b)
        at = order.index(name) if name in order else None
        moved = came_from(was if at is None else order[at + 1 :], name)
        aged = int((came_from(order[: at or 0], name) & ~moved).sum()) if order else None
        sizes = len(keys[a]), len(keys[b])
        changes[name] = RowChanges(
            *sizes, sizes[1] - kept, sizes[0] - kept, kept - same, int(moved.sum()), aged
        )
    return changes


def _order_of_ageing(old: ReleaseManifest, new: ReleaseManifest) -> Sequence[str]:
    """The splits in the order that rows pass through them from `old` to `new`, if they do."""
    first, last = sorted((old, new), key=lambda manifest: manifest.version)
    if not (last.windows and last.lineage and last.lineage.first_version <= first.version):
        return ()
    return SPLITS[::-1] if last is new else SPLITS


def _shared(codes: Indices, a: slice, b: slice) -> int:
    ours, theirs = (tally(codes[span], len(codes) + 1) for span in (a, b))
    return int(np.minimum(ours, theirs, out=ours).sum())


def _examples(releases: Sequence[Release], names: Collection[str]) -> list[Examples]:
    """Digest the keys and labels, by the later release's key or else by the earlier one's."""
    read = [
        [read_published(folder, manifest, name) for name in names if name in manifest.splits]
        for folder, manifest in releases
    ]
    comparisons = [manifest.comparison.restored() for _, manifest in releases]
    first, last = sorted(range(2), key=lambda at: releases[at][1].version)
    version, lineage = releases[first][1].version, releases[last][1].lineage
    if lineage and lineage.first_version <= version:
        if version <= lineage.stale_texts or not all(c.key_function for c in comparisons):
            comparisons = list(map(_without_function, comparisons))
        name_in = partial(lineage.restored().name_in, version, later=releases[last][1].version)
        names = {name_in(n) or "": n for found in read[last] for n in found.table.columns}
        read[first], comparisons[first] = _renamed(read[first], comparisons[first], names)
    shared = set.intersection(*({*found.table.columns} for splits in read for found in splits))
    usable = [c for c in comparisons if shared >= {rule.name for rule in c.key}]
    if not usable:
        raise NoSharedKeyError("diff: neither release has the key columns of the other")
    examples = []
    for splits, own in zip(read, comparisons, strict=True):
        rules, schema = {rule.name: rule for rule in own.key}, Schema(splits)
        key = tuple(rules.get(r.name) or settle_key(schema[r.name])[0] for r in usable[-1].key)
        tie = Tie(KEY, key, usable[-1].policy.normalize)
        examples.append({found.name: _digests(found, tie, own) for found in splits})
    return examples


def _digests(found: Input, tie: Tie, comparison: Comparison) -> tuple[Column, Column]:
    keys, label, tags = digest_column(found.table, tie)[0], comparison.label, comparison.tags
    if label is None or label not in found.table.columns:
        labels = keys.repeat(pa.scalar(None, pa.large_string()))
    else:
        labels = found.table[label].view(tags.read if tags else as_text)
    return keys, Frame({"key": keys, "label": labels}).map(_with_labels).any


def _with_labels(table: pa.Table) -> pa.Table:
    """A digest of each key with its label. A blank one is a value like any other."""
    coded = one_array(table["label"]).dictionary_encode(null_encoding="encode")
    classes = digests_of(pa.table({"label": coded.dictionary}), _LABEL)
    keys, labels = (
        raw_values(own.fill_null(bytes(DIGEST.byte_width)), np.dtype((np.uint64, 2)))
        for own in (one_array(table["key"]), classes.take(coded.indices))
    )
    # The halves trade places, or a label that spells its key would cancel it.
    both = pa.py_buffer(np.ascontiguousarray(keys ^ labels[:, ::-1]))
    return pa.table({"digest": pa.Array.from_buffers(DIGEST, len(table), [None, both])})


def _without_function(comparison: Comparison) -> Comparison:
    """Where the two releases' canonical texts may differ, the cells are compared."""
    if not comparison.key_function:
        return comparison
    key = tuple(
        ColumnRule(source_of(r.name), "text", True, revision=r.revision) for r in comparison.key
    )
    return replace(comparison, key=key)


def _renamed(
    splits: Sequence[Input], comparison: Comparison, names: Mapping[str, str]
) -> tuple[list[Input], Comparison]:
    """An earlier release under a later one's names, without the columns that have none there."""
    tables = (
        Frame({names[n]: c for n, c in f.table.columns.items() if n in names}) for f in splits
    )
    key = tuple(replace(rule, name=names.get(rule.name, "")) for rule in comparison.key)
    label = comparison.label or ""
    labels = {f.name: f.table[label] for f in splits if label in f.table.columns}
    inputs = [
        replace(
            f, table=table.with_column(_OWN_LABEL, labels[f.name]) if f.name in labels else table
        )
        for f, table in zip(splits, tables, strict=True)
    ]
    return inputs, replace(comparison, key=key, label=_OWN_LABEL)


def column_changes(old: Release, new: Release) -> tuple[ColumnChange, ...]:
    """In the splits that both releases have, whose files must have been checked."""
    splits: dict[ColumnChange, list[str]] = {}
    renames = _renames(old[1], new[1])
    for split in (name for name in SPLITS if name in old[1].splits and name in new[1].splits):
        before, after = _column_types(old, split), _column_types(new, split)
        was = {now: then for then, now in renames.items() if then in before and now in after}
        before = {n: kind for n, kind in before.items() if n not in was.values()} | {
            now: before[then] for now, then in was.items()
        }
        for name in before | after:
            if before.get(name) != after.get(name) or name in was:
                change = ColumnChange(name, before.get(name), after.get(name), (), was.get(name))
                splits.setdefault(change, []).append(split)
    return tuple(replace(change, splits=tuple(names)) for change, names in splits.items())


def _renames(old: ReleaseManifest, new: ReleaseManifest) -> dict[str, str]:
    """The name in `new` of each column of `old` that their lineage has followed to another."""
    first, last = sorted((old, new), key=lambda manifest: manifest.version)
    if not last.lineage or last.lineage.first_version > first.version:
        return {}
    lineage = last.lineage.restored()
    pairs = ((lineage.name_in(first.version, r.now), r.now) for r in lineage.renames)
    found = {then: now for then, now in pairs if then and then != now}
    return found if last is new else {now: then for then, now in found.items()}


def _column_types(release: Release, split: str) -> dict[str, str]:
    folder, manifest = release
    schema = pq.read_schema(folder / manifest.splits[split].files[0].path)
    return {column.name: type_name(column.type) for column in schema}


def score_on_test(manifest: RunManifest) -> ReleaseScore | None:
    own = manifest.test_score
    if not own or own.score is None:
        return None
    return ReleaseScore(own.name, manifest.metric, own.score, own.interval)


def edited_benchmarks(
    old: RunManifest, new: RunManifest
) -> Iterator[tuple[str, list[str], list[str]]]:
    """Each benchmark that both name and whose files differ, with its hashes before and after."""
    for name in filter(old.benchmarks.__contains__, new.benchmarks):
        before, after = ([file.sha256 for file in m.benchmarks[name]] for m in (old, new))
        if before != after:
            yield name, before, after


def why_not_comparable(test: RowChanges | None, old: RunManifest, new: RunManifest) -> list[str]:
    """The reasons why scores on the two releases' tests cannot be compared, if any."""
    if test is None:
        return ["neither release has a test"]
    counts = {"added": test.added, "removed": test.removed, "relabelled": test.relabelled}
    reasons = [f"{count} test row(s) were {how}" for how, count in counts.items() if count]
    before, after = ((manifest.windows or {}).get("test") for manifest in (old, new))
    if reasons and before and after and before != after:
        reasons.insert(0, f"the test window was {before} and is now {after}")
    # The earlier score was measured on rows that its test no longer has.
    if (lost := [m.lost_rows.get("test", 0) for m in (old, new)])[0] != lost[1]:
        reasons.append(f"{abs(lost[0] - lost[1])} test row(s) were erased after they were scored")
    if old.metric and new.metric and old.metric != new.metric:
        reasons.append(f"the metric was {old.metric} and is now {new.metric}")
    elif old.metric and new.metric and old.metric_function != new.metric_function:
        reasons.append(f"the function of the metric {new.metric} was edited")
    samples = [m.sampled.get("test", {}).get("rows") for m in (old, new)]
    if samples[0] != samples[1]:
        reasons.append("test was scored on samples of different sizes")
    return reasons


def share_shifts(old: RunManifest, new: RunManifest) -> tuple[ShareShift, ...]:
    """The changes in each split's class shares, largest first."""
    shifts = []
    for split in SPLITS:
        before, after = (_shares(manifest, split) for manifest in (old, new))
        for label in sorted(before | after) if before and after else ():
            if before.get(label) != after.get(label):
                shifts.append(
                    ShareShift(split, label, before.get(label, 0.0), after.get(label, 0.0))
                )
    return tuple(sorted(shifts, key=lambda shift: -abs(shift.after - shift.before)))


def _shares(manifest: RunManifest, split: str) -> dict[str, float]:
    counts = (manifest.splits[split].classes if split in manifest.splits else None) or {}
    total = (
        manifest.splits[split].rows if counts and manifest.comparison.tags else sum(counts.values())
    )
    return {label: count / total for label, count in counts.items()}
