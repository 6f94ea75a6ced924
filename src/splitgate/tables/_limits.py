"""The most that a file may hold. Each is far above real use, and stops a hostile file early."""

from __future__ import annotations

from splitgate._errors import InputError

MOST_CHARACTERS = 32_000_000  # in a line or a cell
MOST_COLUMNS = 100_000
MOST_LEVELS = 32  # of lists and records inside each other
_FREE_BYTES, _MOST_EXPANSION = 64 * 10**6, 250


def too_long(shown: str, line: int) -> InputError:
    return InputError(
        f"{shown}: the row at line {line} is over the limit of {MOST_CHARACTERS:,} characters; "
        "look for a quote that is never closed, or save the file as Parquet"
    )


def too_deep(shown: str) -> InputError:
    return InputError(
        f"{shown}: its values are nested too deeply, over {MOST_LEVELS} levels; flatten them"
    )


def require_few_columns(count: int, shown: str) -> None:
    if count > MOST_COLUMNS:
        raise InputError(
            f"{shown}: is over the limit of {MOST_COLUMNS:,} columns; keep a vector in one column"
        )


def require_modest_expansion(expanded: int, packed: int, shown: str, fix: str) -> None:
    if expanded > _FREE_BYTES + _MOST_EXPANSION * packed:
        raise InputError(
            f"{shown}: expands to over {_MOST_EXPANSION} times its size, which is the limit; "
            f"if you trust it, {fix}"
        )
