"""Nodes that one thread grows on its own, from rows at hand."""
