"""A tree, and for some methods rows, in; a smaller tree out. All of it runs on the host."""
