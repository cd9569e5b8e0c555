"""Exporting and fetching weights."""
