"""Spreading a forest's trees over joblib's workers: threads by default, or processes, or Dask."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import joblib

from jtree.estimators.resources import count_threads


def spread(
    work: Callable[[Any, Any, int | None], Any],
    shared: Any,
    items: Sequence[Any],
    n_jobs: int | None,
) -> Iterator[Any]:
    """`work(shared, item, n_threads)` for each item, in order. Each worker gets `shared` once."""
    backend, configured_jobs = joblib.parallel.get_active_backend(prefer="threads")
    context: Any = nullcontext()
    if getattr(backend, "uses_threads", False):
        n_workers = count_threads(n_jobs)
        n_threads, batch_size = max(1, n_workers // len(items)), 1
    else:
        n_workers = joblib.effective_n_jobs(n_jobs or configured_jobs or -1)
        n_threads, batch_size = 1, -(-len(items) // n_workers)
        if hasattr(backend, "client"):
            # Dask: a copy on every worker, so that none is lost with a worker that stops.
            context = joblib.parallel_config("dask", client=backend.client, scatter=[shared])
            n_workers, batch_size = -1, 1
    with context:
        parallel = joblib.Parallel(
            n_workers, prefer="threads", batch_size=batch_size, return_as="generator"
        )
        yield from parallel(joblib.delayed(work)(shared, item, n_threads) for item in items)
