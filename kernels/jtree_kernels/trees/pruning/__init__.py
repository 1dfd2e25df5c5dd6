"""Kernels that decide which splits of a finished tree stay."""
