"""Dividing a table's rows among threads, in slices of time that keep Ctrl-C prompt.

A row may take nanoseconds or, in a very deep tree, a millisecond. So a kernel that walks rows
watches the clock, and says how far it came.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from jtree_kernels.contract import MAX_ROWS
from jtree_kernels.runtime.calls import nanoseconds
from jtree_kernels.runtime.jit import inline
from jtree_kernels.runtime.team import Team

RowWork = Callable[[int, int], Iterator[None]]  # on rows (start, end); it yields after each slice

_SLICE_NS = 50_000_000
_LEAST_STEPS = 20_000  # of a job


class JobRows(NamedTuple):
    most: int
    wanted: int = 0  # at least, if there are so many for each thread
    block: int = 32  # they are a multiple of this


class Reading(NamedTuple):
    """How one table's rows go through some trees."""

    rows: Callable[[int, int], tuple[Any, Any]]  # as `CellFinder.rows`
    walk: Callable[..., Iterator[None]]  # as `walk_lanes`
    n_steps: float  # a row's time in all trees, as a number of steps
    n_avoidable: float  # of those, by shortcuts
    least_trees: int = 1  # that repay fetching a row
    sizes: JobRows = JobRows(MAX_ROWS)


@inline
def end_of_slice() -> int:
    return nanoseconds() + _SLICE_NS


def work_on_rows(
    work: RowWork, n_rows: int, n_steps: float, sizes: JobRows, n_threads: int
) -> None:
    """A row takes about `n_steps` through nodes."""
    most, block = sizes.most, sizes.block
    least = max(block, int(_LEAST_STEPS / max(n_steps, 8)))
    if n_rows <= min(most, 2 * least):
        for _ in work(0, n_rows):
            pass
        return
    team = Team(n_threads)
    least = max(least, min(sizes.wanted, n_rows // team.n_threads))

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
