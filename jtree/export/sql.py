"""A model as one SQL expression."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal

from jtree.ensembles.ensemble import Ensemble
from jtree.ensembles.links import Link
from jtree.export.splits import check_estimator
from jtree.export.sql_columns import SqlColumns
from jtree.export.sql_dialects import DIALECTS
from jtree.export.sql_tree import TreeWriter
from jtree.export.wording import check_count, classes_by_output, column_names, link_of
from jtree.table.labels import class_number

_LONGEST_ENSEMBLE = 10_000_000  # characters; DuckDB takes seconds to prepare each million
_TERMS_AT_ONCE = 500  # of a sum, each of which nests it one operator deeper


def export_sql(
    model: Any,
    dialect: Literal["sqlite", "duckdb", "postgresql"] = "sqlite",
    *,
    feature_names: Any = None,
    probability_of: Any = None,
    output: int | None = None,
    complete_rows: bool = False,
) -> str:
    """An expression over the columns that gives what `predict` does, NULLs and new levels included.

    With `probability_of`, it gives that class's probability. `output` picks one of several
    outputs. With `complete_rows`, a row that fractional routing would share gives NULL, and the
    expression is much shorter.
    """
    check_estimator(model, "export_sql")
    if dialect not in DIALECTS:
        raise ValueError(f"dialect must be one of {list(DIALECTS)}, not {dialect!r}.")
    n_outputs, sql = model.n_outputs_, DIALECTS[dialect]
    if output is None and n_outputs > 1:
        raise ValueError(
            f"An expression has one value, but the model has {n_outputs} outputs: pass output."
        )
    check_count("output", output, None)
    if (output := output or 0) >= n_outputs:
        raise ValueError(f"output is {output}, but the model has only {n_outputs}.")
    columns = SqlColumns(sql, column_names(model, feature_names), model.schema_.features)
    all_classes, labels, wanted = classes_by_output(model), [], 0
    if probability_of is not None:
        if not all_classes:
            raise ValueError("probability_of needs a classifier.")
        wanted = class_number(probability_of, all_classes[output], "probability_of")
    elif all_classes:
        sql.check_labels(all_classes[output])
        labels = list(map(sql.constant, all_classes[output]))

    ensemble = model._ensemble
    if ensemble.baseline is None and len(ensemble.trees) == 1:
        tree = ensemble.trees[0]
        writer, values = TreeWriter(tree, columns), tree.value[:, output]
        if labels:
            return writer.label(values[:, : len(labels)], labels, complete_rows)
        return writer.value(values[:, wanted], complete_rows)
    n_classes = len(all_classes[output]) if all_classes else 0
    scores, link = _Scores(ensemble, columns, output, complete_rows), link_of(model)
    return scores.or_null(
        scores.label(link, labels) if labels else scores.value(link, wanted, n_classes)
    )


class _Scores:
    """Writes an ensemble's raw scores, and what is predicted from them."""

    def __init__(
        self, ensemble: Ensemble, columns: SqlColumns, output: int, complete_rows: bool
    ) -> None:
        self._ensemble, self._columns, self._sql = ensemble, columns, columns.sql
        self._output, self._complete_rows = output, complete_rows
        self._length = 0

    def _writers(self, first: int = 0, step: int = 1) -> Iterator[TreeWriter]:
        trees = self._ensemble.trees
        for number in range(first, len(trees), step):
            yield TreeWriter(trees[number], self._columns, min(len(trees), _TERMS_AT_ONCE))

    def _counted(self, text: str) -> str:
        self._length += len(text)
        if self._length > _LONGEST_ENSEMBLE:
            raise ValueError(
                f"These {len(self._ensemble.trees):,} trees need an expression of over "
                f"{_LONGEST_ENSEMBLE:,} characters. Use fewer or smaller trees, or to_onnx."
            )
        return text

    def _total(self, terms: list[str]) -> str:
        while self._sql.nests_sums and len(terms) > _TERMS_AT_ONCE:
            starts = range(0, len(terms), _TERMS_AT_ONCE)
            terms = [self._total(terms[start : start + _TERMS_AT_ONCE]) for start in starts]
        return f"({self._sql.total(terms)})"

    def _raw(self, score: int) -> str:
        """In the order of `predict`'s additions."""
        baseline, double = self._ensemble.baseline, self._sql.double
        writers = self._writers() if baseline is None else self._writers(score, len(baseline))
        slot = score if baseline is None else 0
        terms = [
            self._counted(each.value(each.tree.value[:, self._output, slot], self._complete_rows))
            for each in writers
        ]
        if baseline is None:
            return f"{self._total(terms)} / {double(len(terms))}"
        return self._total([double(baseline[score]), *terms])

    def label(self, link: Link, labels: list[str]) -> str:
        if link == "logit":
            return f"CASE WHEN {self._raw(0)} > 0 THEN {labels[1]} ELSE {labels[0]} END"
        return self._sql.vote(list(map(self._raw, range(len(labels)))), labels)

    def value(self, link: Link, slot: int, n_classes: int) -> str:
        """The prediction, or the probability of the class with this number."""
        sql, one = self._sql, self._sql.double(1)
        if link in ("identity", "log"):
            return self._raw(slot) if link == "identity" else sql.exp(self._raw(0))
        if link == "logit":
            return f"{one} / ({one} + {sql.exp('-' * slot + self._raw(0))})"
        # By differences, since the scores themselves may be too large for exp.
        others = [other for other in range(n_classes) if other != slot]
        odds = [sql.exp(f"{self._raw(other)} - {self._raw(slot)}") for other in others]
        return f"{one} / {self._total([one, *odds])}"

    def or_null(self, expression: str) -> str:
        """NULL for a row that some tree would share, which a sum or a vote might pass over."""
        if not self._complete_rows:
            return expression
        shared = [
            self._counted(f"COALESCE({writer.cases(lambda leaf: '0')}, 1)")
            for writer in self._writers()
            if writer.tree.shares_rows
        ]
        if not shared:
            return expression
        return f"CASE WHEN {self._total(shared)} = 0 THEN {expression} END"
