"""Decisions, made from sums and gathered values. Nothing here reads a table."""
