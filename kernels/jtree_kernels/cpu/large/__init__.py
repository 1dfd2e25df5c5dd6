"""Large nodes: histograms, bounds and refinement, a stage at a time over a batch."""
