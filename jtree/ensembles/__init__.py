"""Many trees from one table."""
