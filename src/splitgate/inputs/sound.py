"""Decode a clip to its samples. This defines when two clips are equal.

Releases remember what `digest_samples` gives, so it must never change.
"""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import soundfile
import xxhash
from numpy.typing import NDArray

from splitgate.errors import UndecodableError

MOST_SAMPLES = 500_000_000  # in all the channels of one file
_BLOCK_SAMPLES = 2**20


@contextmanager
def open_clip(data: bytes) -> Iterator[Any]:
    """Raises UndecodableError, and does so before decoding if there are too many samples."""
    try:
        with soundfile.SoundFile(io.BytesIO(data)) as clip:
            if clip.frames * clip.channels > MOST_SAMPLES:
                raise UndecodableError(
                    f"is over the limit of {MOST_SAMPLES:,} samples, or does not state its length; "
                    "cut it into clips, or save it again"
                )
            yield clip
    except soundfile.SoundFileError:
        raise UndecodableError(
            "does not decode as sound; it is cut short, damaged or in another format, so save it "
            "again as WAV or FLAC, or remove it"
        ) from None


def blocks_of(clip: Any, frames: int) -> Iterator[NDArray[np.float32]]:
    """A row for each frame. These floats hold samples of up to 24 bits exactly."""
    while len(block := clip.read(frames, "float32", always_2d=True)):
        yield block


def digest_samples(data: bytes) -> bytes | None:
    """None if there are none. A channel that repeats another adds nothing."""
    with open_clip(data) as clip:
        channels = [xxhash.xxh3_128() for _ in range(clip.channels)]
        for block in blocks_of(clip, _BLOCK_SAMPLES // clip.channels):
            for digest, samples in zip(channels, block.T, strict=True):
                digest.update((samples + 0.0).astype("<f4").data)  # -0.0 becomes 0.0
        if not clip.tell():
            return None
    return xxhash.xxh3_128_digest(b"".join(sorted({digest.digest() for digest in channels})))
