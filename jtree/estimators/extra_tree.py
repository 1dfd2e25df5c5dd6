"""scikit-learn's single extremely randomised trees: CART with other defaults."""

from __future__ import annotations

from functools import partialmethod
from typing import Any

from jtree.estimators.cart import DecisionTreeClassifier, DecisionTreeRegressor


class ExtraTreeClassifier(DecisionTreeClassifier):
    """`DecisionTreeClassifier` with `splitter="random"` and `max_features="sqrt"` by default."""

    __init__: Any = partialmethod(
        DecisionTreeClassifier.__init__, splitter="random", max_features="sqrt"
    )


class ExtraTreeRegressor(DecisionTreeRegressor):
    """`DecisionTreeRegressor` with `splitter="random"` and `max_features=1.0` by default."""

    __init__: Any = partialmethod(
        DecisionTreeRegressor.__init__, splitter="random", max_features=1.0
    )
