"""Silero, its cache and channel health."""
