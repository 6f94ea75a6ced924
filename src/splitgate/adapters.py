"""Pydantic's adapter for each record type, built once: that takes longer than most uses."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, TypeVar

from pydantic import TypeAdapter

T = TypeVar("T")

if TYPE_CHECKING:

    def adapter(kind: type[T]) -> TypeAdapter[T]: ...

else:
    adapter = cache(TypeAdapter)
