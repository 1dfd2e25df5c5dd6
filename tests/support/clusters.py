"""A real Dask cluster, on the loopback address."""

import os
from contextlib import contextmanager
from unittest import mock

import pytest


@contextmanager
def two_workers(set_as_default=True):
    """The client of two processes with one thread each."""
    distributed = pytest.importorskip("distributed")
    with (
        mock.patch.dict(os.environ),  # Dask leaves OMP_NUM_THREADS=1 behind
        distributed.LocalCluster(
            host="127.0.0.1",
            n_workers=2,
            threads_per_worker=1,
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        distributed.Client(cluster, set_as_default=set_as_default) as client,
    ):
        yield client
