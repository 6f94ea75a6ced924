"""What makes two images, or two clips, equal."""

import struct
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

import splitgate
from splitgate.errors import UndecodableError
from splitgate.inputs import images, sound
from tests.media.conftest import encoded, pixels, recorded, samples

COLOUR = pixels(0)
GREY = COLOUR[..., 0]
RGB, PALETTE = Image.fromarray(COLOUR), Image.fromarray(COLOUR).quantize(16)
DEEP = np.random.default_rng(1).integers(300, 4096, (9, 7), np.uint16)
DEEP_COLOUR = np.random.default_rng(2).integers(0, 4096, (5, 6, 3), np.uint16)
HOLES = np.where(GREY > 128, 255, 0).astype(np.uint8)
TURNS = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}  # what undoes each orientation


def picture(data):
    return images.decode_picture(data).digest


def clip(data):
    return sound.decode(data, [])["decoded_audio"]


def png(width, height, depth, colour_type, rows):
    def chunk(name, data):
        return (
            struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        )

    head = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    body = zlib.compress(b"".join(b"\0" + row for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", head) + chunk(b"IDAT", body) + chunk(b"IEND", b"")


def png48(values):
    return png(values.shape[1], len(values), 16, 2, [row.astype(">u2").tobytes() for row in values])


def with_alpha(colours, alpha):
    return encoded(np.dstack([colours, alpha]))


def stack(*frames, kind="TIFF"):
    first, *others = map(Image.fromarray, frames)
    return encoded(first, kind, save_all=True, append_images=others)


def with_see_through_index(index):
    return encoded(PALETTE, transparency=index)


EQUAL = {
    "formats": [
        encoded(RGB, kind, lossless=True) for kind in ("PNG", "BMP", "TIFF", "WEBP", "PPM")
    ],
    "a JPEG and its pixels": [
        jpeg := encoded(RGB, "JPEG"),
        encoded(RGB, "JPEG", progressive=True, comment="mine", dpi=(300, 300)),
        encoded(images.decode_picture(jpeg).visible),
    ],
    "palette": [encoded(PALETTE), encoded(PALETTE, "GIF"), encoded(PALETTE.convert("RGB"))],
    "CMYK": [encoded(RGB), encoded(RGB.convert("CMYK"), "TIFF")],
    "grey": [encoded(Image.fromarray(GREY).convert(m)) for m in ("L", "RGB", "LA", "RGBA", "P")],
    "one bit": [encoded(HOLES), encoded(HOLES > 0)],
    "widened": [encoded(GREY), *(encoded(GREY.astype(np.uint16) * n) for n in (1, 256, 257))],
    "widened colour": [encoded(RGB), png48(COLOUR.astype(np.uint16) * 257)],
    "deep": [encoded(DEEP), *(encoded(DEEP.astype(t), "TIFF") for t in (">u2", "i4", "f4"))],
    "hidden colours": [
        with_alpha(COLOUR, HOLES),
        with_alpha(COLOUR * (HOLES > 0)[..., None], HOLES),
    ],
    "a clear index": [
        with_see_through_index(3),
        with_alpha(np.asarray(PALETTE.convert("RGB")), (np.asarray(PALETTE) != 3) * np.uint8(255)),
    ],
    "frames": [stack(GREY, HOLES), stack(GREY, HOLES, kind="PNG")],
}
BLACK, WHITE = np.zeros_like(COLOUR), np.full_like(COLOUR, 255)
DIFFERENT = {
    "16 bits, all above 255": (encoded(DEEP), encoded(DEEP + 1)),
    "the low bytes of colours": (png48(DEEP_COLOUR), png48(DEEP_COLOUR ^ 1)),
    "fractions": tuple(encoded((GREY / n).astype("f4"), "TIFF") for n in (1000, 1001)),
    "drawings in the alpha": (with_alpha(BLACK, HOLES), with_alpha(BLACK, ~HOLES)),
    "white drawings": (with_alpha(WHITE, HOLES), with_alpha(WHITE, ~HOLES)),
    "the same indices": (encoded(PALETTE), encoded(np.asarray(PALETTE))),
    "another clear index": (with_see_through_index(3), with_see_through_index(4)),
    "a later frame": (stack(GREY, HOLES), stack(GREY, ~HOLES)),
    "the shape": (encoded(GREY), encoded(GREY.reshape(GREY.shape[::-1]))),
}


@pytest.mark.parametrize("case", EQUAL)
def test_one_picture_has_one_key(case):
    assert len(set(EQUAL[case])) > 1
    assert len(set(map(picture, EQUAL[case]))) == 1


@pytest.mark.parametrize("case", DIFFERENT)
def test_two_pictures_have_two_keys(case):
    assert len(set(map(picture, DIFFERENT[case]))) == 2


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP", "JPEG"])
@pytest.mark.parametrize("orientation", TURNS)
def test_a_picture_is_compared_upright(kind, orientation):
    (exif := Image.Exif())[0x0112] = orientation
    turn = TURNS[orientation]
    stored = RGB.transpose(turn)
    turned = encoded(stored, kind, exif=exif, lossless=True)
    untagged = images.decode_picture(encoded(stored, kind, lossless=True)).visible
    assert picture(turned) == picture(encoded(untagged.transpose({2: 4, 4: 2}.get(turn, turn))))
    assert picture(turned) != picture(encoded(untagged))


@pytest.mark.parametrize(
    "data", [encoded(DEEP), with_alpha(WHITE, HOLES), with_alpha(BLACK, HOLES)]
)
def test_deep_and_transparent_pictures_are_not_seen_as_blank(data):
    low, high = images.decode_picture(data).visible.convert("L").getextrema()
    assert (low, high) == (0, 255)


def test_the_keys_that_releases_remember_never_change():
    ramp = np.arange(48, dtype=np.uint8)
    assert picture(encoded(ramp.reshape(4, 4, 3))).hex() == "4d8dffccce45c75bd004e42d52341320"
    assert clip(recorded(ramp.astype(np.int16))).hex() == "b87101231f4575d6e5ed516f9583a73c"


def test_a_clip_is_its_samples():
    values = samples(0)
    same = [
        recorded(values),
        recorded(values, "FLAC"),
        recorded(values, "AIFF", "PCM_24"),
        recorded(values / 2**15, subtype="FLOAT"),
        recorded(np.stack([values, values], axis=1)),
    ]
    others = [values[1:], values ^ 1, np.stack([values, samples(1)], axis=1)]
    assert len(set(map(clip, same))) == 1
    assert len({clip(same[0]), *(clip(recorded(own)) for own in others)}) == 4


@pytest.mark.parametrize("side", [13_000, 100_000])
def test_too_many_pixels_are_refused_by_the_header(write, files, cli, side):
    files({"train/a.png": 0})
    write("test/huge.png", png(side, side, 8, 0, [b"no pixels follow"]))
    result = cli("audit", "train", "test")
    assert result.code == 2
    assert result.err.startswith("ERROR: test: huge.png: is over the limit of 150,000,000 pixels")


def test_too_many_samples_are_refused_by_the_header():
    data = bytearray(recorded(samples(0), "FLAC"))
    data[22:26] = struct.pack(">I", 2**31)
    with pytest.raises(UndecodableError, match="over the limit of 500,000,000 samples"):
        clip(bytes(data))


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("cut.png", encoded(RGB)[:-200]),
        ("cut.jpg", encoded(pixels(0, 64), "JPEG")[:-500]),
        ("empty.png", b""),
        ("page.jpg", b"<html>404</html>"),
        ("scan.dcm", b"\0" * 128 + b"DICM"),
        ("cut.flac", recorded(samples(0, 20_000), "FLAC")[:-3000]),
        ("cut.wav", recorded(samples(0))[:20]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_does_not_decode_is_named(write, files, cli, name, data):
    suffix = "wav" if name.endswith(("wav", "flac")) else "png"
    files({f"train/a.{suffix}": 0, f"test/x/b.{suffix}": 1})
    write(f"test/x/{name}", data)
    result = cli("audit", "train", "test")
    assert result.code == 2
    assert f"test: x/{name}: does not decode" in result.err


@pytest.mark.parametrize(
    ("library", "module", "suffix", "extra"),
    [("PIL", "images", "png", "images"), ("soundfile", "sound", "wav", "audio")],
)
def test_a_missing_extra_is_named(files, monkeypatch, library, module, suffix, extra):
    files({f"train/a.{suffix}": 0, f"test/a.{suffix}": 1})
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"splitgate.inputs.{module}")
    with pytest.raises(splitgate.InputError, match=rf"pip install 'splitgate\[{extra}\]'"):
        splitgate.audit("train", "test")
