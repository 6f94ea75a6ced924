"""Folders of pictures that are cut from the photographs in Debian's wallpaper packages.

The check's constants were tuned on other photographs of those packages, and on Fashion-MNIST's
train. None of them is used here.
"""

import io
import random
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from benchmarks.cases.images import wallpapers

_LEAST_CONTRAST = 10  # in grey levels. A tile of clear sky is the same picture as the next.


def _scaled(factor: float, how: Image.Resampling) -> Callable[[Image.Image], Image.Image]:
    return lambda image: image.resize(
        (round(image.width * factor), round(image.height * factor)), how
    )


def _recompressed(image: Image.Image) -> Image.Image:
    image.save(file := io.BytesIO(), "JPEG", quality=60)
    return Image.open(file)


def _brightened(image: Image.Image) -> Image.Image:
    return ImageEnhance.Brightness(image).enhance(1.15)


def _cropped(image: Image.Image) -> Image.Image:
    return ImageOps.crop(image, max(1, min(image.size) // 40))


_SMALLER = _scaled(0.75, Image.Resampling.BILINEAR)
EDITS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "halved": _scaled(0.5, Image.Resampling.BICUBIC),
    "at 75%": _SMALLER,
    "at 150%": _scaled(1.5, Image.Resampling.LANCZOS),
    "JPEG 60": _recompressed,
    "grey": lambda image: image.convert("L"),
    "15% brighter": _brightened,
    "mirrored": ImageOps.mirror,
    "four edits at once": lambda i: _recompressed(_brightened(_SMALLER(ImageOps.mirror(i)))),
    "at 75% by nearest pixel": _scaled(0.75, Image.Resampling.NEAREST),
    "cropped by 5%": _cropped,
}


def _tiles(cut: int, side: int) -> Iterator[Image.Image]:
    """No two share a pixel. With a `cut` of 0, each is a whole photograph."""
    for path in wallpapers():
        whole = Image.open(path).convert("RGB")
        if not cut:
            yield whole
            continue
        for top in range(0, whole.height - cut + 1, cut):
            for left in range(0, whole.width - cut + 1, cut):
                tile = whole.crop((left, top, left + cut, top + cut))
                tile = tile.resize((side, side), Image.Resampling.LANCZOS)
                if np.asarray(tile.convert("L")).std() >= _LEAST_CONTRAST:
                    yield tile


def _save(image: Image.Image, folder: Path, row: int) -> None:
    """Large pictures are JPEG, as they are in real sets."""
    folder.mkdir(exist_ok=True)
    suffix = "png" if max(image.size) < 200 else "jpg"
    image.save(folder / f"{row:06}.{suffix}", quality=92)


def photographs(folder: Path, cut: int, side: int, rows: int, copies: int) -> dict[str, object]:
    """Train, and a test with some copies for each edit and a tenth as many other pictures."""
    tiles = list(_tiles(cut, side))
    random.Random(0).shuffle(tiles)
    rows = min(rows, len(tiles) * 10 // 11)
    train, others = tiles[:rows], tiles[rows : rows + rows // 10]
    for row, tile in enumerate(train):
        _save(tile, folder / "train", row)
    kinds: list[str] = []
    for kind, edit in [*EDITS.items(), ("unrelated", lambda image: image)]:
        for tile in others if kind == "unrelated" else train[:copies]:
            _save(edit(tile), folder / "test", len(kinds))
            kinds.append(kind)
    return {"train": rows, "test": kinds}


def snapshots(folder: Path, rows: int) -> dict[str, object]:
    """JPEG of 500 by 375 pixels, to time. They overlap, and one test row in twenty is a copy."""
    rng, wholes = random.Random(0), [Image.open(path).convert("RGB") for path in wallpapers()]
    for row in range(rows + rows // 10):
        whole, width = rng.choice(wholes), rng.randrange(500, 1200, 4)
        left, top = rng.randrange(whole.width - width), rng.randrange(whole.height - width * 3 // 4)
        tile = whole.resize((500, 375), box=(left, top, left + width, top + width * 3 // 4))
        if row >= rows and not row % 20:
            tile = _SMALLER(Image.open(folder / "train" / f"{row - rows:06}.jpg"))
        _save(tile, folder / ("train" if row < rows else "test"), row)
    return {}
