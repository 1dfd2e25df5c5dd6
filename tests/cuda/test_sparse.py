"""A GPU trains on a sparse table's dense form."""

import numpy as np
import pytest
from scipy import sparse

from jtree import DecisionTreeClassifier
from tests.support.emulator.fixtures import cupy  # noqa: F401
from tests.support.tables import assert_same_tree

pytestmark = pytest.mark.usefixtures("cupy")


def test_a_sparse_table_that_fits_gives_the_cpus_tree():
    X, y = sparse.random_array((60, 5), density=0.3, random_state=0), np.arange(60) % 2
    on_gpu = DecisionTreeClassifier(device="cuda").fit(X, y)
    assert on_gpu.device_.startswith("cuda")
    assert_same_tree(on_gpu, DecisionTreeClassifier().fit(X, y))


def test_one_that_cannot_fit_is_refused_with_advice():
    X = sparse.coo_array(([1.0], ([0], [0])), shape=(10**6, 10**6))
    with pytest.raises(MemoryError, match=r"dense for the GPU .* 1,000\.0 GB.*device='cpu'"):
        DecisionTreeClassifier(device="cuda").fit(X, np.arange(10**6) % 2)
