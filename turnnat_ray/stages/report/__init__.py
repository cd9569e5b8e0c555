"""Writing a finished run's report again."""
