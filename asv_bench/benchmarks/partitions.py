"""A folder of Parquet files on two Dask workers of one thread each, beside the same in memory."""

import os
import tempfile
import threading
from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock

import numpy as np
import psutil

from .contest import best_seconds
from .tables import Case, classes, noise, regression
from .trees import DEPTHS, fit

N_ROWS, N_FILES = 5_000_000, 10
TABLES = {"binary": classes, "regression": regression, "noise": lambda n: noise(n, 28)}


def write_files(case, folder, n_files=N_FILES, first=0):
    import pyarrow as pa
    import pyarrow.parquet as pq

    parts = zip(np.array_split(case.X, n_files), np.array_split(case.y, n_files), strict=True)
    for number, (X, y) in enumerate(parts, first):
        table = pa.table({**{f"x{k}": column for k, column in enumerate(X.T)}, "y": y})
        pq.write_table(table, f"{folder}/{number:03}.parquet", use_dictionary=False)


@contextmanager
def two_workers(**options):
    import distributed

    with (
        mock.patch.dict(os.environ),  # Dask leaves OMP_NUM_THREADS=1 behind
        distributed.LocalCluster(
            host="127.0.0.1",
            n_workers=2,
            threads_per_worker=1,
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            **options,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def fit_files(folder, kind, depth):
    import dask.dataframe as dd

    import jtree

    table = dd.read_parquet(folder)
    model = getattr(jtree, "DecisionTree" + kind)(max_depth=depth)
    return model.fit(table.drop(columns="y"), table["y"])


def race(case, depth, repeats=5):
    """Seconds from the files and in memory, both on two threads."""
    fit(case.head(200_000), depth, n_jobs=2)
    in_memory, expected = best_seconds(lambda: fit(case, depth, n_jobs=2), repeats, 15)
    with tempfile.TemporaryDirectory() as folder, two_workers():
        write_files(case, folder)
        fit_files(folder, case.kind, 2)  # the workers import jtree, and load its kernels
        from_files, model = best_seconds(lambda: fit_files(folder, case.kind, depth), repeats, 20)
    assert model.tree_.nodes.tobytes() == expected.tree_.nodes.tobytes()
    return from_files, in_memory


class Traffic(NamedTuple):
    """Of one depth."""

    rounds: int = 0
    histogram_bytes: int = 0
    other_bytes: int = 0  # mostly gathered entries


def traffic(case, depth):
    """By depth, what the driver waits for and receives while nodes are not shipped."""
    from dask.sizeof import sizeof

    from jtree.distributed.workers import Cluster
    from jtree_kernels.cpu.partitions.growth import PartitionedGrowth

    fetch, split, by_depth, depths = Cluster.fetch, PartitionedGrowth.split, {}, []

    def counted_fetch(self, held):
        results = fetch(self, held)
        if depths:
            n_bytes, is_histogram = sum(map(sizeof, results)), "histogram" in held[0].key[0]
            more = (1, n_bytes * is_histogram, n_bytes * (not is_histogram))
            by_depth[depths[0]] = Traffic(
                *np.add(by_depth.get(depths[0], Traffic()), more).tolist()
            )
        return results

    def noted_split(self, batch, min_gain):
        depths.append(int(batch.open["depth"][0]))
        try:
            return split(self, batch, min_gain)
        finally:
            depths.clear()

    with (
        tempfile.TemporaryDirectory() as folder,
        two_workers(),
        mock.patch.object(Cluster, "fetch", counted_fetch),
        mock.patch.object(PartitionedGrowth, "split", noted_split),
    ):
        write_files(case, folder)
        fit_files(folder, case.kind, depth)
    return by_depth


@contextmanager
def watching(client):
    """Yields the peak resident bytes of this process, then of each worker."""
    ids = [os.getpid(), *client.run(os.getpid).values()]
    processes, peaks, done = list(map(psutil.Process, ids)), np.zeros(len(ids)), threading.Event()

    def watch():
        while not done.wait(0.02):
            np.maximum(peaks, [each.memory_info().rss for each in processes], out=peaks)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()
    assert all(each.is_running() for each in processes), "A worker passed its memory limit."


def write_large_table(folder, n_bytes):
    """Jittered copies of a million rows, in files of 250,000."""
    case, rng = classes(1_000_000), np.random.default_rng(0)
    n_copies = -(-int(n_bytes) // case.X.nbytes)
    for copy in range(n_copies):
        jittered = case.X + rng.uniform(-0.01, 0.01, 28).astype(np.float32)
        write_files(Case(jittered, case.y), folder, 4, 4 * copy)
    return n_copies * len(case.X)


def beyond_memory(limit=10**9, depth=3):
    """A table of three times the two workers' memory: its rows, the seconds, and the peaks."""
    with tempfile.TemporaryDirectory() as folder:
        n_rows = write_large_table(folder, 3 * 2 * limit)
        with two_workers(memory_limit=limit) as client, watching(client) as peaks:
            seconds, model = best_seconds(lambda: fit_files(folder, "Classifier", depth), 1)
    assert model.tree_.nodes["n_rows"][0] == n_rows
    return n_rows, seconds, peaks


class FromFiles:
    params = (["binary", "regression"], DEPTHS)
    param_names = ("table", "depth")
    timeout = 600

    def track_time_over_memory(self, table, depth):
        from_files, in_memory = race(TABLES[table](N_ROWS), depth)
        return from_files / in_memory


class Rounds:
    params = (["binary", "noise"], [N_ROWS // 4, N_ROWS])
    param_names = ("table", "rows")
    timeout = 600

    def setup(self, table, n_rows):
        by_depth = traffic(TABLES[table](n_rows), 8)
        self.mean = Traffic(*np.mean(list(by_depth.values()), axis=0))

    def track_rounds_per_depth(self, table, n_rows):
        return self.mean.rounds

    def track_bytes_per_depth(self, table, n_rows):
        return self.mean.histogram_bytes + self.mean.other_bytes


class BeyondMemory:
    timeout = 1800

    def track_peak_of_a_worker(self):
        return beyond_memory()[2][1:].max()
