"""Tables in every container, and what the readers make of them."""

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from jtree.table import conform_table, read_table
from jtree_kernels.contract import CELL_DTYPES

NAN = np.nan


def chunked(columns):
    table = pa.table(columns)
    return pa.concat_tables([table[:1], table[1:]])


FRAMES = {
    "pandas": pd.DataFrame,
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "narwhals": lambda columns: nw.from_native(pl.DataFrame(columns)),
    "arrow": pa.table,
    "arrow chunks": chunked,
    "arrow batch": pa.record_batch,
}
CONTAINERS = {
    **FRAMES,
    "rows": lambda columns: list(zip(*columns.values(), strict=True)),
    "objects": lambda columns: np.array(list(columns.values()), object).T,
}
every_frame = pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)


def values(table):
    """The table as the contract says that kernels see it."""
    columns = table.cells if isinstance(table.cells, tuple) else table.cells.T
    result = np.array([column.astype(float) for column in columns])
    for numbers, column, nullable in zip(result, columns, table.nullable, strict=True):
        assert column.dtype in CELL_DTYPES
        if nullable:
            numbers[column == np.iinfo(column.dtype).min] = NAN
    return result.T


def read(X, categorical="from_dtype"):
    table, schema = read_table(X, categorical)
    return values(table), schema.features


def conform(fitted, X, categorical="from_dtype"):
    return values(conform_table(X, read_table(fitted, categorical)[1], "Model"))
