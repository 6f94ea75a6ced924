"""Keep a waived row on its side, although its key, being on several, no longer says which."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from splitgate.engine.arrays import positions
from splitgate.engine.hashing import Words
from splitgate.keys.comparison import Comparison
from splitgate.keys.digests import ties_of
from splitgate.keys.marks import fields_of, marks_of, text_waivers_of, text_words
from splitgate.keys.rows import KEY, SPLITS, Rows, Sides, side_bit
from splitgate.keys.waivers import WaivedPairs
from splitgate.pipeline.state import Run
from splitgate.releases.manifest import DamagedReleaseError
from splitgate.releases.parts import read_published

Identify = Callable[[Rows, Comparison], Words]


def sides_for_waived(run: Run, rows: Rows, attribute: str, sides: Sides) -> Sides:
    """The sides that a ledger gives each row, with a waived row's own side in their place.

    A new row with a waived key gets none, and so may go anywhere.
    """
    comparison = run.comparison
    tie = next((tie for tie in ties_of(comparison) if tie.attribute == attribute), None)
    if not comparison.waivers or not tie or not sides.any():
        return sides
    free, paired = np.zeros((2, len(rows)), bool)
    if attribute == KEY:
        free[sides > 0] = text_waivers_of(rows.pick(sides > 0), comparison) >= 0
    pairs, mixed = WaivedPairs(comparison.waivers, fields_of(comparison)), sides & (sides - 1) > 0
    if pairs and mixed.any():
        paired[mixed] = pairs.names_row(marks_of(rows.pick(mixed), comparison, tie.column).words)
    if not (waived := free | paired).any():
        return sides
    own = sides.copy()
    latest = _latest_sides(run, rows.pick(waived))
    own[waived] = np.where((latest > 0) | free[waived], latest, sides[waived])
    return own


def _latest_sides(run: Run, rows: Rows) -> Sides:
    """The side of each row in the latest release, or 0. A published row stands for one row."""
    sides, now = np.zeros(len(rows), np.uint8), run.comparison
    published: list[tuple[Rows, Comparison]] = []
    with suppress(DamagedReleaseError):  # the history may do without those splits
        published = list(_published_like(run, _by_key(rows, now)))
    taken = [np.zeros(len(old), bool) for old, _ in published]
    # An edited row is known by its id. With neither an id nor a time, its key is all there is.
    ways: list[Identify] = [lambda rows, _: rows.content_digests()]
    ways += [_by_id] if now.id else [] if now.time else [_by_key]
    order = np.argsort(rows.content_digests(), kind="stable")
    for identify in ways:
        places = defaultdict(list)
        for number, (old, then) in enumerate(published):
            words = identify(old, then)
            for at in positions(~taken[number]).tolist():
                places[int(words[at])].append((number, at))
        words = identify(rows, now)
        for row in order[sides[order] == 0].tolist():
            if places[int(words[row])]:
                number, at = places[int(words[row])].pop()  # test first, so that it stays whole
                sides[row], taken[number][at] = side_bit(published[number][0].name), True
    return sides


def _published_like(run: Run, keys: Words) -> Iterator[tuple[Rows, Comparison]]:
    """The latest release's rows that have one of these keys, with the rules that it had."""
    assert run.previous
    manifest = run.versions.release_manifest(run.previous.version)
    folder = run.versions.fetch(f"v{manifest.version}", SPLITS)
    then = manifest.comparison.restored()
    for name in (name for name in SPLITS if name in manifest.splits):
        cells = read_published(folder, manifest, name).table
        if (alike := np.isin(_by_key(Rows(name, cells, cells), then), keys)).any():
            yield then.index(name, cells.filter(alike)), then


def _by_key(rows: Rows, comparison: Comparison) -> Words:
    return marks_of(rows, Comparison(comparison.policy, comparison.key), None).compared


def _by_id(rows: Rows, comparison: Comparison) -> Words:
    return _by_key(rows, comparison) ^ text_words(rows.attributes["id"])
