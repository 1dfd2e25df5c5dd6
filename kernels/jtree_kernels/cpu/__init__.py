"""The Numba back end, a file per stage. docs/architecture.md has the map."""
