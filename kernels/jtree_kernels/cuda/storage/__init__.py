"""A table on a device: its cells, and their codes."""
