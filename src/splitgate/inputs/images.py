"""Decode an image to the picture that it shows. This defines when two images are equal.

Releases remember what `Picture.digest` gives, so it must never change.
"""

from __future__ import annotations

import io
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray
from PIL import Image, ImageOps, ImageSequence

from splitgate.errors import UndecodableError
from splitgate.inputs.derived import DECODED, SUMMARY, THUMBNAIL
from splitgate.inputs.media import PICTURE_SIDE, PREVIEW, REDUCED

MOST_PIXELS = 150_000_000  # in all the frames of one file
THUMBNAIL_SIDE, REDUCED_SIDE = 16, 128
_PREVIEW_SIDE = 160
_SIZE = struct.Struct("<II")
# Pillow knows more, but hands some of them to other programs.
_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "JPEG2000", "AVIF")
_TOO_LARGE = f"is over the limit of {MOST_PIXELS:,} pixels; scale it down, or cut it into tiles"
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if np.little_endian else "L"}


@dataclass(frozen=True)
class Picture:
    digest: bytes  # of every pixel of every frame
    visible: Image.Image  # the first frame: upright, opaque, and in mode L or RGB


def decode_picture(data: bytes) -> Picture:
    """Raises UndecodableError, and does so before decoding if there are too many pixels."""
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            return _decoded(image, data)
    except Image.DecompressionBombError:
        raise UndecodableError(_TOO_LARGE) from None
    except (UndecodableError, MemoryError):
        raise
    except Exception:  # of many types, by the format and the damage
        raise UndecodableError(
            "does not decode as an image; it is cut short, damaged or in another format, so save "
            "it again as PNG or JPEG, or remove it"
        ) from None


def thumbnail(picture: Picture) -> bytes:
    """What is kept of each picture to find its edited copies, from the decoding that keys it."""
    image, size = picture.visible, (THUMBNAIL_SIDE, THUMBNAIL_SIDE)
    small = image.resize(size, Image.Resampling.BILINEAR, reducing_gap=4)
    return _SIZE.pack(image.height, image.width) + small.convert("RGB").tobytes()


def unpack_thumbnails(cells: Sequence[bytes]) -> tuple[NDArray[np.uint8], NDArray[Any]]:
    """Their pixels, and the height and width of each one's picture."""
    layout = [("size", "<u4", 2), ("pixels", np.uint8, (THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3))]
    records = np.frombuffer(b"".join(cells), layout)
    return records["pixels"], records["size"]


def _reduced(picture: Picture) -> bytes:
    """The picture at a size that shows its details, and is quick to compare with another."""
    image = picture.visible
    size = min(image.width, REDUCED_SIDE), min(image.height, REDUCED_SIDE)
    values = _simplest(np.asarray(image.resize(size, Image.Resampling.BICUBIC, reducing_gap=4)))
    return (
        _SIZE.pack(image.height, image.width) + np.atleast_3d(values).transpose(2, 0, 1).tobytes()
    )


def unpack_reduced(cell: bytes) -> tuple[NDArray[np.uint8], tuple[int, int]]:
    """Its pixels by channel, row and column, and the height and width of its picture."""
    height, width = _SIZE.unpack_from(cell)
    shape = -1, min(height, REDUCED_SIDE), min(width, REDUCED_SIDE)
    return np.frombuffer(cell, np.uint8, offset=_SIZE.size).reshape(shape), (height, width)


def _preview(picture: Picture) -> bytes:
    """A small JPEG, with none of the file's metadata."""
    image, file = picture.visible, io.BytesIO()
    scale = min(1, _PREVIEW_SIDE / max(image.size))
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    small = Image.fromarray(np.asarray(image.resize(size, reducing_gap=2)))
    small.save(file, "JPEG", quality=80 if scale < 1 else 95)
    return file.getvalue()


def _summary(picture: Picture) -> bytes:
    size = PICTURE_SIDE, PICTURE_SIDE
    return picture.visible.resize(size, Image.Resampling.BOX).convert("RGB").tobytes()


def decode(data: bytes, forms: Sequence[str]) -> dict[str, bytes]:
    """These forms of one file, from one decoding."""
    picture = decode_picture(data)
    makers = {
        THUMBNAIL: thumbnail,
        SUMMARY["image"]: _summary,
        REDUCED: _reduced,
        PREVIEW: _preview,
    }
    made = {form: makers[form](picture) for form in forms if form in makers}
    return made | {DECODED["image"]: picture.digest}


def _decoded(image: Image.Image, data: bytes) -> Picture:
    digest, shown, pixels = xxhash.xxh3_128(), list[Image.Image](), 0
    # The further frames of a camera's JPEG are previews, which a copy loses.
    is_stack = image.format != "MPO" and getattr(image, "is_animated", False)
    for frame in ImageSequence.Iterator(image) if is_stack else [image]:
        pixels += frame.width * frame.height
        if pixels > MOST_PIXELS:
            raise UndecodableError(_TOO_LARGE)
        low = None if is_stack else _low_bytes(frame, data)
        upright = _upright(frame.copy() if is_stack else frame)
        values = np.asarray(upright)
        if low is not None:
            values = values.astype(np.uint16) << 8 | low
        values = _simplest(values)
        digest.update(f"{values.shape} {values.dtype.str}".encode())
        digest.update(np.ascontiguousarray(values).data)
        if not shown:
            is_plain = upright.mode in ("L", "RGB") and low is None
            shown.append(upright if is_plain else _visible(values))
    return Picture(digest.digest(), shown[0])


def _upright(image: Image.Image) -> Image.Image:
    """With its rotation applied, and as grey or RGB values that may have an alpha."""
    image.load()
    if image.format not in ("PNG", "JPEG") or image.info:
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):  # which `convert` would clip to 8 bits
        return image
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _low_bytes(image: Any, data: bytes) -> NDArray[np.uint8] | None:
    """Pillow keeps only the high byte of 16-bit colours. In the other order it gives the low."""
    if image.mode not in ("RGB", "RGBA") or not image.tile or "transparency" in image.info:
        return None
    layout = args if isinstance(args := image.tile[0].args, str) else args and args[0]
    if not isinstance(layout, str) or layout[:-1] not in ("RGB;16", "RGBA;16"):
        return None
    swapped = layout[:-1] + _OTHER_BYTE[layout[-1]]
    args = swapped if isinstance(args, str) else (swapped, *args[1:])
    with Image.open(io.BytesIO(data), formats=_FORMATS) as again:
        again.tile = [tile._replace(args=args) for tile in again.tile]
        return np.asarray(_upright(again))


def _simplest(values: NDArray[Any]) -> NDArray[Any]:
    """One form for each picture: no alpha, colour or depth that it makes no use of."""
    if values.ndim == 3 and values.shape[2] == 4:
        alpha = values[..., 3:]
        is_opaque = alpha.min() == np.iinfo(values.dtype).max
        # Writers keep or drop the colour of a pixel that nobody can see.
        values = values[..., :3] if is_opaque else values * (alpha > 0)
    if values.ndim == 3 and values.shape[2] == 3 and _is_grey(values[::8, ::8]):
        values = values[..., 0] if _is_grey(values) else values
    return values if values.dtype == np.uint8 else _narrowest(values)


def _is_grey(colours: NDArray[Any]) -> bool:
    red = colours[..., 0]
    return bool((red == colours[..., 1]).all() and (red == colours[..., 2]).all())


def _narrowest(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind == "f" and not ((np.abs(values) < 2**31) & (values == values // 1)).all():
        return np.where(np.isnan(values), np.nan, values + 0.0).astype("<f4")
    whole = values.astype("<i4")
    for factor in (1, 257, 256):  # the ways in which programs widen 8 bits to 16
        if whole.min() >= 0 and whole.max() <= 255 * factor and not (whole % factor).any():
            return np.asarray(whole // factor, np.uint8)
    return whole


def _visible(values: NDArray[Any]) -> Image.Image:
    if values.dtype != np.uint8:  # a scan seldom fills its range, so viewers stretch it
        finite = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
        low, high = finite.min(), finite.max()
        values = np.rint((finite - low) * (255 / (high - low or 1))).astype(np.uint8)
    image = Image.fromarray(values)
    if image.mode != "RGBA":
        return image
    # On white, as a page shows it, unless the drawing is itself white.
    is_white = values[..., :3][values[..., 3] > 0].min(initial=255) > 240
    ground = Image.new("RGBA", image.size, "black" if is_white else "white")
    return Image.alpha_composite(ground, image).convert("RGB")
