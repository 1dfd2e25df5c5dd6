"""A forked child has only the thread that forked, so a lock that another held stays held."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

__all__ = ["Lock", "at_fork", "cached_property", "hold_across_forks"]


def at_fork(**handlers: Callable[[], object]) -> None:
    """`os.register_at_fork`, which Windows lacks."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**handlers)


def hold_across_forks(lock: Any) -> None:
    """Make a fork wait for a lock that guards something which is unsound when half done."""
    at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


class Lock:
    """A lock that is free in a forked child. What it guards must be sound when half done."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.Lock] = {}  # by process

    def __enter__(self) -> None:
        self._locks.setdefault(os.getpid(), threading.Lock()).acquire()

    def __exit__(self, *exception: object) -> None:
        self._locks[os.getpid()].release()


if TYPE_CHECKING:
    from functools import cached_property
else:

    class cached_property:
        """Before Python 3.12, the standard one holds a lock that all instances have in common.

        Here threads that come at once each compute the value, and all get the first one's.
        """

        def __init__(self, compute: Callable[[Any], Any]) -> None:
            self._compute, self.__doc__ = compute, compute.__doc__

        def __set_name__(self, owner: type, name: str) -> None:
            self._name = name

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self._name, self._compute(instance))
