"""A slow, plain audit of a fitted CART tree: every node against every possible split.

It shares no code with the library. X is a float array with NaN for missing values.
"""

from itertools import product

import numpy as np

from jtree_kernels.contract import EVERY_CHILD, LEAF, THRESHOLD

TOLERANCE = 1e-9


def _median_cost(y, w):
    return min(np.dot(w, np.abs(y - middle)) for middle in y)


def _output_cost(criterion, y, w):
    total = w.sum()
    if criterion == "squared_error":
        y = y - y[0]
        return np.dot(w, (y - np.dot(w, y) / total) ** 2)
    if criterion == "absolute_error":
        return _median_cost(y, w)
    if criterion == "poisson":
        positive = y > 0
        return np.dot((w * y)[positive], np.log(y[positive] * total / np.dot(w, y)))
    weights = np.array([w[y == label].sum() for label in np.unique(y)])
    if criterion == "gini":
        return np.dot(weights, total - weights) / total
    if criterion == "error":
        return total - weights.max()
    return np.dot(weights, np.log2(total / weights))


def cost(criterion, y, w):
    """Weight x impurity, averaged over the columns of y."""
    return np.mean([_output_cost(criterion, column, w) for column in y.T])


def _left_sides(x, is_categorical):
    """Every way to send some of the known values left, all of them included."""
    values = np.unique(x[~np.isnan(x)])
    if not is_categorical:
        return [x <= value for value in values]
    choices = product([False, True], repeat=len(values))
    return [np.isin(x, values[list(choice)]) for choice in choices if any(choice)]


class Audit:
    def __init__(self, model, X, y, weights=None, categorical=()):
        self.model, self.X, self.categorical = model, X, categorical
        self.y = np.asarray(y).reshape(len(X), -1)
        self.weights = np.ones(len(X)) if weights is None else np.asarray(weights, float)
        self.arrays = model.tree_.arrays

    def run(self):
        rows = np.flatnonzero(self.weights > 0)
        waiting, n_seen = [(0, 0, rows, np.ones(len(rows)))], 0
        while waiting:
            index, depth, rows, shares = waiting.pop()
            n_seen += 1
            children = self._check_node(index, depth, rows, shares)
            first = self.arrays.nodes[index]["first_child"]
            waiting += [(first + i, depth + 1, *child) for i, child in enumerate(children)]
        assert n_seen == len(self.arrays.nodes)

    def _gain(self, rows, shares, left, right, criterion):
        """Among the rows on either side; None if the split is not allowed."""
        model, y, w = self.model, self.y[rows], self.weights[rows] * shares
        if not left.any() or not right.any():
            return None
        rest = ~(left | right) & (model.missing == "fractional")
        for side in (left, right):
            share = w[side].sum() / w[left | right].sum()
            if shares[side].sum() + share * shares[rest].sum() < model.min_samples_leaf - 1e-6:
                return None
            least = model.min_weight_fraction_leaf * self.weights.sum()
            if w[side].sum() + share * w[rest].sum() < least * (1 - 1e-12):
                return None
            if model.criterion == "poisson" and (y[side].sum(axis=0) == 0).any():
                return None
        costs = [cost(criterion, y[part], w[part]) for part in (left | right, left, right)]
        return costs[0] - costs[1] - costs[2]

    def _candidates(self, rows, shares, criterion):
        for feature in range(self.X.shape[1]):
            x = self.X[rows, feature]
            missing = np.isnan(x)
            for left in _left_sides(x, feature in self.categorical):
                right = ~left & ~missing
                learned = self.model.missing == "learned"
                options = [(left, right | missing), (left | missing, right)]
                for sides in options if learned else [(left, right)]:
                    gain = self._gain(rows, shares, *sides, criterion)
                    if gain is not None:
                        yield gain, feature

    def _place(self, test, rows):
        """0, 1, or -1 where the test cannot tell."""
        x = self.X[rows, test["feature"]]
        if test["kind"] == THRESHOLD:
            return np.where(np.isnan(x), -1, x > test["threshold"])
        levels = self.model.schema_.features[test["feature"]].levels
        listed = self.arrays.levels[test["levels_start"] :][: test["n_listed"]]
        sides = {levels[level]: child for level, child in listed.tolist()}
        return np.array([sides.get(value, -1) for value in x])

    def _check_description(self, index, rows, shares):
        node, y, w = self.arrays.nodes[index], self.y[rows], self.weights[rows] * shares
        own_cost = cost(self.model.criterion, y, w)
        np.testing.assert_allclose(node["weight"], w.sum(), rtol=1e-9)
        np.testing.assert_allclose(node["n_rows"], shares.sum(), rtol=1e-6)
        np.testing.assert_allclose(node["impurity"], own_cost / w.sum(), rtol=1e-7, atol=1e-13)
        for output, (value, column) in enumerate(
            zip(self.model.tree_.value[index], y.T, strict=True)
        ):
            if hasattr(self.model, "classes_"):
                classes = self.model.classes_ if y.shape[1] == 1 else self.model.classes_[output]
                expected = [w[column == label].sum() / w.sum() for label in classes]
                np.testing.assert_allclose(value[: len(classes)], expected, atol=1e-10)
            elif self.model.criterion == "absolute_error":
                reached = np.dot(w, np.abs(column - value[0]))
                np.testing.assert_allclose(reached, _median_cost(column, w), rtol=1e-9)
            else:
                error = abs(value[0] - np.dot(w, column) / w.sum())
                assert error <= 1e-10 * np.ptp(column) + 1e-14 * abs(value[0])
        return own_cost

    def _check_node(self, index, depth, rows, shares):
        model, node = self.model, self.arrays.nodes[index]
        own_cost = self._check_description(index, rows, shares)
        must_stop = (
            (self.y[rows] == self.y[rows[0]]).all()
            or depth == model.max_depth
            or shares.sum() < model.min_samples_split - 1e-6
        )
        candidates = [] if must_stop else list(self._candidates(rows, shares, model.criterion))
        least = model.min_impurity_decrease * self.weights.sum()
        best = max((gain for gain, _ in candidates), default=-np.inf)
        if node["kind"] == LEAF:
            assert not candidates or best < least, f"node {index} should have been split"
            return []
        places = self._place(node, rows)
        if model.missing == "learned":
            places[places < 0] = node["missing_child"]
        sides = places == 0, places == 1
        gain = self._gain(rows, shares, *sides, model.criterion)
        assert candidates and gain is not None, f"node {index} should not have this split"
        assert gain >= max(best, least) - TOLERANCE * own_cost, f"node {index} is not optimal"
        if model.criterion == "error" and best < 1e-14 * own_cost:  # Gini decides, by octaves
            candidates = list(self._candidates(rows, shares, "gini"))
            best, gain = max(candidates)[0], self._gain(rows, shares, *sides, "gini")
            assert gain >= best / 2 - TOLERANCE * own_cost, f"node {index} is a poor split"
        first_tied = min(f for other, f in candidates if other >= best - 1e-14 * own_cost)
        assert node["feature"] <= first_tied, f"node {index} passes over an earlier column"
        self._check_threshold(node, rows)
        return self._children(node, rows, shares, places)

    def _check_threshold(self, node, rows):
        x, threshold = self.X[rows, node["feature"]], node["threshold"]
        if node["kind"] == THRESHOLD and (x > threshold).any():
            below, above = x[x <= threshold].max(), x[x > threshold].min()
            with np.errstate(invalid="ignore"):
                middle = below / 2 + above / 2
            assert threshold == (middle if middle < above else below)

    def _children(self, node, rows, shares, places):
        w = self.weights[rows] * shares
        if node["missing_child"] == EVERY_CHILD:
            children = []
            for side in (0, 1):
                share, goes = w[places == side].sum() / w[places >= 0].sum(), places != 1 - side
                children.append((rows[goes], np.where(places < 0, shares * share, shares)[goes]))
            return children
        if self.model.missing == "surrogate":
            surrogates = self.arrays.surrogates[node["surrogates_start"] :][: node["n_surrogates"]]
            self._check_surrogates(node, surrogates, rows, w, places)
            for surrogate in surrogates:
                guess = self._place(surrogate, rows)
                places = np.where((places < 0) & (guess >= 0), guess ^ surrogate["flipped"], places)
            places[places < 0] = node["known_majority"]
        return [(rows[places == side], shares[places == side]) for side in (0, 1)]

    def _check_surrogates(self, node, surrogates, rows, w, places):
        known = places >= 0
        majority, agreements = max(w[places == 0].sum(), w[places == 1].sum()), []
        for feature in set(range(self.X.shape[1])) - {node["feature"]}:
            x, is_categorical, best = self.X[rows, feature], feature in self.categorical, 0
            counted = known & ~np.isnan(x)
            for left in _left_sides(x, is_categorical):
                if is_categorical or min((counted & left).sum(), (counted & ~left).sum()) >= 2:
                    agreeing = w[counted & (left == (places == 0))].sum()
                    best = max(best, agreeing, w[counted].sum() - agreeing)
            if best > majority * (1 + TOLERANCE):
                agreements.append(best / w[known].sum())
        expected = sorted(agreements, reverse=True)[: self.model.max_surrogates]
        np.testing.assert_allclose(surrogates["agreement"], expected, rtol=TOLERANCE)
        for surrogate in surrogates:
            guess = self._place(surrogate, rows)
            agreeing = w[known & (guess >= 0) & (guess ^ surrogate["flipped"] == places)].sum()
            np.testing.assert_allclose(agreeing / w[known].sum(), surrogate["agreement"])
