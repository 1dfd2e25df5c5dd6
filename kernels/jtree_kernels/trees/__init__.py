"""Finished trees: assembling, checking and walking them."""
