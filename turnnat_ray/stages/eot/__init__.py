"""Evaluating end-of-turn detectors."""
