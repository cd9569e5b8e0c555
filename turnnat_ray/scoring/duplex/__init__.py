"""Full-Duplex-Bench v1: the rules for one sample, and the figures of many."""
