"""The folder that `--out` fills. It appears whole or not at all, and never beside older files."""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from splitgate.errors import InputError, SplitgateError, writing
from splitgate.inputs.remote import UNFINISHED, is_remote, local_path, open_url, reaching
from splitgate.releases.staging import new_folder

_PART_BYTES = 16 * 2**20  # of an upload; S3 takes 10,000 parts
_MOST_PARTS = 5000
_COPIES_AT_ONCE = 16

SAVED_DATASET = ("dataset_dict.json", "dataset_info.json", "state.json")  # for `load_from_disk`
EMPTIED = ".splitgate-emptied"  # tells a copy that lost every row from a failed download


@dataclass(frozen=True)
class Staged:
    """Where files are written until the run is done. It pickles, so that workers can write."""

    out: str
    folder: str  # a local path, or a path in the file system of `out`
    sizes: dict[str, int] = field(default_factory=dict)  # the driver lists each file here

    @contextmanager
    def open(self, relative: str, expected: int) -> Iterator[BinaryIO]:
        """A job that is run again starts its file anew."""
        if not is_remote(self.out):
            if not Path(self.folder).is_dir():
                raise InputError(
                    f"{self.out}: a worker cannot see this folder; give --out an s3:// URL, or a "
                    "folder that every machine shares"
                )
            # Not in place: a job that Dask runs again may be stopped after its first run is done.
            unfinished, path = (
                Path(self.folder).with_name(uuid.uuid4().hex),
                Path(self.folder, relative),
            )
            with writing(self.out):
                file = unfinished.open("wb")
            yield from _finished(_Sink(file, lambda: writing(self.out)), file.close)
            with writing(self.out):
                path.parent.mkdir(parents=True, exist_ok=True)
                unfinished.replace(path)
            return
        part = max(_PART_BYTES, expected // _MOST_PARTS)
        with reaching(self.out):
            upload = open_url(self.out)[0].open(f"{self.folder}/{relative}", "wb", block_size=part)

        def abandon() -> None:
            upload.closed = True  # or fsspec would finish the upload when it collects the file
            upload.discard()

        yield from _finished(_Sink(upload, lambda: reaching(self.out)), abandon)

    def put(self, relative: str, data: bytes) -> None:
        with self.open(relative, len(data)) as sink:
            sink.write(data)
        self.sizes[relative] = len(data)


class _Sink:
    """Blames a failed write on the output, though it happens while an input is being read."""

    def __init__(self, file: Any, blaming: Any) -> None:
        self.file, self.blaming, self.size = file, blaming, 0

    def write(self, data: bytes | memoryview) -> int:
        with self.blaming():
            self.file.write(data)
        self.size += len(data)
        return len(data)

    def tell(self) -> int:
        return self.size

    def flush(self) -> None:
        pass


def _finished(sink: Any, abandon: Any) -> Iterator[BinaryIO]:
    try:
        yield sink
    except BaseException:
        with suppress(Exception):  # the first error is the one to tell
            abandon()
        raise
    with sink.blaming():
        sink.file.close()


@contextmanager
def clean_copy(out: str) -> Iterator[Staged]:
    """The files that are listed in `sizes` appear at `out` when the block ends."""
    if is_remote(out):
        yield from _in_object_storage(out.rstrip("/"))
        return
    with new_folder(Path(local_path(out)).expanduser()) as folder:
        yield (staged := Staged(out, str(folder)))
        files = (path for path in folder.rglob("*") if path.is_file())
        _require_whole(staged, {p.relative_to(folder).as_posix(): p.stat().st_size for p in files})


def _require_whole(staged: Staged, found: Mapping[str, int]) -> None:
    if found != staged.sizes:
        raise SplitgateError(
            f"{staged.out}: some files were not stored as they were written, so none is kept; "
            "run again"
        )


def _in_object_storage(out: str) -> Iterator[Staged]:
    """There is no rename. So finished files are copied into place, under a mark that says so."""
    if out.startswith("http"):
        raise InputError(f"{out}: --out cannot write to a web server; give a folder or s3://")
    system, root = open_url(out)
    mark = f"{root}/{UNFINISHED}"

    def files(folder: str) -> dict[str, int]:
        system.invalidate_cache()
        with suppress(FileNotFoundError):
            found = system.find(folder, detail=True).items()
            return {
                path.removeprefix(f"{folder}/"): details["size"]
                for path, details in found
                # Some servers still list a folder whose files are all gone.
                if (path.startswith(f"{folder}/") or (path == folder and details["size"]))
                and not path.endswith("/")
                and details["type"] == "file"
            }
        return {}

    def require_empty(*allowed: str) -> None:
        names = (name for name in files(root) if not name.startswith(".staging-"))
        if others := {*names} - {*allowed}:
            left = f", which holds {UNFINISHED} from another run" * (UNFINISHED in others)
            raise InputError(f"{out}: is not an empty folder{left}; delete it, or choose a new one")

    def remove(folder: str, names: Any) -> None:
        with ThreadPoolExecutor(_COPIES_AT_ONCE) as pool:
            list(pool.map(system.rm_file, (f"{folder}/{name}" for name in names)))

    # Beside the folder, so that a killed run leaves nothing in it. A bucket has no beside.
    staged = Staged(out, f"{root.rpartition('/')[0] or root}/.staging-{uuid.uuid4().hex}")
    with reaching(out):
        require_empty()
        system.pipe_file(f"{staged.folder}/{UNFINISHED}", b"")  # fails now if writes will
        system.rm_file(f"{staged.folder}/{UNFINISHED}")
    try:
        yield staged
        with reaching(out):
            _require_whole(staged, files(staged.folder))
            require_empty()
            try:
                system.pipe_file(mark, staged.folder.encode(), mode="create")
            except FileExistsError:  # which may answer the repeat of our own request
                if system.cat_file(mark) != staged.folder.encode():
                    require_empty()
                    raise
            try:
                require_empty(UNFINISHED)  # another run may have come and gone
            except InputError:
                system.rm_file(mark)
                raise
            try:
                with ThreadPoolExecutor(_COPIES_AT_ONCE) as pool:
                    pairs = ((f"{staged.folder}/{n}", f"{root}/{n}") for n in staged.sizes)
                    list(pool.map(lambda pair: system.cp_file(*pair), pairs))
            except BaseException:
                remove(root, files(root).keys() & staged.sizes.keys())
                system.rm_file(mark)
                raise
            system.rm_file(mark)
    finally:
        with suppress(SplitgateError), reaching(out):
            remove(staged.folder, files(staged.folder))
