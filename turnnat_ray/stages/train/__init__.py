"""Training FVAD models."""
