"""Decode a clip to its samples. This defines when two clips are equal.

Releases remember a clip's digest, so it must never change.
"""

from __future__ import annotations

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import soundfile
import xxhash
from numpy.typing import NDArray

from splitgate.errors import UndecodableError
from splitgate.inputs.derived import DECODED, SUMMARY
from splitgate.inputs.media import CLIP_BANDS, CLIP_PARTS

MOST_SAMPLES = 500_000_000  # in all the channels of one file
_BLOCK_SAMPLES = 2**20  # a summary is of the first block
_WINDOW_SECONDS = 0.025
_BAND_EDGES = 700 * np.expm1(np.linspace(0.1, np.log1p(4000 / 700), CLIP_BANDS + 1))  # mels, in Hz


def decode(data: bytes, forms: Sequence[str]) -> dict[str, bytes]:
    """These forms of one file, or none if it has no samples.

    Raises UndecodableError, and does so before decoding if there are too many.
    """
    try:
        with soundfile.SoundFile(io.BytesIO(data)) as clip:
            if clip.frames * clip.channels > MOST_SAMPLES:
                raise UndecodableError(
                    f"is over the limit of {MOST_SAMPLES:,} samples, or does not state its length; "
                    "cut it into clips, or save it again"
                )
            return _decoded(clip, forms)
    except soundfile.SoundFileError:
        raise UndecodableError(
            "does not decode as sound; it is cut short, damaged or in another format, so save it "
            "again as WAV or FLAC, or remove it"
        ) from None


def _decoded(clip: Any, forms: Sequence[str]) -> dict[str, bytes]:
    channels, made = [xxhash.xxh3_128() for _ in range(clip.channels)], dict[str, bytes]()
    # These floats hold samples of up to 24 bits exactly.
    while len(block := clip.read(_BLOCK_SAMPLES // clip.channels, "float32", always_2d=True)):
        for digest, samples in zip(channels, block.T, strict=True):
            digest.update((samples + 0.0).astype("<f4").data)  # -0.0 becomes 0.0
        if SUMMARY["audio"] in forms and not made:
            made[SUMMARY["audio"]] = _summary(block.mean(axis=1), clip.samplerate)
    if clip.tell():  # a channel that repeats another adds nothing
        distinct = sorted({digest.digest() for digest in channels})
        made[DECODED["audio"]] = xxhash.xxh3_128_digest(b"".join(distinct))
    return made


def _summary(samples: NDArray[np.float32], rate: int) -> bytes:
    """The loudness of each band in each part of the clip, without the silence around it."""
    width = min(max(int(rate * _WINDOW_SECONDS), 16), 2**13)
    finite = np.nan_to_num(samples, posinf=0, neginf=0).astype(np.float64)
    padded = np.pad(finite, (0, max(0, width * CLIP_PARTS - len(samples))))
    windows = np.lib.stride_tricks.sliding_window_view(padded, width)[:: width // 2]
    power = np.abs(np.fft.rfft(windows * np.hanning(width))) ** 2
    band = np.digitize(np.fft.rfftfreq(width, 1 / rate), _BAND_EDGES) - 1
    bands = power @ (band[:, None] == np.arange(CLIP_BANDS))
    loud = np.flatnonzero(bands.sum(axis=1) >= bands.sum(axis=1).max() / 300)
    if loud[-1] - loud[0] >= CLIP_PARTS:
        bands = bands[loud[0] : loud[-1] + 1]
    levels = np.log(bands + bands.max() / 1e6 + 1e-30)
    parts = np.array([part.mean(axis=0) for part in np.array_split(levels, CLIP_PARTS)])
    # Less each band's mean, which is mostly the microphone's and the voice's.
    return bytes((parts - parts.mean(axis=0)).astype("<f4").tobytes())
