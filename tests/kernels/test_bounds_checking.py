"""Kernels index without checks, so run them once with checks on."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_no_kernel_leaves_its_arrays():
    """Random combinations of options again, compiled with Numba's bounds checking."""
    command = [sys.executable, "-m", "tests.kernels.bounds_checked"]
    environment = {**os.environ, "NUMBA_BOUNDSCHECK": "1"}
    result = subprocess.run(
        command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
