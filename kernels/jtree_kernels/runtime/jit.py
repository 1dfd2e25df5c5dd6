"""How every CPU kernel is compiled.

Kernels allocate nothing and count no references: Python hands them their scratch space.
"""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import event

from jtree_kernels.runtime.numba_internals import (
    COUNTS_REFERENCES,
    define_fragment,
    enable_caching,
)

Function = TypeVar("Function", bound=Callable[..., Any])


def _cache_folder() -> Path:
    """Numba's cache misses edits to callees in other files, so key it by all the sources."""
    digest = hashlib.sha256(str(numba.config.BOUNDSCHECK).encode())
    package = Path(__file__).parents[1]
    for source in sorted(package.rglob("*.py")):
        if not source.is_relative_to(package / "cuda"):
            digest.update(source.read_bytes())
    root = numba.config.CACHE_DIR or platformdirs.user_cache_dir("jtree")
    return Path(root, digest.hexdigest()[:16])


_CACHE_FOLDER = _cache_folder()


def kernel(function: Function) -> Function:
    """An entry point: called from Python, runs without the GIL, cached on disk."""
    compiled = numba.njit(
        nogil=True, error_model="numpy", _nrt=COUNTS_REFERENCES, no_cfunc_wrapper=True
    )(function)
    enable_caching(compiled, _CACHE_FOLDER)
    return cast(Function, compiled)


def subroutine(function: Function) -> Function:
    """A function that kernels call."""
    define_fragment(function, lambda arguments: function, inline=False)
    return function


def inline(function: Function) -> Function:
    """A function that kernels call from their inner loops."""
    define_fragment(function, lambda arguments: function, inline=True)
    return function


_VARIANTS: dict[Callable[..., Any], dict[type | None, Callable[..., Any]]] = {}


def by_type(default: Function) -> Function:
    """Like `functools.singledispatch` on a named tuple, but only the chosen variant is compiled."""
    variants = _VARIANTS[default] = {}

    def choose(arguments: Any) -> Callable[..., Any]:
        return variants.get(getattr(arguments[0], "instance_class", None), default)

    define_fragment(default, choose, inline=True)
    return default


def variant(default: Callable[..., Any], *classes: type) -> Callable[[Function], Function]:
    """Take the place of a `by_type` function when its first argument is one of `classes`."""

    def register(function: Function) -> Function:
        _VARIANTS[default].update(dict.fromkeys(classes, function))
        return function

    return register


class _CompileNotice(event.Listener):
    """Tells a user at a terminal, once, why the first call is slow."""

    shown = False

    def on_start(self, compilation: Any) -> None:
        module = compilation.data["dispatcher"].py_func.__module__ or ""
        if not self.shown and module.startswith("jtree_kernels"):
            self.shown = True
            if sys.stderr is not None and sys.stderr.isatty():
                print("jtree: compiling kernels; later runs reuse them", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


_NOTICE = _CompileNotice()
event.register("numba:compile", _NOTICE)
