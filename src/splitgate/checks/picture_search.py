"""Find the pairs of pictures whose thumbnails are alike, by locality-sensitive hashing.

A picture's signature is the direction of its thumbnail's low frequencies. Each table hashes it by
the sides of some fixed planes that it lies on, and only pictures that share a bucket are compared.
Whether two are found depends on those two alone. The arithmetic is on whole numbers, so it does
not depend on the machine either.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cache, partial
from itertools import chain, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from splitgate.checks.pairs import batches
from splitgate.engine.arrays import Floats, Indices, Mask, positions

Buckets = NDArray[np.uint32]
Vectors = NDArray[np.float32]

_HIGHEST_FREQUENCY = 8
_LENGTH = 2048  # of a signature, so that float32 holds the product of two exactly
_BITS, _TABLES = 32, 8  # and as many tables again, which are their mirror images
_LUMA = np.array([77, 150, 29], np.float32)
# Brightening turns the lightest parts white, which changes the pattern. So a picture has a further
# signature for each gain and offset that would change it.
_BRIGHTENINGS = ((1.15, 0), (1.3, 0), (1, 38))
# As one minus the cosine: what any copy may differ by, and what none may.
_LEAST_DISTANCE, _MOST_DISTANCE = 0.004, 0.1
_NOISE = 1.2  # in grey levels, that compression and rounding leave in a thumbnail
_BLUR_PIXELS = 2.5  # by which resizing may move a pattern
_FULL_BUCKET = 256  # pairs, above which one matrix product is the quicker way
_DOTS_AT_ONCE, _PRODUCTS_AT_ONCE = 2**12, 2**18


class Candidates(NamedTuple):
    """Pairs of pictures, by their places."""

    ours: Indices
    theirs: Indices
    mirrored: Mask

    def pick(self, which: Mask | Indices | slice) -> Candidates:
        return Candidates(self.ours[which], self.theirs[which], self.mirrored[which])

    @classmethod
    def joined(cls, parts: Sequence[Candidates]) -> Candidates:
        """Each once, though a picture's several signatures may all have found it."""
        ours, theirs, mirrored = map(np.concatenate, zip(*parts, strict=True))
        codes = np.unique(ours.astype(np.int64) << 32 | theirs.astype(np.int64) << 1 | mirrored)
        return cls(codes >> 32, (codes & 0xFFFFFFFF) >> 1, codes & 1 > 0)


@dataclass(frozen=True)
class Signatures:
    """Each picture has one or more, unless it is all of one shade."""

    picture: Indices
    vector: Vectors
    size: NDArray[np.int64]  # a code for the picture's height and width
    noise: Floats  # how far compression may move it, which is further for a faint picture
    blur: Floats  # how far resizing may, which is further for a small one
    buckets: Buckets  # by table

    @classmethod
    def of(cls, thumbnails: NDArray[np.uint8], sizes: NDArray[Any], places: Indices) -> Signatures:
        """Given square RGB thumbnails."""
        vector, contrast = _directions(thumbnails)
        parts = [(places, vector, contrast, sizes)]
        lightest, latest = thumbnails.max((1, 2, 3), initial=0), vector.copy()
        for gain, offset in _BRIGHTENINGS:
            tones = np.minimum(np.arange(256) * gain + offset, 255).round().astype(np.uint8)
            own = positions(tones[lightest] == 255)
            vector, contrast = _directions(tones.take(thumbnails[own]))
            changed = _distances(vector, latest[own]) > _LEAST_DISTANCE / 2
            own = own[changed]
            latest[own] = vector[changed]
            parts.append((places[own], vector[changed], contrast[changed], sizes[own]))
        joined = [np.concatenate(columns) for columns in zip(*parts, strict=True)]
        picture, vector, contrast, size = (column[joined[2] > 0] for column in joined)
        above = vector @ _planes() > 0
        buckets = np.packbits(above, axis=1, bitorder="little").view("<u4")
        noise, blur = (_NOISE / contrast) ** 2, (_BLUR_PIXELS / size.min(1)) ** 2
        return cls(picture, vector, size @ np.array([2**32, 1]), noise, blur, buckets)

    @classmethod
    def joined(cls, parts: Sequence[Signatures]) -> Signatures:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))


@cache
def _frequencies() -> NDArray[np.int64]:
    down, across = np.indices((_HIGHEST_FREQUENCY + 1,) * 2).reshape(2, -1)
    square = down**2 + across**2
    return np.stack([down, across], 1)[(square > 0) & (square <= _HIGHEST_FREQUENCY**2)]


@cache
def _mirror() -> Vectors:
    """What mirroring a picture multiplies its signature by."""
    return (1 - _frequencies()[:, 1] % 2 * 2).astype(np.float32)


@cache
def _basis(side: int) -> Floats:
    """A cosine transform. It favours higher frequencies, since look-alikes share the lowest."""
    waves = np.cos(np.pi * np.outer(np.arange(side), np.arange(side) + 0.5) / side)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    columns = [
        np.outer(waves[u], waves[v]).ravel() * np.hypot(u, v) ** 0.5 for u, v in _frequencies()
    ]
    return np.asarray(np.rint(np.transpose(columns) * 2**12))


def _directions(thumbnails: NDArray[np.uint8]) -> tuple[Vectors, Floats]:
    side = thumbnails.shape[1]
    luma = (thumbnails.reshape(-1, 3).astype(np.float32) @ _LUMA).reshape(-1, side**2)
    spectrum = (luma - luma[:, :1]).astype(float) @ _basis(side)
    length = np.linalg.norm(spectrum, axis=1)
    vector = np.rint(spectrum * (_LENGTH / np.maximum(length, 1))[:, None]).astype(np.float32)
    return vector, length / (2**12 * _LUMA.sum() * side)


@cache
def _planes() -> NDArray[np.float32]:
    """A hash draws them, since NumPy's generators may change."""
    shape = len(_frequencies()), _TABLES * _BITS
    drawn = np.frombuffer(hashlib.shake_128(b"planes").digest(shape[0] * shape[1]), np.uint8)
    planes = drawn.reshape(shape).astype(np.float32) - 127.5
    return np.hstack([planes, planes * _mirror()[:, None]])


def _distances(ours: Vectors, theirs: Vectors) -> Floats:
    return np.asarray(1 - np.einsum("ij,ij->i", ours, theirs).astype(float) / _LENGTH**2)


def find_candidates(
    signatures: Signatures,
    first_later: int,
    scopes: Indices,
    find_settled: Callable[[], Mask],
    slack: float,
) -> Iterator[Candidates]:
    """Pairs of a picture before `first_later` and one from it on; or if that is 0, of any two.

    Two pictures are paired only within a scope, and not if both are settled. The caller settles
    them as it learns of matches, so that a cluster does not cost its square.
    """
    picture, buckets = signatures.picture, signatures.buckets
    is_theirs = picture >= first_later
    is_ours = ~is_theirs if first_later else is_theirs
    salt = scopes[picture].astype(np.uint32) * np.uint32(0x9E3779B1)
    any_resized = (signatures.size != signatures.size[:1]).any()
    reach = _allowed(signatures.noise + any_resized * signatures.blur, slack)
    for table, mirrored in product(range(2 * _TABLES), (False, True)):
        order = np.roll(np.arange(2 * _TABLES), _TABLES * mirrored)
        own, other = buckets[:, table] ^ salt, buckets[:, order[table]] ^ salt
        settled = find_settled()[picture]
        sharing = partial(_sharing, signatures.vector, reach, mirrored)
        for ours, theirs in chain(
            sharing(_in_order(own, is_ours & ~settled), _in_order(other, is_theirs)),
            sharing(_in_order(own, is_ours & settled), _in_order(other, is_theirs & ~settled)),
        ):
            a, b = picture[ours], picture[theirs]
            wanted = (a < b) & (scopes[a] == scopes[b])
            ours, theirs = _close(signatures, ours[wanted], theirs[wanted], mirrored, slack)
            new = (buckets[ours, :table] != buckets[theirs][:, order[:table]]).all(1)
            if new.any():
                flags = np.full(new.sum(), mirrored)
                yield Candidates(picture[ours[new]], picture[theirs[new]], flags)


def _allowed(further: Floats, slack: float) -> Floats:
    return np.minimum(slack * (_LEAST_DISTANCE + further), _MOST_DISTANCE)


def _in_order(buckets: Buckets, which: Mask) -> tuple[Buckets, Indices]:
    packed = np.sort(buckets[which].astype(np.uint64) << 32 | positions(which).astype(np.uint64))
    return (packed >> 32).astype(np.uint32), packed.astype(np.uint32).astype(np.int64)


def _sharing(
    vector: Vectors,
    reach: Floats,
    mirrored: bool,
    left: tuple[Buckets, Indices],
    right: tuple[Buckets, Indices],
) -> Iterator[tuple[Indices, Indices]]:
    """The pairs that share a bucket, in batches. A full bucket gives only those within reach."""
    (own, ours), (other, theirs) = left, right
    if not (len(own) and len(other)):
        return
    firsts = positions(np.append(True, other[1:] != other[:-1]))
    members, starts = np.diff(firsts, append=len(other)), np.searchsorted(own, other[firsts])
    counts = np.searchsorted(own, other[firsts], "right") - starts
    is_full = counts * members > _FULL_BUCKET
    least = ((1 - reach) * _LENGTH**2 - 1).astype(np.float32)
    held: list[tuple[Indices, Indices]] = []
    count = 0
    for bucket in positions(is_full):
        a, b = ours[starts[bucket] :][: counts[bucket]], theirs[firsts[bucket] :][: members[bucket]]
        known, step = vector[a] * _mirror() ** mirrored, _PRODUCTS_AT_ONCE // len(a) + 1
        for some in (b[at : at + step] for at in range(0, len(b), step)):
            near = known @ vector[some].T >= np.minimum(least[a, None], least[some])
            rows, columns = np.divmod(np.flatnonzero(near), len(some))
            held.append((a[rows], some[columns]))
            if (count := count + len(rows)) > _PRODUCTS_AT_ONCE:
                yield _joined(held)
                held, count = [], 0
    if count:
        yield _joined(held)
    starts, counts = np.repeat(starts, members), np.repeat(counts * ~is_full, members)
    for batch in batches(counts):
        sizes = counts[batch]
        places = np.repeat(starts[batch] - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
        yield ours[places], np.repeat(theirs[batch], sizes)


def _joined(parts: Sequence[tuple[Indices, Indices]]) -> tuple[Indices, Indices]:
    return np.concatenate([a for a, _ in parts]), np.concatenate([b for _, b in parts])


def _close(
    signatures: Signatures, ours: Indices, theirs: Indices, mirrored: bool, slack: float
) -> tuple[Indices, Indices]:
    vector, distances = signatures.vector, np.empty(len(ours))
    for start in range(0, len(ours), _DOTS_AT_ONCE):
        some = slice(start, start + _DOTS_AT_ONCE)
        other = vector.take(theirs[some], 0) * _mirror() ** mirrored
        distances[some] = _distances(vector.take(ours[some], 0), other)
    noise, blur = signatures.noise, signatures.blur
    resized = signatures.size[ours] != signatures.size[theirs]
    further = np.maximum(noise[ours] + resized * blur[ours], noise[theirs] + resized * blur[theirs])
    close = distances <= _allowed(further, slack)
    return ours[close], theirs[close]
