"""Shapley values for rows that lie on a GPU."""
