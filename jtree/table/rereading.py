"""A table that was read earlier: as a source again, or with only the levels that its rows have."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from jtree.table.column import Column
from jtree.table.encoding import used_positions
from jtree.table.frames import Source
from jtree.table.schema import Feature, Schema
from jtree_kernels.contract import Array, Table


def _column(cells: Array, is_nullable: bool, feature: Feature) -> Column:
    missing = cells == np.iinfo(cells.dtype).min if is_nullable else None
    if feature.is_empty:
        return Column(np.full(len(cells), np.nan))
    if feature.kind in ("category", "ordinal"):
        return Column(np.maximum(cells, -1), None, feature.levels, "category")
    if feature.kind == "number":
        return Column(cells, missing)
    if cells.dtype.kind == "f":
        missing = np.isnan(cells)
    cells = cells if missing is None else np.where(missing, 0, cells)
    if feature.kind == "boolean":
        return Column(cells != 0, missing)
    dtype = f"{'m' if feature.kind == 'duration' else 'M'}8[{feature.unit or 'D'}]"
    return Column(cells.astype(np.int64).view(dtype), missing, time_zone=feature.time_zone)


def as_source(table: Table, schema: Schema, headings: list[object] | None) -> Source:
    """A host table with the values that it was read from, to conform to another schema."""
    shape = table.n_rows, table.n_features
    if not isinstance(table.cells, tuple):
        return Source(shape, headings, table.cells)
    parts = list(zip(table.cells, table.nullable, schema.features, strict=True))
    return Source(shape, headings, None, parts, lambda part: _column(*part))


def present_levels(codes: Array, feature: Feature) -> tuple[Array, Feature] | None:
    """Host codes without the levels that no row has; None if there are no such levels."""
    positions, n_levels = np.maximum(codes, -1), len(feature.levels)
    present = used_positions(positions, n_levels)
    if len(present) == n_levels:
        return None
    renumbered = np.full(n_levels + 1, np.iinfo(codes.dtype).min, codes.dtype)
    renumbered[present] = np.arange(len(present))
    levels = tuple(map(feature.levels.__getitem__, present.tolist()))
    feature = replace(feature, levels=levels) if levels else Feature(is_empty=True)
    return renumbered.take(positions), feature
