"""What `review` offers: the keys and the matches of the latest blocked run, with their cells.

The evidence holds no cell, so the inputs are read again.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from splitgate.api.waive import record
from splitgate.checks.benchmarks import BenchmarkIndex
from splitgate.checks.contamination import BENCHMARK
from splitgate.checks.registry import kind_named, located
from splitgate.corpus.texts import texts_of
from splitgate.engine.arrays import tally
from splitgate.engine.frame import Column
from splitgate.engine.joins import first_equal
from splitgate.engine.runtime import start_engine
from splitgate.engine.settings import EngineSettings
from splitgate.errors import InputError
from splitgate.inputs.derived import own_columns
from splitgate.inputs.input import InputFile
from splitgate.inputs.media import describe_file
from splitgate.keys.marks import text_digests
from splitgate.keys.rows import KEY, Rows
from splitgate.pipeline.benchmarks import read_spec_benchmarks
from splitgate.pipeline.prepare import RELEASE, Request, prepare
from splitgate.pipeline.runner import engine_for
from splitgate.releases.evidence import ListedMatch, latest_blocked, listed_matches
from splitgate.releases.manifest import BlockedManifest
from splitgate.releases.parts import inert
from splitgate.releases.store import open_versions
from splitgate.report.marking import marked, passage, unmarked
from splitgate.report.release import CellPair
from splitgate.results import as_json
from splitgate.spec import Spec, load_spec
from splitgate.waiver_file import WAIVERS, waivers_beside

_READING = ("data", "columns")  # the parts of a spec that decide which row has a number
_MOST_KEYS = 10
_MANY_ROWS = 10  # of a key that blocks, for it to be offered before the pairs
_ANY_KEY_ROWS, _ANY_KEY_SHARE = 1000, 0.05  # the same, for a key that is in no match


@dataclass(frozen=True)
class Case:
    """One question. It may be waived by its `match`, by its `text`, or by either."""

    title: str
    sides: tuple[str, ...]  # what heads each column
    cells: list[CellPair]
    match: str | None = None
    text: str | None = None


class Review:
    def __init__(
        self, spec: Spec, base: Path, manifest: BlockedManifest, matches: Sequence[ListedMatch]
    ) -> None:
        self.spec, self.base, self.manifest, self.matches = spec, base, manifest, matches
        self.path, self.waived = base / WAIVERS, {waiver.name for waiver in waivers_beside(base)}
        options, policy = spec.data.options_for(spec.columns), located(spec.policy, base)
        request = Request(spec.data.locations, options, spec.columns, policy, manifest.task, base)
        prepared = prepare(replace(request, key_function=spec.columns.key_function), RELEASE)
        self._require_unchanged({found.name: found.files for found in prepared.inputs})
        self.comparison, self.inputs = prepared.comparison, {r.name: r for r in prepared.splits}

    def _require_unchanged(self, inputs: Mapping[str, Sequence[InputFile]]) -> None:
        """Else a row's number would lead to another row than its match's id stands for."""
        for name, files in inputs.items():
            if [f.sha256 for f in files] != [f.sha256 for f in self.manifest.inputs.get(name, ())]:
                raise InputError(f"{name}: has changed since the blocked run; release again first")

    def waive(self, reason: str, *, text: str | None = None, match: str | None = None) -> None:
        self.waived.add(record(self.path, reason, text=text, match=match).waiver.name)

    def cases(self) -> Iterator[Case]:
        """Each is worked out when its turn comes, since a waiver may have settled it."""
        yield from (case for case in self._common_keys() if case.text not in self.waived)
        asked = set()
        for number, match in enumerate(self.matches, start=1):
            if match.id not in self.waived and match.id not in asked:
                asked.add(match.id)
                if (text := self._shared_key(match)) not in self.waived:
                    yield self._case(f"match {number} of {len(self.matches)}", match, text)

    @cached_property
    def _keys(self) -> dict[str, np.ndarray]:
        """For each row of each input, the first row among them all with its key."""
        inputs = self.inputs.values()
        first = first_equal(Column.joined([rows.attributes[KEY] for rows in inputs]))
        return dict(zip(self.inputs, np.split(first, np.cumsum([*map(len, inputs)])), strict=False))

    def _equal_key(self, match: ListedMatch) -> int:
        """The key that is the whole cause of this match, or -1."""
        key = int(self._keys[match.split][match.row])
        if match.column or match.earlier_split.startswith(BENCHMARK):
            return -1
        if match.earlier_row is None:  # an earlier release
            return key
        return key if self._keys[match.earlier_split][match.earlier_row] == key else -1

    @cached_property
    def _digests(self) -> dict[int, str | None]:
        """Of the keys in matches, in one pass over each input."""
        digests: dict[int, str | None] = {-1: None}
        for name, rows in self.inputs.items():
            own = {self._equal_key(m): m.row for m in self.matches if m.split == name}
            if own := {key: row for key, row in own.items() if key not in digests}:
                picked = rows.pick(np.array(list(own.values())))
                digests.update(zip(own, text_digests(picked, self.comparison), strict=True))
        return digests

    def _shared_key(self, match: ListedMatch) -> str | None:
        return self._digests[self._equal_key(match)]

    def _common_keys(self) -> Iterator[Case]:
        first = np.concatenate(list(self._keys.values()))
        sizes = tally(first, len(first))
        wanted = sizes >= (_ANY_KEY_ROWS if self.matches else _ANY_KEY_SHARE * len(first))
        wanted |= sizes >= _ANY_KEY_ROWS
        wanted[[key for key in self._digests if key >= 0]] = True
        keys = np.flatnonzero(wanted & (sizes >= _MANY_ROWS))
        for key in keys[np.argsort(-sizes[keys], kind="stable")][:_MOST_KEYS].tolist():
            held = {name: np.flatnonzero(own == key) for name, own in self._keys.items()}
            held = {name: rows for name, rows in held.items() if len(rows)}
            name = next(iter(held))
            row = self.inputs[name].pick(held[name][:1])
            counts = ", ".join(f"{len(rows):,} in {name}" for name, rows in held.items())
            cells = self._cells(row, self.spec.columns.key)
            yield Case(
                f"one key ties {sizes[key]:,} rows together: {counts}",
                (f"{name}[{held[name][0]}]",),
                [CellPair(column, unmarked(cell), None) for column, cell in cells.items()],
                text=text_digests(row, self.comparison)[0],
            )

    def _case(self, place: str, match: ListedMatch, text: str | None) -> Case:
        later = self.inputs[match.split].pick(np.array([match.row]))
        column = next((c for c in later.cells.columns if inert(c) == match.column), None)
        named = self.spec.columns
        names = [*filter(None, [column, *named.key, named.id, named.label])]
        ours, sides = (
            self._cells(later, names),
            [f"{match.split}[{match.row}]", match.earlier_split],
        )
        cells = [CellPair(name, unmarked(cell), None) for name, cell in ours.items()]
        if match.earlier_row is not None:
            sides[1] += f"[{match.earlier_row}]"
            if match.earlier_split.startswith(BENCHMARK):
                cells = self._shared_passage(later, match) or cells
            else:
                earlier = self.inputs[match.earlier_split].pick(np.array([match.earlier_row]))
                theirs, alike = self._cells(earlier, names), kind_named(match.kind).alike
                cells = [
                    CellPair(name, *marked(cell, theirs[name]))
                    if alike or name == column
                    else CellPair(name, unmarked(cell), unmarked(theirs[name]))
                    for name, cell in ours.items()
                ]
        title = f"{place}: {match.kind}{f' on {column}' if column else ''}, id {match.id}"
        return Case(title, tuple(sides), cells, match.id, text)

    @staticmethod
    def _cells(row: Rows, names: Sequence[str]) -> dict[str, str]:
        cells = row.cells.load().to_pylist()[0]
        return {
            name: "" if cells.get(name) is None else str(describe_file(cells[name]))
            for name in names
        }

    @cached_property
    def _index(self) -> BenchmarkIndex:
        spec = self.spec
        read = read_spec_benchmarks(spec.benchmarks, spec.data.locations.values(), self.base)
        self._require_unchanged({BENCHMARK + name: own.files for name, own in read.items()})
        chosen = [name for name, entry in spec.benchmarks.items() if entry.fields]
        return BenchmarkIndex({name: own.table for name, own in read.items()}, chosen=chosen)

    def _shared_passage(self, row: Rows, match: ListedMatch) -> list[CellPair]:
        assert match.earlier_row is not None
        cells: pa.Table = own_columns(row.cells, self.comparison.paths).load()
        number = self._index.names.index(match.earlier_split.removeprefix(BENCHMARK))
        texts = texts_of(cells, (), match.split).table
        span = self._index.shared_span(texts, number, match.earlier_row)
        return [CellPair("", passage(*span[:3]), passage(*span[3:]))] if span else []


@contextmanager
def open_review(path: Path, engine: EngineSettings) -> Iterator[Review | None]:
    """Yields None if no run has been blocked since the latest release."""
    spec, base = load_spec(path), path.parent
    with start_engine(replace(engine_for(spec, base, engine), dask=None)):
        versions = open_versions(spec.store, spec.name, base)
        if not (folder := latest_blocked(versions)):
            yield None
            return
        manifest = versions.run_manifest(folder)
        assert isinstance(manifest, BlockedManifest)
        if (manifest.previous and manifest.previous.version) != versions.latest():
            yield None
        elif any(as_json(manifest.spec)[k] != as_json(spec.stored())[k] for k in _READING):
            raise InputError(f"{path}: has changed since the blocked run; release again first")
        else:
            matches = [m for m in listed_matches(versions, folder) if m.action == "block"]
            yield Review(spec, base, manifest, matches)
