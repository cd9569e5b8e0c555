"""Hot paths beside plain baselines: `make bench`."""
