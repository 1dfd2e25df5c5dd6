"""Forks, threads that meddle or outlive others, Ctrl-C, and the limits that a caller sets."""

import os
import threading
import time
import tracemalloc
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest import mock

import joblib
import numpy as np
import pytest

import jtree
from jtree.ensembles.spreading import on_threads
from jtree.resources import count_threads
from tests.support.interrupting import ctrl_c_after
from tests.support.scripts import posix_only, run_script

PRELUDE = """
import os, signal, sys, threading, time, warnings
import numpy as np
import jtree
warnings.simplefilter("ignore", DeprecationWarning)
X = np.random.default_rng(0).normal(size=(20_000, 6))
y = X[:, 0] * X[:, 1] > X[:, 2]

def fit():
    return jtree.DecisionTreeClassifier(n_jobs=2).fit(X, y)

def in_child(call):
    '''What the call returns in a forked child, as an exit code; negative if it hangs.'''
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(int(call()))
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
"""


def table(n_rows=20_000):
    X = np.random.default_rng(0).normal(size=(n_rows, 6))
    return X, X[:, 0] * X[:, 1] > X[:, 2]


@pytest.fixture(scope="module")
def model():
    """Also compiles what the scripts need, so that only a deadlock makes a child slow."""
    return jtree.DecisionTreeClassifier(n_jobs=2).fit(*table())


@posix_only
def test_a_fork_right_after_predict_inherits_no_thread_and_no_lock(model, tmp_path):
    jtree.save(model, tmp_path / "model.jtree")
    script = """
        model = jtree.load("model.jtree")
        expected = model.predict(X[:6000])
        os.register_at_fork(after_in_parent=lambda: print(threading.active_count(), flush=True))
        print(in_child(lambda: (model.predict(X[:6000].astype("f4")) == expected).mean() > 0.99))
    """
    assert run_script(PRELUDE, script, folder=tmp_path) == ["1", "1"]


@posix_only
def test_a_fork_while_another_thread_is_anywhere_in_a_fit(model):
    script = """
        expected = fit().tree_.node_count
        paused, resume = threading.Semaphore(0), threading.Semaphore(0)
        seen = set()

        def pause_in_new_functions(frame, event, _):
            # Those that a property or a lock's holder calls, among others.
            code, caller = frame.f_code, (frame.f_back or frame).f_code
            holds_lock = caller.co_name == "__get__" or code.co_name in ("bin_table", "_take")
            if event == "call" and holds_lock and "jtree" in code.co_filename and code not in seen:
                seen.add(code)
                paused.release()
                resume.acquire()

        def fit_with_pauses():
            sys.setprofile(pause_in_new_functions)
            try:
                fit()
            finally:
                seen.add(None)
                paused.release()

        threading.Thread(target=fit_with_pauses, daemon=True).start()
        while paused.acquire() and None not in seen:
            print(outcome := in_child(lambda: fit().tree_.node_count == expected), flush=True)
            if outcome != 1:
                break
            resume.release()
    """
    outcomes = run_script(PRELUDE, script)
    assert len(outcomes) >= 2 and set(outcomes) == {"1"}


@posix_only
def test_a_fork_while_another_thread_compiles(model):
    script = """
        import numba
        from numba.core import event
        compiling = threading.Event()

        class Slow(event.Listener):
            def on_start(self, _):
                if not compiling.is_set():
                    compiling.set()
                    time.sleep(0.5)

            def on_end(self, _): ...

        event.register("numba:compile", Slow())
        threading.Thread(target=numba.njit(lambda: 1)).start()
        compiling.wait()
        print(in_child(lambda: fit().score(X, y)))
    """
    assert run_script(PRELUDE, script) == ["1"]


def test_fits_in_a_thread_that_outlives_the_main_thread(model):
    script = """
        def work():
            threading.main_thread().join()
            forest = jtree.RandomForestClassifier(3, bootstrap=False, n_jobs=2).fit(X, y)
            print(fit().score(X, y), forest.score(X, y))

        threading.Thread(target=work).start()
    """
    assert run_script(PRELUDE, script) == ["1.0", "1.0"]


def test_a_forests_sum_takes_each_row_once_on_any_threads():
    """Of most use on free-threaded Python, where not even a built-in iterator is atomic."""
    X, y = table(40_000)
    forest = jtree.RandomForestClassifier(8, bootstrap=False, max_depth=4, random_state=0)
    expected = forest.fit(X[:300], y[:300]).set_params(n_jobs=1).predict_proba(X)
    for _ in range(30):
        np.testing.assert_array_equal(forest.set_params(n_jobs=8).predict_proba(X), expected)


@contextmanager
def rewritten(*changes):
    """Another thread keeps giving each array the contents of its alternatives in turn."""
    done = threading.Event()

    def rewrite():
        while not done.is_set():
            for array, *alternatives in changes:
                for contents in alternatives:
                    array[...] = contents
                    time.sleep(0)

    thread = threading.Thread(target=rewrite)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_rewriting_x_during_a_prediction_gives_some_answer_or_an_error(model):
    X, _ = table()
    outcomes = set()
    with rewritten((X, np.nan, -X, X.copy())):
        for _ in range(20):
            assert model.tree_.is_leaf[model.apply(X)].all()
            with suppress(RuntimeError):
                paths = model.decision_path(X)
                paths.check_format()
                outcomes.add(paths[:, 0].sum())
    assert outcomes <= {len(X)}


def fit_while_rewritten(kind, victim, n_fits):
    """How many fits gave a tree, each of which must be a sound one of bounded size."""
    rng, n_trees = np.random.default_rng(0), 0
    for n_rows in (300, 12_000) * (n_fits // 2):
        X = rng.normal(size=(n_rows, 6)) * (rng.random((n_rows, 6)) < rng.choice([0.1, 1]))
        is_regressor = kind.endswith("Regressor")
        y = rng.normal(size=n_rows) if is_regressor else rng.integers(0, 3, n_rows, np.int32)
        arrays = {
            "X": X,
            "y": y,
            "weights": 1 + rng.random(n_rows) if victim == "weights" else None,
        }
        array, model = arrays[victim], getattr(jtree, kind)(n_jobs=2)
        wild = [np.nan, np.inf, 1e300] if array.dtype.kind == "f" else [2**30]
        others = [0, -array, rng.permutation(array), *wild]
        # From the start of growth, since the checks before it would refuse most of these.
        start, meddling = type(model)._split_rule, ExitStack()

        def begin(*arguments, array=array, others=others, start=start, meddling=meddling):
            rule = start(*arguments)
            chosen = [others[i] for i in rng.permutation(len(others))[:2]]
            meddling.enter_context(rewritten((array, *chosen, array.copy())))
            return rule

        with (
            mock.patch.object(type(model), "_split_rule", begin),
            meddling,
            np.errstate(all="ignore"),
            suppress(ValueError, RuntimeError, OverflowError),
        ):
            tree = model.fit(X, y, arrays["weights"]).tree_
            assert tree.node_count < 2 * n_rows and tree.is_leaf[tree.apply(np.ones((1, 6)))]
            n_trees += 1
    return n_trees


@posix_only
@pytest.mark.parametrize(
    ("kind", "victim"),
    [
        ("DecisionTreeClassifier", "X"),
        ("DecisionTreeClassifier", "y"),
        ("DecisionTreeClassifier", "weights"),
        ("DecisionTreeRegressor", "X"),
        ("DecisionTreeRegressor", "y"),
    ],
)
def test_rewriting_the_data_during_a_fit_gives_some_tree_or_an_error(kind, victim):
    script = f"""
        import os, threading, time, psutil
        from tests.kernels.test_processes import fit_while_rewritten

        def watch():
            while psutil.Process().memory_info().rss < 2**31:
                time.sleep(0.02)
            os._exit(1)

        threading.Thread(target=watch, daemon=True).start()
        print(fit_while_rewritten({kind!r}, {victim!r}, 16))
    """
    assert int(*run_script(script, folder=Path(__file__).parents[2])) > 0


@pytest.fixture(scope="module")
def deep():
    x = np.arange(8001.0)[:, None]
    model = jtree.DecisionTreeClassifier().fit(x, x[:, 0] % 2)
    assert model.get_depth() == 8000
    return model


def with_shared_rows(model):
    from jtree.tree import Tree
    from jtree_kernels.contract import EVERY_CHILD

    tree, nodes = model.tree_, model.tree_.nodes.copy()
    nodes["missing_child"][~tree.is_leaf] = EVERY_CHILD
    return model._with_tree(Tree(tree.arrays._replace(nodes=nodes), 1, tree.n_classes))


@posix_only
@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize(
    ("method", "shares_rows", "cell"),
    [
        ("predict", False, 8000),
        ("apply", True, 8000),
        ("predict_proba", True, np.nan),
        ("decision_path", False, 8000),
    ],
)
def test_ctrl_c_stops_a_prediction_at_depth_8000(
    deep, n_jobs, method, shares_rows, cell, monkeypatch
):
    monkeypatch.setattr("jtree_kernels.cpu.predict.walker._STEPS_PER_NODE", np.inf)  # no shortcut
    model = (with_shared_rows(deep) if shares_rows else deep).set_params(n_jobs=n_jobs)
    predict, X = getattr(model, method), np.full((2_000_000, 1), float(cell))
    predict(X[:1]), predict(np.zeros((20_000, 1)))
    start = time.process_time()  # which a busy machine does not stretch
    with ctrl_c_after(0.1):
        predict(X)
    assert time.process_time() - start < n_jobs


def test_a_very_deep_tree_predicts_every_row_across_slices_of_time(deep):
    x = np.random.default_rng(0).integers(6000, 8001, 12_000)
    X, sharing = x[:, None].astype(float), with_shared_rows(deep)
    for model in (deep, sharing):
        np.testing.assert_array_equal(model.predict(X), x % 2)
        np.testing.assert_array_equal(model.predict_proba(X)[:, 1], x % 2)
    X[:3000:3] = np.nan
    expected = np.where(np.isnan(X[:, 0]), 4000 / 8001, x % 2)
    np.testing.assert_allclose(sharing.predict_proba(X)[:, 1], expected)
    lengths = np.diff(deep.decision_path(X[-200:]).indptr)
    np.testing.assert_array_equal(lengths, deep.tree_.depths[deep.apply(X[-200:])] + 1)


def test_predictions_scratch_follows_the_rows_paths_not_the_trees_size():
    X, y = table(100_000)
    model = jtree.DecisionTreeClassifier(n_jobs=1).fit(X, np.random.default_rng(0).permutation(y))
    model.decision_path(X[:5])
    tracemalloc.start()
    try:
        model.decision_path(X[:5])
        assert tracemalloc.get_traced_memory()[1] < 4 * model.tree_.node_count
    finally:
        tracemalloc.stop()


def test_a_forests_other_trees_stop_when_one_fails():
    from jtree_kernels.runtime.team import Team

    started, ended = threading.Event(), threading.Event()

    def work(_, item, n_threads):
        if item == 0:
            assert started.wait(60)
            raise MemoryError
        try:
            Team(2).each(2**60, lambda job, thread: started.set())
        finally:
            ended.set()

    with pytest.raises(MemoryError):
        on_threads(work, None, [0, 1], 2)
    assert ended.wait(60)


@pytest.mark.parametrize(
    ("environment", "configured", "expected"),
    [
        ({"OMP_NUM_THREADS": "1"}, None, 1),
        ({"OMP_NUM_THREADS": "3,2"}, -1, 3),
        ({"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "5"}, None, 5),
        ({"OMP_NUM_THREADS": "many"}, None, 8),
        ({}, 1, 1),
        ({}, -3, 6),
        ({"OMP_NUM_THREADS": "1"}, 200, 8),
    ],
)
def test_limits_from_outside_apply_unless_n_jobs_is_given(environment, configured, expected):
    others = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    with (
        mock.patch.dict(os.environ, others | environment, clear=True),
        mock.patch("jtree.resources.usable_cores", lambda: 8),
        joblib.parallel_config(n_jobs=configured),
    ):
        assert [count_threads(n_jobs) for n_jobs in (None, 4, -1)] == [expected, 4, 8]


@pytest.mark.parametrize("limit", ["OMP_NUM_THREADS", "parallel_config"])
def test_a_limit_of_one_thread_starts_none(model, limit):
    script = f"""
        import joblib
        threading.Thread.start = lambda thread: sys.exit("started a thread")
        with joblib.parallel_config(n_jobs={1 if limit == "parallel_config" else None}):
            print(jtree.RandomForestClassifier(3, bootstrap=False).fit(X, y).score(X, y))
    """
    assert run_script(PRELUDE, script, **{limit: "1"}) == ["1.0"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_joblibs_multiprocessing_back_end_grows_the_same_forest():
    X, y = table(500)
    forest = jtree.RandomForestClassifier(5, bootstrap=False, random_state=0, n_jobs=2)
    expected = forest.fit(X, y).apply(X)
    with joblib.parallel_config("multiprocessing"):
        np.testing.assert_array_equal(forest.fit(X, y).apply(X), expected)


def test_trees_go_only_to_the_dask_workers_that_have_the_resources():
    distributed = pytest.importorskip("distributed")
    options = {"nthreads": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    workers = {
        "plain": {"cls": distributed.Worker, "options": options},
        "large": {"cls": distributed.Worker, "options": options | {"resources": {"room": 1}}},
    }
    scheduler = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.SpecCluster(workers, {"cls": distributed.Scheduler, "options": scheduler}) as c,
        distributed.Client(c) as client,
    ):
        with joblib.parallel_config("dask", resources={"room": 1}):
            jtree.RandomForestClassifier(9, bootstrap=False).fit(*table(500))
        counts = client.run(
            lambda dask_worker: (dask_worker.name, dask_worker.state.executed_count)
        )
    assert dict(counts.values()) == {"plain": 0, "large": 8}
