"""From sums and sorted runs to each node's split."""
