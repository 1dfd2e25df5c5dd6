"""How many threads a call may use, and whether it shows progress."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import joblib

from jtree_kernels.runtime.team import usable_cores

_QUIET_SECONDS = 2
# Empty in a thread that never configured joblib. To ask properly costs as much as 300 predictions.
_JOBLIB_STATE = getattr(joblib.parallel, "_backend", None)


def count_threads(n_jobs: int | None) -> int:
    """For None, the cores that joblib's context or else the environment leaves to this call."""
    if n_jobs == 0:
        raise ValueError("n_jobs=0 has no meaning: use None for all cores, or 1 for one.")
    if n_jobs is not None:
        return int(n_jobs) if n_jobs > 0 else max(1, usable_cores() + 1 + int(n_jobs))
    may_be_configured = _JOBLIB_STATE is None or vars(_JOBLIB_STATE)
    configured = joblib.parallel.get_active_backend()[1] if may_be_configured else None
    if configured not in (None, -1):  # joblib itself sets -1, which says nothing of the user's wish
        return min(usable_cores(), count_threads(configured))
    # Through these, joblib and Dask also tell each worker process its part of the cores.
    for variable in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"):
        limit = os.environ.get(variable, "").partition(",")[0].strip()
        if limit.isdecimal():
            return max(1, min(usable_cores(), int(limit)))
    return usable_cores()


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def progress_bar(verbose: bool | str, total: float, unit: str) -> Iterator[Callable[..., None]]:
    """Yield a function that advances the bar, and may put a note beside it."""
    if not verbose or (verbose == "auto" and not _is_watched()):
        yield lambda amount, note="": None
        return
    from tqdm import tqdm

    delay = _QUIET_SECONDS if verbose == "auto" else 0
    with tqdm(total=total, unit=unit, unit_scale=total > 9999, desc="jtree", delay=delay) as bar:

        def advance(amount: float, note: str = "") -> None:
            bar.set_postfix_str(note, refresh=False)
            bar.update(min(amount, total - bar.n))

        yield advance
