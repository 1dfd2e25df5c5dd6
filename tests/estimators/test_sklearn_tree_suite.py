"""scikit-learn's own tests of its trees, run from the installed package against jtree's."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import sklearn

# docs/scikit-learn.md explains the deliberate differences.
EXPECTED_FAILURES = {
    "test_build_pruned_tree_py": "its Cython internals",
    "test_build_pruned_tree_infinite_loop": "its Cython internals",
    "test_error": "of two faults in one input, jtree names the lengths first",
    "test_almost_constant_feature": "values closer than 1e-7 can be split",
    "test_big_input": "values beyond float32 are accepted",
    "test_huge_allocations": "max_leaf_nodes allocates nothing",
    "test_missing_value_errors": "sparse input may hold NaN",
    "test_random_splitter_missing_values_uses_non_missing_min_max": "'is missing' is x <= inf",
}


@pytest.mark.skipif(not sklearn.__version__.startswith("1.9."), reason="the list is for 1.9")
def test_only_the_listed_tests_fail():
    command = [sys.executable, "-m", "pytest", "-q", "-rf", "--tb=line", "-p", "no:cacheprovider"]
    command += ["-p", "tests.support.as_sklearn_tree", "--pyargs", "sklearn.tree.tests.test_tree"]
    command += ["-k", "not friedman", "-o", "addopts="]
    output = subprocess.run(
        command, cwd=Path(__file__).parents[2], capture_output=True, text=True
    ).stdout
    failures = re.findall(r"^FAILED \S*::(\w+)", output, re.MULTILINE)
    assert set(failures) == set(EXPECTED_FAILURES), output
    assert int(re.findall(r"(\d+) passed", output)[-1]) > 20 * len(failures)
