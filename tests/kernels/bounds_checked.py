"""Random fits against the oracle, to be run under NUMBA_BOUNDSCHECK=1.

With a number as its argument, it tries that many random combinations of criterion, weights,
missing-value policy, categories and outputs. Each takes some 20 seconds to compile.
"""

import sys

import numpy as np

from jtree_kernels.runtime.intrinsics import at
from jtree_kernels.runtime.jit import kernel, subroutine
from tests.kernels import test_counting, test_exactness, test_large_tables, test_sparse


@subroutine
def read(pointer, index):
    return pointer[index]


@kernel
def overrun(array):
    return read(at(array, 1), len(array) - 1)


def random_case(rng):
    criterion = rng.choice(sorted({case[0] for case in test_exactness.CASES}))
    missing = rng.choice(["learned", "surrogate", "fractional"])
    weighted, has_categories, n_outputs = rng.integers(0, 2, 3) + [0, 0, 1]  # noqa: RUF005
    has_categories &= criterion not in (
        "absolute_error",
        "poisson",
    )  # whose subsets need not be the best
    return str(criterion), bool(weighted), str(missing), bool(has_categories), int(n_outputs)


try:
    overrun(np.zeros(3))
    sys.exit("pointers are not being checked")
except IndexError:
    pass

# The default pair reaches every stage between them.
cases = [("gini", False, "surrogate", True, 1), ("squared_error", True, "fractional", True, 1)]
if sys.argv[1:]:
    cases = [random_case(np.random.default_rng()) for _ in range(int(sys.argv[1]))]
for case in cases:
    print(case, flush=True)
    for seed in range(40):
        options = [{}, {"min_samples_leaf": 3}, {"max_depth": 2}][seed % 3]
        test_exactness.check_random_case(case, seed, 2 + seed, options)
        if sys.argv[1:]:
            test_sparse.check_random_case((*case[:3], case[4]), seed, options)
for criterion in test_counting.FORESTS if sys.argv[1:] else ():
    for seed in range(100):
        test_counting.check_random_case(criterion, seed % 3 > 0, seed, 2 + seed**2 // 2, {})
test_large_tables.test_one_tree_by_any_path_and_any_number_of_threads("surrogate", 0)
