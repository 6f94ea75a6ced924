"""Simple features of images and clips, so that any scikit-learn candidate can be fitted on them.

They are worked out from the summary that was kept when each file was decoded.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from splitgate.engine.frame import Column, Frame
from splitgate.inputs.derived import SUMMARY, decoded_name
from splitgate.inputs.input import Input
from splitgate.inputs.media import CLIP_BANDS, CLIP_PARTS, PICTURE_SIDE, with_decoded
from splitgate.inputs.names import Medium

_DIRECTIONS = 8


def with_media_features(cells: Frame, features: Frame, media: Mapping[str, Medium]) -> Frame:
    """`features`, with columns such as `image_0` in the place of each column of files."""
    columns: dict[str, Column] = {}
    for name, column in features.columns.items():
        if medium := media.get(name):
            summaries = cells.select([decoded_name(SUMMARY[medium], name)])
            columns |= summaries.map(partial(_features, name, medium)).columns
        else:
            columns[name] = column
    return Frame(columns)


def decode_media(rows: pd.DataFrame, media: Mapping[str, Medium]) -> pd.DataFrame:
    """The first step of a saved model: the rows with the features of their files."""
    for name, medium in media.items():
        files = Frame.of(pa.table({name: pa.array(rows[name].tolist())}))
        found = with_decoded(Input("rows", "rows", files), [decoded_name(SUMMARY[medium], name)])
        made = with_media_features(found.table, files, {name: medium}).load().to_pandas()
        rows = pd.concat([rows, made.set_axis(rows.index)], axis=1)
    return rows


def _features(name: str, medium: Medium, summaries: pa.Table) -> pa.Table:
    cells = summaries.column(0)
    data = b"".join(cells.drop_null().to_pylist())
    if medium == "image":
        own = _of_pictures(np.frombuffer(data, np.uint8).reshape(-1, PICTURE_SIDE, PICTURE_SIDE, 3))
    else:
        own = np.frombuffer(data, "<f4").reshape(-1, CLIP_PARTS * CLIP_BANDS)
    values = np.zeros((own.shape[1], len(cells)), np.float32)  # which a missing file keeps
    values[:, np.asarray(cells.is_valid())] = own.T
    return pa.table({f"{name}_{number}": column for number, column in enumerate(values)})


def _of_pictures(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Brightness on a grid of 8 by 8; and on one of 4 by 4, colour and the edges' directions."""
    red, green, blue = np.moveaxis(pixels, -1, 0).astype(np.float32) / 255
    grey = (red + green + blue) / 3
    down, across = np.gradient(grey, axis=(1, 2))
    direction = np.rint(np.arctan2(down, across) * _DIRECTIONS / (2 * np.pi)) % _DIRECTIONS
    strength = np.hypot(down, across)
    edges = (np.sqrt(_means(strength * (direction == n), 4)) for n in range(_DIRECTIONS))
    return np.hstack([_means(grey, 8), _means(red - green, 4), _means(blue - green, 4), *edges])


def _means(planes: NDArray[Any], cells: int) -> NDArray[Any]:
    step = PICTURE_SIDE // cells
    means = planes.reshape(len(planes), cells, step, cells, step).mean(axis=(2, 4))
    return np.asarray(means).reshape(len(planes), cells**2)
