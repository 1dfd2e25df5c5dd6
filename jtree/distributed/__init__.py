"""Training and predicting on the partitions of Dask collections. See docs/dask.md."""
