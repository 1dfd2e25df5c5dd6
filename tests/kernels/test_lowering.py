"""Kernels mean what the same Python means, however they are compiled."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jtree_kernels.runtime.intrinsics import at
from jtree_kernels.runtime.jit import apart, inline, kernel


@inline
def checked(pair):
    if pair[0] == 13:
        raise ValueError("unlucky")
    return pair[0], pair[1] > 0


@apart
def list_ranges(start, stop, step, out):
    n, span = 0, (start, stop)
    for numbers in (range(stop), range(*span), range(start, stop, step)):
        for number in numbers:
            out[n], n = number, n + 1
    return checked((start, n)), n


@kernel
def ranges(start, stop, step, out):
    return list_ranges(start, stop, step, at(out, 0))


@given(st.integers(-12, 12), st.integers(-12, 12), st.integers(-5, 5).filter(bool))
def test_ranges_and_tuples(start, stop, step):
    expected, out = (
        [*range(stop), *range(start, stop), *range(start, stop, step)],
        np.zeros(64, int),
    )
    assert ranges(start, stop, step, out) == ((start, bool(expected)), len(expected))
    assert out[: len(expected)].tolist() == expected


def test_an_exception_passes_through_every_caller():
    with pytest.raises(ValueError, match="unlucky"):
        ranges(13, 0, 1, np.zeros(64, int))
