"""Threads, forks, interruption, progress and start-up."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import joblib
import numba
import numpy as np
import pytest

from jtree import DecisionTreeClassifier, RandomForestClassifier, resources
from jtree_kernels.contract import NODE
from jtree_kernels.runtime import jit
from jtree_kernels.trees import structure
from tests.support.interrupting import ctrl_c_after
from tests.support.scripts import posix_only


def table(n_rows=60_000):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 6))
    return X, X[:, 0] + rng.normal(size=n_rows) > 0


def fit_and_apply(_=None):
    X, y = table()
    return DecisionTreeClassifier(n_jobs=2).fit(X, y).apply(X)


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fit_fork_fit():
    expected = fit_and_apply()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(fit_and_apply).get(120), expected)


def test_four_threads_fit_and_predict_at_once():
    X, y = table()
    shared = DecisionTreeClassifier().fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        results = [*pool.map(fit_and_apply, range(4)), *pool.map(shared.apply, [X] * 4)]
    np.testing.assert_array_equal(results, [results[0]] * 8)


@posix_only
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_a_fit_and_keeps_the_earlier_one(n_jobs):
    model = DecisionTreeClassifier(n_jobs=n_jobs).fit(*table())
    before, x = model.tree_, np.arange(2_000_000)  # alternating labels: hours, if nothing stops it
    with ctrl_c_after(0.3):
        model.fit(x[:, None], x % 2)
    assert model.tree_ is before
    np.testing.assert_array_equal(fit_and_apply(), model.apply(table()[0]))


def test_n_jobs():
    cores = resources.count_threads(None)
    assert [resources.count_threads(n) for n in (3, -1, -999)] == [3, cores, 1]
    with pytest.raises(ValueError, match="n_jobs=0"):
        DecisionTreeClassifier(n_jobs=0).fit(*table(10))


def test_joblib_workers_keep_to_their_share_of_the_cores():
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        counts = joblib.Parallel(2)(joblib.delayed(resources.count_threads)(None) for _ in "ab")
    assert counts == [1, 1]


@pytest.mark.parametrize(
    ("verbose", "is_terminal", "delay", "shown"),
    [
        (True, False, 2, True),
        (False, True, 0, False),
        ("auto", False, 0, False),
        ("auto", True, 1e9, False),
        ("auto", True, 0, True),
    ],
)
def test_progress_bar(capsys, verbose, is_terminal, delay, shown):
    with (
        mock.patch.object(sys.stderr, "isatty", lambda: is_terminal),
        mock.patch.object(resources, "_QUIET_SECONDS", delay),
    ):
        DecisionTreeClassifier(verbose=verbose).fit(*table())
    assert ("100%" in capsys.readouterr().err) == shown


def test_a_forests_bar_counts_trees(capsys):
    RandomForestClassifier(7, verbose=True).fit(*table(50))
    assert "7/7" in capsys.readouterr().err


@pytest.mark.parametrize("is_terminal", [False, True])
def test_compiling_is_announced_once_and_only_in_a_terminal(capsys, monkeypatch, is_terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr(jit._WHILE_COMPILING, "has_told", False)
    for _ in range(2):
        numba.njit(structure._measure_depths.py_func)(np.empty(0, NODE), np.empty(0, np.int32))
    assert capsys.readouterr().err.count("compiling") == is_terminal


def test_a_second_process_compiles_nothing_and_imports_nothing_optional():
    fit_and_apply()
    script = """
import sys
from numba.core import event
import jtree
with event.install_recorder("numba:compile") as compilations:
    import numpy as np
    X = np.random.default_rng(0).normal(size=(60_000, 6))
    jtree.DecisionTreeClassifier(n_jobs=2).fit(X, X[:, 0] * X[:, 1] > 0).apply(X)
print(len(compilations.buffer), [m for m in ("cupy", "matplotlib", "tqdm") if m in sys.modules])
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.split() == ["0", "[]"], result.stderr
