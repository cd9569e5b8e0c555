"""Decoding, resampling and writing."""
