"""The whole pipeline on the bundled corpus."""
