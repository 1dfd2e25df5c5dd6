"""The thread team and the workspace, by themselves."""

import gc
import threading
import time
import tracemalloc
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jtree_kernels.runtime import team as teams
from jtree_kernels.runtime.board import run_in_ranges
from jtree_kernels.runtime.intrinsics import atomic_add
from jtree_kernels.runtime.jit import inline, kernel
from jtree_kernels.runtime.recording import recording
from jtree_kernels.runtime.team import Team, is_cancelled, run_jobs
from jtree_kernels.runtime.workspace import PerThread, Workspace, own, per_thread
from tests.support.interrupting import ctrl_c_after
from tests.support.scripts import posix_only

TALLY = np.dtype([("n_jobs", "i8"), ("length", "i8")])


class Scratch(NamedTuple):
    marks: PerThread
    tallies: PerThread
    n_faults: np.ndarray


@pytest.fixture(autouse=True)
def many_cores(monkeypatch):
    """More threads than cores, so that they are interrupted at every possible point."""
    gc.collect()  # an earlier test's traceback may hold a team
    teams.dismiss_idle_helpers()
    monkeypatch.setattr(teams, "usable_cores", lambda: 16)
    yield
    teams.dismiss_idle_helpers()


@inline
def count_job(job, thread, board, stage, counts, scratch, n_spins):
    marks, tallies, n_faults = own(scratch, thread)
    is_alone = atomic_add(marks, 0, 1) == 0
    for _ in range(n_spins):
        if is_cancelled(board, thread):
            break
    tallies[0].n_jobs += 1
    tallies[0].length = len(tallies)
    atomic_add(marks, 0, -1)
    if atomic_add(counts, job, 1) != stage or not is_alone:
        atomic_add(n_faults, 0, 1)


@kernel
def count_stages(board, n_stages, counts, scratch, n_spins):
    for stage in range(n_stages):
        arguments = board, stage, counts, scratch, n_spins
        if stage % 3:
            run_in_ranges(board, len(counts), count_job, arguments)
        else:
            run_jobs(board, len(counts), count_job, arguments)
        for count in counts:
            scratch.n_faults[0] += count != stage + 1


def run_stages(team, n_stages, n_jobs, n_spins):
    counts = np.zeros(n_jobs, np.int64)
    marks, tallies = per_thread(team, 1, np.int64), per_thread(team, 3, TALLY)
    marks.rows[:] = tallies.rows[:] = 0
    scratch = Scratch(marks, tallies, np.zeros(1, np.int64))
    count_stages(team.board, n_stages, counts, scratch, n_spins)
    assert scratch.n_faults[0] == 0 and (counts == n_stages).all()
    tallies = scratch.tallies.rows[:, 0]
    assert tallies["n_jobs"].sum() == n_stages * n_jobs
    assert (tallies["length"][tallies["n_jobs"] > 0] == 3).all()
    return tallies["n_jobs"]


def helpers():
    return [thread for thread in threading.enumerate() if thread.name == "jtree"]


@given(st.integers(1, 12), st.integers(0, 40), st.sampled_from([0, 10, 2000]), st.booleans())
def test_every_job_runs_once_within_its_stage(n_threads, n_jobs, n_spins, lets_helpers_sleep):
    time.sleep(0.001 * lets_helpers_sleep)
    run_stages(Team(n_threads), 30, n_jobs, n_spins)


def test_all_threads_come_also_after_sleeping():
    team = Team(7)
    for _ in range(3):
        meeting, seen = threading.Barrier(7, timeout=60), set()
        team.each(7, lambda job, thread, m=meeting, s=seen: (m.wait(), s.add(thread)))
        assert seen == set(range(7))
        time.sleep(0.02)


def test_helpers_start_only_when_needed_and_serve_the_next_team(monkeypatch):
    run_stages(Team(8), 5, 1, 0)
    assert helpers() == []
    for _ in range(3):
        run_stages(Team(8), 5, 3, 0)
    assert len(helpers()) == 2
    monkeypatch.setattr(teams, "usable_cores", lambda: 4)
    run_stages(Team(8), 5, 100, 0)
    assert len(helpers()) == 3
    teams.dismiss_idle_helpers()
    assert helpers() == []


def test_the_caller_works_alone_if_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert run_stages(Team(4), 5, 9, 0).tolist() == [45, 0, 0, 0]


@pytest.mark.parametrize("failing_thread", [0, 1])
def test_a_python_jobs_exception_reaches_the_caller(failing_thread):
    team, meeting = Team(2), threading.Barrier(2, timeout=60)

    def work(job, thread):
        meeting.wait()
        if thread == failing_thread:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        team.each(2, work)
    run_stages(team, 3, 5, 0)


@posix_only
@pytest.mark.parametrize(("n_threads", "n_jobs"), [(1, 1), (3, 2), (3, 50)])
def test_ctrl_c_ends_endless_jobs_and_leaves_the_team_sound(n_threads, n_jobs):
    team = Team(n_threads)
    run_stages(team, 1, n_jobs, 0)
    with ctrl_c_after(0.05):
        run_stages(team, 2**60, n_jobs, 2**60)
    run_stages(team, 3, 5, 0)


def test_a_recording_adds_up_the_longest_path(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("jtree_kernels.runtime.recording.perf_counter", lambda: clock[0])

    def work(job, thread):
        clock[0] += [5, 1, 1, 1, 4][job]

    with recording() as record:
        team = Team(2)
        clock[0] += 2
        team.each(5, work)
        run_stages(team, 3, 4, 0)
        clock[0] += 1
    assert (record.seconds, record.modelled_seconds) == (2 + 12 + 1, 2 + 7 + 1)
    assert record.stages["count_job"].n_jobs == 12 and "work" in str(record)
    assert helpers() == []


@given(st.integers(1, 70), st.integers(0, 10**5), st.integers(1, 500), st.integers(500, 10**4))
def test_ranges_cover_the_items_in_jobs_of_bounded_size(n_threads, n_items, least, most):
    team, ranges = Team(min(n_threads, 3)), []
    size = Team(n_threads).job_size(n_items, least, most)
    assert min(least, n_items, most // 2) // 2 <= size <= most
    team.each_range(n_items, size, lambda start, end: ranges.append(range(start, end)))
    assert [i for part in sorted(ranges, key=min) for i in part] == list(range(n_items))


def test_a_block_is_reused_only_after_its_last_view_has_died():
    workspace = Workspace()
    view = workspace.empty((300, 1000), np.float64)[5:].T
    address, other = view.ctypes.data - 40_000, workspace.empty((300_000,), np.int64)
    assert address % 64 == 0 and not np.may_share_memory(view, other)
    del view
    assert workspace.empty((299_000,), np.int64).ctypes.data == address


def test_a_workspace_holds_little_more_than_its_peak_and_gives_that_up():
    megabyte = 2**20
    tracemalloc.start()
    try:
        workspace = Workspace()
        for size in (200, 70, 75, 25, 20, 190, 60):
            workspace.empty((size * megabyte,), np.uint8)
        held, peak = tracemalloc.get_traced_memory()
        workspace.release()
        assert 60 * megabyte < held <= peak < 260 * megabyte
        assert tracemalloc.get_traced_memory()[0] < 33 * megabyte
    finally:
        tracemalloc.stop()
