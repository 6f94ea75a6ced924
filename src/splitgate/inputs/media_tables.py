"""Make tables of images and clips: from a folder, from a column of paths, and from file names."""

from __future__ import annotations

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path, PurePosixPath
from posixpath import dirname, join, normpath

import pyarrow as pa
import pyarrow.compute as pc

from splitgate.engine.frame import Column, Frame
from splitgate.errors import InputError, reading
from splitgate.inputs.cells import any_match, is_text, plain, plain_view
from splitgate.inputs.files import FoundFile, stamp_of
from splitgate.inputs.formats import parse_file
from splitgate.inputs.input import NO_MEDIA, Input, InputFile, Parsed, ReadAs, ReadOptions
from splitgate.inputs.media import holds_files, media_in
from splitgate.inputs.media_files import MediaFile, as_text, hash_files, with_files
from splitgate.inputs.names import DATA_SUFFIXES, Medium, medium_named
from splitgate.inputs.spelling import gist
from splitgate.inputs.split_names import is_no_data, split_named
from splitgate.inputs.stack import stack

LISTED = "listed files"  # the format, in the record of the files that a table names

_METADATA = re.compile(r"(?i)metadata\.(csv|tsv|jsonl|parquet)")
_ANNOTATIONS = {".txt", ".xml", ".json", ".lab", ".textgrid", ".phn", ".wrd", ".xmp", ".log"}
# Folders that hold the files and say nothing of them.
_WRAPPERS = re.compile(r"(?i)(jpeg)?images?|imgs?|photos|audio|clips|wavs?|recordings|data")
_FIELD = re.compile(r"\{([^{}:]+)(:d)?\}|(\*)")
_MAY_HAVE_SUFFIX = r"\.[^0-9]"
_GLANCED_ROWS, _GLANCED_BYTES = 20, 2**20


# A folder


def read_media_folder(name: str, origin: str, folder: FoundFile, options: ReadOptions) -> Input:
    """A row for each file, or for each row of the metadata that names it."""
    files, tables, notes = _sorted_out(folder)
    medium = _one_medium(folder, files)
    described = [_metadata(folder, table, files, options) for table in tables]
    listed = [file for _, own in described for file in own]
    unlisted = sorted(set(files).difference(listed)) if listed else files
    if listed and unlisted:
        notes.append(
            f"{origin}: {len(unlisted)} file(s) have no row in {tables[0].name}, so their cells "
            "are empty"
        )
    files = [*listed, *unlisted]
    # With its folder's name, a path can be the id: train and test may both have a cat/1.png.
    top = f"{folder.path.name}/" if name != "pool" and folder.path.is_dir() else ""
    own = {"path": [as_text(top + file.name) for file in files], "label": _classes(files)}
    columns = {title: pa.array(cells, pa.large_string()) for title, cells in own.items()}
    if columns["label"].null_count == len(files):
        del columns["label"]
    if described:
        given = stack([part.table for part, _ in described])[0].load()
        for title, cells in zip(given.column_names, given.columns, strict=True):
            cells = pa.chunked_array([*cells.chunks, pa.nulls(len(unlisted), cells.type)])
            columns[_column_name(title, medium)] = cells
    table = with_files(pa.table(columns), medium, files).select([medium, *columns])
    read_as: ReadAs = {"format": medium, "files": len(folder.members)}
    record = cache(lambda: (InputFile(origin, hash_files(folder.members), len(files), read_as),))
    typeless = {_column_name(title, medium) for part, _ in described for title in part.untyped}
    untyped = frozenset(columns.keys() & {"label", *typeless})
    notes += [note for part, _ in described for note in part.notes]
    found = Input(name, origin, table, (read_as,), record, untyped, tuple(notes))
    return replace(found, date_order=options.date_order, file_rows=(len(files),))


def _column_name(title: str, medium: Medium) -> str:
    """For a column of the metadata. Its label takes the place of the folders'."""
    if gist(title) in (medium, "path"):
        return f"metadata_{title}"
    return "label" if gist(title) == "label" else title


def _sorted_out(folder: FoundFile) -> tuple[list[MediaFile], list[MediaFile], list[str]]:
    """The rows, the tables about them, and a note on the rest. An unknown file is a row."""
    files, tables, others = [], [], []
    stems = cache(lambda: {_stem(f.name) for f in folder.members if medium_named(f.name)})
    for file in folder.members:
        if medium_named(file.name):
            files.append(file)
            continue
        path = PurePosixPath(file.name)
        if _METADATA.fullmatch(path.name):
            tables.append(file)
        elif is_no_data(path.name) or (
            path.suffix.lower() in _ANNOTATIONS and _describes(file, stems())
        ):
            others.append(file)
        else:
            (tables if path.suffix.lower() in DATA_SUFFIXES else files).append(file)
    left = f"{folder.shown}: {len(others)} file(s) of notes or annotations are left out"
    return files, tables, [left] * bool(others)


def _stem(name: str) -> str:
    return name.rpartition("/")[2].partition(".")[0]


def _describes(file: MediaFile, stems: Collection[str]) -> bool:
    """Whether it is named after one of the files, names one, or is too short to be a data set."""
    if _stem(file.name) in stems or file.size < 200:
        return True
    with reading(file.path), Path(file.path).open(errors="replace") as opened:
        words = re.findall(r"[\w-]+(?:\.\w+)?", opened.read(_GLANCED_BYTES))
    return any(medium_named(word) or (len(word) > 5 and word in stems) for word in words)


def _one_medium(folder: FoundFile, files: Sequence[MediaFile]) -> Medium:
    counts = Counter(filter(None, (medium_named(file.name) for file in files)))
    (medium, _), *others = counts.most_common()
    if others:
        odd = next(file for file in files if medium_named(file.name) == others[0][0])
        raise InputError(
            f"{folder.shown}: holds both images and sound, such as {odd.name}; give one of them, "
            "with a quoted glob such as 'clips/**/*.wav'"
        )
    return medium


def _metadata(
    folder: FoundFile, table: MediaFile, files: Sequence[MediaFile], options: ReadOptions
) -> tuple[Parsed, list[MediaFile]]:
    """Its cells, and the file of each row. Rows name files by path, by name or by stem."""
    file = FoundFile(Path(table.path), join(folder.shown, table.name))
    reading_as = replace(options, header=options.header is not False, names=(), verbatim=())
    parsed = parse_file(reading_as, None, False, (file, stamp_of(file), False))
    known: dict[str, MediaFile | None] = {}
    for own in files:
        base = _composed(own.name.rpartition("/")[2])
        for short in {base, base.rpartition(".")[0]}:
            known[short] = None if short in known else own
    by_path = {_composed(own.name): own for own in files}

    def find(cell: object) -> MediaFile | None:
        written = _composed(_tidied(str(cell)))
        return by_path.get(normpath(join(dirname(table.name), written))) or known.get(written)

    cells = parsed.table.columns
    named = [title for title in cells if gist(title) in ("file_name", "filename")]
    heads = {title: own.head(_GLANCED_ROWS).to_pylist() for title, own in cells.items()}
    # By distinct files, since classes 0 and 1 are not the files 0.png and 1.png.
    hits = {t: len({*map(find, head)} - {None}) / max(len(head), 1) for t, head in heads.items()}
    fitting = sorted((t for t in hits if hits[t] >= 0.2), key=lambda t: -hits[t])
    if (title := next(iter(named or fitting), None)) is None:
        raise InputError(
            f"{file.shown}: is among images or clips, and none of its columns names them; give it "
            "a `file_name` column, or move it away"
        )
    listed = []
    for row, cell in enumerate(cells[title].load().to_pylist()):
        if not (own_file := find(cell)):
            raise InputError(
                f"{file.shown}: row {row} names '{cell}', which is not one file of the folder; "
                "add the file, give its path, or remove the row"
            )
        listed.append(own_file)
    return parsed, listed


def _composed(name: str) -> str:
    """macOS takes the accents of a file's name apart."""
    return unicodedata.normalize("NFC", name)


def _tidied(path: str) -> str:
    return path.strip().replace("\\", "/")


def _classes(files: Sequence[MediaFile]) -> list[str | None]:
    """The folders that each file is in, without those that all share or that name a split."""
    folders = [file.name.rpartition("/")[0] for file in files]
    parts = {folder: [*filter(None, folder.split("/"))] for folder in {*folders}}
    # Beside `drawings`, `photos` is a class.
    wrappers = set(filter(_WRAPPERS.fullmatch, set.intersection(*map(set, parts.values()))))
    parts = {folder: [p for p in own if p not in wrappers] for folder, own in parts.items()}
    # In a split's own folder `train` may be the vehicle, but then its neighbours name no split.
    while all(own and split_named(own[0]) for own in parts.values()) or (
        len({own[0] if len(own) > 1 else own_name for own_name, own in parts.items()}) == 1
        and all(len(own) > 1 for own in parts.values())
    ):
        parts = {folder: own[1:] for folder, own in parts.items()}
    if all(len(own) > 1 and split_named(own[-1]) for own in parts.values()):  # cat/train
        parts = {folder: own[:-1] for folder, own in parts.items()}
    names = {folder: _composed(as_text("/".join(own))) or None for folder, own in parts.items()}
    return [names[folder] for folder in folders]


# A column of paths


def with_listed_files(found: Input, folders: Sequence[Path], options: ReadOptions) -> Input:
    """Put the files in the place of their paths, in each column that may be compared.

    `folders` are those of the table and of the run.
    """
    if options.media_root == NO_MEDIA or found.is_media_folder:
        return found
    named = set(map(gist, options.names))
    for name in found.table.column_names:
        is_id = gist(name) in map(gist, options.single)
        if options.has_key and gist(name) not in named:
            continue
        paths = _glance(found.table[name])
        medium = medium_named(paths[0]) if paths else None
        if not medium or (is_id and medium in found.table.columns):
            continue
        if is_id and options.has_key and medium not in named:
            continue
        if root := _root(found, paths, folders, options.media_root):
            found = _embedded(found, name, medium if is_id else name, root)
    return found


def _glance(cells: Column) -> list[str]:
    """Its first paths, if it holds those of local images or clips and not their bytes."""
    kind = plain_view(cells).type
    if not (is_text(kind) or (holds_files(kind) and "path" in kind.names)):
        return []
    if cells.siblings and not (is_text(kind) and any_match(cells, _MAY_HAVE_SUFFIX)):
        return []
    try:
        first = cells.first(pc.is_valid) if cells.head(1).null_count else 0
        head = [] if first is None else cells.top(first + _GLANCED_ROWS).load()[first:].to_pylist()
    except UnicodeDecodeError:  # which indexing reports
        return []
    if holds_files(kind):
        head = [cell and cell["path"] for cell in head if not cell or cell["bytes"] is None]
    if not re.search(r"\.[^\W\d]", "".join(filter(None, head))):  # no cell has a suffix
        return []
    paths = [_tidied(cell) for cell in head if cell and cell.strip()]
    fitting = [path for path in paths if medium_named(path) and not re.search(r"://|\n", path)]
    return fitting if 2 * len(fitting) > len(paths) else []


def naming_columns(cells: Frame) -> list[str]:
    """Those that hold the names of images or clips."""
    return [n for n, own in cells.columns.items() if is_text(plain_view(own).type) and _glance(own)]


def _root(
    found: Input, paths: Sequence[str], folders: Sequence[Path], given: str | None
) -> Path | None:
    """The folder that the paths start from, which may be one beside the table."""

    def holds(folder: Path) -> bool:
        return any(os.path.isfile(folder / path) for path in paths)  # noqa: PTH113 (never raises)

    starts = [folders[-1] / Path(given).expanduser()] if given else folders
    if root := next(filter(holds, starts), None):
        return root
    with reading(starts[0]):
        inner = sorted(filter(holds, starts[0].iterdir()))
    own = split_named(Path(found.origin).name) or found.name
    inner = [folder for folder in inner if split_named(folder.name) == own] or inner
    if len(inner) > 1:
        raise InputError(
            f"{found.origin}: the files that it names are in both {inner[0]} and {inner[1]}; say "
            "which with --media-root (data.media_root)"
        )
    return next(iter(inner), None)


def _embedded(found: Input, source: str, name: str, root: Path) -> Input:
    frames, every, start = [], list[MediaFile](), os.fspath(root.absolute())
    for table, span in zip(found.table.tables(), found.table.any.spans, strict=True):
        cells = enumerate(plain(table[source]).to_pylist(), span.start)
        files = [_listed(f"{found.origin}: row {row}", start, cell) for row, cell in cells]
        frames.append(with_files(table, name, files))
        every += filter(None, files)
    read_as: ReadAs = {"format": LISTED, "files": len(every)}
    record = cache(lambda: InputFile(f"{found.origin}#{source}", hash_files(every), None, read_as))
    return replace(
        found,
        table=Frame.joined(frames),
        untyped=found.untyped - {name},
        hashed=lambda: (*found.files, record()),
    )


def _listed(where: str, root: str, cell: str | dict[str, str | None] | None) -> MediaFile | None:
    if isinstance(cell, dict) and cell["bytes"] is not None:
        raise InputError(f"{where} holds a file, and others only a path; embed every file's bytes")
    written = cell["path"] if isinstance(cell, dict) else cell
    if not written or not written.strip():
        return None
    path = os.path.join(root, _tidied(written))  # noqa: PTH118
    for form in (path, _composed(path), unicodedata.normalize("NFD", path)):
        # The bytes may be published, so a table cannot name just any file.
        if medium_named(path) and os.path.isfile(form):  # noqa: PTH113
            return MediaFile.at(written, form)
    raise InputError(
        f"{where} names '{written}', which is no image or clip in {root}; add the file, or remove "
        "the row"
    )


def require_listed_files(inputs: Sequence[Input], key: Sequence[str], options: ReadOptions) -> None:
    """Copies have other names, so a key of paths whose files are missing would pass anything."""
    for found in inputs if options.media_root != NO_MEDIA else ():
        for name in (name for name in key if name in found.table.columns):
            if found.is_media_folder and name in naming_columns(found.table):
                raise InputError(
                    f"{found.origin}: '{name}' only names the files, and a copy may have any name; "
                    f"make '{found.table.column_names[0]}' the key"
                )
            if (paths := _glance(found.table[name])) and (
                holds_files(found.table[name].type) or not any(" " in path for path in paths)
            ):
                raise InputError(
                    f"{found.origin}: '{name}' names images or clips that were not found, and a "
                    "copy may have any name; give their folder with --media-root "
                    f"(data.media_root), or give it `{NO_MEDIA}` to compare only the names"
                )


# Columns from the names of files


def with_path_columns(found: Input, pattern: str) -> Input:
    """They take the place of the label that the folders gave, and of no other column."""
    strict, *loose = _expressions(pattern)
    media = media_in([found], found.table.columns)
    source = next((name for name in media if holds_files(found.table[name].type)), None)
    if source is None or "path" not in found.table[source].type.names:
        raise InputError(f"{found.origin}: path_columns needs images or clips with file names")
    names = [field[1] for field in _FIELD.finditer(pattern) if field[1]]
    for name in names:
        if name in found.table.columns and not (name == "label" and found.is_media_folder):
            raise InputError(f"{found.origin}: path_columns: it has a column '{name}' already")
    paths = found.table.select(["path" if found.is_media_folder else source])
    made = paths.map(partial(_fields, found.origin, pattern, names, strict, loose))
    table = Frame(found.table.columns | made.columns)
    return replace(found, table=table, untyped=found.untyped | {*names}, from_paths=tuple(names))


def _expressions(pattern: str) -> Iterator[re.Pattern[str]]:
    """With fields that hold no mark of the pattern; then as short, and as long, as they can be."""
    names = [field[1] for field in _FIELD.finditer(pattern) if field[1]]
    marks = _FIELD.sub("", stem := _without_suffix(pattern))
    if not names or len({*names}) < len(names) or re.search(r"[{}]", marks):
        raise InputError(
            "path_columns: give each column once, in braces, as in '{label}_{speaker}_{take}.wav'"
        )
    kept_out = re.escape("".join(mark for mark in marks if not mark.isalnum()))
    for field in (f"[^/{kept_out}]+", "[^/]+?", "[^/]+"):
        parts, end = [], 0
        for found in _FIELD.finditer(stem):
            own = "[^/]*" if found[3] else "([0-9]+)" if found[2] else f"({field})"
            parts += [re.escape(stem[end : found.start()]), own]
            end = found.end()
        yield re.compile(f"(?:.*/)?{''.join(parts)}{re.escape(stem[end:])}", re.IGNORECASE)


def _without_suffix(name: str) -> str:
    """So that one pattern fits a WAV file and its copy as FLAC."""
    return name.rpartition(".")[0] if medium_named(name) or name.endswith(".*") else name


def _fields(
    origin: str,
    pattern: str,
    names: Sequence[str],
    strict: re.Pattern[str],
    loose: Sequence[re.Pattern[str]],
    table: pa.Table,
) -> pa.Table:
    cells, rows = table.column(0), []
    paths = pc.struct_field(cells, "path") if pa.types.is_struct(cells.type) else cells
    for path in paths.to_pylist():
        whole = _composed(_tidied(path or ""))
        stem = whole if re.search(r"\.\{\w+\}$", pattern) else _without_suffix(whole)
        fits = [fit] if (fit := strict.fullmatch(stem)) else [e.fullmatch(stem) for e in loose]
        readings = {fit.groups() for fit in fits if fit}
        if len(readings) != 1:
            fault = "fits in two ways" if readings else "does not fit"
            raise InputError(
                f"{origin}: path_columns: the name '{path}' {fault} '{pattern}'; write {{name:d}} "
                "for digits and * for a part to pass over, or rename the file"
            )
        rows.append(readings.pop())
    columns = [pa.array([row[n] for row in rows], pa.large_string()) for n in range(len(names))]
    return pa.table(columns, list(names))
