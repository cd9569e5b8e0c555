"""Finding and reading the logs of voice agents."""
