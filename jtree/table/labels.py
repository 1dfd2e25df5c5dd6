"""A fitted model's labels become class numbers, and class numbers labels and text.

`classes` is one output's `classes_`. A label finds the class that it equals, or else the one that
is the same by the rule in `spelling`, so "1" finds 1 and a date finds its datetime64.
"""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from jtree.table.column import ColumnError, is_missing, shown
from jtree.table.spelling import as_level, plain_spelling
from jtree.table.targets import encode_labels
from jtree_kernels.contract import Array


def _spelling(label: Any) -> str | None:
    if hasattr(label, "to_timestamp"):  # a column of pandas' periods is read as their starts
        label = label.to_timestamp()
    try:
        return None if is_missing(label) else plain_spelling(as_level(label))
    except ColumnError:  # an object that only equality can find
        return None


def class_numbers(labels: Iterable[Hashable], classes: Array) -> Array:
    """Each label's position in `classes`, as int32; -1 for one that is no class."""
    by_value = {label: number for number, label in enumerate(classes)}
    labels = list(labels)
    numbers = np.array([by_value.get(label, -1) for label in labels], np.int32)
    if len(strangers := np.flatnonzero(numbers < 0)):
        by_spelling = {_spelling(label): number for label, number in reversed(by_value.items())}
        by_spelling.pop(None, None)
        numbers[strangers] = [by_spelling.get(_spelling(labels[index]), -1) for index in strangers]
    return numbers


def class_number(label: Any, classes: Array, argument: str) -> int:
    """The class that the user's `argument` names."""
    number = class_numbers([label], classes)[0] if isinstance(label, Hashable) else -1
    if number < 0:
        raise ValueError(
            f"{argument} is {shown(label)}, which is not in classes_ ({_examples(classes)})."
        )
    return int(number)


def conform_labels(y: Any, n_rows: int, classes_by_output: Sequence[Array]) -> Array:
    """(rows, outputs) int32 class numbers of a fitted model; -1 for a label that it never saw."""
    positions, found_by_output = encode_labels(y, n_rows)
    if len(found_by_output) != len(classes_by_output):
        raise ValueError(
            f"y has {len(found_by_output)} outputs, but the model was fitted on "
            f"{len(classes_by_output)}."
        )
    outputs = []
    for rows, found, classes in zip(positions.T, found_by_output, classes_by_output, strict=True):
        numbers = class_numbers(found, classes)
        if (numbers < 0).all():
            warnings.warn(
                f"No label of y, such as {_examples(found)}, is among the model's classes, such "
                f"as {_examples(classes)}: every row counts as an error.",
                stacklevel=3,
            )
        outputs.append(numbers.take(rows))
    return np.stack(outputs, axis=1)


def class_factors(class_weight: Mapping[Any, float], classes: Array) -> Array:
    """Each class's weight; 1 if it has none.

    As in scikit-learn, a key that is no class is an error only if a class also lacks a key, since
    a fold of cross-validation may miss a rare class.
    """
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight needs a dict for each output, not {class_weight!r}.")
    factors = np.ones(len(classes))
    keys: dict[int, Any] = {}
    numbers = class_numbers(class_weight, classes).tolist()
    for (label, factor), number in zip(class_weight.items(), numbers, strict=True):
        if number in keys:
            raise ValueError(
                f"class_weight names one class twice, as {shown(keys[number])} and {shown(label)}."
            )
        if number >= 0:
            factors[number], keys[number] = factor, label
    if len(keys) < min(len(classes), len(class_weight)):
        unweighted = np.delete(classes, list(keys))
        raise ValueError(
            f"The classes, [{_examples(unweighted)}], are not in class_weight, whose key "
            f"{shown(list(class_weight)[numbers.index(-1)])} is no class."
        )
    return factors


def python_label(label: Any) -> Any:
    """An element of `classes` without NumPy's wrapping, where Python has the same value."""
    is_time = isinstance(label, np.datetime64 | np.timedelta64)  # `item` may make these integers
    return label.item() if isinstance(label, np.generic) and not is_time else label


def label_text(label: Any) -> str:
    """A label as exports print it."""
    if isinstance(label, np.timedelta64):
        return str(label.astype("m8[us]").item() if label == label.astype("m8[us]") else label)
    return str(as_level(label) if isinstance(label, bytes | np.datetime64) else label)


def _examples(labels: Array) -> str:
    texts = [repr(python_label(label)) for label in labels[:5]]
    return ", ".join([*texts, "..."] if len(labels) > 5 else texts)
