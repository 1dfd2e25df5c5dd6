"""What `numba_internals` does, through Numba's documented interface, for a Numba that is newer.

Kernels take longer to compile and to load.
"""

from __future__ import annotations

import pickle
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.extending import overload

from jtree_kernels.runtime.forks import hold_across_forks


class _CompilerLock(event.Listener):
    """A lock of our own that is held whenever Numba's is."""

    lock = threading.RLock()

    def on_start(self, _: Any) -> None:
        self.lock.acquire()

    def on_end(self, _: Any) -> None:
        with suppress(RuntimeError):  # that compilation began before this module was imported
            self.lock.release()


event.register("numba:compiler_lock", _CompilerLock())
hold_across_forks(_CompilerLock.lock)


def define_fragment(
    name: Callable[..., Any],
    choose_body: Callable[[Any], Callable[..., Any]],
    options: dict[str, Any],
    stays_apart: bool = False,  # Numba has no word for it
) -> None:
    overload(name, jit_options=options, strict=False)(lambda *arguments: choose_body(arguments))


@cache
def _is_usable(folder: Path) -> bool:
    """Numba fails on a damaged file. Denied its folder, it takes one that keeps stale code."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        for file in folder.glob("*/*.nb[ic]"):
            with suppress(FileNotFoundError):  # another process has just done the same
                if not file.read_bytes().endswith(pickle.STOP):
                    file.unlink()
    except OSError:
        return False
    return True


def define_kernel(
    function: Callable[..., Any], options: dict[str, Any], folder: Path | None
) -> Callable[..., Any]:
    usual_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        return numba.njit(cache=folder is not None and _is_usable(folder), **options)(function)
    finally:
        numba.config.CACHE_DIR = usual_folder
