"""Count the published rows that a new lineage puts on another side, or would."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from splitgate.checks.ledger import Ledger
from splitgate.engine.frame import Column, Frame
from splitgate.errors import BlockedError, InputError
from splitgate.keys.digests import Tie, digest_column
from splitgate.keys.rows import KEY, SPLITS
from splitgate.keys.rules import ColumnRule
from splitgate.pipeline.group import group
from splitgate.pipeline.holdout import carve_holdout
from splitgate.pipeline.overlap import check_overlap
from splitgate.pipeline.state import Run
from splitgate.pipeline.succession import Tracing
from splitgate.releases.history import History
from splitgate.releases.lineage import Lineage
from splitgate.releases.manifest import DamagedReleaseError
from splitgate.releases.published import Published
from splitgate.releases.renames import hashed, roles_of


def with_forecast(refusal: InputError, begin: Callable[[], Run]) -> InputError:
    """Add to a refusal what `--new-lineage` would do, by splitting the run that `begin` gives."""
    with suppress(InputError, BlockedError):
        run = begin()
        for stage in (group, check_overlap, carve_holdout):
            run = run if run.problems else stage(run)
        # Ready-made splits have their sides even if they are blocked.
        if not run.release and "train" in run.splits and (found := _count_changed_sides(run)):
            return InputError(f"{refusal}: {_in_words(*found)} would")
    return InputError(str(refusal))


def note_changed_sides(run: Run) -> Run:
    """For a run that has its final splits, if it was told to forget the earlier releases."""
    if run.problems or not run.previous or not run.lineage.new_lineage:
        return run
    start, since = "this starts a new lineage", f"since v{run.previous.version}"
    if not (found := _count_changed_sides(run)):
        note = f"{start}: no published row can be recognized, so any may have changed sides {since}"
        return run.counted("ingest", {}, [note])
    note = f"{start}: {_in_words(*found)} changed sides {since}"
    return run.counted("ingest", {"changed_sides": found[0]}, [note])


def _in_words(rows: int, is_whole: bool) -> str:
    return f"{'' if is_whole else 'at least '}{rows} published row(s)"


def _count_changed_sides(run: Run) -> tuple[int, bool] | None:
    """The rows that are not on the side that they last had, and whether every version was read."""
    if not run.previous:  # the only version is lost
        return None
    versions, latest = run.versions, run.previous.version
    try:
        manifest = versions.release_manifest(latest)
    except DamagedReleaseError:
        return None
    lineage = manifest.lineage.restored() if manifest.lineage else Lineage(latest)
    past = History(latest, manifest, lineage, {})
    now = roles_of(run.comparison)["key"]
    # A row is known by the key that it was published with, under any name, or else by today's.
    identities = [Tracing(run, past).former_key(), dict(zip(now, now, strict=True))]
    for names in (names for names in identities if names):
        ledger, is_whole = Ledger(), max(versions.used_numbers()) == latest
        for number in past.numbers:
            try:
                splits = Published(versions, lineage).splits(number, [*names.values()])
            except DamagedReleaseError:
                splits = []
            tables = {f.name: f.table for f in splits if len(f.table.columns) == len(names)}
            if tables:
                ledger = ledger.extended(_digests(tables, [*names.values()]), number)
            is_whole &= bool(tables)
        if (moved := _moved(run, ledger, [*names])) is not None:
            return moved, is_whole
    return None


def _moved(run: Run, ledger: Ledger, names: Sequence[str]) -> int | None:
    tables = {rows.name: rows.cells for rows in run.load_all(SPLITS)}
    if not len(ledger) or not all({*names} <= table.columns.keys() for table in tables.values()):
        return None
    last = np.max([ledger.versions(side) for side in SPLITS], axis=0)
    moved = known = 0
    for side, column in zip(tables, ledger.find([*_digests(tables, names).values()]), strict=True):
        entries = column.gather(np.asarray, np.int32)
        entries = entries[entries >= 0]
        moved += int(np.count_nonzero(ledger.versions(side)[entries] < last[entries]))
        known += len(entries)
    return moved if known else None


def _digests(tables: Mapping[str, Frame], names: Sequence[str]) -> dict[str, Column]:
    """Of the cells as they are, since the two lineages may have no rule in common."""
    columns = [hashed([table[name] for table in tables.values()]) for name in names]
    rules = tuple(ColumnRule(str(n), "bytes", empty_is_null=True) for n in range(len(names)))
    return {
        side: digest_column(
            Frame({str(n): own[at].view(_as_bytes) for n, own in enumerate(columns)}),
            Tie(KEY, rules),
        )[0]
        for at, side in enumerate(tables)
    }


def _as_bytes(digests: pa.ChunkedArray) -> pa.ChunkedArray:
    return digests.cast(pa.large_binary())
