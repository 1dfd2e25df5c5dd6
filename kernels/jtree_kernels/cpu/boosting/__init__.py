"""Boosting on one-byte codes. A whole tree grows in one call."""
