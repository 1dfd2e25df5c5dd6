"""The threads of one fit or one prediction.

Helpers wait inside one kernel, without the GIL, and run the jobs that the caller's kernel posts.
Between calls they sleep and hold nothing. They end before a fork.
"""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache

from jtree_kernels.runtime import board as boards
from jtree_kernels.runtime.board import Board, is_cancelled, run_jobs, team_size
from jtree_kernels.runtime.forks import at_fork
from jtree_kernels.runtime.recording import RECORD, Record

__all__ = ["STOP", "Board", "Team", "is_cancelled", "run_jobs", "team_size", "usable_cores"]

_LARGE_TEAM = 64  # beyond this, work is not even planned for threads that have no core
_JOBS_PER_THREAD = 4  # so that the threads end together, though some start late

# Only the main thread sees Ctrl-C. Teams made under this event raise Stopped soon after it is set.
STOP: ContextVar[threading.Event | None] = ContextVar("stop", default=None)

_new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_on_lock = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int)
_hold_lock = _on_lock(("PyThread_acquire_lock", ctypes.pythonapi))
_free_lock = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyThread_free_lock", ctypes.pythonapi))


class Stopped(Exception):
    """Nobody waits for this work any more."""


@cache
def _cores_of(process: int) -> int:
    import joblib

    return joblib.cpu_count()  # honours affinity and container quotas, at the cost of file reads


def usable_cores() -> int:
    return _cores_of(os.getpid())


class _Crew:
    """A board and the helpers at it. Starting threads is slow, so one team hands it to the next."""

    def __init__(self, n_threads: int) -> None:
        self.n_threads, self.process = n_threads, os.getpid()
        self.board = boards.new_board(n_threads)
        self.helpers: list[threading.Thread] = []
        self.python_job: Callable[[int, int], object] | None = None
        self.record: Record | None = None
        self.stop: threading.Event | None = None
        self.error: BaseException | None = None
        self._attendant = self._attend  # kernels know only its address
        self.board[boards.ATTENDANT] = id(self._attendant)

    def _attend(self, request: int, thread: int) -> None:
        """What kernels ask of Python. Merely to get here runs the handlers of pending signals."""
        if request >= 0 and self.python_job:
            try:
                self.python_job(request, thread)
            except BaseException as error:
                self.error, self.board[boards.CANCELLED] = self.error or error, 1
        elif request == boards.POLL and self.stop and self.stop.is_set():
            raise Stopped
        elif request == boards.SEAT_HELPERS:
            self._seat_helpers()
        elif request == boards.RECORD_STAGE and self.record:
            self.record.run_stage(self.board, getattr(self.python_job, "__name__", None))
        elif request == boards.RAISE:
            raise self.error or IndexError("A job went out of bounds.")

    def _seat_helpers(self) -> None:
        board, locks = self.board, boards.locks_of(self.board)
        board[boards.N_SEATS] = n_seats = min(self.n_threads, usable_cores())
        if not self.helpers:  # compiled here, for no helper may hold Numba's lock
            _dismiss(boards.new_board(1))
        for thread in range(min(n_seats, board[boards.N_JOBS])):
            if not locks[thread]:
                lock = _new_lock()
                _hold_lock(lock, 0)
                locks[thread] = lock
            if thread == board[boards.N_SEATED]:
                board[boards.N_SEATED] += 1
                helper = threading.Thread(None, boards.serve, "jtree", (board, thread), daemon=True)
                self.helpers.append(helper)
                with suppress(RuntimeError):  # none to be had, as at shutdown: the others do more
                    helper.start()

    def dismiss(self) -> None:
        if self.helpers:
            _dismiss(self.board)
            for helper in filter(threading.Thread.is_alive, self.helpers):
                helper.join()
            for lock in filter(None, boards.locks_of(self.board).tolist()):
                _free_lock(lock)


def _dismiss(board: Board) -> None:
    board[boards.DISMISSED] = 1
    boards.serve(board, 0)


# By size. Only single operations are used on it, so threads and forks need no lock.
_idle: dict[int, list[_Crew]] = {}


def dismiss_idle_helpers() -> None:
    for crews in list(_idle.values()):
        with suppress(IndexError):
            while True:
                crews.pop().dismiss()


at_fork(before=dismiss_idle_helpers, after_in_child=_idle.clear)


def _take_crew(n_threads: int) -> _Crew:
    try:
        crew = _idle[n_threads].pop()
        if crew.process == os.getpid():  # or else its helpers stayed behind in the parent
            return crew
    except LookupError:
        n_idle = sum(len(crew.helpers) for crews in list(_idle.values()) for crew in crews[:])
        if n_idle > _LARGE_TEAM and n_idle > 2 * usable_cores():
            dismiss_idle_helpers()
    return _Crew(n_threads)


class Team:
    """Work is planned for `n_threads`, of which no more run than there are cores.

    One thread at a time may lead it, by passing `board` to a kernel or by calling `each`.
    """

    __slots__ = ("_crew", "_home", "board", "n_threads")

    def __init__(self, n_threads: int) -> None:
        self._home: list[_Crew] | None = None
        if n_threads > _LARGE_TEAM:
            n_threads = min(n_threads, max(_LARGE_TEAM, usable_cores()))
        if record := RECORD.get():
            crew = _Crew(n_threads)
            crew.record, crew.board[boards.IS_RECORDED] = record, 1
        else:
            crew = _take_crew(n_threads)
        crew.stop = STOP.get()
        self._crew, self.board, self.n_threads = crew, crew.board, n_threads
        self._home = None if record else _idle.setdefault(n_threads, [])

    def __del__(self) -> None:
        if self._home is not None:
            self._home.append(self._crew)

    @property
    def is_cancelled(self) -> bool:
        """For a long Python job, which should then return."""
        return bool(self.board[boards.CANCELLED])

    def job_size(self, n_items: int, least: int, most: int) -> int:
        """The items in each job: `least` repay waking a helper, and `most` keep Ctrl-C prompt."""
        n_jobs = _JOBS_PER_THREAD * self.n_threads if self.n_threads > 1 else 1
        n_jobs = max(min(n_jobs, n_items // max(least, 1)), -(-n_items // max(most, 1)), 1)
        if n_jobs > self.n_threads:
            n_jobs += -n_jobs % self.n_threads  # as many for each
        return max(1, -(-n_items // n_jobs))

    def each(self, n_jobs: int, function: Callable[[int, int], object]) -> None:
        """`run_jobs` for a Python `function(job, thread)`, which should release the GIL."""
        if n_jobs <= 1 or self.n_threads == 1:
            for job in range(n_jobs):
                function(job, 0)
            return
        self._crew.python_job = function
        try:
            boards.run_python_jobs(self.board, n_jobs)
        finally:
            self._crew.python_job = self._crew.error = None

    def each_range(self, n_items: int, size: int, function: Callable[[int, int], object]) -> None:
        """Call `function(start, end)` on the ranges of `size` that make up `range(n_items)`."""

        def call(job: int, thread: int) -> None:
            function(job * size, min((job + 1) * size, n_items))

        call.__name__ = getattr(function, "__name__", "")  # for a recording
        self.each(-(-n_items // size), call)
