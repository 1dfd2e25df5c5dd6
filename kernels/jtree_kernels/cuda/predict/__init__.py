"""Sending tables that lie on a GPU down finished trees."""
