"""End-of-turn detectors. `catalog` is their table, and `base` says what an entry is."""
