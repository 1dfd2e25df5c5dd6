"""What a pickle or a saved file holds of a model."""

from sklearn.base import BaseEstimator


class StatefulEstimator(BaseEstimator):
    """The base of every jtree estimator."""
