"""Large host arrays reach the device whole, in any layout, through the pinned chunks."""

from unittest import mock

import numpy as np
import pytest

from jtree_kernels.cuda.runtime import memory as memories
from jtree_kernels.cuda.runtime import staging
from jtree_kernels.cuda.runtime.gpu import find_gpu
from jtree_kernels.runtime.team import Team
from tests.support.emulator.fixtures import cupy  # noqa: F401


def random_array(rng):
    """At any offset from a cache line, with steps and axes in any order."""
    dtype = np.dtype(rng.choice(["u1", "i2", "f4", "f8"]))
    shape = rng.integers(1, rng.choice([4, 60, 400], rng.integers(1, 3)))
    cells = rng.integers(0, 100, shape.prod() + 9).astype(dtype)[rng.integers(9) :]
    array = cells[: shape.prod()].reshape(shape)
    array = array[tuple(slice(None, None, rng.choice([1, 1, 1, 2, -1])) for _ in shape)]
    return array.T if rng.random() < 0.3 else array


@pytest.mark.parametrize("chunk", [256, 2**12, 2**16])
def test_arrays_follow_each_other_through_the_chunks(cupy, chunk):  # noqa: F811
    rng, memory = np.random.default_rng(chunk), memories.Memory(find_gpu(0))
    arrays = [random_array(rng)[: chunk // 8] for _ in range(30)] + [np.empty((0, 3))]
    buffers = [memory.empty(array.size, array.dtype) for array in arrays]
    with mock.patch.object(memories, "PINNED_CHUNK", chunk):
        memory.upload_to(buffers, arrays, 2)
    for found, array in zip(memory.download(*buffers), arrays, strict=True):
        np.testing.assert_array_equal(found, array.ravel(), strict=True)


@pytest.mark.parametrize("n_threads", [1, 3])
def test_threads_fill_a_piece_and_nothing_beside_it(n_threads):
    rng = np.random.default_rng(n_threads)
    with mock.patch.object(staging, "_LEAST_COPIED", 128):
        for _ in range(200):
            source, start = random_array(rng), 8 * rng.integers(1, 9)
            room = np.full(start + source.nbytes + 64, 255, np.uint8)
            staging.fill(room[start:-64], source, Team(n_threads))
            assert room.tobytes() == b"\xff" * start + source.tobytes() + b"\xff" * 64
