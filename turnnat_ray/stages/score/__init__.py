"""Scoring recordings and pairs."""
