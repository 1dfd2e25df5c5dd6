"""A model of a large team on one core: time every job, and add up the longest path.

It leaves out what real threads contend for: memory bandwidth, the GIL, and the time to wake.
"""

from __future__ import annotations

import ctypes
import heapq
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from time import perf_counter

from jtree_kernels.runtime.board import CANCELLED, N_JOBS, N_THREADS, NAME, Board, run_one_job


@dataclass
class Stages:
    """The sums over all stages of one job function. Times are in seconds."""

    n_stages: int = 0
    n_jobs: int = 0
    work: float = 0.0
    longest_path: float = 0.0
    serial_before: float = 0.0


class Record:
    def __init__(self) -> None:
        self.stages: defaultdict[str, Stages] = defaultdict(Stages)
        self._serial_since = perf_counter()

    @property
    def seconds(self) -> float:
        """What one thread took."""
        return sum(stages.serial_before + stages.work for stages in self.stages.values())

    @property
    def modelled_seconds(self) -> float:
        """What the planned threads would take."""
        return sum(stages.serial_before + stages.longest_path for stages in self.stages.values())

    def end_serial_stretch(self, name: str) -> Stages:
        self.stages[name].serial_before += perf_counter() - self._serial_since
        return self.stages[name]

    def run_stage(self, board: Board, name: str | None) -> None:
        """Run the posted jobs, each as the thread that would be free first."""
        stages = self.end_serial_stretch(name or ctypes.string_at(int(board[NAME])).decode())
        busy_until = [(0.0, thread) for thread in range(board[N_THREADS])]
        for job in range(board[N_JOBS]):
            if board[CANCELLED]:
                break
            (free_at, thread), start = busy_until[0], perf_counter()
            run_one_job(board, job, thread)
            heapq.heapreplace(busy_until, (free_at + perf_counter() - start, thread))
        stages.n_stages += 1
        stages.n_jobs += int(board[N_JOBS])
        stages.work += sum(seconds for seconds, _ in busy_until)
        stages.longest_path += max(busy_until)[0]
        self._serial_since = perf_counter()

    def __str__(self) -> str:
        heading = f"{'job':28}{'stages':>8}{'jobs':>9}{'work ms':>10}{'path ms':>10}  serial ms"
        lines = (
            f"{name:28}{s.n_stages:8}{s.n_jobs:9}{1e3 * s.work:10.1f}"
            f"{1e3 * s.longest_path:10.1f}{1e3 * s.serial_before:11.1f}"
            for name, s in self.stages.items()
        )
        return "\n".join([heading, *lines])


RECORD: ContextVar[Record | None] = ContextVar("record", default=None)


@contextmanager
def recording() -> Iterator[Record]:
    """The teams that this thread makes meanwhile have no helpers, and time their jobs."""
    record = Record()
    token = RECORD.set(record)
    try:
        yield record
    finally:
        RECORD.reset(token)
        record.end_serial_stretch("(the end)")
