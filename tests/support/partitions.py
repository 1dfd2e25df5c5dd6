"""Tables in partitions of any sizes, and ways to steer tiny ones through the rounds."""

from contextlib import contextmanager
from itertools import pairwise
from unittest import mock

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

from jtree.distributed import workers
from jtree_kernels.cpu.partitions import growth
from tests.support.tables import assert_same_tree


def _listed(parts, number):
    return parts[number]


def frame_of(parts):
    """A Dask frame of exactly these partitions, whatever their dtypes."""
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_map(
            _listed,
            [parts] * len(parts),
            range(len(parts)),
            meta=parts[0][:0],
            enforce_metadata=False,
        )


def cut(data, cuts):
    """An array or a frame as a Dask collection, cut before these rows."""
    edges = [0, *cuts, len(data)]
    if isinstance(data, pd.DataFrame | pd.Series):
        return frame_of([data.iloc[start:end] for start, end in pairwise(edges)])
    return da.from_array(data, (tuple(np.diff(edges)), *data.shape[1:]))


@contextmanager
def small_workers(task_bytes, fewest_entries=1):
    """No client, and tasks of so many bytes: few make many shards, and ship only tiny nodes."""
    with (
        dask.config.set(scheduler="sync"),
        mock.patch.object(workers, "_MOST_TASK_BYTES", task_bytes),
        mock.patch.object(growth, "FEWEST_ENTRIES", fewest_entries),
    ):
        yield


def assert_same_model(ours, theirs):
    assert ours.schema_ == theirs.schema_
    assert ours.schema_.with_gaps == theirs.schema_.with_gaps
    assert vars(ours).keys() == vars(theirs).keys()
    for name in ("classes_", "feature_names_in_", "n_outputs_", "device_", "_digest", "_n_rows"):
        np.testing.assert_equal(getattr(ours, name, None), getattr(theirs, name, None))
    for one, other in zip(*(getattr(m, "estimators_", [m]) for m in (ours, theirs)), strict=True):
        assert_same_tree(one, other)
        np.testing.assert_equal(one.tree_.orders, other.tree_.orders)
