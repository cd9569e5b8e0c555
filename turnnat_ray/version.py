"""The package's version, which is part of every result's fingerprint."""

__version__ = "0.1.0"
