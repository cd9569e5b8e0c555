"""Summing up many calls: figures with intervals, groups, pairs, ranks and comparisons."""
