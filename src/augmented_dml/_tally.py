"""Counts pieces of work for whoever is watching."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

watcher: ContextVar[Callable[[Sequence[Any]], Iterator[Any]]] = ContextVar("watcher", default=iter)


def track(items: Sequence[Any]) -> Iterator[Any]:
    """Yield the items, through the current watcher."""
    return watcher.get()(items)
