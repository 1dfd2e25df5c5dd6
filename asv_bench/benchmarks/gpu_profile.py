"""Where the time of one call on a GPU goes. The lines add up to the whole."""

import threading
import time
from collections import Counter
from contextlib import ExitStack
from unittest import mock

from jtree.ensembles import planting
from jtree.estimators.base import TableEstimator
from jtree_kernels.cuda.runtime import sources
from jtree_kernels.cuda.runtime.gpu import Gpu
from jtree_kernels.cuda.runtime.memory import Memory, Pool, SlabMemory
from jtree_kernels.trees import assembly

STEPS = {
    "checking X, y and the weights": [(TableEstimator, "_read_training_set")],
    "allocating and freeing": [(Pool, "reserve"), (Memory, "empty"), (Memory, "release")],
    "clearing": [(Memory, "_cleared")],
    "copies up": [(Memory, "upload_to"), (SlabMemory, "upload_all")],
    "copies down": [(Memory, "download")],
    "bringing subtrees to their places": [(assembly, "_copy_wanted")],
    "packing a forest's trees": [(planting, "on_threads")],
}


class _Clock:
    """Charges the calling thread's time to the innermost step, with a wait for the device."""

    def __init__(self, gpu):
        self.spent, self.calls, self._gpu = Counter(), Counter(), gpu
        self._steps, self._thread = ["other work on the host"], threading.get_ident()
        self._since = time.perf_counter()

    def charge(self):
        self._gpu.synchronize()
        since, self._since = self._since, time.perf_counter()
        self.spent[self._steps[-1]] += 1000 * (self._since - since)

    def timed(self, function, step=None):
        """Without a `step`, the function is `Gpu.launch`."""

        def call(*arguments, **options):
            if threading.get_ident() != self._thread:
                return function(*arguments, **options)
            self.charge()
            self._steps.append(step or f"{sources.kernels()[arguments[1]].file} {arguments[1]}")
            try:
                return function(*arguments, **options)
            finally:
                self.charge()
                self.calls[self._steps.pop()] += 1

        return call


def print_profile(gpu, action):
    """Nothing overlaps here, so the whole is longer than the call takes by itself."""
    clock = _Clock(gpu)
    with ExitStack() as stack:
        for step, places in [*STEPS.items(), (None, [(Gpu, "launch")])]:
            for owner, name in places:
                timed = clock.timed(getattr(owner, name), step)
                stack.enter_context(mock.patch.object(owner, name, timed))
        action()
        clock.charge()
    for step, spent in [*clock.spent.most_common(), ("the whole", clock.spent.total())]:
        print(f"    {step:50} {spent:9.2f} ms {clock.calls[step] or '':7}")
