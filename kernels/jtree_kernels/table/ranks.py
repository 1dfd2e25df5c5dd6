"""The place of many values among a few ascending edges."""

from __future__ import annotations

from jtree_kernels.runtime.intrinsics import Pointer, bit_length, lesser
from jtree_kernels.runtime.jit import subroutine
from jtree_kernels.runtime.primitives import clear

_MOST_COUNTED = 32  # edges, beyond which bisection is quicker


@subroutine
def rank_values(values: Pointer, n: int, edges: Pointer, n_edges: int, ranks: Pointer) -> None:
    """How many edges lie below each, or 0 for NaN. None may exceed the last edge.

    Counting every `gap`th edge vectorises, and bisection does the rest.
    """
    gap, last = 1 << bit_length((n_edges - 1) // _MOST_COUNTED), n_edges - 1

    def edge(place: int) -> float:
        return edges[lesser(place, last)]

    clear(ranks, n)
    for first in range(gap - 1, last, 8 * gap):
        a, b, c, d = edge(first), edge(first + gap), edge(first + 2 * gap), edge(first + 3 * gap)
        e, f = edge(first + 4 * gap), edge(first + 5 * gap)
        g, h = edge(first + 6 * gap), edge(first + 7 * gap)
        for i in range(n):
            x = values[i]
            rank = ranks[i] + (x > a) + (x > b) + (x > c) + (x > d)
            ranks[i] = rank + (x > e) + (x > f) + (x > g) + (x > h)
    for halvings in range(1, bit_length(gap)):
        half = gap >> halvings
        for i in range(n):
            ranks[i] = 2 * ranks[i] + (values[i] > edge((2 * ranks[i] + 1) * half - 1))
