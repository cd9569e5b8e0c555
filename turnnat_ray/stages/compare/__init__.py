"""Comparing two finished scoring runs."""
