"""Options of `cache vad`."""

from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.settings import Location
from turnnat_ray.stages.options.command import Command
from turnnat_ray.vad.settings import VadSettings


class CacheVadOptions(VadSettings, InputSettings, RunSettings):
    """Cache each recording's speech probabilities and levels, and write its activity."""

    manifest: Location
    """The recordings."""
    output_dir: Location
    """Gets an <id>.npz of activity each and, unless --cache-dir is set, the cache itself."""
    skip_existing: bool = True
    """Accepted for compatibility: finished recordings are always skipped."""


COMMANDS = [Command("cache vad", CacheVadOptions, "vad:cache_vad")]
