"""The one reader behind every command: a path, folder, glob, frame or table in; an Input out."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from splitgate.engine.compile import expect_rows
from splitgate.engine.frame import Frame
from splitgate.engine.runtime import current, in_background, require_scratch, run_each
from splitgate.errors import InputError, without_credentials
from splitgate.inputs.cells import type_name
from splitgate.inputs.columns import require_names
from splitgate.inputs.derived import with_paths
from splitgate.inputs.doubts import open_doubt, require_harmless_quoting
from splitgate.inputs.files import FoundFile, find_files, hash_unchanged, stamp_of
from splitgate.inputs.formats import parse_file, text_suffix
from splitgate.inputs.input import ClassNames, Input, InputFile, Parsed, ReadOptions
from splitgate.inputs.maps import is_datum
from splitgate.inputs.media_files import OnDisk
from splitgate.inputs.media_tables import read_media_folder, with_listed_files, with_path_columns
from splitgate.inputs.memory import Source as Source
from splitgate.inputs.memory import from_memory
from splitgate.inputs.names import PACKED_SUFFIXES
from splitgate.inputs.numerals import read_separators
from splitgate.inputs.parallel import find_sides, pair_by_line
from splitgate.inputs.parquet import least_copy_bytes
from splitgate.inputs.paths import with_roots
from splitgate.inputs.spelling import name_alike
from splitgate.inputs.stack import stack
from splitgate.inputs.storage import class_names_of, require_readable, takeable

_LISTED_NAMES = 10  # more are likely to be data
_CUT_IN_BLOCKS = (".csv", ".tsv", ".jsonl", ".ndjson")
_UNEVEN = 1.25  # times a core's share of the files, past which one is not left to a single core
_FINGERPRINT_BYTES = 16


def read_inputs(
    sources: Mapping[str, Source], options: ReadOptions, base: Path = Path()
) -> list[Input]:
    """Read the inputs that are to be compared with each other."""
    return copied_together(open_inputs(sources, options, base))


def open_inputs(
    sources: Mapping[str, Source],
    options: ReadOptions,
    base: Path = Path(),
    only: Collection[str] | None = None,
    streamed: Collection[str] = (),
    *,
    derive: bool = True,
) -> list[Input]:
    """Like `read_inputs`, but no Parquet is decoded until it is read or `copied`.

    Where the format allows it, `only` those columns are opened. `streamed` Parquet is not to be
    copied to the scratch, but decoded again for every pass over it. With `derive`, each
    path that `options` names becomes a column, and test's key takes the names of train's.
    """
    inputs = []
    for name, source in sources.items():
        own = options.of_split(name)
        wanted = own.names if only and options.test_key else only
        own = replace(own, names=with_roots(own.names))
        inputs.append(_open(name, source, own, base, wanted, name in streamed))
    origins = [found.origin for found in inputs]
    if options.test_key:  # the files are laid out differently, so none names another's columns
        inputs = [name_alike([f], [f.origin], options.of_split(f.name).names)[0] for f in inputs]
    else:
        inputs = name_alike(inputs, origins, options.names)
    if doubt := open_doubt(inputs):
        raise InputError(doubt)
    if derive:
        inputs = [_with_named(found, options) for found in inputs]
    require_harmless_quoting(inputs, origins, options.names)
    return read_separators(inputs, options.verbatim)


def _with_named(found: Input, options: ReadOptions) -> Input:
    paths = {name: name for name in options.names}
    named = with_paths(found, paths, options.single)
    renamed = dict(zip(options.names, options.test_key, strict=False))
    has_key = renamed.keys() <= named.table.columns.keys()
    if not renamed or found.name == "train" or (found.name == "holdout" and has_key):
        return named
    reached = with_paths(found, {path: path for path in options.test_key})
    require_names(reached, options.test_key)
    return with_paths(found, paths | renamed, options.single)


def copied_together(inputs: list[Input], streamed: Collection[str] = ()) -> list[Input]:
    """Copy all but the `streamed`, once it is known that the scratch has room for them."""
    size = sum(least_copy_bytes(found.table) for found in inputs if found.name not in streamed)
    rows = sum(len(found.table) for found in inputs)
    require_scratch(inputs[0].origin, size + rows * _FINGERPRINT_BYTES)
    return [found if found.name in streamed else copied(found) for found in inputs]


def copied(found: Input) -> Input:
    """With its Parquet decoded once, into memory or the scratch."""
    if not any(piece.stream for column in found.table.columns.values() for piece in column.pieces):
        return found
    return replace(found, table=found.table.map(takeable, f"reading {found.name}"))


def read_input(name: str, source: Source, options: ReadOptions, base: Path = Path()) -> Input:
    """One that is compared with no other, so its names and numbers stay as they are written."""
    found = _open(name, source, options, base, None, False, media=False)
    if found.doubt:
        raise InputError(found.doubt)
    return copied(found)


def _open(
    name: str,
    source: Source,
    options: ReadOptions,
    base: Path,
    only: Collection[str] | None,
    streamed: bool,
    *,
    media: bool = True,
) -> Input:
    """An input with no rows is an error: it would pass any check."""
    if isinstance(source, str | os.PathLike):
        origin, files = without_credentials(os.fspath(source)), find_files(os.fspath(source), base)
        found = read_files(name, origin, files, options, only, streamed)
        folders = [base] if files[0].remote else [files[0].path.parent, base]
    else:
        folders = [base]
        table = from_memory(name, source)
        require_readable(table.schema, name)
        found = Input(name, name, Frame.of(takeable(table)), date_order=options.date_order)
        found = replace(found, class_names=class_names_of(table.schema))
    if not len(found.table):
        raise InputError(f"{found.origin}: there are no rows, so nothing can be checked")
    found.table.batch_short_columns()
    if media:
        found = with_listed_files(found, folders, options)
        if any(isinstance(own.pieces[0], OnDisk) for own in found.table.columns.values()):
            _require_shared_folder(found.origin)
    return with_path_columns(found, options.path_columns) if options.path_columns else found


def _require_shared_folder(origin: str) -> None:
    if current().shares_no_folder:
        raise InputError(
            f"{origin}: Dask workers read image and sound files only from a shared folder; set "
            "--scratch (engine.scratch) to one, or put the files' bytes in Parquet"
        )


def read_files(
    name: str,
    origin: str,
    found: list[FoundFile],
    options: ReadOptions,
    only: Collection[str] | None = None,
    streamed: bool = False,
) -> Input:
    if found[0].members:
        _require_shared_folder(origin)
        return read_media_folder(name, origin, found[0], options)
    found = [file.for_workers() for file in found]
    stamped = [(file, stamp_of(file)) for file in found]
    large = sum(size for _, (size, _) in stamped) > current().sizes.piece_bytes // 8
    hashes = in_background(
        lambda: list(run_each(hash_unchanged, stamped, small=not large)), wanted=large
    )
    parse = partial(parse_file, options, only, streamed)
    sides = find_sides(found)
    jobs = [(*job, bool(side and side.known)) for job, side in zip(stamped, sides, strict=True)]
    share = sum(size for _, (size, _) in stamped) / current().width
    are_cut = [size > _UNEVEN * share and _can_be_cut(file) for file, (size, _) in stamped]
    whole = [job for job, is_cut in zip(jobs, are_cut, strict=True) if not is_cut]
    opened = run_each(parse, whole, f"opening {name}", small=not large)
    parsed = [parse(job) if cut else next(opened) for job, cut in zip(jobs, are_cut, strict=True)]
    next(opened, None)  # which ends its progress bar
    paired = pair_by_line(parsed, found, sides)
    firsts = [found[numbers[0]] for _, numbers in paired]
    shown = [file.shown for file in firsts]
    parts = name_alike([part for part, _ in paired], shown, options.names)
    table = _join_parts(parts, firsts)
    expect_rows(len(table))
    require_harmless_quoting(parts, shown, options.names)
    # The rows of files that pair by line are counted once, with the first of them.
    sizes = [(0, part.read_as) for part in parsed]
    for part, numbers in paired:
        for number, column in zip(numbers, part.table.columns or [""], strict=False):
            role = {"column": column} if len(numbers) > 1 else {}
            sizes[number] = len(part.table) * (number == numbers[0]), parsed[number].read_as | role

    @cache
    def files() -> tuple[InputFile, ...]:
        records = zip(found, hashes(), sizes, strict=True)
        return tuple(InputFile(file.shown, digest, *size) for file, digest, size in records)

    return Input(
        name,
        origin,
        table,
        tuple(read_as for _, read_as in sizes),
        files,
        frozenset().union(*(part.untyped for part in parts)),
        tuple(note for part in parts for note in part.notes),
        max((part.unread for part in parts), key=len),
        any(part.doubtful_names for part in parts),
        options.date_order,
        _shared_class_names(parts, firsts),
        tuple(rows for rows, _ in sizes),
        open_doubt(parts),
        any(part.guessed_quoting for part in parts),
    )


def _can_be_cut(file: FoundFile) -> bool:
    """Among every core or worker. A packed file on S3 would all have to pass through here."""
    is_packed = file.path.suffix.lower() in PACKED_SUFFIXES
    return text_suffix(file) in _CUT_IN_BLOCKS and not (file.remote and is_packed)


def _shared_class_names(parts: list[Parsed], files: list[FoundFile]) -> ClassNames:
    first: dict[str, tuple[tuple[str, ...], str]] = {}
    for part, file in zip(parts, files, strict=True):
        for column, names in part.class_names.items():
            expected, shown = first.setdefault(column, (names, file.shown))
            if names != expected:
                raise InputError(
                    f"{file.shown}: the codes in '{column}' stand for other classes than in "
                    f"{shown}; write all the files of a split with the same ClassLabel"
                )
    return {column: names for column, (names, _) in first.items()}


def _join_parts(parts: list[Parsed], files: list[FoundFile]) -> Frame:
    first, names = files[0].shown, {*parts[0].table.column_names, *parts[0].unread}
    for part, file in zip(parts, files, strict=True):
        if different := names.symmetric_difference((*part.table.column_names, *part.unread)):
            doubtful = part.doubtful_names or parts[0].doubtful_names
            private = doubtful or len(different) > _LISTED_NAMES or any(map(is_datum, different))
            which = f"{len(different)} names" if private else ", ".join(sorted(different))
            raise InputError(
                f"{file.shown}: its columns differ from those of {first} in {which}; give all "
                "the files of a split the same columns, or use --no-header if they have none"
            )
    unread = {name for part in parts for name in part.unread}
    table, clashes = stack(
        [part.table.select(n for n in part.table.columns if n not in unread) for part in parts]
    )
    for name in clashes:
        kinds = [part.table[name].type for part in parts]
        odd = next(i for i, kind in enumerate(kinds) if kind != kinds[0])
        raise InputError(
            f"{files[odd].shown}: column '{name}' is {type_name(kinds[odd])} here and "
            f"{type_name(kinds[0])} in {first}; give it one type in all the files of a split"
        )
    return table
