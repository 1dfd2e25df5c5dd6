"""Serial kernels on a standard thread pool, which concurrent callers and forks both survive."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.cpu.intrinsics import atomic_add
from jtree_kernels.cpu.jit import inline

# Estimates of work are in nanoseconds on one core.
_WORK_PER_THREAD = 60_000  # less than this does not repay waking a thread
_UNINTERRUPTED_WORK = 100_000_000  # beyond this the caller only waits, so that it sees Ctrl-C
_CANCELLED = 2**62


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(1024, "jtree")  # threads start only when none is idle


_pool: ThreadPoolExecutor
_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)


@inline
def is_cancelled(queue: Array) -> bool:
    return atomic_add(queue, 0, 0) >= _CANCELLED


def share(worker: Callable[[int, Array], object], n_threads: int, work: float) -> None:
    """Run `worker(thread, queue)` on up to `n_threads`, each taking `jobs` until none is left."""
    queue = np.zeros(1, np.int64)
    n_threads = max(1, min(n_threads, int(work // _WORK_PER_THREAD)))
    caller_works = work < _UNINTERRUPTED_WORK * n_threads
    if n_threads == 1 and caller_works:
        worker(0, queue)
        return
    helpers = []
    try:
        for thread in range(1 if caller_works else 0, n_threads):
            helpers.append(_pool.submit(worker, thread, queue))
        if caller_works:
            worker(0, queue)
        for helper in helpers:
            if not (caller_works and helper.cancel()):
                helper.result()
    except BaseException:
        queue[0] = _CANCELLED
        wait(helpers)  # they may still be reading arrays that are about to be freed
        raise


def share_ranges(
    worker: Callable[[int, int], object], n_items: int, n_threads: int, work: float
) -> None:
    """Run a Python `worker(start, end)` over `range(n_items)`, in parts of a few milliseconds."""
    n_parts = max(int(work // 4_000_000), min(2 * n_threads, int(work // _WORK_PER_THREAD)))
    if min(n_parts, n_items) <= 1:
        worker(0, n_items)
        return
    starts = iter(range(0, n_items, step := -(-n_items // n_parts)))

    def take_parts(thread: int, queue: Array) -> None:
        for start in starts:
            if queue[0] < _CANCELLED:
                worker(start, min(start + step, n_items))

    share(take_parts, n_threads, work)
