"""Work on rows: it sums, gathers and moves entries, and decides nothing."""
