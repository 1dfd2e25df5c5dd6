"""Serial kernels on a standard thread pool, which concurrent callers and forks both survive."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial

import numpy as np

from jtree_kernels.contract import Array
from jtree_kernels.runtime.intrinsics import atomic_read, pause
from jtree_kernels.runtime.jit import inline, kernel

# Estimates of work are in nanoseconds on one core.
_WORK_PER_THREAD = 50_000  # less than this does not repay waking a thread
_UNINTERRUPTED_WORK = 100_000_000  # beyond this the caller only waits, so that it sees Ctrl-C
_CANCELLED = 2**62
_SPINS = 20_000  # about a third of a millisecond

_posted: deque[tuple[Future, Callable[[], object], Array]] = deque()
_n_posted = np.zeros(1, np.int64)
_lingering: list[None] = []  # an element per thread, as appending is atomic


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(1024, "jtree")  # threads start only when none is idle
    _posted.clear()
    _lingering.clear()


_pool: ThreadPoolExecutor
_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)


@inline
def is_cancelled(queue: Array) -> bool:
    return atomic_read(queue, 0) >= _CANCELLED


@kernel
def _spin(counter: Array, seen: int) -> None:
    """Wait a short while for a counter to move on, without the GIL and without sleeping."""
    for _ in range(_SPINS):
        if atomic_read(counter, 0) != seen:
            return
        pause()


def _serve() -> None:
    """Do what is posted, then linger: the next stage comes sooner than a thread wakes."""
    while True:
        seen = _n_posted[0]
        try:
            outcome, call, n_done = _posted.popleft()
        except IndexError:
            _lingering.append(None)
            _spin(_n_posted, seen)
            _lingering.pop()
            if _posted:
                continue
            return
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(call())
            except BaseException as error:
                outcome.set_exception(error)
            n_done += 1
        del outcome, call


def _post(calls: list[Callable[[], object]], n_done: Array) -> list[Future]:
    """Offer calls to other threads. One that is just leaving may miss them."""
    outcomes: list[Future] = [Future() for _ in calls]
    _posted.extend((outcome, call, n_done) for outcome, call in zip(outcomes, calls, strict=True))
    for _ in range(len(calls) - len(_lingering)):
        _pool.submit(_serve)
    _n_posted[0] += 1
    return outcomes


def share(worker: Callable[[int, Array], object], n_threads: int, work: float) -> None:
    """Run `worker(thread, queue)` on up to `n_threads`, each taking `jobs` until none is left."""
    queue = np.zeros(1, np.int64)
    n_threads = max(1, min(n_threads, int(work // _WORK_PER_THREAD)))
    caller_works = work < _UNINTERRUPTED_WORK * n_threads
    if n_threads == 1 and caller_works:
        worker(0, queue)
        return
    helpers: list[Future] = []
    try:
        if caller_works:
            n_done = np.zeros(1, np.int64)
            helpers = _post([partial(worker, t, queue) for t in range(1, n_threads)], n_done)
            worker(0, queue)
            helpers = [helper for helper in helpers if not helper.cancel()]
            if (seen := n_done[0]) < len(helpers):
                _spin(n_done, seen)
        else:
            helpers.extend(_pool.submit(worker, thread, queue) for thread in range(n_threads))
        for helper in helpers:
            helper.result()
    except BaseException:
        queue[0] = _CANCELLED
        # Those that run may still be reading arrays that are about to be freed.
        wait([helper for helper in helpers if not helper.cancel()])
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
