"""Memory for launchers that have no workspace at hand."""

from __future__ import annotations

import mmap
from typing import Any

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.runtime.workspace import Workspace

_HUGE_PAGES_FROM = 2**22  # where NumPy starts to ask for them
_WORKSPACE = Workspace()


def recycled(shape: tuple[int, ...], dtype: Any) -> Array:
    array = _WORKSPACE.empty(shape, dtype)
    if array.base is not None:
        _WORKSPACE.release()  # nobody knows when the fit ends
    return array


def reserved(n: int, dtype: Any = np.float64) -> Array:
    """Room for a worst case, of which little is touched: on small pages, so the rest is free."""
    size = n * np.dtype(dtype).itemsize
    if size < _HUGE_PAGES_FROM:
        return np.empty(n, dtype)
    return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), dtype)
