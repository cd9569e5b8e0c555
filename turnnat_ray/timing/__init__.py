"""Speech activity, turns and future-activity labels."""
