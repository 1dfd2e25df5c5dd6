"""Finishing small nodes' binary subtrees: only counts come back until they are done."""
