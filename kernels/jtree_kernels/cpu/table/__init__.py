"""A user's cells: read in place, and coded into bins."""
