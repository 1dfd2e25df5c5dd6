"""A table and a rule in, a tree out, on any device."""
