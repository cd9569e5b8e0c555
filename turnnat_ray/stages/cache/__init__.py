"""Filling caches for later stages."""
