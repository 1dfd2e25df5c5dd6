"""Spreading a forest's trees over workers: threads by default, or joblib's processes, or Dask."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import joblib

from jtree.devices import inherited_allocator
from jtree.resources import count_threads
from jtree_kernels.runtime.team import STOP, Team

Work = Callable[[Any, Any, int], Any]


def uses_threads() -> bool:
    return getattr(joblib.parallel.get_active_backend(prefer="threads")[0], "uses_threads", False)


def spread(
    work: Work,
    shared: Any,
    items: Sequence[Any],
    n_jobs: int | None,
    advance: Callable[[float], None],
) -> list[Any]:
    """`work(shared, item, n_threads)` for each item, in order. Each worker gets `shared` once."""
    if uses_threads() or not items:
        return on_threads(work, shared, items, count_threads(n_jobs), advance)
    results = []
    for result in _on_processes(work, shared, items, n_jobs):
        results.append(result)
        advance(1)
    return results


def _on_processes(
    work: Work, shared: Any, items: Sequence[Any], n_jobs: int | None
) -> Iterator[Any]:
    backend, configured_jobs = joblib.parallel.get_active_backend(prefer="threads")
    n_workers = joblib.effective_n_jobs(n_jobs or configured_jobs or -1)
    batch_size = -(-len(items) // n_workers)
    context: Any = nullcontext()
    if hasattr(backend, "client"):
        # Dask: a copy on every worker, so that none is lost with a worker that stops.
        context = joblib.parallel_config(
            "dask",
            client=backend.client,
            scatter=[shared],
            wait_for_workers_timeout=backend.wait_for_workers_timeout,
            **backend.submit_kwargs,
        )
        n_workers, batch_size = -1, 1
    return_as = "generator" if backend.supports_return_generator else "list"
    with context:
        parallel = joblib.Parallel(n_workers, batch_size=batch_size, return_as=return_as)
        yield from parallel(joblib.delayed(work)(shared, item, 1) for item in items)


class _Cancellation(threading.Event):
    """Passes a team's end, after Ctrl-C or an error, on to the teams of its running jobs."""

    def __init__(self, team: Team) -> None:
        super().__init__()
        self.team = team

    def is_set(self) -> bool:
        return self.team.is_cancelled


def on_threads(
    work: Work,
    shared: Any,
    items: Sequence[Any],
    n_threads: int,
    advance: Callable[[float], None] = lambda n_items: None,
) -> list[Any]:
    """As `spread`. Not by joblib, whose threads take longer to start and end than a small fit."""
    team, results = Team(n_threads), [None] * len(items)
    stop, n_last = _Cancellation(team), len(items) % n_threads
    allocating = inherited_allocator()

    def work_until_stopped(job: int, thread: int) -> None:
        token = STOP.set(stop)
        try:  # the last round's items divide the threads that would be idle
            n_own = n_threads // n_last if job >= len(items) - n_last else 1
            with allocating():
                results[job] = work(shared, items[job], n_own)
        finally:
            STOP.reset(token)
        advance(1)

    try:
        team.each(len(items), work_until_stopped)
    finally:
        del stop.team  # idle helpers remember their last event, which must not keep these busy
    return results
