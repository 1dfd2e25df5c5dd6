"""A table made ready for growth."""
