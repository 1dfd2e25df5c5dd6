"""A cluster of two processes on the loopback address, with one thread each."""

import os
import signal
import time
from contextlib import contextmanager
from functools import partial
from unittest import mock

import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from jtree import DecisionTreeClassifier, RandomForestClassifier
from jtree.distributed.workers import Cluster
from jtree_kernels.runtime.team import STOP
from tests.support.clusters import two_workers
from tests.support.interrupting import interrupted_by
from tests.support.partitions import assert_same_model

N_ROWS, N_FILES = 80_000, 4
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(N_ROWS, 12)).astype(np.float32)).add_prefix("x")
Y = (X["x0"] * X["x1"] + X["x2"] + RNG.normal(size=N_ROWS) > 0).rename("y")


@pytest.fixture(scope="module")
def client():
    DecisionTreeClassifier(max_depth=9).fit(X, Y)  # so that the workers find the kernels compiled
    with two_workers(set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    dd.from_pandas(X.assign(y=Y), N_FILES).to_parquet(folder, compute_kwargs={"scheduler": "sync"})
    return folder


@pytest.fixture
def table(client, folder):
    with client.as_current():
        table = dd.read_parquet(folder)
        yield table.drop(columns="y"), table["y"]
    assert_is_freed(client)


def assert_is_freed(client):
    deadline = time.monotonic() + 15
    while client.cluster.scheduler.tasks or any(client.has_what().values()):
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def before_round(number, action):
    """Call `action` when the driver is about to wait for the workers for that time."""
    fetch, calls = Cluster.fetch, []

    def counted(self, held):
        calls.append(None)
        if len(calls) == number:
            action()
        return fetch(self, held)

    with mock.patch.object(Cluster, "fetch", counted):
        yield calls
    assert len(calls) >= number


@pytest.mark.parametrize(
    "model",
    [DecisionTreeClassifier(verbose=True), RandomForestClassifier(3, max_depth=9, random_state=0)],
    ids=["tree", "forest"],
)
def test_the_model_is_that_of_the_whole_table(table, model, capsys):
    with before_round(5, lambda: None):
        ours = clone(model).fit(*table)
    assert ("80.0k/80.0k" in capsys.readouterr().err) == (model.verbose is True)
    assert_same_model(ours, clone(model).set_params(verbose=False).fit(X, Y))
    assert ours.score(*table) == ours.score(X, Y)
    np.testing.assert_array_equal(ours.predict(table[0]).compute(), ours.predict(X))


def test_a_depth_takes_three_rounds(table):
    counts = []
    for depth in (1, 2):
        with before_round(1, lambda: None) as calls:
            DecisionTreeClassifier(max_depth=depth).fit(*table)
        counts.append(len(calls))
    assert counts[1] - counts[0] == 3


def test_large_work_reaches_all_its_tasks(client):
    workers, values = Cluster(client, 1), np.arange(10**6)
    assert workers.gather(partial(np.take, values), [5, 7, 9]) == [5, 7, 9]
    workers.close()


def test_an_error_in_a_partition_names_its_cause(table):
    def spoil(part, partition_info=None):
        if partition_info["number"] == 2:
            raise OSError("this file is damaged")
        return part

    with pytest.raises(OSError, match="this file is damaged"):
        DecisionTreeClassifier().fit(table[0].map_partitions(spoil, meta=table[0]._meta), table[1])


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), RandomForestClassifier(50)])
def test_ctrl_c_frees_the_cluster_but_for_the_users_own(client, table, model):
    own = dd.from_pandas(X, N_FILES).persist()
    with (
        before_round(12, lambda: os.kill(os.getpid(), signal.SIGINT)),
        interrupted_by(signal.SIGINT) as interruption,  # whose traceback holds the futures
    ):
        model.fit(own, table[1])
    assert len(own.compute()) == N_ROWS
    for future in distributed.futures_of(own):
        future.release()
    assert_is_freed(client)
    assert interruption.traceback and not hasattr(model, "schema_")


def spin(seconds):
    """As a kernel does."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and not STOP.get().is_set():
        time.sleep(0.01)


def test_tasks_that_are_running_stop_too(client):
    def n_running():
        return sum(client.run(lambda dask_worker: len(dask_worker.active_threads)).values())

    workers, deadline = Cluster(client, 1), time.monotonic() + 40
    held = workers.map(spin, [60, 60])
    while not n_running():
        assert time.monotonic() < deadline and held
    workers.close()
    while n_running():
        assert time.monotonic() < deadline


def kill_a_worker(client):
    """The one that holds more."""
    held = client.has_what()
    address = max(held, key=lambda each: len(held[each]))
    os.kill(client.run(os.getpid, workers=[address])[address], signal.SIGKILL)


def test_a_lost_worker_costs_only_time(client, table):
    with before_round(13, lambda: kill_a_worker(client)):
        ours = DecisionTreeClassifier().fit(*table)
    assert_same_model(ours, DecisionTreeClassifier().fit(X, Y))


@pytest.mark.slow
def test_a_partition_that_comes_back_changed_is_refused(client, table):
    client.wait_for_workers(2)
    fickle = da.zeros(X.shape, chunks=(20_000, -1)).map_blocks(
        lambda block: np.random.default_rng().random(block.shape), dtype=float
    )
    with (
        before_round(10, lambda: kill_a_worker(client)),
        pytest.raises(ValueError, match="had to compute again has other rows"),
    ):
        DecisionTreeClassifier().fit(fickle, Y.to_numpy())
