"""Spreading a forest's trees over joblib's workers: threads by default, or processes, or Dask."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import joblib

from jtree.resources import count_threads
from jtree_kernels.runtime.team import STOP

Work = Callable[[Any, Any, int | None], Any]


def spread(work: Work, shared: Any, items: Sequence[Any], n_jobs: int | None) -> Iterator[Any]:
    """`work(shared, item, n_threads)` for each item, in order. Each worker gets `shared` once."""
    backend, configured_jobs = joblib.parallel.get_active_backend(prefer="threads")
    if getattr(backend, "uses_threads", False):
        yield from _on_threads(work, shared, items, count_threads(n_jobs))
        return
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


def _on_threads(work: Work, shared: Any, items: Sequence[Any], n_workers: int) -> Iterator[Any]:
    stop = threading.Event()  # after Ctrl-C or an error, joblib would let running work go on

    def work_until_stopped(item: Any) -> Any:
        token = STOP.set(stop)
        try:
            return work(shared, item, max(1, n_workers // len(items)))
        finally:
            STOP.reset(token)

    parallel = joblib.Parallel(n_workers, prefer="threads", batch_size=1, return_as="generator")
    try:
        yield from parallel(map(joblib.delayed(work_until_stopped), items))
    finally:
        stop.set()
