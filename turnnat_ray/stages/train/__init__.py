"""Training FVAD models and word models."""
