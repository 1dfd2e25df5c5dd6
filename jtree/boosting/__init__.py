"""Gradient boosting: losses, the loop over rounds, and when it stops. No estimator is involved."""
