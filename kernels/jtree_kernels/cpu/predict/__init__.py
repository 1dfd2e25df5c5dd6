"""Sending whole tables down finished trees."""
