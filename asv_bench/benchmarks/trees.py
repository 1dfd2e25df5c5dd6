"""One CART tree on every table: time, memory and score, and the lead over the peers."""

import jtree

from .contest import contest, leads
from .tables import TABLES

DEPTHS = [8, None]


def fit(case, depth, **options):
    model = getattr(jtree, "DecisionTree" + case.kind)(max_depth=depth, **case.options, **options)
    return model.fit(case.X, case.y, case.weights)


class Tree:
    params = (list(TABLES), DEPTHS)
    param_names = ("table", "depth")

    def setup(self, table, depth):
        self.case = TABLES[table]()
        self.model = fit(self.case, depth)
        self.model.predict(self.case.X)

    def time_fit(self, table, depth):
        fit(self.case, depth)

    def time_predict(self, table, depth):
        self.model.predict(self.case.X)

    def peakmem_fit(self, table, depth):
        fit(self.case, depth)

    def peakmem_predict(self, table, depth):
        self.model.predict(self.case.X)

    def track_training_score(self, table, depth):
        return self.model.score(self.case.X, self.case.y)


class LeadOverPeers:
    """Higher is better, so asv's "regressions" here are gains."""

    params = (list(TABLES), DEPTHS, ["fit", "predict"])
    param_names = ("table", "depth", "step")
    unit = "times"

    def track_lead(self, table, depth, step):
        return leads(contest(TABLES[table](), depth))[step == "predict"]
