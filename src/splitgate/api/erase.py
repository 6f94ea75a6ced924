"""`erase`: take rows out of every version of a dataset, and keep them out."""

from __future__ import annotations

import os
import re
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from itertools import pairwise, product
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa

from splitgate.engine.frame import Column, Frame
from splitgate.engine.joins import join_equal
from splitgate.engine.runtime import start_engine
from splitgate.engine.settings import EngineSettings
from splitgate.errors import InputError, suggest, without_cells
from splitgate.inputs.cells import as_text
from splitgate.inputs.derived import with_paths
from splitgate.inputs.input import Input
from splitgate.inputs.read import read_inputs
from splitgate.inputs.value_list import read_values
from splitgate.keys.comparison import Comparison
from splitgate.keys.digests import digest_column, ties_of
from splitgate.keys.waivers import Waiver
from splitgate.pipeline.erased_waivers import erased_waivers
from splitgate.pipeline.erasure import erasures_of, finish_erasures, require_key_function
from splitgate.pipeline.given_spec import spec_file
from splitgate.pipeline.runner import engine_for
from splitgate.pipeline.spec_object import GivenSpec
from splitgate.releases.erase import listed_ids
from splitgate.releases.erasures import (
    ErasedVersion,
    Erasure,
    Marks,
    Recorded,
    erasure_numbers,
    record_name,
    renames_in,
)
from splitgate.releases.folders import Folder, mark_rows, open_folders
from splitgate.releases.lineage import Rename
from splitgate.releases.manifest import now
from splitgate.releases.rewrites import last_rewrite
from splitgate.releases.store import Versions, open_versions
from splitgate.releases.traces import ERASED
from splitgate.results import Result
from splitgate.spec import Spec, load_spec
from splitgate.waiver_file import WAIVERS, replace_waivers, waivers_beside

Values = str | int | float | Iterable[str | int | float]
Place = str | os.PathLike[str]
_Identity = tuple[str, bytes | None]  # the digests of a row's id and of its key

_SHORTEST_NAMED = 4  # characters; a shorter value may be in a reason by chance


@dataclass(frozen=True)
class EraseResult(Result):
    """What `erase` removed, or would remove.

    Attributes
    ----------
    status
        `planned` before anything is removed, and after a dry run. `declined` if `confirm` said no.
    erasure
        The number of its record in the store.
    rows
        How many rows, each counted once however many versions had it.
    versions, splits
        The versions that had any of the rows, and how many each had in each split.
    models
        The versions whose model was fitted on the rows, and is removed.
    blocked_runs
        How many blocked runs lose their lists of matches.
    """

    status: Literal["planned", "erased", "declined"]
    name: str
    erasure: int
    rows: int
    versions: tuple[int, ...]
    splits: dict[int, dict[str, int]]
    models: tuple[int, ...] = ()
    blocked_runs: int = 0
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Asked:
    column: str
    is_id: bool
    values: list[str]


def erase(
    spec: GivenSpec = "splitgate.yaml",
    *,
    id: Values = (),
    group: Mapping[str, Values] | None = None,
    id_file: Place | None = None,
    group_file: Mapping[str, Place] | None = None,
    reason: str = "",
    dry_run: bool = False,
    confirm: Callable[[EraseResult], bool] | None = None,
    memory_limit: str | int | None = None,
    dask: str | None = None,
    scratch: Place | None = None,
) -> EraseResult:
    """Take rows out of every version of a dataset, and leave them out of later releases.

    It cannot be undone. An erasure that was interrupted is finished first.

    Parameters
    ----------
    spec
        The spec whose store holds the rows: a path, a dict or a `Spec`, as for `release`.
    id, id_file
        One id or several, and a file that lists them.
    group, group_file
        By column: the values whose rows are erased, and a file that lists them.
    reason
        Why, for the record. It is required.
    dry_run
        Only say what would be removed.
    confirm
        Is given the plan before anything is removed, and says whether to go on.
    memory_limit, dask, scratch
        The most memory to use, such as "2GB"; the address of a Dask scheduler, or "local"; and the
        folder that rows spill to.

    Returns
    -------
    EraseResult
        How many `rows` went, and from which `versions`.

    Raises
    ------
    InputError
        If nothing matches, or a version is damaged. Nothing is removed then.

    Examples
    --------
    >>> erased = splitgate.erase(group={"customer": "c17"}, reason="request 2291")
    >>> erased.rows, erased.versions
    (3, (1, 2))
    """
    with ExitStack() as stack:
        loaded, base = load_spec(path := stack.enter_context(spec_file(spec))), path.parent
        settings = engine_for(loaded, base, EngineSettings.of(memory_limit, dask, scratch))
        stack.enter_context(start_engine(settings))
        stack.enter_context(without_cells())
        versions = open_versions(loaded.store, loaded.name, base)
        id_column = loaded.columns.id or _former_id(versions)
        asked = list(_asked(id_column, id, group or {}, id_file, group_file or {}))
        if asked and not reason.strip():
            raise InputError("reason: say why the rows are erased, with --reason; it is recorded")
        while True:
            records, finished = _settled(versions, loaded, base, dry_run)
            seen = last_rewrite(versions)
            try:
                folders = open_folders(versions)
                erasure, notes = _plan(loaded, base, folders, asked, reason, records)
            except Exception:
                if last_rewrite(versions) == seen and len(erasure_numbers(versions)) == len(
                    records
                ):
                    raise
                continue  # another erasure replaced what this one was reading
            if not erasure and finished:
                note = "this erasure was interrupted, and is now finished"
                return _result(loaded, finished[-1].erasure, "erased", [note])
            if not erasure:
                raise _nothing_matches(versions, folders, asked, records)
            require_key_function(folders, loaded, base)
            waivers = _waivers_left(folders, base)
            if waivers:
                notes.append(
                    f"these waivers name the rows, and leave {WAIVERS}: {', '.join(waivers)}"
                )
            plan = replace(
                _result(loaded, erasure, "planned", notes),
                models=tuple(f.manifest.version or 0 for f in folders if f.loses_model),
                blocked_runs=sum(not folder.manifest.version for folder in folders),
            )
            if dry_run:
                return plan
            if confirm and not confirm(plan):
                return replace(plan, status="declined")
            try:  # first, since no later run could tell which entries name the rows
                replace_waivers(base / WAIVERS, waivers)
            except InputError as error:  # which must not hold up an erasure
                plan = replace(plan, notes=(*plan.notes, f"{error}; delete those entries yourself"))
            if versions.create(record_name(erasure.number), erasure.encoded()):
                finish_erasures(versions, loaded, base)
                return replace(plan, status="erased")


def _settled(
    versions: Versions, spec: Spec, base: Path, dry_run: bool
) -> tuple[list[Recorded], list[Recorded]]:
    if not dry_run:
        versions.recover()
        return finish_erasures(versions, spec, base)
    records, unfinished = erasures_of(versions)
    if unfinished:
        raise InputError(
            f"{versions.place()}: erasure {unfinished[0].erasure.number} was interrupted; run "
            "`splitgate erase` with no flags to finish it"
        )
    return records, []


def _result(
    spec: Spec, erasure: Erasure, status: Literal["planned", "erased"], notes: Sequence[str]
) -> EraseResult:
    splits = {own.version: own.rows for own in erasure.versions if own.rows}
    counts = erasure.number, erasure.rows, tuple(splits), splits
    return EraseResult(status, spec.name, *counts, notes=tuple(notes))


def _former_id(versions: Versions) -> str | None:
    names = (versions.release_manifest(n).comparison.id for n in versions.finished_numbers()[::-1])
    return next(filter(None, names), None)


def _asked(
    id_column: str | None,
    ids: Values,
    groups: Mapping[str, Values],
    id_file: Place | None,
    group_files: Mapping[str, Place],
) -> Iterator[_Asked]:
    if (values := _listed(ids, "id")) or id_file:
        if not id_column:
            raise InputError("id: the spec names no id column; erase by any column with --group")
        yield _Asked(id_column, True, values + (read_values(id_file, id_column) if id_file else []))
    for column in dict.fromkeys([*groups, *group_files]):
        listed = read_values(group_files[column], column) if column in group_files else []
        yield _Asked(column, False, _listed(groups.get(column, ()), "group") + listed)


def _listed(values: Values, name: str) -> list[str]:
    texts = list(map(str, [values] if isinstance(values, str | int | float) else values))
    if not all(map(str.strip, texts)):
        raise InputError(f"{name}: a value is blank, and so names no row")
    return texts


def _plan(
    spec: Spec,
    base: Path,
    folders: Sequence[Folder],
    asked: Sequence[_Asked],
    reason: str,
    records: Sequence[Recorded],
) -> tuple[Erasure | None, list[str]]:
    """The record to be, with only the values that match. The folders' rows are marked."""
    tables, renames = _tables(folders), renames_in(folder.manifest for folder in folders)
    blocked = [folder for folder in folders if not folder.manifest.version]
    salt, marks, notes = secrets.token_hex(16), [], []
    for own in asked:
        beside = set() if own.is_id else _columns_beside(own.column, tables)
        wanted = Marks(own.column, own.is_id, salt, beside=tuple(sorted(beside)))
        holders = (f.manifest.version or 0 for f in folders if _has_column(f, own.column))
        wanted = replace(wanted, version=max(holders, default=0))
        wanted = _in_any_spelling(wanted, own.values, folders, records) if own.is_id else wanted
        places, digests = wanted.digests_of(_cells(own.values))
        wanted = replace(wanted, digests=tuple(sorted({*digests})))
        found = set[str]().union(
            *(_found(_as_in(f, wanted, renames), _tables([f])) for f in folders)
        )
        if blocked and found != {*digests}:  # evidence holds ids and text, but no group values
            listed = _cells([id for f in blocked for id in listed_ids(f)] if own.is_id else [])
            named = {*wanted.digests_of(listed)[1]}
            inputs = _inputs(spec, base, blocked[-1].comparison)
            if not own.is_id and not tables:
                wanted = replace(wanted, beside=(*sorted(_columns_beside(own.column, inputs)),))
            named |= _found(wanted, inputs)
            old = _already_erased(own, records)
            found |= {d for at, d in zip(places, digests, strict=True) if at not in old} & named
        if unknown := {*digests} - found:
            first = min(place for place, d in zip(places, digests, strict=True) if d in unknown)
            notes.append(
                f"{len(unknown)} of the {len({*digests})} value(s) of '{own.column}' match no row, "
                f"and are not recorded; the first is number {first + 1}"
            )
        if found:
            marks.append(replace(wanted, digests=tuple(sorted(found))))
    if not marks:
        return None, notes
    said = _without_values(reason.strip(), [value for own in asked for value in own.values])
    if said != reason.strip():
        notes.append(f"the reason named what is erased, so it is recorded as: {said}")
    number, stamp = len(records) + 1, now()
    erasure = Erasure(
        number=number, created=stamp, reason=said, rows=0, versions=(), marks=(*marks,), ids=None
    )
    mark_rows(folders, erasure)
    for by_id in (own for own in marks if own.is_id):
        _require_same_rows(folders, by_id)
    if not all(own.is_id for own in marks) and (ids := _ids(folders, salt, records)):
        if regrouped := _regrouped(folders, ids):
            mark_rows(folders, erasure := replace(erasure, marks=(*marks, regrouped)))
            notes.append(
                f"{len(regrouped.digests)} of these rows have another group value in some "
                "version; they have the same id and key there, and go too"
            )
        # Another row may have one of the ids, as train and test may.
        if not any(_identities(f, ids, erased=False) for f in folders if f.rows):
            mark_rows(folders, erasure := replace(erasure, ids=ids))
    notes += [
        f"{folder.name} has no column '{column}', so none of its rows is known by it"
        for folder in folders
        for column in folder.lacking
    ]
    notes += dict.fromkeys(
        f"in {folder.name}, '{name}' is taken for '{own.column}'"
        for folder in folders
        for split, own in product(folder.splits.values(), marks)
        for name in _as_in(folder, own, renames).columns_in(split, folder.comparison)
        if name != own.column
    )
    rows, copies = _count(folders)
    if copies:
        notes.append(f"{copies} other row(s) have the key of an erased row, and stay")
    versions = (
        ErasedVersion(f.manifest.version, f.rows, f.sha256) for f in folders if f.manifest.version
    )
    return replace(erasure, rows=rows, versions=tuple(versions)), notes


def _tables(folders: Sequence[Folder]) -> list[tuple[Input, Comparison]]:
    return [(split, folder.comparison) for folder in folders for split in folder.splits.values()]


def _has_column(folder: Folder, column: str) -> bool:
    return any(column in split.table.columns for split in folder.splits.values())


def _as_in(folder: Folder, marks: Marks, renames: Sequence[Rename]) -> Marks:
    return replace(marks, column=marks.name_in(folder.manifest.version or 0, renames))


def _waivers_left(folders: Sequence[Folder], base: Path) -> dict[str, Waiver | None]:
    with suppress(InputError):  # an erasure needs no waivers
        return erased_waivers(folders, waivers_beside(base))
    return {}


def _columns_beside(column: str, tables: Sequence[tuple[Input, Comparison]]) -> set[str]:
    """Raises if no version has the column, or another would be taken for it."""
    names = [with_paths(found, {column: column}).table.column_names for found, _ in tables]
    if names and not any(column in own for own in names):
        advice = suggest(column, set[str]().union(*names))
        raise InputError(f"group: no version has a column '{column}'; {advice}")
    return {name for own in names if column in own for name in own}


def _cells(values: Sequence[str]) -> pa.ChunkedArray:
    return pa.chunked_array([values], pa.large_string())


def _found(marks: Marks, tables: Iterable[tuple[Input, Comparison]]) -> set[str]:
    found = set[str]()
    for table, comparison in tables:
        for cells in marks.columns_in(table, comparison).values():
            for chunk in cells.filter(marks.rows_in(cells)).chunks():
                found.update(marks.digests_of(chunk)[1])
    return found & {*marks.digests}


def _inputs(spec: Spec, base: Path, comparison: Comparison) -> list[tuple[Input, Comparison]]:
    with suppress(InputError):  # an erasure needs no input
        inputs = read_inputs(spec.data.locations, spec.data.options_for(spec.columns), base)
        return [(found, comparison) for found in inputs]
    return []


def _without_values(reason: str, values: Iterable[str]) -> str:
    folded = reason.casefold()
    for value in map(str.strip, values):
        if len(value) >= _SHORTEST_NAMED and value.casefold() in folded:
            reason = re.sub(rf"(?i)(?<!\w){re.escape(value)}(?!\w)", ERASED, reason)
    return reason


def _in_any_spelling(
    marks: Marks, ids: Sequence[str], folders: Sequence[Folder], records: Sequence[Recorded]
) -> Marks:
    """An export may drop an id's leading zeros. But where 007 and 7 are two rows, they stay two."""
    earlier = (own for record in records for own in (*record.erasure.marks, record.erasure.ids))
    if any(own and own.is_id and not own.respelled for own in earlier):
        return marks
    loose = replace(marks, respelled=True)
    sought = replace(loose, digests=tuple(loose.digests_of(_cells(ids))[1]))
    for folder in folders:
        columns = (c for table in _tables([folder]) for c in marks.columns_in(*table).values())
        found = [
            chunk for cells in columns for chunk in cells.filter(sought.rows_in(cells)).chunks()
        ]
        exact, alike = ({d for c in found for d in own.digests_of(c)[1]} for own in (marks, loose))
        if len(exact) > len(alike):
            return marks
    return loose


def _ids(folders: Sequence[Folder], salt: str, records: Sequence[Recorded]) -> Marks | None:
    """Of the marked rows."""
    named = [folder for folder in folders if folder.rows and folder.comparison.id]
    if not named:
        return None
    ids = [id for folder in named for id in folder.erased_ids()]
    marks = Marks(
        named[-1].comparison.id or "", True, salt, version=named[-1].manifest.version or 0
    )
    marks = _in_any_spelling(marks, ids, folders, records)
    return replace(marks, digests=tuple(sorted({*marks.digests_of(_cells(ids))[1]})))


def _require_same_rows(folders: Sequence[Folder], ids: Marks) -> None:
    """Raise if an id has another key in a later version, where its row has another id."""
    named = [(f, own) for f in folders if (own := _identities(f, ids, erased=True))]
    for (earlier, then), (later, since) in pairwise(named):
        held = {id for id, _ in since}
        keys = {key for id, key in then - since if key and id in held}
        if keys and (keys - _kept_keys(earlier, keys)) & _kept_keys(later, keys):
            raise InputError(
                f"id: '{ids.column}' was renumbered between {earlier.name} and {later.name}, so "
                "an id is not one row; erase by another column, such as the key, with --group"
            )


def _kept_keys(folder: Folder, keys: set[bytes]) -> set[bytes]:
    tie = ties_of(folder.comparison)[0]
    columns = (digest_column(cells, tie)[0] for cells in folder.cells(erased=False))
    return {key for own in columns for chunk in own.chunks() for key in keys & {*chunk.to_pylist()}}


def _regrouped(folders: Sequence[Folder], ids: Marks) -> Marks | None:
    """The ids of marked rows that would stay in another version, as after a change of address."""
    gone, kept = (
        set[_Identity]().union(*(_identities(folder, ids, erased=side) for folder in folders))
        for side in (True, False)
    )
    same = {id for id, key in kept & gone if key} - {id for id, _ in kept - gone}
    return replace(ids, digests=tuple(sorted(same))) if same else None


def _identities(folder: Folder, ids: Marks, *, erased: bool) -> set[_Identity]:
    """Of the rows that go, or those that stay, if they have one of these ids."""
    name, key, found = folder.comparison.id, ties_of(folder.comparison)[0], set[_Identity]()
    for cells in folder.cells(erased=erased):
        if name in cells.columns and (held := ids.rows_in(cells[name])).any():
            own = cells.filter(held)
            keys = [digest for c in digest_column(own, key)[0].chunks() for digest in c.to_pylist()]
            names = [digest for chunk in own[name].chunks() for digest in ids.digests_of(chunk)[1]]
            found.update(zip(names, keys, strict=True))
    return found


def _already_erased(asked: _Asked, records: Sequence[Recorded]) -> dict[int, int]:
    """The erasure that took a value, by the value's place among those asked for."""
    cells = Frame.of(pa.table({"values": _cells(asked.values)})).any
    return {
        place: record.erasure.number
        for record in records
        for marks in (*record.erasure.marks, record.erasure.ids)
        if marks and marks.column == asked.column
        for place in np.flatnonzero(marks.rows_in(cells)).tolist()
    }


def _count(folders: Sequence[Folder]) -> tuple[int, int]:
    """The distinct rows that go, and the most rows of a version that stay with such a key."""
    touched, rows, copies = [folder for folder in folders if folder.rows], Counter[object](), 0
    by_id = all(folder.comparison.id for folder in touched)
    for folder in touched:
        key, own = ties_of(folder.comparison)[0], Counter[object]()
        keys = Column.joined([digest_column(c, key)[0] for c in folder.cells(erased=True)])
        for cells in folder.cells(erased=True) if by_id else ():
            own += cells[folder.comparison.id or ""].view(as_text).counts
        own = own if by_id else keys.counts.copy()
        own[None] = len(keys) - own.total()
        rows |= own
        kept = [digest_column(cells, key)[0] for cells in folder.cells(erased=False)]
        shared = (join_equal(keys, column)[1] >= 0 for column in kept)
        copies = max(copies, sum(map(np.count_nonzero, shared)))
    return rows.total(), int(copies)


def _nothing_matches(
    versions: Versions, folders: Sequence[Folder], asked: Sequence[_Asked], records: list[Recorded]
) -> InputError:
    if not asked:
        return InputError("erase: name the rows with --id, --group, --id-file or --group-file")
    if not folders:
        return InputError(f"{versions.place()}: holds no release; check the store and the name")
    names = " or ".join(f"'{own.column}'" for own in asked)
    said = f"{versions.place()}: no row of any version has such a value in {names}"
    if earlier := [n for own in asked for n in _already_erased(own, records).values()]:
        return InputError(f"{said}; erasure {earlier[0]} has already removed them")
    return InputError(f"{said}, so nothing was erased")
