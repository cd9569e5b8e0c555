"""Starting or joining Ray, shards, scheduling and the run directory."""
