"""Building human norms from a corpus."""
