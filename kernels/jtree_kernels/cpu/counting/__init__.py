"""Searching a node by counting, where every code stands for one value and weights are whole.

Nothing is sorted: each value gets a cell of exact sums, and a sweep over a feature's cells passes
all its cuts. It serves squared error and Gini.

    keys       7  90   7  41  NaN       the entries' codes
    buckets    0   2   0   1   3        ranks in the node, or few codes, or a random cut's sides
    cells      [7] [41] [90] [NaN]      each a head (weight << 32 | rows) and a sum
    mixes      [7] [41] [90] [NaN]      with more than two classes: the weight of each

The sum is the criterion's one sum. With mixes it is P, to which an entry adds its weight times
that of its class in the node.
"""
