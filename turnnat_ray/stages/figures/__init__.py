"""The names that `--fail-if` takes: listing them, and checking them before a run."""
