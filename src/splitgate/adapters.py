"""Pydantic's adapter for each record type, built once: that takes longer than most uses."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from pydantic import TypeAdapter, WrapValidator

T = TypeVar("T")


def _validate_and_keep(value: object, validate: Callable[[object], object]) -> object:
    validate(value)
    return value


# Annotates a TypedDict whose JSON must keep its order, and any keys that the type does not name.
AS_WRITTEN = WrapValidator(_validate_and_keep)

if TYPE_CHECKING:

    def adapter(kind: type[T]) -> TypeAdapter[T]: ...

else:
    adapter = cache(TypeAdapter)
