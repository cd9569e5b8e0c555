"""Where a run executes and how much failure it tolerates."""

import os

from pydantic import NonNegativeFloat, NonNegativeInt

from turnnat_ray.io import storage
from turnnat_ray.io.cache_folder import default_cache
from turnnat_ray.settings import Location, Settings


def cache_location(named: str | None) -> str:
    """Return the cache that an option names, else `TURNNAT_CACHE_DIR`, else the user's own."""
    named = named or os.environ.get("TURNNAT_CACHE_DIR")
    return storage.absolute(named) if named else default_cache()


class RunSettings(Settings):
    """Running"""

    address: str | None = None
    """The Ray cluster to join (auto finds a local one); else RAY_ADDRESS, else a private Ray."""
    workers: NonNegativeInt | None = None
    """The most shards to work on at once; by default one per CPU, and a small job stays in this
    process. 0 never starts Ray, and any other number always does."""
    cache_dir: Location | None = None
    """The VAD cache that stages share; else TURNNAT_CACHE_DIR, else the user's cache folder."""
    max_failed: NonNegativeInt = 0
    """How many failed items still give exit code 0."""
    item_timeout_s: NonNegativeFloat | None = None
    """The time after which an item fails; by default five minutes, and more for a long one. 0 is
    no limit."""
    recompute: bool = False
    """Work on every item again, and replace its stored results and cache entries."""
