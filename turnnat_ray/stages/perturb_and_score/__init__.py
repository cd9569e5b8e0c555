"""Perturbing and evaluating in one command."""
