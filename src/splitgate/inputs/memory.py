"""Tables in memory: read any library's as Arrow, and give rows back in the kind that came in.

Polars and `datasets` are never imported. Whoever holds one of their tables has done that.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np
import pyarrow as pa

from splitgate.engine.arrays import Mask
from splitgate.errors import InputError
from splitgate.inputs.split_names import split_named

if TYPE_CHECKING:
    import pandas as pd


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Source: TypeAlias = (
    "str | os.PathLike[str] | pd.DataFrame | ArrowStream | Sequence[Any] | Mapping[str, Any]"
)

_UNNAMED = "text"  # the column of a list, or of a Series with no name
_TABLE_FILE = re.compile(r"(?i)\S*\.(csv|tsv|jsonl?|parquet|arrow|xlsx)(\.(gz|zst|bz2|xz|zip))?")


def is_location(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _is_a(source: object, library: str, *kinds: str) -> bool:
    module = sys.modules.get(library)
    return any(isinstance(source, getattr(module, kind, ())) for kind in kinds)


def held(name: str, source: Any) -> Any:
    """The source in a form that can be read twice, and that later edits do not reach."""
    if is_location(source) or isinstance(source, pa.Table | pa.RecordBatch):
        return source
    if isinstance(source, pa.Array | pa.ChunkedArray) or _is_a(source, "datasets", "Dataset"):
        return source
    if _is_a(source, "pandas", "DataFrame", "Series"):
        return source.copy(deep=False)
    if _is_a(source, "polars", "DataFrame", "Series"):
        return source.clone()
    if _is_a(source, "polars", "LazyFrame"):
        return source.collect()
    if isinstance(source, Mapping):
        return held(name, _only_split(name, source))
    if isinstance(source, np.ndarray) and source.ndim == 1:
        return source.copy()
    if isinstance(source, Sequence) and not isinstance(source, bytes | bytearray):
        return list(source)
    if hasattr(source, "__arrow_c_stream__"):
        try:
            return pa.table(source)
        except pa.ArrowException as error:
            raise InputError(
                f"{name}: Arrow cannot read this {type(source).__name__} as a table"
            ) from error
    raise _wrong_type(name, source)


def _wrong_type(name: str, source: object) -> InputError:
    return InputError(
        f"{name}: expected a path, a table (pandas, Polars, Arrow or datasets), a Series or a "
        f"list of texts, not {type(source).__name__}"
    )


def _only_split(name: str, splits: Mapping[Any, Any]) -> Any:
    if not splits or not all(_is_a(table, "datasets", "Dataset") for table in splits.values()):
        raise _wrong_type(name, splits)
    if len(splits) > 1:
        raise InputError(
            f"{name}: has the splits {', '.join(map(str, splits))}; give one of them, or join "
            "them with concatenate_datasets"
        )
    return next(iter(splits.values()))


def splits_in(name: str, tables: Mapping[Any, Any]) -> dict[str, Any]:
    """A DatasetDict's tables as train, holdout and test. With no test, the holdout is the test."""
    fix = "give train, test and holdout one by one"
    titles: dict[str, Any] = {}
    for title in tables:
        if not (split := split_named(str(title))):
            raise InputError(f"{name}: '{title}' names no split, and would go unchecked; {fix}")
        if titles.setdefault(split, title) != title:
            raise InputError(f"{name}: both '{titles[split]}' and '{title}' are {split}; {fix}")
    if "holdout" in titles and "test" not in titles:
        titles["test"] = titles.pop("holdout")
    return {s: tables[titles[s]] for s in ("train", "holdout", "test") if s in titles}


def from_memory(name: str, source: Any) -> pa.Table:
    source = held(name, source)
    if isinstance(source, pa.Table):
        return source
    if _is_a(source, "datasets", "Dataset"):
        # Its `data` would ignore a shuffle, a filter or a selection.
        table = source.with_format("arrow")[:]
        return table.replace_schema_metadata(source.features.arrow_schema.metadata)
    if _is_a(source, "pandas", "DataFrame"):
        return _from_pandas(name, source)
    if _is_a(source, "pandas", "Series"):
        title = _UNNAMED if source.name is None else source.name
        return _from_pandas(name, source.reset_index(drop=True).to_frame(title))
    if _is_a(source, "polars", "Series"):
        return pa.table({source.name or _UNNAMED: pa.chunked_array(source)})
    if isinstance(source, list | np.ndarray):
        source = _from_list(name, source)
    if not isinstance(source, pa.Array | pa.ChunkedArray):
        return pa.table(source)
    if pa.types.is_struct(source.type):
        return pa.Table.from_struct_array(source)
    return pa.table({_UNNAMED: source})


def with_index(source: Any) -> Any:
    """For answers and predictions, whose ids a Series has in its index."""
    return source.to_frame() if _is_a(source, "pandas", "Series") else source


def _from_list(name: str, cells: Any) -> pa.Array:
    # Two lists of files share no name, so as texts they would pass for clean.
    if len(cells) and all(map(_names_a_file, cells)):
        raise InputError(
            f"{name}: a list is read as texts, and this one names files; give their folder or a "
            "pattern, or a table with a column of the paths"
        )
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError, UnicodeError, TypeError):
        raise InputError(
            f"{name}: its items have no single type that Arrow can hold; give texts, or a table"
        ) from None


def _names_a_file(cell: object) -> bool:
    if not isinstance(cell, str):
        return isinstance(cell, os.PathLike)
    # Path.exists raises on a text that is too long for a name.
    return bool(_TABLE_FILE.fullmatch(cell)) or os.path.exists(cell)  # noqa: PTH110


def _from_pandas(name: str, frame: Any) -> pa.Table:
    import pandas as pd

    if levels := [n for n in frame.index.names if n is not None and n not in frame.columns]:
        frame = frame.reset_index(levels)
    columns = []
    for title, cells in frame.items():
        try:
            if isinstance(getattr(cells.dtype, "categories", None), pd.IntervalIndex):
                cells = cells.cat.rename_categories(str)  # Parquet cannot store pd.cut's bins
            columns.append(pa.array(cells, from_pandas=True))
        except (pa.ArrowException, OverflowError, UnicodeError):
            raise InputError(
                f"{name}: column '{title}' has no single type that Arrow can hold; "
                "convert it, for instance with astype('string')"
            ) from None
    return pa.table(columns, names=[str(title) for title in frame.columns])


def rows_where(source: Any, keep: Mask) -> Any:
    """Those rows of a `held` table, as its own kind of table."""
    if _is_a(source, "pandas", "DataFrame", "Series"):
        return source.iloc[keep]
    if _is_a(source, "datasets", "Dataset"):
        return source.select(np.flatnonzero(keep), keep_in_memory=True)
    if isinstance(source, list):
        return [source[row] for row in np.flatnonzero(keep)]
    return source[keep] if isinstance(source, np.ndarray) else source.filter(keep)


def table_like(source: Any, table: pa.Table) -> Any:
    """A new table in the library of `source`. That of a list is pandas, and of a file, Arrow."""
    if _is_a(source, "polars", "DataFrame", "Series"):
        return sys.modules["polars"].from_arrow(table)
    if _is_a(source, "datasets", "Dataset"):
        return sys.modules["datasets"].Dataset(table)
    if _is_a(source, "pandas", "DataFrame", "Series") or isinstance(source, list | np.ndarray):
        return table.to_pandas()
    return table


def splits_like(source: Any, tables: dict[str, Any]) -> dict[str, Any]:
    is_dataset = _is_a(source, "datasets", "Dataset")
    return sys.modules["datasets"].DatasetDict(tables) if is_dataset else tables
