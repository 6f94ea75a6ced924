"""Tell whoever is watching how far long work has come."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
Watcher = Callable[[str, int, int], None]  # a label, the steps done, and the steps in all

_watchers: list[Watcher] = []


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)


def report(label: str, done: int, total: int) -> None:
    for watcher in _watchers:
        watcher(label, done, total)


def tracked(items: Iterable[T], total: int, label: str | None) -> Iterator[T]:
    if not label:
        yield from items
        return
    try:
        report(label, 0, total)
        for done, item in enumerate(items, start=1):
            yield item
            if done < total:
                report(label, done, total)
    finally:
        report(label, total, total)
