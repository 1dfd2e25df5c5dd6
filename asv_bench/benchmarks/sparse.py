"""Sparse tables beside scikit-learn, which is the only peer that grows exact trees on them."""

from functools import partial

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

import jtree

from .contest import CORES, Contests, best_seconds, contest, kept, leads
from .tables import Case, classes


def documents(n_rows, n_words, per_row, is_zipf=True, is_one_hot=False, n_classes=2):
    """TF-IDF of random words, a tenth of which bear on y. With no classes, y is a quantity."""
    rng, n = np.random.default_rng(0), n_rows * per_row
    chances = 1 / (np.arange(n_words) + 10.0) if is_zipf else np.ones(n_words)
    words = rng.permutation(n_words).astype(np.int32)[
        rng.choice(n_words, n, p=chances / chances.sum())
    ]
    starts = np.arange(0, n + 1, per_row, dtype=np.int32)
    X = sparse.csr_matrix((np.ones(n, np.float32), words, starts), (n_rows, n_words))
    X.sum_duplicates()
    X = X.sign() if is_one_hot else TfidfTransformer().fit_transform(X).astype(np.float32)
    scores = X @ (rng.normal(size=(n_words, n_classes or 1)) * (rng.random((n_words, 1)) < 0.1))
    scores += scores.std() / 2 * rng.normal(size=scores.shape)
    return Case(X, scores.argmax(axis=1) if n_classes else scores[:, 0])


TABLES = {
    "one-hot": lambda: documents(20_000, 20_000, 3, is_zipf=False, is_one_hot=True),
    "titles": lambda: documents(20_000, 20_000, 3),
    "titles, 20 classes": lambda: documents(20_000, 20_000, 3, n_classes=20),
    "titles, regression": lambda: documents(20_000, 20_000, 3, n_classes=0),
    "articles": lambda: documents(100_000, 50_000, 100),
}
MODELS = {"tree, depth 8": (8, 1), "tree": (None, 1), "10 trees": (None, 10)}


def race(table, model):
    case, (depth, n_trees) = TABLES[table](), MODELS[model]
    case.options = {"max_features": "sqrt"} if n_trees > 1 else {}  # for regression too
    return contest(case, depth, n_trees, ["jtree", "sklearn"])


def race_predictions(case, model):
    """Seconds that jtree and scikit-learn take to send the table through the same trees."""
    depth, n_trees = MODELS[model]
    if n_trees == 1:
        ours = getattr(jtree, "DecisionTree" + case.kind)(max_depth=depth)
    else:
        options = {"max_features": "sqrt", "n_jobs": CORES, "random_state": 0}
        ours = getattr(jtree, "RandomForest" + case.kind)(n_trees, **options)
    theirs = jtree.to_sklearn(ours.fit(case.X, case.y), allow_float32=True)
    return [best_seconds(partial(each.predict, case.X), 20, 0.5)[0] for each in (ours, theirs)]


class Sparse(Contests):
    params = (list(TABLES), list(MODELS))
    param_names = ("table", "model")
    unit = "times"
    timeout = 3600  # scikit-learn's full tree on the articles takes many minutes

    def setup(self, table, model):
        self.results = kept(race, table, model)

    def track_seconds_to_fit(self, table, model):
        return self.results["jtree"][0]

    def track_lead_in_fitting(self, table, model):
        return leads(self.results)[0]

    def track_lead_in_predicting(self, table, model):
        ours, theirs = race_predictions(TABLES[table](), model)
        return theirs / ours

    track_seconds_to_fit.unit = "seconds"


class Vocabulary:
    """300,000 x 300,000, with nine million non-zeros."""

    params = ([False, True],)
    param_names = ("zipf",)
    timeout, number, repeat = 900, 1, 1

    def setup(self, is_zipf):
        self.case = documents(300_000, 300_000, 30, is_zipf)
        jtree.DecisionTreeClassifier().fit(self.case.X[:100], self.case.y[:100])

    def time_fit(self, is_zipf):
        jtree.DecisionTreeClassifier().fit(self.case.X, self.case.y)

    peakmem_fit = time_fit


def _with_gaps(n_rows):
    case = classes(n_rows, 10)
    case.X[np.random.default_rng(0).random(case.X.shape) < 0.4] = np.nan
    return case


GROWING = {
    "error": (lambda: jtree.DecisionTreeClassifier(criterion="error"), classes, 20_000),
    "ID3, 40% gaps": (jtree.ID3Classifier, _with_gaps, 2000),
    "sparse": (jtree.DecisionTreeClassifier, lambda n: documents(n, 20_000, 10, False), 20_000),
}


class Exponent:
    """The power of the number of rows by which the time for a full tree grows."""

    params = (list(GROWING),)
    param_names = ("fit",)
    unit, timeout = "exponent", 600

    def track_rows(self, name):
        new_model, make, n_rows = GROWING[name]

        def seconds(case):
            return best_seconds(lambda: new_model().fit(case.X, case.y))[0]

        seconds(make(n_rows))  # compiles
        return np.log(seconds(make(4 * n_rows)) / seconds(make(n_rows))) / np.log(4)
