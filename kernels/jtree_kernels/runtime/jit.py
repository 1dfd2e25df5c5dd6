"""How every CPU kernel is compiled.

Kernels allocate nothing and count no references: Python hands them their scratch space.
"""

from __future__ import annotations

import gc
import hashlib
import sys
from collections.abc import Callable, Iterator
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import event

# Raise this once the tests pass with a newer Numba, to give its users the quicker start.
NEWEST_KNOWN_NUMBA = (0, 68)
if numba.version_info.short <= NEWEST_KNOWN_NUMBA:
    from jtree_kernels.runtime.numba_internals import define_fragment, define_kernel
else:
    from jtree_kernels.runtime.numba_public import define_fragment, define_kernel

Function = TypeVar("Function", bound=Callable[..., Any])

# Under bounds checking pointers are views, which only functions that count references may return.
_OPTIONS = {"error_model": "numpy", "_nrt": bool(numba.config.BOUNDSCHECK)}
_PACKAGE = "jtree_kernels"


def _sources(folder: Traversable) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            yield entry.read_bytes()
        elif entry.name not in ("cuda", "__pycache__") and entry.is_dir():
            yield from _sources(entry)


def _cache_folder() -> Path | None:
    """Numba's cache misses edits to callees in other files, so key it by all the sources."""
    sources = b"".join(_sources(files(_PACKAGE)))
    if not sources:  # a frozen program: nothing would tell its versions apart
        return None
    digest = hashlib.sha256(str(numba.config.BOUNDSCHECK).encode() + sources)
    root = numba.config.CACHE_DIR or platformdirs.user_cache_dir("jtree")
    return Path(root, digest.hexdigest()[:16])


CACHE_FOLDER = _cache_folder()


@cache
def _cuda_folder(parent: Path) -> Path:
    """For the host's kernels under cuda/. No others call them, so an edit there spares those."""
    sources = b"".join(_sources(files(_PACKAGE) / "cuda"))
    return parent / hashlib.sha256(sources).hexdigest()[:16]


def _is_ours(function: Callable[..., Any]) -> bool:
    return (function.__module__ or "").startswith(f"{_PACKAGE}.")


def kernel(function: Function) -> Function:
    """An entry point: called from Python, runs without the GIL, cached on disk."""
    folder = CACHE_FOLDER if _is_ours(function) else None  # its name vouches for no other source
    if folder and function.__module__.startswith(f"{_PACKAGE}.cuda."):
        folder = _cuda_folder(folder)
    return cast(Function, define_kernel(function, _OPTIONS | {"nogil": True}, folder))


def subroutine(function: Function) -> Function:
    """A function that kernels call."""
    define_fragment(function, lambda arguments: function, _OPTIONS)
    return function


def apart(function: Function) -> Function:
    """A subroutine that is never merged into its caller, so that its loops have all registers."""
    define_fragment(function, lambda arguments: function, _OPTIONS, stays_apart=True)
    return function


def inline(function: Function) -> Function:
    """A function that kernels call from their inner loops."""
    define_fragment(function, lambda arguments: function, _OPTIONS | {"forceinline": True})
    return function


_VARIANTS: dict[Callable[..., Any], dict[type | None, Callable[..., Any]]] = {}


def by_type(default: Function) -> Function:
    """Like `functools.singledispatch` on a named tuple, but only the chosen variant is compiled."""
    variants = _VARIANTS[default] = {}

    def choose(arguments: Any) -> Callable[..., Any]:
        return variants.get(getattr(arguments[0], "instance_class", None), default)

    define_fragment(default, choose, _OPTIONS | {"forceinline": True})
    return default


def variant(default: Callable[..., Any], *classes: type) -> Callable[[Function], Function]:
    """Take the place of a `by_type` function when its first argument is one of `classes`."""

    def register(function: Function) -> Function:
        _VARIANTS[default].update(dict.fromkeys(classes, function))
        return function

    return register


class _WhileCompiling(event.Listener):
    """Tells a user at a terminal, once, why the first call is slow, and pauses the collector.

    The compiler makes millions of objects that stay alive, so looking for cycles only slows it.
    """

    has_told = False
    _paused_by: Any = None

    def on_start(self, compilation: Any) -> None:
        if not _is_ours(compilation.data["dispatcher"].py_func):
            return
        if not self.has_told and sys.stderr is not None and sys.stderr.isatty():
            print("jtree: compiling kernels; later runs reuse them", file=sys.stderr)
        self.has_told = True
        if gc.isenabled():
            self._paused_by = compilation.data
            gc.disable()

    def on_end(self, compilation: Any) -> None:
        if compilation.data is self._paused_by:
            self._paused_by = None
            gc.enable()


_WHILE_COMPILING = _WhileCompiling()
event.register("numba:compile", _WHILE_COMPILING)
