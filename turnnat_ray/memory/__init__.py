"""Judging, perturbing and comparing what a program holds in memory, with no files and no Ray."""
