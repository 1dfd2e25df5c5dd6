"""Growth on a table of mostly zeros, in time and memory that follow its other cells."""
