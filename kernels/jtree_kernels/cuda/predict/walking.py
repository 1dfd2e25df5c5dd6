"""A table's rows as the kernels that walk packed nodes take them."""

from __future__ import annotations

import numpy as np

from jtree_kernels.cuda.records import WORD
from jtree_kernels.cuda.runtime.arguments import Group
from jtree_kernels.cuda.runtime.shapes import Shape, thread_each
from jtree_kernels.cuda.storage.columns import Columns

_STAGED = np.dtype(np.int32)
_MOST_STAGED = 64  # features; more would leave a multiprocessor too few threads
_STAGED_PER_STEP = 2  # a cell is copied in about half the time that a step takes to fetch it


def rows_to_walk(columns: Columns, n_steps: float) -> tuple[Shape, Group]:
    """The shape and the Rows for a kernel in which a row takes about so many steps."""
    shape, n_features = thread_each(columns.n_rows), columns.records.size
    n_staged = n_features * (n_features <= min(_MOST_STAGED, _STAGED_PER_STEP * n_steps))
    rows = Group("Rows", columns=columns.records, n_rows=columns.n_rows, n_staged=n_staged)
    return shape._replace(words=shape.block * n_staged * _STAGED.itemsize // WORD), rows
