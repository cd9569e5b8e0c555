"""A package per job: its `options`, the `plan` that runs it, and the `worker` for each item."""
