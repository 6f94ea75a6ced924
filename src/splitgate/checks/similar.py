"""Edited copies of images: resized, compressed again, grey, brightened or mirrored.

`picture_search` proposes pairs by their thumbnails. Those pictures alone are decoded again, and
`picture_score` decides.
"""

from __future__ import annotations

import io
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
import pyarrow as pa

from splitgate.checks.picture_score import Grid, Pixels, ink_has_moved, similarities
from splitgate.checks.picture_search import Candidates, Signatures, find_candidates
from splitgate.checks.protocol import Checker, Control, Kind, Links, Matches, RowPairs, plant
from splitgate.checks.union_find import unite
from splitgate.engine.arrays import Floats, positions, valid
from splitgate.engine.frame import Column, Frame
from splitgate.engine.joins import first_equal, is_first
from splitgate.engine.runtime import run_each
from splitgate.errors import InputError
from splitgate.inputs.derived import DECODED, THUMBNAIL, decoded_name, source_of
from splitgate.inputs.media import REDUCED, decode_files, decoder, file_bytes
from splitgate.keys.comparison import Comparison
from splitgate.keys.digests import DIGEST
from splitgate.keys.encoding import Steps
from splitgate.keys.fingerprints import fingerprint_rows
from splitgate.keys.rows import KEY, Indices, Mask, Rows
from splitgate.keys.rules import ColumnRule
from splitgate.policy import Policy, SimilarCheck
from splitgate.results import as_json

_NONE = np.iinfo(np.int32).max  # later than any partner
_SIGNED_AT_ONCE = _DECODED_AT_ONCE = 2048
_GATHERED_PAIRS = 2**16  # before any is confirmed, so that every core has pictures to decode
_JOB_PAIRS = 256
_SCORED_BYTES = 2**14  # of pixels on either side, which then stay in the processor's cache


def _signatures(table: pa.Table) -> list[Signatures]:
    parts = (table.slice(at, _SIGNED_AT_ONCE) for at in range(0, len(table), _SIGNED_AT_ONCE))
    unpack = decoder("image").unpack_thumbnails
    unpacked = ((unpack(part[THUMBNAIL].to_pylist()), np.asarray(part["at"])) for part in parts)
    return [Signatures.of(pixels, sizes, places) for (pixels, sizes), places in unpacked]


def _score_job(job: tuple[Column, Candidates]) -> Floats:
    cells, pairs = job
    images, scores = decoder("image"), np.zeros(len(pairs.ours))
    pictures = [images.unpack_reduced(cell) for cell in cells.load().to_pylist()]
    alike = defaultdict[tuple[Grid, object, object], list[tuple[int, Pixels, Pixels]]](list)
    for at, (own, other, mirrored) in enumerate(zip(*pairs, strict=True)):
        (a, our_size), (b, their_size) = pictures[own], pictures[other]
        b = b[..., ::-1] if mirrored else b
        are_large = our_size == their_size and min(our_size) >= 2 * images.REDUCED_SIDE
        if not (are_large and len(a) == len(b) and ink_has_moved(a, b)):
            grid = Grid.of(our_size, their_size, images.REDUCED_SIDE)
            alike[grid, a.shape, b.shape].append((at, a, b))
    for (grid, *_), group in alike.items():
        step = _SCORED_BYTES // group[0][1].size + 1
        for start in range(0, len(group), step):
            places, ours, theirs = map(np.array, zip(*group[start : start + step], strict=True))
            scores[places] = similarities(ours, theirs, grid)
    return scores


def _as_digests(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Of a fixed width, they are joined without being hashed again."""
    return cells.cast(DIGEST)


class _Pictures:
    """A column of images. Each is decoded when a pair first needs it, and kept in the scratch."""

    def __init__(self, files: Column, digests: Column) -> None:
        self.files, self.codes = files, first_equal(digests.view(_as_digests))
        self.reduced = Column(pa.large_binary(), [])
        self.places = np.full(len(files), -1, np.int32)  # in `reduced`

    def score(self, pairs: Candidates) -> Floats:
        own, other = self.codes[pairs.ours], self.codes[pairs.theirs]
        scores, differ = (own == other).astype(float), (own != other) & (own >= 0) & (other >= 0)
        if differ.any():
            own, other, mirrored = own[differ], other[differ], pairs.mirrored[differ]
            self._decode(np.union1d(own, other))
            placed = Candidates(self.places[own], self.places[other], mirrored)
            starts = range(0, len(own), _JOB_PAIRS)
            jobs = [self._job(placed.pick(slice(at, at + _JOB_PAIRS))) for at in starts]
            scores[differ] = np.concatenate(list(run_each(_score_job, jobs, "comparing images")))
        return np.asarray(scores)

    def _decode(self, wanted: Indices) -> None:
        wanted = wanted[self.places[wanted] < 0]
        for start in range(0, len(wanted), _DECODED_AT_ONCE):
            some = wanted[start : start + _DECODED_AT_ONCE]
            self.places[some] = len(self.reduced) + np.arange(len(some))
            files = self.files.filter(_mask(len(self.files), some))
            made = decode_files(files, SIMILAR.name, "image", [REDUCED])
            self.reduced = Column.joined([self.reduced, made.any])

    def _job(self, pairs: Candidates) -> tuple[Column, Candidates]:
        needed, places = np.unique(np.append(pairs.ours, pairs.theirs), return_inverse=True)
        cells = self.reduced.filter(_mask(len(self.reduced), needed))
        ours, theirs = places.reshape(2, -1)
        return cells, Candidates(ours, theirs, pairs.mirrored)


def _mask(length: int, places: Indices) -> Mask:
    mask = np.zeros(length, bool)
    mask[places] = True
    return mask


def _fingerprints(rules: Sequence[ColumnRule], steps: Steps, table: pa.Table) -> pa.Table:
    return pa.table({KEY: fingerprint_rows(table, rules, steps)})


class _Search:
    """The pictures of two splits, the earlier first, or those of one.

    A row has one, which stands for all its images. Unless `match` is `all`, each image is its own.
    """

    def __init__(self, checker: EditedCopies, sides: Sequence[Rows]) -> None:
        names, comparison = checker.images, checker.comparison
        whole = comparison.policy.match == "all"
        self.apart = 1 if whole else len(names)
        self.threshold, self.sizes = checker.threshold, [len(rows) for rows in sides]
        self.first_later = self.sizes[0] * self.apart if len(sides) > 1 else 0

        def joined(own: Sequence[str], form: str | None) -> Column:
            cells = (r.cells[decoded_name(form, n) if form else n] for r in sides for n in own)
            return Column.joined([column.view(file_bytes) for column in cells])

        layers = [[name] for name in names] if whole else [names]
        self.layers = [
            _Pictures(joined(own, None), joined(own, DECODED["image"])) for own in layers
        ]
        self.thumbnails = joined(layers[0], THUMBNAIL)
        self.rows = np.concatenate([np.tile(np.arange(n), self.apart) for n in self.sizes])
        self.scopes, copies = np.zeros(len(self.rows), np.int32), self.layers[0].codes
        if whole and len(comparison.key) > 1:
            copies = first_equal(Column.joined([rows.attributes[KEY] for rows in sides]))
        if whole and (rest := [r for r in comparison.key if source_of(r.name) not in names]):
            work = partial(_fingerprints, rest, comparison.policy.normalize)
            made = [rows.cells.select(rule.name for rule in rest).map(work).any for rows in sides]
            self.scopes = first_equal(Column.joined(made))
        # Of the equal pictures of one side, the first is searched for all.
        is_later = np.arange(len(copies)) >= self.first_later
        _, firsts, codes = np.unique(2 * copies + is_later, return_index=True, return_inverse=True)
        self.leaders = firsts[codes]

    def candidates(self, among: Mask, settled: Callable[[], Mask]) -> Iterator[Candidates]:
        from threadpoolctl import threadpool_limits  # which an audit of text need not load

        table = Frame({THUMBNAIL: self.thumbnails, "at": self.thumbnails.row_numbers()})
        table = table.filter(among & (self.layers[0].codes >= 0))
        if not len(table):
            return
        # The products are small, so further threads of BLAS would only spin.
        with threadpool_limits(1, "blas"):
            signatures = Signatures.joined([s for part in table.each(_signatures) for s in part])
            # A laxer threshold needs a wider search. A stricter one keeps the default's.
            slack = max(1, (1 - self.threshold) / (1 - float(SimilarCheck.threshold)))
            held: list[Candidates] = []
            for pairs in find_candidates(signatures, self.first_later, self.scopes, settled, slack):
                held.append(pairs)
                if sum(len(part.ours) for part in held) >= _GATHERED_PAIRS:
                    yield Candidates.joined(held)
                    held = []
            if held:
                yield Candidates.joined(held)

    def confirmed(self, pairs: Candidates) -> RowPairs:
        """Those that are copies, as pairs of pictures."""
        scores = np.ones(len(pairs.ours))
        for layer in self.layers:
            scores = np.minimum(scores, layer.score(pairs))
            pairs, scores = pairs.pick(scores >= self.threshold), scores[scores >= self.threshold]
        return RowPairs(pairs.ours, pairs.theirs, scores)

    def telling(
        self, is_open: Callable[[Candidates], Mask], settled: Callable[[], Mask]
    ) -> Iterator[RowPairs]:
        """Copies, among the pairs that the caller has not yet made needless by what it learnt.

        A few of each picture's are confirmed first, so that a cluster does not cost its square.
        """
        for pairs in self.candidates(is_first(self.leaders), settled):
            pairs, each = pairs.pick(np.lexsort([pairs.theirs, pairs.ours])), 2
            while len((pairs := pairs.pick(is_open(pairs))).ours):
                now = np.minimum(_ranks(pairs.ours), _ranks(pairs.theirs)) < each
                yield self.confirmed(pairs.pick(now))
                pairs, each = pairs.pick(~now), 4 * each


def _ranks(values: Indices) -> Indices:
    """For each value, how many equal ones come before it."""
    order, ranks = np.argsort(values, kind="stable"), np.empty(len(values), np.int64)
    ranks[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return ranks


def _firsts(partners: Indices, owners: Indices, scores: Floats) -> Indices:
    """For each owner, the place of its pair with the first partner, and then the best score."""
    order = np.lexsort([-scores, partners, owners])
    return np.compress(np.diff(owners[order], prepend=-1) != 0, order)


@dataclass(frozen=True, kw_only=True)
class EditedCopies(Checker):
    threshold: float
    images: tuple[str, ...]  # the key's columns that hold them

    @property
    def also_reads(self) -> tuple[str, ...]:
        return (*self.images, *(decoded_name(THUMBNAIL, name) for name in self.images))

    def compare(self, earlier: Rows, later: Rows) -> Matches:
        search = _Search(self, [earlier, later])
        rows, is_later = search.rows, np.arange(len(search.rows)) >= search.first_later
        # A leader stands for the first row that has its picture.
        first_row = np.full(len(rows), _NONE)
        np.minimum.at(first_row, search.leaders, rows)
        partner, score = np.full(len(rows), _NONE), np.zeros(len(rows))
        leaks = np.zeros(len(rows), bool)

        def is_open(pairs: Candidates) -> Mask:
            return ~leaks[pairs.ours] | (first_row[pairs.ours] < partner[pairs.theirs])

        def settled() -> Mask:
            commonest = np.bincount(partner[partner != _NONE], minlength=1).argmax()
            return np.where(is_later, partner <= commonest, leaks & (first_row >= commonest))

        for ours, theirs, scores, _ in search.telling(is_open, settled):
            assert scores is not None
            leaks[ours], best = True, _firsts(first_row[ours], theirs, scores)
            best = best[first_row[ours[best]] < partner[theirs[best]]]
            partner[theirs[best]], score[theirs[best]] = first_row[ours[best]], scores[best]

        partner, score, leaks = (
            partner[search.leaders],
            score[search.leaders],
            leaks[search.leaders],
        )
        found = positions(partner != _NONE)
        found = found[_firsts(partner[found], rows[found], score[found])]
        compared = self.count_comparable(earlier), self.count_comparable(later)
        leaking = _mask(len(earlier), rows[leaks])
        return Matches(rows[found], partner[found], leaking, compared, score[found])

    def links(self, rows: Rows) -> Links:
        search = _Search(self, [rows])
        roots = np.arange(len(search.rows), dtype=np.int32)
        has_image = search.layers[0].codes >= 0
        copies = positions(~is_first(search.leaders) & has_image)
        found = [RowPairs(search.leaders[copies], copies, np.ones(len(copies)))]
        for pairs in search.telling(
            lambda pairs: roots[pairs.ours] != roots[pairs.theirs],
            lambda: roots == np.bincount(roots).argmax(),
        ):
            found.append(pairs)
            unite(roots, pairs.earlier, pairs.later)
            while (roots != roots[roots]).any():
                roots[:] = roots[roots]
        at = search.rows
        return Links.joined([Links.of(self.kind, at[a], at[b], own) for a, b, own, _ in found])

    def matching_pairs(self, earlier: Rows, later: Rows) -> Iterator[RowPairs]:
        search = _Search(self, [earlier, later])
        every = np.ones(len(search.rows), bool)
        for pairs in search.candidates(every, lambda: ~every):
            ours, theirs, scores, _ = search.confirmed(pairs)
            assert scores is not None
            best = np.argsort(-scores, kind="stable")  # a pair may match both ways round
            yield RowPairs(search.rows[ours[best]], search.rows[theirs[best]], scores[best])

    def count_comparable(self, rows: Rows) -> int:
        names = self.images[:1] if self.comparison.policy.match == "all" else self.images
        columns = (rows.cells[decoded_name(DECODED["image"], name)] for name in names)
        return int(np.any([column.gather(valid, bool) for column in columns], axis=0).sum())

    def lack_and_remedy(self) -> tuple[str, str]:
        return f"an image in '{self.images[0]}'", "fill that column, or set similar to 'off'"

    def controls(self, rows: Rows) -> Iterator[Control]:
        from PIL import Image

        down, across = np.indices((96, 96))
        scene = 120 + 50 * np.sin(across / 9 + down**2 / 900) + 30 * np.cos(down / 5 + across / 30)
        # Too fine to show in a thumbnail, so only the pictures themselves can tell.
        look_alike = scene + 35 * np.sin(across * 1.1) * np.sin(down * 1.1)
        pictures = [Image.fromarray(p.astype(np.uint8)) for p in (scene, scene[:, ::-1])]
        others = [Image.fromarray(p.astype(np.uint8)) for p in (scene.T, look_alike)]
        if self.threshold <= 0.95:
            pictures.append(pictures[0].resize((72, 72)).point(lambda value: value * 1.15))
        files = []
        for picture in pictures + others:
            picture.save(file := io.BytesIO(), "BMP")
            files.append(file.getvalue())
        earlier, later = self._planted(files[:1]), self._planted(files[1:])
        yield Control("edited copies, and others", earlier, later, tuple(range(len(pictures) - 1)))

    def _planted(self, files: list[bytes]) -> Rows:
        column = Frame.whole(pa.table({"": pa.array(files, pa.binary())})).any
        made = decode_files(column, "control", "image", [DECODED["image"], THUMBNAIL]).load()
        cells = dict.fromkeys(self.images, column.load())
        for name, form in product(self.images, made.column_names):
            cells[decoded_name(form, name)] = made[form]
        return plant(self.comparison, cells)


def image_columns(comparison: Comparison) -> tuple[str, ...]:
    """Those of the key."""
    names = (rule.name for rule in comparison.key)
    return tuple(source_of(n) for n in names if n == decoded_name(DECODED["image"], source_of(n)))


def _checkers(comparison: Comparison) -> Iterator[Checker]:
    if images := image_columns(comparison):
        settings = SimilarCheck(**comparison.policy.added[SIMILAR.name])
        threshold = float(settings.threshold)
        yield EditedCopies(
            comparison, SIMILAR.name, settings.action, threshold=threshold, images=images
        )


def _is_on(policy: Policy) -> bool:
    return bool(policy.added.get(SIMILAR.name, {}).get("threshold", "off") != "off")


def settle_similar(policy: Policy, *, has_images: bool) -> Policy:
    """The check is on for a key with images unless the policy says otherwise, and for no other."""
    if not has_images and _is_on(policy):
        raise InputError("similar: this check reads images, and the key has no column of them")
    default = {SIMILAR.name: as_json(SimilarCheck())} if has_images else {}
    return replace(policy, added=default | policy.added)


SIMILAR = Kind("similar", _checkers, SimilarCheck, when=_is_on)
