"""One module per job: its plan, its per-item work and its reducer."""
