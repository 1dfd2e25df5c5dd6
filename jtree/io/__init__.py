"""A model in, a file out, and back."""
