"""Small tables, single rows and start-up, as ratios to scikit-learn."""

import os
import subprocess
import sys
import tempfile
import timeit

from sklearn import tree

import jtree

from .contest import best_seconds
from .tables import classes, regression


def lead(call_with):
    """How many times faster `call_with(library)()` is for jtree than for scikit-learn."""
    seconds = []
    for library in (tree, jtree):
        timer = timeit.Timer(call_with(library))
        timer.timeit(1)
        number = max(1, timer.autorange()[0] // 4)
        seconds.append(min(timer.repeat(5, number)) / number)
    return seconds[0] / seconds[1]


class SmallFit:
    params = ([150, 2000, 20_000], ["Classifier", "Regressor"])
    param_names = ("rows", "kind")
    unit = "times"

    def track_lead(self, n_rows, kind):
        case = (classes if kind == "Classifier" else regression)(n_rows, 4 if n_rows < 200 else 10)
        return lead(
            lambda library: lambda: getattr(library, "DecisionTree" + kind)().fit(case.X, case.y)
        )


class OneRow:
    unit = "times"

    def track_lead(self):
        case = classes(20_000)

        def predicting(library):
            predict, row = library.DecisionTreeClassifier().fit(case.X, case.y).predict, case.X[:1]
            return lambda: predict(row)

        return lead(predicting)


SCRIPT = """
import numpy as np
from {} import DecisionTreeClassifier
X = np.random.default_rng(0).normal(size=({}, 10))
DecisionTreeClassifier().fit(X, X[:, 0] * X[:, 1] > X[:, 2]).predict(X)
"""


def script_seconds(module, n_rows, repeats=3, **environment):
    command = [sys.executable, "-c", SCRIPT.format(module, n_rows)]
    run = {"env": os.environ | environment, "check": True}
    return best_seconds(lambda: subprocess.run(command, **run), repeats, patience=60)[0]


class StartUp:
    """A script that imports, fits and predicts: its time as a multiple of scikit-learn's."""

    params = ([150, 100_000],)
    param_names = ("rows",)
    unit = "times"

    def track_once_compiled(self, n_rows):
        return script_seconds("jtree", n_rows) / script_seconds("sklearn.tree", n_rows)

    def track_first_run_ever(self, n_rows):
        with tempfile.TemporaryDirectory() as folder:
            cold = script_seconds("jtree", n_rows, 1, NUMBA_CACHE_DIR=folder)
        return cold / script_seconds("sklearn.tree", n_rows)
