"""The command `duplex-bench`."""
