"""Work that cannot fit in memory is refused early, with its size and a remedy."""

import subprocess
import sys

import numpy as np
import pytest

import jtree
from jtree_kernels.runtime import memory

UNDER_A_CAP = """
import resource, numpy as np, psutil, jtree
rng = np.random.default_rng(0)
X = rng.normal(size=(300_000, 4))
model = jtree.DecisionTreeClassifier().fit(X, X[:, 0] > X[:, 1])
cap = psutil.Process().memory_info().vms + 2**30
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for y in (X[:, 0], rng.integers(0, 50_000, len(X)), rng.integers(0, 2000, len(X))):
    try:
        model.fit(X, y)
    except (ValueError, MemoryError) as error:
        print(error)
print(model.score(X, X[:, 0] > X[:, 1]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_quantities_given_to_a_classifier_under_a_memory_cap():
    result = subprocess.run([sys.executable, "-c", UNDER_A_CAP], capture_output=True, text=True)
    continuous, many, more_than_fit, score = result.stdout.splitlines()
    assert "continuous" in continuous
    assert "classes needs" in many
    assert "of memory is free" in more_than_fit
    assert score == "1.0"


def test_a_tree_on_its_way_to_filling_the_memory_is_stopped(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600_000, 2)), rng.integers(0, 200, 600_000)
    monkeypatch.setattr(memory, "available_memory", lambda: 2**28)
    with pytest.raises(MemoryError, match=r"present rate.*min_samples_leaf"):
        jtree.DecisionTreeClassifier().fit(X, y)
