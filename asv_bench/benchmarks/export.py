"""Saving, loading and showing a tree of a million leaves, beside growing it."""

import pickle
import tempfile
from pathlib import Path

import numpy as np

import jtree


def _grow(n_leaves):
    """A noisy target leaves one row in each leaf."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_leaves, 28), dtype=np.float32)
    y = X[:, 0] * X[:, 1] + X[:, 2] + rng.standard_normal(n_leaves)
    return X, y, jtree.DecisionTreeRegressor().fit(X, y)


class Files:
    params = [1_000, 1_000_000]  # noqa: RUF012
    param_names = ("leaves",)
    timeout = 300

    def setup(self, n_leaves):
        self.X, self.y, self.model = _grow(n_leaves)
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "model.jtree")
        jtree.save(self.model, self.path)

    def teardown(self, n_leaves):
        self.folder.cleanup()

    def time_grow(self, n_leaves):
        jtree.DecisionTreeRegressor().fit(self.X, self.y)

    def time_save(self, n_leaves):
        jtree.save(self.model, self.path)

    def time_load(self, n_leaves):
        jtree.load(self.path)

    def time_pickle_and_unpickle(self, n_leaves):
        pickle.loads(pickle.dumps(self.model, protocol=5))

    def track_bytes_per_leaf(self, n_leaves):
        return self.path.stat().st_size / n_leaves


class TopLevels:
    """The times should not depend on the size of the tree."""

    params = Files.params
    param_names = Files.param_names
    timeout = 300

    def setup(self, n_leaves):
        from matplotlib.figure import Figure

        self.X, _, self.model = _grow(n_leaves)
        self.axes = Figure(figsize=(16, 8)).add_subplot()
        jtree.explain(self.model, self.X[0])

    def time_text(self, n_leaves):
        jtree.export_text(self.model, max_depth=3)

    def time_graphviz(self, n_leaves):
        jtree.export_graphviz(self.model)

    def time_html(self, n_leaves):
        jtree.export_html(self.model)

    def time_plot(self, n_leaves):
        jtree.plot_tree(self.model, ax=self.axes)

    def time_explain(self, n_leaves):
        jtree.explain(self.model, self.X[0])


class WholeTree:
    params = [1_000, 100_000]  # noqa: RUF012
    param_names = Files.param_names
    timeout = 300

    def setup(self, n_leaves):
        self.model = _grow(n_leaves)[2]

    def time_text(self, n_leaves):
        jtree.export_text(self.model, max_depth=None)

    def time_rules(self, n_leaves):
        jtree.export_rules(self.model)

    def time_sql(self, n_leaves):
        jtree.export_sql(self.model, "duckdb")

    def time_to_sklearn(self, n_leaves):
        jtree.to_sklearn(self.model)
