"""Files that a command writes beside its verdict: never over an input, and whole or not at all."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath, PurePosixPath
from typing import Any

import pyarrow as pa

from splitgate.engine.arrays import one_array
from splitgate.engine.runtime import current
from splitgate.errors import InputError, without_credentials, writing
from splitgate.inputs.files import FoundFile
from splitgate.inputs.remote import is_remote, local_path, open_url, reaching
from splitgate.releases.staging import staging, sync

_GROUP_ROWS = 2**17


def place_of(location: str) -> PurePath:
    """One spelling for every way of naming a path or a URL."""
    if is_remote(location):
        return PurePosixPath(without_credentials(location).replace("s3a://", "s3://"))
    return Path(os.path.expanduser(local_path(location))).resolve()  # noqa: PTH111


def require_no_input(
    flag: str, output: str, locations: Iterable[str], files: Iterable[FoundFile]
) -> None:
    """Refuse an output that is one of `files`, or that the next run would find at `locations`."""
    if not output:
        raise InputError(f"{flag}: give a path")
    place = place_of(output)
    for location in locations:
        given = place_of(location)
        matched = glob.has_magic(location) and any(
            len(part.parts) == len(given.parts) and part.match(str(given))
            for part in (place, *place.parents)
        )
        below = "**" in given.parts and place.is_relative_to(
            PurePath(*given.parts[: given.parts.index("**")])
        )
        if matched or place.is_relative_to(given) or (below and place.match(given.name)):
            raise InputError(f"{output}: is or would become an input; give {flag} another path")
    if isinstance(place, Path) and place.is_file():
        status = place.stat()
        for file in (file for file in files if not file.remote):
            with suppress(OSError):  # which reading it will report
                if os.path.samestat(status, file.path.stat()):
                    raise InputError(f"{output}: is an input; give {flag} another path")


@contextmanager
def new_file(output: str) -> Iterator[Path]:
    """What is written to the path replaces `output` when the block ends."""
    if is_remote(output):
        system, path = open_url(output)
        yield (unfinished := current().scratch.new_file())
        with reaching(output):
            system.put_file(str(unfinished), path)
        return
    place = Path(place_of(output))
    if place.exists() and not place.is_file():
        raise InputError(f"{output}: is not a file; give the path of one")
    with staging(place.parent) as folder:
        yield (unfinished := folder / place.name)
        sync(unfinished)
        unfinished.replace(place)


@contextmanager
def pair_file(output: str, schema: pa.Schema) -> Iterator[Callable[[pa.Table], None]]:
    """Yields what adds pairs to the file of `--matches`. Only a few are held at a time."""
    import pyarrow.csv
    import pyarrow.parquet as pq

    suffix = place_of(output).suffix.lower()
    if suffix not in (".csv", ".parquet"):
        raise InputError(f"{output}: give --matches a name that ends in .parquet or .csv")
    _require_only_pairs(output, suffix, schema.names)
    held: list[pa.Table] = []

    def flush() -> None:
        if held:
            with writing(output):
                writer.write_table(pa.concat_tables(held))
            held.clear()

    def add(pairs: pa.Table) -> None:
        pairs = pairs.cast(schema)
        if is_csv:  # a match's id, which comes last, is ours
            pairs = pa.table([*map(_inert, pairs.columns[:-1]), pairs["id"]], schema=schema)
        held.append(pairs)
        if sum(map(len, held)) >= _GROUP_ROWS or len(held) >= _GROUP_ROWS // 256:
            flush()

    is_csv, options = suffix == ".csv", pyarrow.csv.WriteOptions(quoting_header="none")
    with new_file(output) as path:
        writer: Any = (
            pyarrow.csv.CSVWriter(str(path), schema, write_options=options)
            if is_csv
            else pq.ParquetWriter(path, schema, compression="zstd")
        )
        with writer:
            yield add
            flush()


def _require_only_pairs(output: str, suffix: str, names: list[str]) -> None:
    """With its value forgotten, the flag takes an input, which is then not among the inputs."""
    import pyarrow.parquet as pq

    system, path = open_url(output if is_remote(output) else str(place_of(output)))
    with reaching(output):
        if not system.isfile(path) or not system.size(path):
            return
        with system.open(path) as file, suppress(pa.ArrowException, OSError):
            if suffix == ".csv":
                found = file.read(1000).splitlines()[0].decode(errors="replace").split(",")
            else:
                found = pq.read_schema(file).names
            if found in (names, names[:-1]):  # the last is the id, which older lists lack
                return
    raise InputError(f"{output}: holds other data than matches; give --matches another path")


def _inert(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    from splitgate.releases.parts import inert  # late, since manifests are slow to import

    if column.type != pa.string():
        return column
    codes = one_array(column).dictionary_encode()
    return pa.array(map(inert, codes.dictionary.to_pylist()), pa.string()).take(codes.indices)
