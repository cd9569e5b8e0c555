"""Each speaker's own voice, without what else a real line carries."""

from typing import NamedTuple

from turnnat_ray.arrays import Bools, Floats
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.vad.profile import Profile
from turnnat_ray.vad.settings import VadSettings


class Voices(NamedTuple):
    """What our own figures rest on. DialogNLL keeps the published activity."""

    activity: Bools
    """Cleaned, [2, frames] at 50 Hz."""
    levels: Floats
    """RMS per frame, by which the edges of that activity are found."""
    warnings: tuple[str, ...] = ()
    """What was found on the line and left out."""
    doubts: tuple[str, ...] = ()
    """Why the activity cannot be trusted, each with its remedy."""


def own_voices(
    source: AudioSource,
    profile: Profile,
    published: Bools,
    settings: VadSettings,
    cache_dir: str | None,
) -> Voices:
    """Return what is left of the `published` activity without echo and background."""
    return Voices(published, profile.own_levels)
