"""How much of one picture an edit of another explains, from 0 to 1.

The darker is given the other's brightness and contrast. What differs then is weighed, pixel by
pixel, against what compression and resizing leave behind. Plain background counts for nothing, so
two products or two pages are not alike for lying on the same white.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from splitgate.engine.arrays import Floats

Pixels = NDArray[np.uint8]  # by picture, channel, row and column

# Programs make grey by the weights of either Rec. 601 or Rec. 709.
_GREYS = np.array([[0.299, 0.587, 0.114], [0.2126, 0.7152, 0.0722]])
_MOST_GAIN, _MOST_OFFSET = 1.5, 50
_WHITE = 240  # JPEG leaves what was white as dark as this
_NEW_TONE = 20  # grey levels
_FEWEST_PIXELS = 16  # a side, below which look-alikes cannot be told from copies
# Each of these is a variance in grey levels, or a share of one.
_NOISE = 15  # anywhere, at half a picture's size
_RINGING, _BUSY = 150, 250  # further noise of JPEG, half of which is reached where it is this busy
_AT_EDGES, _AT_RELIT_EDGES, _AT_RESIZED_EDGES = 0.05, 0.1, 0.45
_PLAIN = 30  # below which a pixel counts for little
_COLOUR = 0.03  # JPEG keeps it far less well than brightness

_MOST_LOSS = 3  # of one pixel
_PLAIN_SHARE = 0.25  # of a picture, that makes it one on a plain background
_WORST_PART = 1 / 8
_INK, _INK_PIXELS = 24, 16  # grey levels that a scaled-down JPEG is never off by, and how often


class Grid(NamedTuple):
    """What two pictures are compared on."""

    rows: int
    columns: int
    resized: bool
    noise: float  # the share that is left of what there is at half a picture's size

    @classmethod
    def of(cls, ours: tuple[int, int], theirs: tuple[int, int], longest: int) -> Grid:
        """Given their heights and widths. It is coarser than either, to average out the noise."""
        resized = ours != theirs
        fewest = _FEWEST_PIXELS if resized else 2 * _FEWEST_PIXELS
        rows, columns = (
            max(1, min(longest, side // 2, max(side // 4, fewest)))
            for side in map(min, ours, theirs)
        )
        return cls(rows, columns, resized, max(0.25, 2 * rows / min(ours[0], theirs[0])) ** 2)


def ink_has_moved(ours: Pixels, theirs: Pixels) -> bool:
    """Whether two large pictures of one size have other marks on the same background.

    No edit darkens some parts and lightens others while it leaves most as they were. This takes a
    hundredth of the time of a score, which counts where every page is of one form.
    """
    difference = ours[len(ours) // 2].astype(np.int16) - theirs[len(theirs) // 2]
    lighter, darker = (np.count_nonzero(own > _INK) for own in (difference, -difference))
    is_mostly_same = 2 * np.count_nonzero(np.abs(difference) > 1) < difference.size
    return bool(min(lighter, darker) >= _INK_PIXELS and is_mostly_same)


def similarities(ours: Pixels, theirs: Pixels, grid: Grid) -> Floats:
    """Of pictures that pair one for one. Grey ones have a single channel."""
    shape = min(ours.shape[2], theirs.shape[2]), min(ours.shape[3], theirs.shape[3])
    a, b = (_scaled(side.astype(float), *shape, sharp=True) for side in (ours, theirs))
    if a.shape == b.shape:
        return _explained(a, b, grid)
    scores = (_explained(_luma(a, way)[:, None], _luma(b, way)[:, None], grid) for way in _GREYS)
    return np.maximum(*scores)


def _explained(a: Floats, b: Floats, grid: Grid) -> Floats:
    is_lighter = (_luma(a).sum((1, 2)) > _luma(b).sum((1, 2)))[:, None, None, None]
    dark, light = np.where(is_lighter, b, a), np.where(is_lighter, a, b)
    sides = dark, _toned(dark, light, grid), light
    before, a, b = (_scaled(side, grid.rows, grid.columns) for side in sides)
    fits = (_luma(a - b) ** 2).sum((1, 2)) < (_luma(before - b) ** 2).sum((1, 2))
    a = np.where(fits[:, None, None, None], a, before)
    relit = np.sqrt((_luma(a - before) ** 2).mean((1, 2), keepdims=True))

    difference = _luma(a - b)
    error = difference**2 + _COLOUR * ((a - b - difference[:, None]) ** 2).mean(1)
    variance = (_variance(_luma(a)) + _variance(_luma(b))) / 2
    around = _mean_around(_mean_around(variance))
    on_plain = np.minimum((variance < 1).mean((1, 2), keepdims=True) / _PLAIN_SHARE, 1)

    # Any two patches of sky fit, given a new brightness. So one that needs it must fit better.
    allowed = _NOISE * max(0.5, grid.noise) / (1 + relit / _NEW_TONE)
    allowed = allowed + _RINGING * grid.noise * around / (around + _BUSY)
    # Scaling a large picture down has mixed what turned white with what did not.
    edges = _AT_EDGES + _AT_RELIT_EDGES * (grid.noise < 1) * relit / (relit + 3)
    edges += _AT_RESIZED_EDGES * grid.resized * (1 - 0.75 * on_plain)
    loss = error / (allowed + edges * variance + error / _MOST_LOSS)

    weight = (variance + error + 1e-3) / (variance + error + _PLAIN)
    overall = (weight * loss).sum((1, 2)) / weight.sum((1, 2))
    # On a plain background one small part may be all that tells two apart, as a name on a form.
    worst = (_mean_around(_mean_around(loss)) * on_plain).max((1, 2)) * _WORST_PART
    return np.asarray(np.maximum(1 - np.maximum(overall, worst), 0).round(4))


def _toned(dark: Floats, light: Floats, grid: Grid) -> Floats:
    """With the gain and offset that fit best, by least squares over what is not white."""
    free = light < _WHITE
    x, one, y = (
        _scaled(_luma(side), grid.rows, grid.columns).reshape(len(dark), -1)
        for side in (dark * free, free.astype(float), light * free)
    )
    terms = np.stack([x, one], 1)
    # The ridge leaves a picture as it is where nothing says otherwise.
    normal = terms @ terms.mT + np.diag([100, 0.01])
    gain = 1 + np.linalg.solve(normal, terms @ (y - x)[..., None])[:, 0]
    gain = gain.clip(1 / _MOST_GAIN, _MOST_GAIN)
    offset = ((y - gain * x) * one).sum(1) / ((one**2).sum(1) + 0.01)
    offset = offset.clip(-_MOST_OFFSET, _MOST_OFFSET)
    return np.asarray((dark * gain[..., None, None] + offset[:, None, None, None]).clip(0, 255))


def _luma(pixels: Floats, weights: Floats = _GREYS[0]) -> Floats:
    return pixels[:, 0] if pixels.shape[1] == 1 else np.einsum("nchw,c->nhw", pixels, weights)


def _scaled(pixels: Floats, rows: int, columns: int, *, sharp: bool = False) -> Floats:
    if pixels.shape[-2] != rows:
        pixels = _resampling(pixels.shape[-2], rows, sharp) @ pixels
    if pixels.shape[-1] != columns:
        pixels = pixels @ _resampling(pixels.shape[-1], columns, sharp).T
    return pixels


@lru_cache(256)
def _resampling(before: int, after: int, sharp: bool) -> Floats:
    """Pillow's filter as a matrix, which scales a whole batch at once."""
    from PIL import Image

    how = Image.Resampling.BICUBIC if sharp else Image.Resampling.BILINEAR
    unit = Image.fromarray(np.eye(before, dtype=np.float32))
    return np.asarray(unit.resize((before, after), how), float)


def _mean_around(values: Floats) -> Floats:
    """Of each three by three pixels."""
    wide = np.pad(values, ((0, 0), (1, 1), (1, 1)), "edge")
    rows = wide[:, :-2] + wide[:, 1:-1] + wide[:, 2:]
    return (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) / 9


def _variance(luma: Floats) -> Floats:
    return np.maximum(_mean_around(luma**2) - _mean_around(luma) ** 2, 0)
