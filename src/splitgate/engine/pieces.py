"""A piece: some consecutive rows of one column, small enough to read whole."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from splitgate.engine.arrays import Indices, Mask, as_arrow, one_array
from splitgate.engine.runtime import current
from splitgate.errors import SplitgateError

if TYPE_CHECKING:
    from splitgate.engine.object_scratch import ObjectScratch


class Piece(ABC):
    """`size` is about how many bytes it reads as; `nulls` is None until it is read."""

    stream: object = None  # shared by neighbours that are cheap to read only in order

    def __init__(self, rows: int, size: int, nulls: int | None) -> None:
        self.rows, self.size, self.nulls = rows, size, nulls

    @abstractmethod
    def read(self) -> pa.Array: ...

    def take(self, indices: Indices) -> pa.Array:
        return self.read().take(as_arrow(indices))

    def filter(self, mask: Mask) -> Piece:
        return self if mask.all() else Filtered(self, mask)


class Held(Piece):
    def __init__(self, array: pa.Array) -> None:
        super().__init__(len(array), array.nbytes, array.null_count)
        self.array = array

    def read(self) -> pa.Array:
        return self.array


class Spilled(Piece):
    """An Arrow stream of its own, inside a file that other pieces share."""

    def __init__(self, array: pa.Array, file: pa.NativeFile, path: str) -> None:
        super().__init__(len(array), array.nbytes, array.null_count)
        self.path, (self.offset, _) = path, _append(array, file)

    def read(self) -> pa.Array:
        # The mapping lasts as long as the array, so memory is given back piece by piece.
        with pa.memory_map(self.path) as mapped:
            mapped.seek(self.offset)
            return pa.ipc.open_stream(mapped).read_next_batch().column(0)


class Uploaded(Piece):
    """Like `Spilled`, inside an object on S3."""

    def __init__(
        self, array: pa.Array, objects: ObjectScratch, key: str, span: tuple[int, int]
    ) -> None:
        super().__init__(len(array), array.nbytes, array.null_count)
        self.objects, self.key, self.span = objects, key, span

    def read(self) -> pa.Array:
        data = self.objects.read(self.key, *self.span)
        return pa.ipc.open_stream(data).read_next_batch().column(0)


def _append(array: pa.Array, file: pa.NativeFile) -> tuple[int, int]:
    """Write it as an Arrow stream, and return where that starts and ends."""
    start, batch = file.tell(), pa.record_batch([array], ["cells"])
    with pa.ipc.new_stream(file, batch.schema) as stream:
        stream.write_batch(batch)
    return start, file.tell()


class Repeated(Piece):
    def __init__(self, value: pa.Scalar, rows: int) -> None:
        super().__init__(rows, 8 * rows, 0 if value.is_valid else rows)
        self.value = value

    def read(self) -> pa.Array:
        if self.value.is_valid:
            return pa.repeat(self.value, self.rows)
        return pa.nulls(self.rows, self.value.type)

    def take(self, indices: Indices) -> pa.Array:
        return Repeated(self.value, len(indices)).read()

    def filter(self, mask: Mask) -> Piece:
        return Repeated(self.value, int(np.count_nonzero(mask)))


class Counting(Piece):
    def __init__(self, start: int, rows: int) -> None:
        super().__init__(rows, 8 * rows, 0)
        self.start = start

    def read(self) -> pa.Array:
        return self.take(np.arange(self.rows))

    def take(self, indices: Indices) -> pa.Array:
        return as_arrow(indices.astype(np.int64) + self.start)


_marks: WeakValueDictionary[tuple[bool, bytes], NDArray[Any]] = WeakValueDictionary()


class Filtered(Piece):
    """Some rows of another piece, at a bit a row: dividing a table copies no cell."""

    def __init__(self, whole: Piece, mask: Mask) -> None:
        rows = int(np.count_nonzero(mask))
        super().__init__(rows, whole.size * rows // whole.rows, 0 if whole.nulls == 0 else None)
        self.whole, self.stream = whole, whole.stream
        sparse = 32 * rows < whole.rows  # then row numbers are smaller still
        marks = np.flatnonzero(mask).astype(np.int32) if sparse else np.packbits(mask)
        # A table's columns are filtered alike, and one array serves them all, in a pickle too.
        self.marks = _marks.setdefault((sparse, hashlib.sha256(marks.data).digest()), marks)

    def _kept(self) -> Indices:
        if self.marks.dtype == np.uint8:
            return np.flatnonzero(np.unpackbits(np.asarray(self.marks, np.uint8)).view(bool))
        return np.asarray(self.marks, np.int32)

    def read(self) -> pa.Array:
        return self.whole.take(self._kept())

    def take(self, indices: Indices) -> pa.Array:
        return self.whole.take(self._kept()[indices])

    def filter(self, mask: Mask) -> Piece:
        both = np.zeros(self.whole.rows, bool)
        both[self._kept()[mask]] = True
        return Filtered(self.whole, both)


class Derived(Piece):
    """Another piece through a function of each cell, worked out whenever it is read."""

    def __init__(self, source: Piece, derive: Callable[[pa.ChunkedArray], pa.ChunkedArray]) -> None:
        super().__init__(source.rows, source.size, None)
        self.source, self.derive, self.stream = source, derive, source.stream

    def filter(self, mask: Mask) -> Piece:
        return Derived(self.source.filter(mask), self.derive)

    def read(self) -> pa.Array:
        return one_array(self.derive(pa.chunked_array([self.source.read()])))

    def take(self, indices: Indices) -> pa.Array:
        return one_array(self.derive(pa.chunked_array([self.source.take(indices)])))


class Skimmed(Piece):
    """A piece that is costly to read, with a copy of the rows that are likely to be wanted."""

    def __init__(self, whole: Piece, rows: Indices, copy: Piece) -> None:
        super().__init__(whole.rows, whole.size, whole.nulls)
        self.whole, self.copied, self.copy, self.stream = whole, rows, copy, whole.stream

    def read(self) -> pa.Array:
        return self.whole.read()

    def take(self, indices: Indices) -> pa.Array:
        places = np.minimum(np.searchsorted(self.copied, indices), len(self.copied) - 1)
        if np.array_equal(self.copied[places], indices):
            return self.copy.take(places)
        return self.whole.take(indices)


def keep(batches: Sequence[pa.RecordBatch]) -> list[list[Piece]]:
    """The pieces of each batch: in memory while there is room, else in one scratch file."""
    scratch, scope = current().scratch, current().scope
    if scratch.fits(size := sum(batch.nbytes for batch in batches)):
        scope.held += size
        return [list(map(Held, batch.columns)) for batch in batches]
    if objects := scratch.objects:
        sink = pa.BufferOutputStream()
        placed = [[(array, _append(array, sink)) for array in batch.columns] for batch in batches]
        key = objects.write(scope.new_name(), sink.getvalue().to_pybytes())
        return [[Uploaded(array, objects, key, span) for array, span in own] for own in placed]
    try:
        with pa.OSFile(path := str(scratch.new_file(scope)), "wb") as file:
            return [[Spilled(array, file, path) for array in batch.columns] for batch in batches]
    except OSError as error:
        cause = str(error.strerror).rpartition("] ")[2]
        raise SplitgateError(
            f"{scratch.parent}: rows cannot be spilled there: {cause}; free some space, or "
            "choose another folder with --scratch or engine.scratch"
        ) from None


def free(pieces: Iterable[Piece]) -> None:
    """Delete what these were spilled to. No piece that was kept with them may be read again."""
    pieces = list(pieces)
    for path in {piece.path for piece in pieces if isinstance(piece, Spilled)}:
        Path(path).unlink(missing_ok=True)
    if objects := current().scratch.objects:
        objects.delete({piece.key for piece in pieces if isinstance(piece, Uploaded)})
