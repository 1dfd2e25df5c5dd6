"""The row protocol for a table in shards on several workers. docs/dask.md has the rounds."""
