"""Showing the progress of runs."""
