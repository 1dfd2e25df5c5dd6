"""Ten million rows: how time grows, what memory is taken, and a model of more cores."""

import threading

import psutil

from jtree_kernels.runtime.recording import recording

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


def modelled_speed_up(case, depth, n_threads):
    """A model, not a measurement: one thread's time over the longest path of a larger team's plan.

    Every job and serial stretch is timed on one thread. Contention for memory is left out.
    """
    alone = best_seconds(lambda: fit(case, depth, n_jobs=1), repeats=1)[0]
    with recording() as record:
        fit(case, depth, n_jobs=n_threads)
    return alone / record.modelled_seconds


class TenMillionRows:
    params = (["binary", "regression"], DEPTHS)
    param_names = ("table", "depth")

    def setup(self, table, depth):
        self.case = (classes if table == "binary" else regression)(10_000_000)
        fit(self.case.head(100_000), depth)
        with recording():  # which has a kernel of its own to compile
            fit(self.case.head(100_000), depth)

    def track_time_over_one_million(self, table, depth):
        large, small = self.case, self.case.head(1_000_000)
        seconds = [best_seconds(lambda c=c: fit(c, depth), 3, 20)[0] for c in (large, small)]
        return seconds[0] / seconds[1]

    def track_memory_over_the_table(self, table, depth):
        """Beyond the input and the tree."""
        peak, model = peak_beyond(lambda: fit(self.case, depth))
        return (peak - sum(array.nbytes for array in model.tree_.arrays)) / self.case.X.nbytes

    def track_modelled_speed_up_on_16_threads(self, table, depth):
        return modelled_speed_up(self.case, depth, 16)

    def track_modelled_speed_up_on_64_threads(self, table, depth):
        return modelled_speed_up(self.case, depth, 64)
