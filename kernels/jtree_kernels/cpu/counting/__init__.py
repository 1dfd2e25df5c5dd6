"""Searching a node by counting, where every code stands for one value and weights are whole.

Nothing is sorted: each value gets a cell of exact sums, and a sweep over a feature's cells passes
all its cuts. It serves the criteria whose gain is a multiple of one sum's fall in squared error.

    keys       7  90   7  41  NaN       the entries' codes
    buckets    0   2   0   1   3        their ranks in the node, or the codes if those are few
    cells      [7] [41] [90] [NaN]      each a head (weight << 32 | rows) and the sum
"""
