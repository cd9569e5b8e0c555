"""Manifests, transcripts and annotations."""
