"""What a prepared table saves, as times faster than from the array."""

import numpy as np
from sklearn.model_selection import GridSearchCV

import jtree

from .contest import best_seconds
from .tables import classes, regression


class Prepared:
    params = ([30_000, 1_000_000], ["Classifier", "Regressor"])
    param_names = ("rows", "kind")
    unit = "times"

    def setup(self, n_rows, kind):
        case = (classes if kind == "Classifier" else regression)(n_rows)
        self.X, self.y, self.table = case.X, case.y, jtree.prepare(case.X)
        self.kind = getattr(jtree, "DecisionTree" + kind)

    def _lead(self, call):
        return best_seconds(lambda: call(self.X))[0] / best_seconds(lambda: call(self.table))[0]

    def track_stump(self, n_rows, kind):
        return self._lead(lambda X: self.kind(max_depth=1).fit(X, self.y))

    def track_depth_8(self, n_rows, kind):
        return self._lead(lambda X: self.kind(max_depth=8).fit(X, self.y))

    def track_search(self, n_rows, kind):
        search = GridSearchCV(self.kind(), {"max_depth": np.arange(2, 6)}, cv=3)
        return self._lead(lambda X: search.fit(X, self.y))
