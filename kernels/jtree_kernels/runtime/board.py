"""The board on which a team's leader posts a stage of jobs, and all that kernels do with it.

The leader is thread 0, the one that called the kernel. A stage ends when its jobs are done, by
whichever threads came, so a helper that is asleep or has lost its core holds nobody up.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from jtree_kernels.contract import Array
from jtree_kernels.runtime import calls
from jtree_kernels.runtime.intrinsics import (
    Pointer,
    at,
    atomic_add,
    atomic_read,
    atomic_swap,
    first_element,
    greater,
    lesser,
    operation,
    pause,
)
from jtree_kernels.runtime.jit import inline, kernel, subroutine

Board = Array  # int64

# Words that different threads write lie on different cache lines.
_LINE = 16
# The stage. Its other words hold still while any job is unfinished, so are read after a claim.
_UNCLAIMED, N_JOBS, _FUNCTION, _ARGUMENTS, NAME, _N_RANGES = range(6)
_UNFINISHED = _LINE
CANCELLED, DISMISSED, N_THREADS, N_SEATS, N_SEATED, IS_RECORDED, ATTENDANT = range(
    2 * _LINE, 2 * _LINE + 7
)
_NEXT_POLL, _HAS_RAISED = range(3 * _LINE, 3 * _LINE + 2)  # the leader's own
_SEATS = 4 * _LINE  # a line per thread
_IS_ASLEEP, _LOCK = range(2)
_TAKEN = _LINE // 2  # of the thread's range of jobs: from its end << 32 | from its start

# What the ATTENDANT, a Python function, is asked for in place of a job's number.
POLL, SEAT_HELPERS, RECORD_STAGE, RAISE = range(-4, 0)

_POLL_NS = 100_000_000
_SPIN_NS = 250_000  # the next stage usually comes sooner than this, and waking takes a tenth of it
_SELFISH_NS = 10_000  # after this, a spinning helper makes way for threads that have work


def new_board(n_threads: int) -> Board:
    board = np.zeros(_SEATS + n_threads * _LINE, np.int64)
    board[N_THREADS], board[N_SEATS], board[N_SEATED] = n_threads, n_threads, 1
    return board


def locks_of(board: Board) -> Array:
    """For each thread, the address of the lock that it sleeps on, or 0 before it is seated."""
    return board[_SEATS + _LOCK :: _LINE]


@inline
def team_size(board: Board) -> int:
    return board[N_THREADS]


@subroutine
def _ask_python(board: Pointer, request: int) -> None:
    """For the leader. An exception cancels the stage, and is raised when that has ended."""
    if not board[_HAS_RAISED] and not calls.call_python(board[ATTENDANT], request, 0):
        board[_HAS_RAISED] = 1
        atomic_swap(board, CANCELLED, 1)


@inline
def is_cancelled(board: Board, thread: int) -> bool:
    """Whether a job should give up. The leader also lets Python handle signals now and then."""
    if thread == 0:
        now = calls.nanoseconds()
        if now > board[_NEXT_POLL]:
            board[_NEXT_POLL] = now + _POLL_NS
            _ask_python(at(board, 0), POLL)
    return atomic_read(board, CANCELLED) != 0


@subroutine
def _wake(board: Pointer, thread: int) -> None:
    seat = at(board, _SEATS + thread * _LINE)
    if atomic_read(seat, _IS_ASLEEP) and atomic_swap(seat, _IS_ASLEEP, 0):
        calls.release(seat[_LOCK])


@subroutine
def _has_news(board: Pointer, thread: int) -> bool:
    if thread == 0:
        return atomic_read(board, _UNFINISHED) == 0
    return (atomic_read(board, _UNCLAIMED) > 0) | (atomic_read(board, DISMISSED) != 0)


@subroutine
def _wait(board: Pointer, thread: int) -> None:
    """Spin, then sleep: a helper until it is needed, the leader at most until its next poll."""
    start, waited = calls.nanoseconds(), 0
    while waited < _SPIN_NS:
        if _has_news(board, thread):
            return
        if thread and waited > _SELFISH_NS:
            calls.yield_core()
        pause()
        waited = calls.nanoseconds() - start
    seat, microseconds = at(board, _SEATS + thread * _LINE), -1 if thread else _POLL_NS // 1000
    atomic_swap(seat, _IS_ASLEEP, 1)
    was_woken = not _has_news(board, thread) and calls.acquire(seat[_LOCK], microseconds)
    if not was_woken and not atomic_swap(seat, _IS_ASLEEP, 0):
        calls.acquire(seat[_LOCK], -1)  # a wake-up is on its way, and must not be left over


@subroutine
def _run_job(board: Pointer, job: int, thread: int) -> None:
    if calls.call_job(board[_FUNCTION], board[_ARGUMENTS], job, thread):
        atomic_swap(board, CANCELLED, 1)


@subroutine
def _job_near(board: Pointer, thread: int) -> int:
    """The next of the thread's own range, or else the last of another's. One is sure to be left."""
    n_jobs, n_ranges = board[N_JOBS], board[_N_RANGES]
    owner = thread % n_ranges
    while True:
        start, end = n_jobs * owner // n_ranges, n_jobs * (owner + 1) // n_ranges
        taken = atomic_add(board, _SEATS + owner * _LINE + _TAKEN, 1 if owner == thread else 2**32)
        from_end, from_start = divmod(taken, 2**32)
        if from_start + from_end < end - start:
            return start + from_start if owner == thread else end - 1 - from_end
        owner = (owner + 1) % n_ranges


@subroutine
def _take_jobs(board: Pointer, thread: int) -> None:
    n_done = 0
    while atomic_read(board, _UNCLAIMED) > 0:
        n_left = atomic_add(board, _UNCLAIMED, -1)
        if n_left <= 0:
            break
        if n_done == 0 and n_left > 1:  # each wakes two more, so that 64 wake in six steps
            n_needed = lesser(board[N_SEATED], board[N_JOBS])
            for other in range(2 * thread + 1, lesser(2 * thread + 3, n_needed)):
                _wake(board, other)
        if is_cancelled(board, thread):
            n_done += greater(atomic_swap(board, _UNCLAIMED, 0), 0)
        else:
            job = _job_near(board, thread) if board[_N_RANGES] else board[N_JOBS] - n_left
            _run_job(board, job, thread)
        n_done += 1
    if n_done and atomic_add(board, _UNFINISHED, -n_done) == n_done:
        _wake(board, 0)


@subroutine
def _lead(
    board: Pointer, n_jobs: int, in_ranges: int, function: int, arguments: int, name: int
) -> None:
    board[N_JOBS], board[_FUNCTION], board[_ARGUMENTS] = n_jobs, function, arguments
    if board[IS_RECORDED]:
        board[NAME] = name
        _ask_python(board, RECORD_STAGE)
    elif lesser(n_jobs, board[N_SEATS]) <= 1:
        for job in range(n_jobs):
            if is_cancelled(board, 0):
                break
            _run_job(board, job, 0)
    else:
        board[_N_RANGES] = in_ranges * lesser(n_jobs, board[N_SEATS])
        for thread in range(board[_N_RANGES]):
            board[_SEATS + thread * _LINE + _TAKEN] = 0
        atomic_swap(board, _UNFINISHED, n_jobs)
        atomic_swap(board, _UNCLAIMED, n_jobs)
        if board[N_SEATED] < lesser(n_jobs, board[N_SEATS]):
            _ask_python(board, SEAT_HELPERS)
        _take_jobs(board, 0)
        while not _has_news(board, 0):
            _wait(board, 0)
            is_cancelled(board, 0)
    if board[CANCELLED]:
        _ask_python(board, RAISE)
        board[CANCELLED] = board[_HAS_RAISED] = 0
        calls.reraise()


def _runner(in_ranges: bool) -> Callable[..., Any]:
    def typer(typing: Any, board: Any, n_jobs: Any, body: Any, arguments: Any) -> Any:
        arguments = types.Tuple([types.unliteral(member) for member in arguments])
        # Compiled here, so that a mistake in it is reported as one of typing.
        typing.resolve_function_type(body, (types.int64, types.int64, *arguments), {})

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            pointer_type, pointer = first_element(context, builder, board, values[0])
            addresses = calls.outline(context, builder, body, arguments, values[3])
            lead, kinds = typing.resolve_value_type(_lead), (pointer_type, *[types.int64] * 5)
            order = context.get_constant(types.int64, int(in_ranges))
            calls.call_subroutine(
                context, builder, lead, kinds, [pointer, values[1], order, *addresses]
            )

        return types.none(board, types.int64, body, arguments), generate

    return operation(typer)


# (board, n_jobs, body, arguments): call `body(job, thread, *arguments)` for each job, on the team,
# and wait for them all. Jobs are begun in ascending order, and must not run jobs themselves. After
# Ctrl-C this raises, once the running jobs have ended.
run_jobs = _runner(False)
# The same, but each thread begins with its own range of the jobs. Stages that go through the same
# memory in the same order then find it in their own core's cache.
run_in_ranges = _runner(True)


@kernel
def serve(board: Board, thread: int) -> None:
    """A helper's whole life. Whoever finds the team dismissed wakes the others."""
    words = at(board, 0)
    while not atomic_read(words, DISMISSED):
        _take_jobs(words, thread)
        _wait(words, thread)
    for other in range(board[N_SEATED]):
        _wake(words, other)


@kernel
def run_one_job(board: Board, job: int, thread: int) -> None:
    _run_job(at(board, 0), job, thread)


@inline
def _python_job(job: int, thread: int, board: Pointer) -> None:
    if thread:
        calls.call_python(board[ATTENDANT], job, thread)  # which keeps a helper's exception
    else:
        _ask_python(board, job)


@kernel
def run_python_jobs(board: Board, n_jobs: int) -> None:
    run_jobs(board, n_jobs, _python_job, (at(board, 0),))
