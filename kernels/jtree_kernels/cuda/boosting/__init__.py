"""Boosting on a GPU, to the CPU's bits. `growth.py` outlines a tree's kernels."""
