"""Kernels index without checks, so run them once with checks on."""

import os
import subprocess
import sys
from pathlib import Path


def test_no_kernel_leaves_its_arrays():
    """Random combinations of options again, compiled with Numba's bounds checking."""
    script = Path(__file__).with_name("bounds_checked.py")
    environment = {**os.environ, "NUMBA_BOUNDSCHECK": "1"}
    result = subprocess.run(
        [sys.executable, script], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
