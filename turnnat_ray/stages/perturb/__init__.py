"""Making pairs of natural and perturbed clips."""
