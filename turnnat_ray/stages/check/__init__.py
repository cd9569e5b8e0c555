"""Checking recordings before a long run."""
