"""Fixtures that run one test on the emulator and, under `pytest -m gpu`, on hardware."""

from contextlib import ExitStack, contextmanager
from unittest import mock

import pytest

from jtree_kernels.cuda.runtime import limits
from jtree_kernels.cuda.runtime.gpu import find_gpu, load_cupy
from tests.support.emulator import COMPILER, emulated_gpus

needs_compiler = pytest.mark.skipif(COMPILER is None, reason="the emulator needs g++, on Linux")
EMULATED = [pytest.mark.emulated, needs_compiler]


def emulated(test):
    """Marks a test that starts the emulator for itself."""
    return pytest.mark.emulated(needs_compiler(test))


@pytest.fixture(
    params=[pytest.param("emulated", marks=EMULATED), pytest.param("gpu", marks=pytest.mark.gpu)]
)
def cupy(request):
    """CuPy with a GPU behind it, or its stand-in."""
    if request.param == "emulated":
        with emulated_gpus():
            yield load_cupy()
        return
    try:
        find_gpu(None)
    except (ImportError, RuntimeError) as error:
        pytest.skip(str(error))
    yield load_cupy()


@contextmanager
def steered(small_node=None, budget=None, piece=None):
    """Send a tiny table down the paths of a huge one: histograms, batches, rounds and tiles."""
    lowered = {
        "SMALL_NODE": small_node,
        "LEAST_BUDGET": budget,
        "MOST_BUDGET": budget,
        "PIECE_SIZE": piece,
        "SORT_TILE": piece and 4,
        "LONG_SEGMENT": piece and 2,
        "SMALL_BUFFER": small_node and 0,  # each buffer has its own bounds, and starts as poison
        "SMALL_PART": small_node and 0,
    }
    with ExitStack() as stack:
        for name, size in lowered.items():
            if size is not None:
                stack.enter_context(mock.patch.object(limits, name, size))
        yield
