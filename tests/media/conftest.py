import io
import os

import numpy as np
import pytest
import soundfile
from PIL import Image


def pixels(seed, side=12):
    return np.random.default_rng(seed).integers(0, 256, (side, side + 4, 3), np.uint8)


def encoded(image, kind="PNG", **options):
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def samples(seed, count=800):
    return np.random.default_rng(seed).integers(-9000, 9000, count, np.int16)


def recorded(values, kind="WAV", subtype="PCM_16", rate=8000):
    soundfile.write(file := io.BytesIO(), values, rate, subtype, format=kind)
    return file.getvalue()


@pytest.fixture
def files(write):
    """Write an image or a clip under each name, in the format of its suffix, from its seed."""

    def files(seeds):
        for name, seed in seeds.items():
            suffix = os.path.splitext(name)[1].lower()  # noqa: PTH122
            if suffix in (".wav", ".flac"):
                write(name, recorded(samples(seed), suffix[1:]))
            else:
                write(name, encoded(pixels(seed), Image.registered_extensions()[suffix]))

    return files
