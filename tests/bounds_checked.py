"""Run by test_running.py under NUMBA_BOUNDSCHECK=1. With the argument `all`, every case."""

import sys

import numpy as np
import test_exactness
import test_large_tables

from jtree_kernels.cpu.intrinsics import at
from jtree_kernels.cpu.jit import kernel


@kernel
def overrun(array):
    return at(array, 1)[len(array) - 1]


try:
    overrun(np.zeros(3))
    sys.exit("pointers are not being checked")
except IndexError:
    pass

# Between them these two reach every stage; `all` takes some minutes more to compile.
everything = sys.argv[1:] == ["all"]
cases = [case for case in test_exactness.CASES if everything or case[2] != "learned"]
for case in cases:
    for seed in range(40):
        options = [{}, {"min_samples_leaf": 3}, {"max_depth": 2}][seed % 3]
        test_exactness.check_random_case(case, seed, 2 + seed, options)
for name in test_large_tables.MODELS if everything else ["surrogate"]:
    test_large_tables.test_one_tree_by_any_path_and_any_number_of_threads(name, 0)
