"""The oldest and the newest cards get machine code whose values stay in registers."""

import re

import pytest

from jtree_kernels.cuda.runtime import sources
from tests.cuda.test_sources import FILES, compiled, nvrtc

# In bytes. Some compilers put one value aside, and these searches a few between their loops.
MOST_SPILLED = dict.fromkeys(["search_levels", "narrow_segments", "grow_subtrees_with_levels"], 96)
REPORT = re.compile(r"entry function '(\w+)'.*?(\d+) bytes spill stores", re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["sm_75", "sm_120"])
def test_kernels_do_not_spill(architecture):
    options = [f"-arch={architecture}", "--ptxas-options=-v"]
    options += ["--no-cache"] * (nvrtc().getVersion() >= (12, 9))  # a cached build has no report
    spilled = {}
    for file in FILES:
        _, log = compiled(file, "Gini" if sources.needs_criterion(file) else None, *options)
        spilled |= {name: int(n_bytes) for name, n_bytes in REPORT.findall(log)}
    assert spilled.keys() == sources.kernels().keys()
    assert not {name: n for name, n in spilled.items() if n > MOST_SPILLED.get(name, 8)}
