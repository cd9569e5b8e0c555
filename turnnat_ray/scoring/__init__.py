"""Frame NLL, boundary units, DialogNLL and pair metrics."""
