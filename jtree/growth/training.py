"""Everything that `fit` was given, checked, and ready to grow any number of trees from."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from jtree.devices import (
    alongside,
    checksum,
    class_sizes,
    host_table,
    is_on_gpu,
    on_device_of,
    sum_of,
)
from jtree.growth.device_targets import labels_for, targets_for, weights_for
from jtree.growth.weights import check_spread, check_weights
from jtree.level_orders import LevelOrders
from jtree.prepared import training_rows
from jtree.stored_rows import StoredRows
from jtree.table import Schema
from jtree.table.labels import class_factors
from jtree_kernels.contract import Array, Sample, Table
from jtree_kernels.table.joining import as_floats
from jtree_kernels.table.sparse import dense_table

_DIGESTED_ROWS, _DIGESTED_CELLS = 256, 2**20


@dataclass(eq=False)
class TrainingSet:
    rows: StoredRows  # the inputs of a tree: the columns, but see `orders`
    schema: Schema
    targets: Array  # (rows, outputs): class numbers or values
    classes: list[Array] | None  # per output; None for regression
    weights: Array | None
    orders: LevelOrders = ()  # of the columns that `rows` holds as cross-fitted scores
    plain: TrainingSet | None = None  # the same rows before any column was regularised
    gap_scores: Array | None = None  # per input: what a gap counts as in prediction, or NaN

    is_partitioned: ClassVar[bool] = False

    @classmethod
    def read(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any,
        *,
        labelled: bool,
        categorical_features: Any = "from_dtype",
        device: str = "auto",
        stays_on_device: bool = False,
    ) -> TrainingSet:
        """With `stays_on_device`, `targets` and `weights` lie on the GPU if either came from it."""
        rows, schema = training_rows(X, categorical_features, device)
        n_rows, classes = rows.n_rows, None
        reader = rows.store.backend.name if stays_on_device else "cpu"
        if labelled:
            targets, classes = labels_for(reader, y, n_rows)
        else:
            targets = targets_for(reader, y, n_rows)
        data = cls(rows, schema, targets, classes, weights_for(reader, sample_weight, n_rows))
        return data.beside(data.weights if is_on_gpu(data.weights) else targets)

    @property
    def device(self) -> str:
        return self.rows.store.backend.name

    def on_its_device(self) -> AbstractContextManager[None]:
        """A context for NumPy's functions on the targets and weights."""
        return on_device_of(self.targets)

    def beside(self, neighbour: Array | None) -> TrainingSet:
        """With the targets and weights where an array lies; for None, on the host."""
        targets, weights = alongside(neighbour, self.targets), alongside(neighbour, self.weights)
        if targets is self.targets and weights is self.weights:
            return self
        plain = self.plain and replace(self.plain, targets=targets, weights=weights)
        return replace(self, targets=targets, weights=weights, plain=plain)

    def on_host(self) -> TrainingSet:
        """For the work on targets that only the host does."""
        return self.beside(None)

    @property
    def n_rows(self) -> int:
        return len(self.targets)

    @property
    def n_outputs(self) -> int:
        return self.targets.shape[1]

    @property
    def n_levels(self) -> Array:
        """Per input; 0 for one that is split by order."""
        return self.rows.store.table.n_levels

    @property
    def n_classes(self) -> list[int]:
        """Per output; 1 for regression."""
        if self.classes is None:
            return [1] * self.n_outputs
        return [len(classes) for classes in self.classes]

    @property
    def n_present(self) -> int:
        """How many rows have a positive weight."""
        with self.on_its_device():
            return self.n_rows if self.weights is None else int(np.count_nonzero(self.weights))

    def digest(self, weights: Array | None) -> int:
        """Tells other rows, or the same in another order, apart. Its 32 bits reveal none."""
        n_digested = min(_DIGESTED_ROWS, 1 + _DIGESTED_CELLS // len(self.n_levels))
        table = self._every(-(-self.n_rows // n_digested))
        cells: Array = table.cells
        if isinstance(cells, tuple):  # whose gaps must not depend on the columns' dtypes
            cells = np.column_stack(list(map(as_floats, cells, table.nullable)))
        digest = checksum(cells.astype(np.float64, "C"), 0)
        for part in self.targets, weights:
            digest = digest if part is None else self._checksum(part, digest)
        return digest

    def _every(self, step: int) -> Table:
        return dense_table(host_table(self.rows.every(step).table), "in a few rows")

    def _checksum(self, by_row: Array, start: int) -> int:
        return checksum(by_row, start)

    def target_ranges(self, weights: Array | None) -> Array:
        """(outputs, 2): the lowest and highest target among the rows of positive weight."""
        with self.on_its_device():
            values = self.targets if weights is None or weights.all() else self.targets[weights > 0]
            return np.array([(float(output.min()), float(output.max())) for output in values.T])

    def check_sizes(self, weights: Array | None) -> None:
        with self.on_its_device():
            check_weights(weights)
            total = self.n_rows if weights is None or self.classes else sum_of(weights)
        if self.classes is None:
            check_spread(
                max(high - low for low, high in self.target_ranges(weights).tolist()), total
            )

    def weigh_classes(self, class_weight: Any, weights: Array | None, counts: Any = None) -> Any:
        """`weights` times each row's class weight. "balanced" counts each row `counts` times."""
        if class_weight is None or self.classes is None:
            return weights
        per_output = class_weight if isinstance(class_weight, list) else [class_weight]
        if isinstance(class_weight, str):
            per_output *= len(self.classes)
        if len(per_output) != len(self.classes):
            raise ValueError(
                "For multi-output, number of elements in class_weight should match number of "
                f"outputs. y has {len(self.classes)}: give 'balanced' or a dict for each."
            )
        for output, (choice, classes) in enumerate(zip(per_output, self.classes, strict=True)):
            if choice == "balanced":
                sizes = self._class_sizes(output, counts)
                factors = sizes.sum() / (np.count_nonzero(sizes) * np.where(sizes, sizes, 1))
            else:
                factors = class_factors(choice, classes)
            if not (np.isfinite(factors) & (factors >= 0)).all():
                raise ValueError(f"class_weight must be finite and not negative, but is {choice}.")
            with self.on_its_device():
                of_rows = self._by_class(output, factors)
                weights = of_rows if weights is None else weights * of_rows
        return weights

    def _class_sizes(self, output: int, counts: Any) -> Array:
        return class_sizes(self.targets[:, output], counts, self.n_classes[output])

    def _by_class(self, output: int, factors: Array) -> Any:
        return alongside(self.targets, factors)[self.targets[:, output]]

    def count_draws(self, bootstrap: Any, seed: int) -> Any:
        """How often a Bootstrap draws each row."""
        return bootstrap.counts(seed)

    def sample(self, weights: Array | None) -> Sample:
        """The rows that have a positive weight. The weights have passed `check_sizes`."""
        n_classes = 0 if self.classes is None else max(self.n_classes)
        if weights is None:
            return Sample(None, self.targets, n_classes, None)
        rows, targets, weights = None, self.targets, alongside(self.targets, weights)
        with on_device_of(targets):
            lightest, heaviest = float(weights.min()), float(weights.max())
            if lightest == 0:
                rows = np.flatnonzero(weights > 0).astype(np.int32)
                targets, weights = targets.take(rows, axis=0), weights.take(rows)
                lightest = float(weights.min())
        if lightest == heaviest:
            return Sample(rows, targets, n_classes, None, heaviest)
        return Sample(rows, targets, n_classes, weights)
