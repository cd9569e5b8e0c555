"""The five timing perturbations: sites, edits, crops and rendering."""
