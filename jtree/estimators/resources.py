"""How many threads a call may use, and whether it shows progress."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import joblib

_QUIET_SECONDS = 2


@cache
def _usable_cores(process: int) -> int:
    return joblib.cpu_count()  # honours affinity and container quotas, at the cost of file reads


def count_threads(n_jobs: int | None) -> int:
    if n_jobs == 0:
        raise ValueError("n_jobs=0 has no meaning: use None for all cores, or 1 for one.")
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    cores = _usable_cores(os.getpid())
    if n_jobs is not None:
        return max(1, cores + 1 + int(n_jobs))
    # joblib tells each worker process its share of the cores through this variable.
    limit = os.environ.get("NUMBA_NUM_THREADS", "")
    return max(1, min(cores, int(limit))) if limit.isdigit() else cores


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def progress_bar(verbose: bool | str, total: float, unit: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances the bar."""
    if not verbose or (verbose == "auto" and not _is_watched()):
        yield lambda amount: None
        return
    from tqdm import tqdm

    delay = _QUIET_SECONDS if verbose == "auto" else 0
    with tqdm(total=total, unit=unit, unit_scale=total > 9999, desc="jtree", delay=delay) as bar:
        yield lambda amount: bar.update(min(amount, total - bar.n))
