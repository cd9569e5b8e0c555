"""The commands. Each plans its work, maps it over the engine, and sums up the results."""
