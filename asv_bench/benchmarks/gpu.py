"""Fits and predictions on a GPU, beside the CPU's on the same machine. Skipped without one."""

import time

import jtree
from jtree_kernels.cuda.runtime.gpu import find_gpu

from .tables import HEADLINE
from .trees import DEPTHS

N_ROWS = 10_000_000
TABLES = ["binary", "regression", "noise"]


def _cupy():
    try:
        return find_gpu(None).cupy
    except (ImportError, RuntimeError) as error:
        raise NotImplementedError(str(error)) from error  # which asv takes as a skip


class _OnGpu:
    """Fits and predictions return once the device is done, so the clock needs no further wait."""

    def prepare(self, table, depth, data):
        cupy, self.case = _cupy(), HEADLINE[table](N_ROWS)
        move = cupy.asarray if data == "device" else lambda array: array
        self.X, self.y = move(self.case.X), move(self.case.y)
        self.model = getattr(jtree, "DecisionTree" + self.case.kind)(max_depth=depth, device="cuda")
        self.model.fit(self.X, self.y)  # compiles


class Fit(_OnGpu):
    params = (TABLES, DEPTHS, ["device", "host"])
    param_names = ("table", "depth", "data")

    def setup(self, table, depth, data):
        self.prepare(table, depth, data)

    def time_fit(self, table, depth, data):
        self.model.fit(self.X, self.y)

    def track_lead_over_cpu(self, table, depth, data):
        def seconds(X, y, device):
            start = time.perf_counter()
            self.model.set_params(device=device).fit(X, y)
            return time.perf_counter() - start

        on_cpu = min(seconds(self.case.X, self.case.y, "cpu") for _ in range(2))
        return on_cpu / min(seconds(self.X, self.y, "cuda") for _ in range(3))

    track_lead_over_cpu.unit = "times"


class Predict(_OnGpu):
    params = (TABLES[:2], DEPTHS)
    param_names = ("table", "depth")

    def setup(self, table, depth):
        self.prepare(table, depth, "device")
        self.model.predict(self.X)  # uploads the tree

    def time_predict(self, table, depth):
        self.model.predict(self.X)


class Forest:
    def setup(self):
        cupy, case = _cupy(), HEADLINE["binary"]()
        self.X, self.y = cupy.asarray(case.X), cupy.asarray(case.y)
        self.model = jtree.RandomForestClassifier(100, random_state=0).fit(self.X, self.y)
        self.model.predict(self.X)  # uploads the trees

    def time_fit(self):
        self.model.fit(self.X, self.y)

    def time_predict(self):
        self.model.predict(self.X)


class Prepared:
    def setup(self):
        cupy, case = _cupy(), HEADLINE["binary"](100_000)
        self.X, self.y = jtree.prepare(cupy.asarray(case.X)), cupy.asarray(case.y)
        self.model = jtree.DecisionTreeClassifier(max_depth=8).fit(self.X, self.y)  # compiles

    def time_fit(self):
        self.model.fit(self.X, self.y)
