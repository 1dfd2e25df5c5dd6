"""The Numba back end, a file per stage."""
