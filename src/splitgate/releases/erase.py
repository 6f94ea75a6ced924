"""Write each folder's files again without an erasure's rows.

Nothing here touches the store: the new files are staged, and `rewrites` puts them in place.
"""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from splitgate.adapters import adapter
from splitgate.checks.overlap import RowMatch
from splitgate.engine.arrays import Mask
from splitgate.engine.frame import Frame
from splitgate.inputs.cells import as_text
from splitgate.inputs.files import sha256_of
from splitgate.keys.comparison import Comparison
from splitgate.keys.labels import Labels
from splitgate.keys.rows import QUARANTINE, SPLITS, TIES
from splitgate.keys.tags import count_tags, respelled_tags
from splitgate.keys.waivers import Waiver
from splitgate.releases.card import CARD, CROISSANT, write_descriptions
from splitgate.releases.erased_history import ErasedHistory
from splitgate.releases.erasures import Erasure, Recorded, without_erased_paths
from splitgate.releases.folders import Folder, Record
from splitgate.releases.manifest import (
    CANONICAL,
    MANIFEST,
    BlockedManifest,
    ReleaseManifest,
    StoredErasure,
    StoredFile,
    StoredSplit,
    read_document,
    write_manifest,
)
from splitgate.releases.parts import (
    MATCH_LIST,
    SUBMISSION,
    file_record,
    inert,
    listed_files,
    present_files,
)
from splitgate.releases.rewrites import Rewrite
from splitgate.releases.traces import (
    FieldPath,
    own_classes,
    own_fields,
    own_templates,
    without_classes,
    without_traces,
)
from splitgate.results import as_json

WriteReport = Callable[[Path, Record], Path]
Edit = Callable[[pa.Table, slice], pa.Table]  # of some rows of a table, given their place in it

_NAMED_ROW = re.compile(r" \(id (.*?)\)(?= by )", re.DOTALL)
_QUOTING_CLASSES = ("notes", "problems", "checks", "candidates", "test_score", "stages", "labels")


def stage_erasure(
    staged: Path,
    folders: Sequence[Folder],
    recorded: Recorded,
    waivers: Mapping[str, Waiver | None],
    history: ErasedHistory,
    write_report: WriteReport,
) -> list[Rewrite]:
    """Write what changes in each folder under its name in `staged`. The rows are marked.

    `waivers` has what takes the place of each waiver that names one of them.
    """
    erasure, traces = recorded.erasure, _Traces(folders, recorded.erasure, waivers, history)
    vouched = {own.version: own.manifest_sha256 for own in erasure.versions}
    rewrites, done = [], dict[int, Rewrite]()
    for folder in folders:
        out, manifest = staged / folder.name, folder.manifest
        has_it = len(manifest.erasures) >= erasure.number
        if (link := manifest.previous) and link.version in traces.by_version:
            earlier, anew = traces.by_version[link.version], done.get(link.version)
            # A link that was broken stays broken, unless it leads to a restored backup.
            was_sound = link.manifest_sha256 in (
                earlier.sha256,
                *(entry.manifest_sha256 for entry in earlier.manifest.erasures),
            )
            if was_sound or (has_it and anew and anew.before == vouched.get(link.version)):
                link = replace(link, manifest_sha256=anew.after if anew else earlier.sha256)
                manifest = replace(manifest, previous=link)
        if has_it and manifest.previous == folder.manifest.previous:
            continue
        out.mkdir(parents=True)
        if not has_it:
            entry = StoredErasure(erasure.number, recorded.sha256, folder.rows, folder.sha256)
            manifest = replace(manifest, erasures=(*manifest.erasures, entry))
            manifest = _Rewriter(folder, out, traces).rewritten(manifest, write_report)
        write_manifest(out, manifest, read_document(folder.path))
        removed = listed_files(folder.manifest).keys() - listed_files(manifest).keys()
        rewrite = Rewrite(
            folder.name, folder.sha256, sha256_of(out / MANIFEST), (*sorted(removed),)
        )
        rewrites.append(rewrite)
        if manifest.version:
            done[manifest.version] = rewrite
    return rewrites


class _Traces:
    """What only the erased rows account for, in all the versions together."""

    def __init__(
        self,
        folders: Sequence[Folder],
        erasure: Erasure,
        waivers: Mapping[str, Waiver | None],
        history: ErasedHistory,
    ) -> None:
        self.erasure, self.waivers, self.history = erasure, waivers, history
        self.by_version = {f.manifest.version: f for f in folders if f.manifest.version}
        versions = self.by_version.values()
        self.erased = [cells for folder in versions for cells in folder.cells(erased=True)]
        self.kept = [cells for folder in versions for cells in folder.cells(erased=False)]
        self._templates: dict[tuple[str, ...], frozenset[str]] = {}

    @cached_property
    def fields(self) -> frozenset[FieldPath]:
        return own_fields(self.erased, self.kept)

    @cached_property
    def classes(self) -> frozenset[str]:
        erased, kept = (
            [_classes(f, cells) for f in self.by_version.values() for cells in f.cells(erased=side)]
            for side in (True, False)
        )
        return own_classes(erased, kept)

    def templates(self, comparison: Comparison) -> frozenset[str]:
        if (stock := (*comparison.stock, *comparison.stock_prompts)) not in self._templates:
            self._templates[stock] = own_templates(comparison, self.erased, self.kept)
        return self._templates[stock]


def _classes(folder: Folder, cells: Frame) -> Counter[str]:
    """As the manifest counts them."""
    manifest, name = folder.manifest, folder.comparison.label
    if manifest.task != "classification" or name not in cells.columns:
        return Counter()
    labels = manifest.labels.restored() if manifest.labels else Labels()
    if tags := folder.comparison.tags:
        read = cells[name].view(tags.read).view(partial(respelled_tags, labels.spellings))
        return Counter(labels.named(count_tags(read)))
    return Counter(labels.named(labels.respelled(cells[name].view(as_text)).counts))


class _Rewriter:
    """Writes the files of one folder that change, and keeps the list of all that it will have."""

    def __init__(self, folder: Folder, out: Path, traces: _Traces) -> None:
        self.folder, self.out, self.traces = folder, out, traces
        self.files, self.present = listed_files(folder.manifest), present_files(folder.path)
        self.ids = folder.erased_ids()

    def rewritten(self, manifest: Record, write_report: WriteReport) -> Record:
        folder, old = self.folder, manifest.splits
        splits = {name: self._split(name, split) for name, split in manifest.splits.items()}
        templates, stored = self.traces.templates(folder.comparison), manifest.comparison
        manifest = replace(
            manifest,
            splits={name: split for name, split in splits.items() if split.rows},
            comparison=replace(
                stored,
                stock=tuple(d for d in stored.stock if d not in templates),
                stock_prompts=tuple(d for d in stored.stock_prompts if d not in templates),
                waivers=self._waivers(stored.waivers),
            ),
        )
        self._history()
        if folder.loses_model and manifest.model:
            del self.files[manifest.model.path]
            manifest = replace(manifest, model=None)
        if is_named := bool(folder.rows or folder.is_opaque):
            self._submission()
            manifest = self._matches(manifest)
        manifest = _without_classes(manifest, self.traces.classes)
        manifest = without_erased_paths(manifest, [self.traces.erasure])
        # The page of a version that had none of the rows may name a class of the one before.
        is_changed = manifest.splits != old or manifest.comparison.waivers != stored.waivers
        if (
            is_named
            or self.traces.classes
            or is_changed
            or manifest.inputs != folder.manifest.inputs
        ):
            manifest = self._described(manifest, write_report)
        else:
            self._rehash_page()
        return self._listing(manifest)

    def _waivers(self, waivers: Sequence[Waiver]) -> tuple[Waiver, ...]:
        if isinstance(self.folder.manifest, BlockedManifest):  # which has no rows to tell them by
            return ()
        left = filter(None, (self.traces.waivers.get(own.name, own) for own in waivers))
        return tuple({waiver.name: waiver for waiver in left}.values())

    def _listing(self, manifest: Record) -> Record:
        own = (file for path, file in self.files.items() if not _is_of_a_split(path))
        return replace(manifest, files=tuple(own))

    def _split(self, name: str, split: StoredSplit) -> StoredSplit:
        canonical = f"{CANONICAL}/{name}"
        if name not in self.folder.splits:
            self._remove(canonical)
            return split
        table, erased = self.folder.splits[name].table, self.folder.erased[name]
        ties = next((c for c in split.added_columns or () if c.endswith(TIES)), None)
        has_fields = any(_has_field(table, path) for path in self.traces.fields)
        has_categories = self.traces.erased and self._has_categories(split)
        if erased.any() or has_fields or has_categories or (ties and self.ids):
            self._edit(name, partial(_without_rows, erased, self.traces.fields, ties, self.ids))
        if erased.any():
            self._edit(canonical, partial(_without_rows, erased, (), None, ()))
        gone = table.filter(erased)
        if split.classes and erased.any():
            split = replace(
                split, classes=dict(Counter(split.classes) - _classes(self.folder, gone))
            )
        if split.reasons and split.added_columns:
            reasons = Counter(split.reasons) - gone[split.added_columns[0]].counts
            split = replace(split, reasons=dict(reasons))
        return replace(split, rows=split.rows - len(gone), files=tuple(self._under(name)))

    def _has_categories(self, split: StoredSplit) -> bool:
        """Any split's categoricals may list the values of the rows of every split."""
        schema = pq.read_schema(self.folder.path / split.files[0].path)
        return any("dictionary<" in str(kind) for kind in schema.types)

    def _history(self) -> None:
        for place, gone in self.traces.history.forgotten(self.folder, self.traces.erasure):
            self._edit(place, partial(_without_digests, pa.array(gone, pa.binary(16))), True)

    def _submission(self) -> None:
        folder = self.folder
        if SUBMISSION not in self.present:
            return
        is_unknown = "test" not in folder.splits or (
            "test" in folder.rows and not folder.comparison.id
        )
        if is_unknown or self.traces.classes:  # which it may predict, or have a column for
            del self.files[SUBMISSION]
        elif "test" in folder.rows:
            ids, header = folder.erased_ids(["test"]), next(_lines(folder.path / SUBMISSION))
            # A sample may have named the id column, which is the one that has all the ids.
            held = [set[str]() for _ in header]
            for line in _lines(folder.path / SUBMISSION):
                for own, cell in zip(held, line, strict=True):
                    own |= {cell} & ids
            named = folder.comparison.id
            column = header.index(named) if named in header else np.argmax([*map(len, held)])
            self._edit_csv(SUBMISSION, lambda line: line[column] not in ids)

    def _matches(self, manifest: Record) -> Record:
        """Drop those of the erased rows, or all if there are no ids to tell which those are."""
        comparison = self.folder.comparison
        is_hidden = any(rule.name == comparison.id for rule in comparison.groups)
        if self.folder.is_opaque or not comparison.id or is_hidden:
            self.files.pop(MATCH_LIST, None)
            return replace(manifest, matches=(), reported=())

        def kept(matches: Sequence[RowMatch]) -> tuple[RowMatch, ...]:
            return tuple(m for m in matches if self.ids.isdisjoint((m.row_id, m.earlier_id)))

        if MATCH_LIST in self.present:
            header, ids = next(_lines(self.folder.path / MATCH_LIST)), set(map(inert, self.ids))
            columns = _id_columns(header)
            self._edit_csv(MATCH_LIST, lambda line: ids.isdisjoint(line[at] for at in columns))
        return replace(manifest, matches=kept(manifest.matches), reported=kept(manifest.reported))

    def _described(self, manifest: Record, write_report: WriteReport) -> Record:
        described = [self.files.pop(name, None) for name in (CARD, CROISSANT)]
        if any(described) and self.folder.is_whole and manifest.splits.keys() & {*SPLITS}:
            assert isinstance(manifest, ReleaseManifest)
            for path in write_descriptions(self.out, manifest, self.folder.path):
                self._wrote(path)
        if page := next((name for name in self.files if name.endswith(".html")), None):
            del self.files[page]
            self._wrote(write_report(self.out, self._listing(manifest)))
        return manifest

    def _rehash_page(self) -> None:
        """The old hash of a file would test a guess at the digest that it has lost."""
        before = listed_files(self.folder.manifest)
        changed = [
            (before[path], file) for path, file in self.files.items() if file != before[path]
        ]
        for page in (name for name in self.present if changed and name.endswith(".html")):
            text = (self.folder.path / page).read_bytes()
            for old, new in changed:
                text = text.replace(old.sha256.encode(), new.sha256.encode())
            (self.out / page).write_bytes(text)
            self._wrote(self.out / page)

    def _under(self, place: str) -> list[StoredFile]:
        return [file for path, file in self.files.items() if path.startswith(f"{place}/")]

    def _remove(self, place: str) -> None:
        for file in self._under(place):
            del self.files[file.path]

    def _wrote(self, path: Path, rows: int | None = None) -> None:
        record = file_record(self.out, path, rows)
        self.files[record.path] = record

    def _edit(self, place: str, edit: Edit, keep_empty: bool = False) -> None:
        """Write the parts of a table through `edit`, a row group at a time."""
        start = 0
        for file in self._under(place):
            if file.path in self.present:
                (target := self.out / file.path).parent.mkdir(parents=True, exist_ok=True)
                rows = _edit_part(self.folder.path / file.path, target, edit, start)
                if rows or keep_empty:
                    self._wrote(target, rows)
                else:
                    target.unlink()
                    del self.files[file.path]
            start += file.rows or 0

    def _edit_csv(self, name: str, keep: Callable[[list[str]], bool]) -> None:
        source, rows = self.folder.path / name, 0
        lines = _lines(source)
        with source.open("rb") as file:
            end = "\r\n" if file.readline().endswith(b"\r\n") else "\n"
        with (self.out / name).open("w", encoding="utf-8", newline="") as out:
            writer = csv.writer(out, lineterminator=end)
            writer.writerow(next(lines))
            for line in filter(keep, lines):
                writer.writerow(line)
                rows += 1
        self._wrote(self.out / name, rows)


def _is_of_a_split(path: str) -> bool:
    return path.partition("/")[0] in (*SPLITS, QUARANTINE)


def _has_field(table: Frame, path: FieldPath) -> bool:
    return path[0] in table.columns and f"{path[-1]}: " in str(table[path[0]].type)


def _lines(path: Path) -> Iterator[list[str]]:
    with path.open(encoding="utf-8", newline="") as file:
        yield from csv.reader(file)


def _id_columns(header: Sequence[str]) -> list[int]:
    """Of a list of matches. Before a match had an id of its own, `id` was the row's."""
    return [header.index("row_id" if "row_id" in header else "id"), header.index("earlier_id")]


def listed_ids(folder: Folder) -> list[str]:
    """The ids that a blocked run's evidence names."""
    if MATCH_LIST not in present_files(folder.path):
        return []
    header, *lines = _lines(folder.path / MATCH_LIST)
    columns = _id_columns(header)
    return list({line[at] for line in lines for at in columns})


def _edit_part(source: Path, target: Path, edit: Edit, start: int) -> int:
    rows = 0
    with pq.ParquetFile(source) as file, pa.OSFile(str(target), "wb") as sink:
        schema = edit(file.schema_arrow.empty_table(), slice(0)).schema
        with pq.ParquetWriter(sink, schema.with_metadata(file.schema_arrow.metadata or {})) as out:
            for table in map(file.read_row_group, range(file.num_row_groups)):
                kept = edit(table, slice(start, start := start + len(table)))
                if len(kept):
                    out.write_table(kept)
                rows += len(kept)
    return rows


def _without_rows(
    erased: Mask,
    fields: Collection[FieldPath],
    ties: str | None,
    ids: Collection[str],
    table: pa.Table,
    span: slice,
) -> pa.Table:
    table = table.filter(pa.array(~erased[span], pa.bool_()))
    columns = {name: without_traces(name, fields, table[name]) for name in table.column_names}
    if ties:
        unnamed = partial(_NAMED_ROW.sub, lambda found: "" if found[1] in ids else found[0])
        texts = [text and unnamed(text) for text in table[ties].to_pylist()]
        columns[ties] = pa.array(texts, table[ties].type)
    return pa.table(columns)


def _without_digests(digests: pa.Array, table: pa.Table, _: slice) -> pa.Table:
    return table.filter(pc.invert(pc.is_in(table["digest"], digests)))


def _without_classes(manifest: Record, classes: Collection[str]) -> Record:
    if not classes:
        return manifest
    document = as_json(manifest)
    document |= without_classes(
        {k: document[k] for k in _QUOTING_CLASSES if k in document}, classes
    )
    if labels := document["labels"]:
        labels["spellings"] = {k: v for k, v in labels["spellings"].items() if v not in classes}
    record: Record = adapter(type(manifest)).validate_python(document)
    return record
