"""Passes over nodes' entries: totals, histograms, gathering and partition."""
