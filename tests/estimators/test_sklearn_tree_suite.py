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
# test_sklearn_categories.py checks what those that stop at a private attribute go on to check.
EXPECTED_SINCE_1_10 = {
    "test_fit_categorical_raw_labels_are_reencoded": "its private _n_categories",
    "test_fit_categorical_missing_values": "its private _n_categories",
    "test_categorical_preprocessor_preserves_feature_order": "its private _n_categories",
    "test_categorical_features_mixed_containers": "its private _n_categories",
    "test_invalid_categorical": "a ValueError in other words",
    "test_fit_categorical_with_monotonic_constraint": "a ValueError in other words",
    "test_fit_categorical_with_absolute_error": "jtree splits categories under any criterion",
    "test_no_sparse_with_categorical": "sparse input may hold categories",
    "test_predict_sparse_int64_indices_raises": "sparse input may have int64 indices",
    "test_decision_tree_best_splitter_rejects_categorical_limits": "any classes and outputs",
    "test_random_splitter_categorical": "a random subset is listed, not hashed",
    "test_random_splitter_high_cardinality_categorical": "a random subset is listed, not hashed",
}
VERSION = tuple(map(int, sklearn.__version__.split(".")[:2]))


@pytest.mark.skipif(VERSION < (1, 9), reason="the lists begin with 1.9")
@pytest.mark.slow
def test_only_the_listed_tests_fail():
    command = [sys.executable, "-m", "pytest", "-q", "-rf", "--tb=line", "-p", "no:cacheprovider"]
    command += ["-p", "tests.support.as_sklearn_tree", "--pyargs", "sklearn.tree.tests.test_tree"]
    command += ["-k", "not friedman", "-o", "addopts="]
    output = subprocess.run(
        command, cwd=Path(__file__).parents[2], capture_output=True, text=True
    ).stdout
    failures = re.findall(r"^FAILED \S*::(\w+)", output, re.MULTILINE)
    expected = EXPECTED_FAILURES | (EXPECTED_SINCE_1_10 if VERSION >= (1, 10) else {})
    assert set(failures) == set(expected), output
    assert int(re.findall(r"(\d+) passed", output)[-1]) >= (478 if VERSION >= (1, 10) else 463)
