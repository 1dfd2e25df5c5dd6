"""Runs the real CUDA sources, through the real launchers, on the CPU.

    with emulated_gpus() as machine:
        DecisionTreeClassifier(device="cuda").fit(X, y)

`stand_in.py` takes CuPy's place, `machine.py` is the devices behind it, and `compiler.py` builds
each .cu file against `cuda_on_cpu.h` for `scheduler.cpp` to run and `accesses.h` to check.
`streams.py` finds missing waits. No timing means anything here.
"""

import sys
from contextlib import contextmanager

from tests.support.emulator.compiler import COMPILER
from tests.support.emulator.machine import DeviceFault, Machine
from tests.support.emulator.stand_in import module_for

__all__ = ["COMPILER", "DeviceFault", "emulated_gpus", "in_place_of_cupy"]


@contextmanager
def in_place_of_cupy(module):
    """Make `import cupy` give `module`, or fail if that is None."""
    real = sys.modules.pop("cupy", None)
    sys.modules["cupy"] = module
    try:
        yield
    finally:
        del sys.modules["cupy"]
        if real is not None:
            sys.modules["cupy"] = real


@contextmanager
def emulated_gpus(**traits):
    machine = Machine(**traits)
    with in_place_of_cupy(module_for(machine)):
        yield machine
