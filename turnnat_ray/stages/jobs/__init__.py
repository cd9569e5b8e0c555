"""Running a job file, or estimating its cost."""
