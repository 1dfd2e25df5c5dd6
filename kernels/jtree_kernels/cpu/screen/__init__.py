"""Bounding the cuts of eight features at once, without sorting. architecture.md has the proof.

It serves criteria whose gain is a multiple of |D|² / (left weight x right weight), where D adds up
the left entries' deviations from the node's mean. Entries are dealt into buckets by code, and a
sweep over the buckets, with a feature in each lane, bounds the edge after each and its inside:

                 lane 0  1  2 ...
    bucket 0          .  .  .        a cell: (count, weight, travel, deviation), then the classes
           1          .  .  .
           missing    .  .  .
"""
