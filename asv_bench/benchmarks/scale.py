"""Ten million rows: how time grows, what memory is taken, and what more cores could not shorten."""

import sys
import threading
import time
from contextlib import ExitStack
from unittest import mock

import psutil

from jtree_kernels.runtime import threads

from .contest import best_seconds
from .tables import classes, regression
from .trees import DEPTHS, fit


def peak_beyond(call):
    """The most bytes that a call adds to the process, and its result."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.002):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    result = call()
    done.set()
    watcher.join()
    return max(sizes) - sizes[0], result


def serial_share(case, depth):
    """Of a fit on one thread, the share of the time spent outside work that threads divide."""
    share, shared = threads.share, []

    def timed(worker, n_threads, work):
        start = time.perf_counter()
        share(worker, 1, work)
        if work >= 2 * threads._WORK_PER_THREAD:
            shared.append(time.perf_counter() - start)

    with ExitStack() as patches:
        for name, module in list(sys.modules.items()):
            if name.startswith("jtree_kernels") and getattr(module, "share", None) is share:
                patches.enter_context(mock.patch.object(module, "share", timed))
        seconds = best_seconds(lambda: fit(case, depth), repeats=1)[0]
    return 1 - sum(shared) / seconds


class TenMillionRows:
    params = (["binary", "regression"], DEPTHS)
    param_names = ("table", "depth")

    def setup(self, table, depth):
        self.case = (classes if table == "binary" else regression)(10_000_000)
        fit(self.case.head(100_000), depth)

    def track_time_over_one_million(self, table, depth):
        large, small = self.case, self.case.head(1_000_000)
        seconds = [best_seconds(lambda c=c: fit(c, depth), 3, 20)[0] for c in (large, small)]
        return seconds[0] / seconds[1]

    def track_memory_over_the_table(self, table, depth):
        """Beyond the input and the tree."""
        peak, model = peak_beyond(lambda: fit(self.case, depth))
        return (peak - sum(array.nbytes for array in model.tree_.arrays)) / self.case.X.nbytes

    def track_serial_share(self, table, depth):
        return serial_share(self.case, depth)
