"""Finding values among the levels of a fitted column."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from jtree.table.column import ColumnError, shown
from jtree.table.spelling import (
    Level,
    parse_number,
    plain_spelling,
    respellings,
    usual_spellings,
)
from jtree_kernels.contract import Array
from jtree_kernels.runtime.forks import cached_property


class LevelIndex:
    """An equal level wins, then one that is the same by the rule in `spelling`.

    Beyond that rule, a number matches any text that reads as it, such as 7 and "007", because a
    file's reader drops those zeros whenever a batch happens to hold only numbers.

    Each table is built once, when first needed, so a later call costs only its own values.
    """

    def __init__(self, levels: Sequence[Level]) -> None:
        self._levels = levels
        self._positions = dict(zip(levels, range(len(levels)), strict=True))
        self.find_equal = self._positions.get

    @cached_property
    def _by_spelling(self) -> dict[str, int]:
        """The levels that are not their own plain spelling; the first of those that share one."""
        plains = reversed(respellings(self._levels).items())
        return {plain: self._positions[level] for level, plain in plains}

    @cached_property
    def _by_number(self) -> dict[Level, list[int]]:
        """The text levels that read as each number."""
        positions: dict[Level, list[int]] = {}
        for position, level in enumerate(self._levels):
            if isinstance(level, str) and (number := parse_number(level)) is not None:
                positions.setdefault(number, []).append(position)
        return positions

    @cached_property
    def _is_all_text(self) -> bool:
        return set(map(type, self._levels)) == {str}

    def _find_same(self, value: Level) -> int:
        plain = plain_spelling(value)
        respelled, exact = self._by_spelling.get(plain, -1), self._positions.get(plain, -1)
        # A model may hold both, as an ordinal's declared levels or from an earlier release.
        return respelled if exact < 0 or 0 <= respelled < exact else exact

    def _find_text_of(self, number: Level) -> int:
        position, *others = self._by_number.get(number, [-1])
        if others:
            raise ColumnError(
                f"holds the number {shown(number)}, which several of its levels in fit spell, such "
                f"as {shown(self._levels[position])} and {shown(self._levels[others[0]])}. Read "
                "the column as text."
            )
        return position

    def _find_unequal(self, value: Level) -> int:
        if isinstance(value, str):
            position = self._find_same(value)
            if position >= 0 or self._is_all_text:
                return position
            return self._positions.get(parse_number(value), -1)
        ways = self._find_same, self._find_text_of
        first, second = ways if isinstance(value, bool) else reversed(ways)
        return position if (position := first(value)) >= 0 else second(value)

    def find(self, values: Sequence[Level]) -> Array:
        """Each value's position among the levels, as int32; -1 if it has none."""
        positions = list(map(self._positions.get, values))
        if None in positions:
            positions = [
                self._find_unequal(value) if position is None else position
                for value, position in zip(values, positions, strict=True)
            ]
        return np.array(positions, np.int32)

    def could_hold(self, value: Level) -> bool:
        """Whether a number or a boolean is at all like these levels, rather than a code for one."""
        if not self._levels or not isinstance(self._levels[-1], str) or self._by_number:
            return True
        return isinstance(value, bool) and self._find_same(not value) >= 0

    def spellings(self, position: int) -> list[Level]:
        """A level, then the usual other values that `find` takes for it."""
        level = self._levels[position]
        found = [level]
        for other in usual_spellings(level):
            with suppress(ColumnError):  # a number that several levels spell
                is_finite = not isinstance(other, float) or math.isfinite(other)
                if other not in found and is_finite and self.find([other])[0] == position:
                    found.append(other)
        return found
