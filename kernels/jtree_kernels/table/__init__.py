"""A user's cells on the host: reading them in place, and choosing their bins."""
