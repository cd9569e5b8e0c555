"""End-of-turn evaluation: causal windows, detectors, decision points and metrics."""
