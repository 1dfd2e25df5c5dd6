"""Sums of users' floats on a device, with the bits that NumPy gives them on the host."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.cuda.records import WARP
from jtree_kernels.cuda.runtime.gpu import find_gpu
from jtree_kernels.cuda.runtime.memory import Memory
from jtree_kernels.cuda.runtime.shapes import Shape, thread_each, threads_for
from jtree_kernels.cuda.storage.arrays import buffer_of

# NumPy's runs have up to 128 terms, and its uneven halving adds fewer than 16 to any.
_MOST_PER_RUN = 112
_LISTED_PER_THREAD = 8


def pairwise_sum(terms: Array) -> float:
    """`terms.sum()`, for one column of float64."""
    if isinstance(terms, np.ndarray):
        return float(terms.sum())
    memory = Memory(find_gpu(terms.device.id))
    n_threads = max(1 << (terms.size // _MOST_PER_RUN).bit_length(), WARP)
    with memory.gpu.current():
        by_warp = memory.empty(n_threads // WARP, np.float64)
        memory.gpu.launch(
            "add_in_pairs",
            thread_each(n_threads),
            terms=buffer_of(memory, terms),
            n_terms=terms.size,
            n_halvings=n_threads.bit_length() - 1,
            sums=by_warp,
        )
        (sums,) = memory.download(by_warp)
    with np.errstate(over="ignore"):  # for the caller to find
        while len(sums) > 1:
            sums = sums[::2] + sums[1::2]
    return float(sums[0])


def sums_by_class(labels: Array, weights: Array, n_classes: int) -> Array:
    """`np.bincount`, on the host, for int32 labels."""
    memory, block = Memory(find_gpu(labels.device.id)), threads_for(len(labels), per_thread=8)
    with memory.gpu.current():
        sums = memory.empty(n_classes, np.float64)
        memory.gpu.launch(
            "add_by_class",
            Shape(n_classes, block, block * _LISTED_PER_THREAD),
            labels=buffer_of(memory, labels),
            weights=buffer_of(memory, weights),
            n_rows=len(labels),
            per_thread=_LISTED_PER_THREAD,
            sums=sums,
        )
        return memory.download(sums)[0]
