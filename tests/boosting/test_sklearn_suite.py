"""scikit-learn's own tests of its boosters, run from the installed package against jtree's."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import sklearn

MODULES = ["test_gradient_boosting", "test_warm_start", "test_monotonic_constraints"]
# docs/boosting.md explains the deliberate differences.
EXPECTED_FAILURES = {
    "test_binning_train_validation_are_separated": "its private _bin_mapper",
    "test_small_trainset": "its private _get_small_trainset",
    "test_check_interaction_cst": "its private _check_interaction_cst",
    "test_early_stopping_with_sample_weights": "it counts calls of a private method",
    "test_categorical_encoding_strategies": "its private bit sets",
    "test_consistent_lengths": "a ValueError in other words",
    "test_categorical_spec_errors": "a ValueError in other words",
    "test_categorical_spec_errors_with_feature_names": "a ValueError in other words",
    "test_categorical_bad_encoding_errors": "max_bins does not limit the levels",
    "test_dataframe_categorical_errors": "max_bins does not limit the levels",
    "test_dataframe_categorical_results_same_as_ndarray": "numbers held as text are refused",
}
VERSION = tuple(map(int, sklearn.__version__.split(".")[:2]))
if VERSION < (1, 10):
    EXPECTED_FAILURES["test_unknown_categories_nan"] = "a negative number is a level like any other"


@pytest.mark.slow
@pytest.mark.skipif(VERSION < (1, 9), reason="the list begins with 1.9")
def test_only_the_listed_tests_fail():
    command = [sys.executable, "-m", "pytest", "-q", "-rf", "--tb=line", "-p", "no:cacheprovider"]
    command += ["-p", "tests.support.as_sklearn_boosting", "-o", "addopts=", "--pyargs"]
    command += [f"sklearn.ensemble._hist_gradient_boosting.tests.{name}" for name in MODULES]
    output = subprocess.run(
        command, cwd=Path(__file__).parents[2], capture_output=True, text=True
    ).stdout
    failures = re.findall(r"^FAILED \S*::(\w+)", output, re.MULTILINE)
    assert set(failures) == set(EXPECTED_FAILURES), output
    assert int(re.findall(r"(\d+) passed", output)[-1]) >= (197 if VERSION >= (1, 10) else 160)
