"""HTML from a run's tables."""
