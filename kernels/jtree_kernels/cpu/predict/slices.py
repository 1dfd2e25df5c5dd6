"""Dividing a table's rows among threads, in slices of time that keep Ctrl-C prompt.

A row may take nanoseconds or, in a very deep tree, a millisecond. So a kernel that walks rows
watches the clock, and says how far it came.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from jtree_kernels.runtime.calls import nanoseconds
from jtree_kernels.runtime.jit import inline
from jtree_kernels.runtime.team import Team

RowWork = Callable[[int, int], Iterator[None]]  # on rows (start, end); it yields after each slice

_SLICE_NS = 50_000_000
_LEAST_STEPS = 20_000  # of a job


@inline
def end_of_slice() -> int:
    return nanoseconds() + _SLICE_NS


def work_on_rows(
    work: RowWork, n_rows: int, n_steps: float, most: int, n_threads: int, block: int = 32
) -> None:
    """A row takes about `n_steps` through nodes. A job gets whole blocks, up to `most` rows."""
    least = max(block, int(_LEAST_STEPS / max(n_steps, 8)))
    if n_rows <= min(most, 2 * least):
        for _ in work(0, n_rows):
            pass
        return
    team = Team(n_threads)

    def walk_rows(start: int, end: int) -> None:
        for _ in work(start, end):
            if team.is_cancelled:
                return

    team.each_range(n_rows, -(-team.job_size(n_rows, least, most) // block) * block, walk_rows)


def resuming(worker: Callable[[int, int], int]) -> RowWork:
    """For a worker that returns the first row that is still to do."""

    def work(start: int, end: int) -> Iterator[None]:
        while start < end:
            start = worker(start, end)
            yield

    return work
