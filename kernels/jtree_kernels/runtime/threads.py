"""A team for one stage, for launchers that call their kernel once on every thread."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.runtime.intrinsics import atomic_read
from jtree_kernels.runtime.jit import inline
from jtree_kernels.runtime.team import Team

# Estimates of work are in nanoseconds on one core.
_WORK_PER_THREAD = 50_000  # less than this does not repay waking a thread
_UNINTERRUPTED_WORK = 100_000_000  # beyond this the caller only waits, so that it sees Ctrl-C
_CANCELLED = 2**62


@inline
def is_cancelled(queue: Array) -> bool:
    return atomic_read(queue, 0) >= _CANCELLED


def _interruptibly(call: Callable[[], object], queue: Array) -> None:
    outcome: Future = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run).start()
    try:
        outcome.result()
    except BaseException:
        queue[0] = _CANCELLED
        outcome.exception()  # it may still be reading arrays that are about to be freed
        raise


def share(worker: Callable[[int, Array], object], n_threads: int, work: float) -> None:
    """Run `worker(thread, queue)` on up to `n_threads`, each taking `jobs` until none is left."""
    queue, ended = np.zeros(1, np.int64), False
    n_wanted = max(1, min(n_threads, int(work // _WORK_PER_THREAD)))
    if n_wanted == 1 and work < _UNINTERRUPTED_WORK:
        worker(0, queue)
        return

    def work_until_none_is_left(job: int, thread: int) -> None:
        nonlocal ended
        try:
            if not ended:
                worker(thread, queue)
                ended = True
        except BaseException:
            queue[0] = _CANCELLED
            raise

    def lead() -> None:
        Team(n_threads).each(n_wanted, work_until_none_is_left)

    if work >= _UNINTERRUPTED_WORK * n_wanted and threading.main_thread().is_alive():
        _interruptibly(lead, queue)
    else:
        lead()


def share_ranges(
    worker: Callable[[int, int], object], n_items: int, n_threads: int, work: float
) -> None:
    """Run a Python `worker(start, end)` over `range(n_items)`, in parts of a few milliseconds."""
    n_parts = max(int(work // 4_000_000), min(2 * n_threads, int(work // _WORK_PER_THREAD)))
    if min(n_parts, n_items) <= 1:
        worker(0, n_items)
    else:
        Team(n_threads).each_range(n_items, -(-n_items // n_parts), worker)
