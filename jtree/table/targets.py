"""y and the weights become checked arrays."""

from __future__ import annotations

import warnings
from numbers import Real
from typing import Any

import numpy as np

from jtree.table.column import COMPLEX, Column, ColumnError, gaps, is_number, shown
from jtree.table.encoding import encode_array, encoded
from jtree.table.frames import Source
from jtree.table.objects import as_numbers, used_entries
from jtree.table.sources import open_source
from jtree_kernels.contract import MAX_CLASSES, MAX_TARGET, Array


def open_by_row(data: Any, name: str, n_rows: int) -> Source:
    source = open_source(data, name)
    shape = source.shape
    if not shape:
        raise TypeError(f"{name} must have a value for each row, but is the scalar {shown(data)}.")
    if len(shape) > 2 or shape[1:] == (0,):
        raise ValueError(f"{name} must be one column or several, but has shape {shape}.")
    check_length(name, shape[0], n_rows)
    return source


def check_length(name: str, n_own: int, n_rows: int) -> None:
    if n_own != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {name} has "
            f"{n_own} rows, but X has {n_rows}."
        )


def _for_kernels(array: Array) -> Array:
    """Numba would compile again for an array that is strided, unaligned or read-only."""
    return array if array.flags.carray else array.copy()


def _side_by_side(columns: list[Array]) -> Array:
    return _for_kernels(columns[0][:, None]) if len(columns) == 1 else np.stack(columns, axis=1)


def _refuse_gaps(missing: Array | None) -> None:
    if missing is not None and missing.any():
        raise ColumnError(
            f"contains NaN or another missing value in {np.count_nonzero(missing):,} of its rows, "
            f"first at position {missing.argmax()}. Drop those rows, or fill them in."
        )


def _refuse_infinity(numbers: Array) -> None:
    if np.isinf(numbers).any():
        raise ColumnError(f"contains infinity, first at position {np.isinf(numbers).argmax()}.")


def _refuse_continuous(numbers: Array) -> None:
    fractional = numbers != np.floor(numbers)
    if fractional.any():
        raise ColumnError(
            f"holds fractions, such as {shown(numbers[fractional.argmax()])}. Unknown label type: "
            "continuous. Use a regressor, or convert the values to strings if they are classes."
        )


def _sorted_labels(labels: list[Any]) -> tuple[list[int], Array]:
    """The order of distinct Python objects, and the objects in that order in a fitting dtype."""
    if any(isinstance(label, complex | np.complexfloating) for label in labels):
        raise ColumnError(COMPLEX)
    try:
        order = sorted(range(len(labels)), key=labels.__getitem__)
    except TypeError:
        by_type = {type(label): label for label in labels}
        if len(by_type) > 1:
            examples = " and ".join(shown(label) for label in list(by_type.values())[:3])
            raise ColumnError(
                f"mixes labels of different types, such as {examples}. Convert them to one type."
            ) from None
        order = sorted(range(len(labels)), key=lambda index: repr(labels[index]))
    classes = np.fromiter((labels[index] for index in order), object, len(order))
    if all(map(is_number, labels)):
        fractions = np.array([label for label in labels if not isinstance(label, int)], np.float64)
        _refuse_infinity(fractions)
        _refuse_continuous(fractions)
        # scikit-learn's metrics refuse numbers that are held as objects.
        natural = np.array(classes.tolist())
        if natural.tolist() == classes.tolist():
            classes = natural
    return order, classes


def _read_classes(column: Column) -> tuple[Array, Array]:
    values = column.values
    if column.dictionary is None and values.dtype.kind in "biufmMUS":
        _refuse_gaps(gaps(column))
        if values.dtype.kind == "f":
            _refuse_infinity(values)
            _refuse_continuous(values[:64])
        numbers, classes = encode_array(values)
        if values.dtype.kind == "f":
            _refuse_continuous(classes)
    else:
        column = encoded(column)
        used, labels = used_entries(column)
        by_entry = np.full(len(column.dictionary or ()) + 1, -1, np.int32)
        order, classes = _sorted_labels(labels)
        by_entry[used[order]] = np.arange(len(order))
        numbers = by_entry.take(column.values)
        _refuse_gaps(numbers < 0)
    if len(classes) > MAX_CLASSES:
        raise ColumnError(
            f"has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. Use a regressor if "
            "it is a continuous quantity."
        )
    return numbers, classes


def encode_labels(y: Any, n_rows: int) -> tuple[Array, list[Array]]:
    """(rows, outputs) int32 class numbers in C order, and each output's sorted classes."""
    if isinstance(y, list | tuple) and y and all(type(label) is str for label in y):
        y = np.array(y)  # gives `classes_` the dtype that it has in scikit-learn
    outputs = open_by_row(y, "y", n_rows).read("y", lambda column, _: _read_classes(column))
    return _side_by_side([numbers for numbers, _ in outputs]), [classes for _, classes in outputs]


def read_labels(y: Any, n_rows: int) -> tuple[Array, list[Array]]:
    """`encode_labels` for training, with scikit-learn's warning against a quantity."""
    numbers, classes = encode_labels(y, n_rows)
    warn_of_quantity(classes, n_rows)
    return numbers, classes


def warn_of_quantity(classes: list[Array], n_rows: int) -> None:
    if n_rows > 20 and max(map(len, classes)) > round(n_rows / 2):
        warnings.warn(
            "The number of unique classes is greater than 50% of the number of samples. If y is "
            "a quantity, use a regressor.",
            stacklevel=3,
        )


def _finite_numbers(column: Column, reason: str) -> tuple[Array, float, float]:
    """The column as float64, with its least and greatest value."""
    column = as_numbers(column, reason)
    _refuse_gaps(column.missing)
    numbers = column.values.astype(np.float64, copy=False)
    low, high = numbers.min(), numbers.max()
    if not -np.inf < low <= high < np.inf:
        _refuse_gaps(np.isnan(numbers))
        _refuse_infinity(numbers)
    return numbers, low, high


def _read_values(column: Column) -> Array:
    numbers, low, high = _finite_numbers(column, "a regressor predicts numbers")
    if max(-low, high) > MAX_TARGET:
        raise ColumnError(
            f"holds {max(low, high, key=abs):g}, and targets beyond ±{MAX_TARGET:g} overflow when "
            "they are squared. Rescale it."
        )
    return numbers


def read_targets(y: Any, n_rows: int) -> Array:
    """(rows, outputs) finite float64s in C order; possibly a view of `y`."""
    return _side_by_side(
        open_by_row(y, "y", n_rows).read("y", lambda column, _: _read_values(column))
    )


def _read_weights(column: Column) -> Array:
    weights, low, _ = _finite_numbers(column, "weights are numbers")
    if low < 0:
        raise ColumnError(
            f"holds the negative weight {low:g} at position {weights.argmin()}. Negative values "
            "in data have no meaning as weights."
        )
    return _for_kernels(weights)


def read_weights(sample_weight: Any, n_rows: int) -> Array | None:
    """A finite, non-negative float64 per row; possibly a view of `sample_weight`."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight, np.float64)
    elif isinstance(sample_weight, np.ndarray) and not sample_weight.ndim:
        raise TypeError(
            "Input should have at least 1 dimension i.e. satisfy `len(x.shape) > 0`, got scalar "
            f"`{sample_weight.astype(float)!r}` instead. Pass sample_weight as a number."
        )
    source = open_by_row(sample_weight, "sample_weight", n_rows)
    if len(source.shape) != 1:
        raise ValueError(
            f"Sample weights must be 1D array or scalar, but have shape {source.shape}."
        )
    return source.read("sample_weight", lambda column, _: _read_weights(column))[0]
