"""Training of FVAD models: recipes, chunks, losses and the loop."""
