"""A stand-in for the part of cuDF that jtree uses, on CuPy or on its stand-in.

It follows cuDF's `Series`, `DataFrame` and `ColumnBase`: a column of numbers has the CUDA array
interface, with a mask only if it has nulls, and no DLPack; nothing turns into a NumPy array by
itself; and `to_pandas` makes integers with nulls floats. What lies under a null is arbitrary.
"""

from types import ModuleType

import numpy as np
import pandas as pd

from jtree_kernels.cuda.runtime.gpu import load_cupy


def _is_number(dtype):
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


class _OnDevice:
    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a host NumPy array via __array__ is not allowed")

    def __len__(self):
        return self.shape[0]


class Series(_OnDevice):
    """From a pandas series. Its missing values become nulls, and then its dtype NumPy's."""

    ndim = 1

    def __init__(self, series, downloads=None):
        self._series = series = pd.Series(series)
        self._downloads, self.shape = [] if downloads is None else downloads, series.shape
        self._stored = getattr(series.dtype, "numpy_dtype", series.dtype)
        self.null_count = int(series.isna().sum())
        self.dtype = self._stored if self.null_count else series.dtype
        if _is_number(self._stored):
            self._data = load_cupy().asarray(series.to_numpy(self._stored, na_value=1))

    @property
    def __cuda_array_interface__(self):
        if not _is_number(self._stored):
            raise AttributeError("'Series' object has no attribute '__cuda_array_interface__'")
        return {
            "shape": self.shape,
            "strides": (self._stored.itemsize,),
            "typestr": self._stored.str,
            "data": (self._data.data.ptr, False),
            "version": 3,
        } | ({"mask": object()} if self.null_count else {})

    def astype(self, dtype):
        return Series(self._series.astype(dtype), self._downloads)

    def to_cupy(self, dtype=None, copy=False, na_value=None):
        if self.null_count and na_value is None:
            raise ValueError("Column must have no nulls.")
        return load_cupy().asarray(self._series.to_numpy(self.dtype, na_value=na_value))

    def to_pandas(self):
        self._downloads.append(self._series.name)
        if not _is_number(self.dtype):
            return self._series.copy()
        with_nulls = {"b": object, "f": self.dtype}.get(self.dtype.kind, np.float64)
        return self._series.astype(with_nulls if self.null_count else self.dtype)


class DataFrame(_OnDevice):
    ndim = 2

    def __init__(self, frame):
        frame = pd.DataFrame(frame)
        self.downloads = []  # the names of the columns that came to the host
        self.columns, self.shape, self._like = frame.columns, frame.shape, frame[[]]
        self._columns = {name: Series(own, self.downloads) for name, own in frame.items()}

    def __getitem__(self, name):
        return self._columns[name]

    def items(self):
        yield from self._columns.items()

    def to_pandas(self):
        return self._like.assign(**{name: own.to_pandas() for name, own in self.items()})


def cudf_module():
    cudf = ModuleType("cudf")
    vars(cudf).update(DataFrame=DataFrame, Series=Series, __version__="25.10.00")
    return cudf
