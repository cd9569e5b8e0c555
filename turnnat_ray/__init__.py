"""Judge turn-taking in two-channel conversations, on one machine or a Ray cluster."""

from turnnat_ray.version import __version__

__all__ = ["__version__"]
