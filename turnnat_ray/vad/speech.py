"""A recording's speech activity, from its audio or from an annotation in its place."""

from dataclasses import dataclass

import numpy as np

from turnnat_ray.arrays import Bools
from turnnat_ray.corpus.annotations import read_annotation
from turnnat_ray.corpus.recording import Recording, TimingSource
from turnnat_ray.timing.activity import clean, fill
from turnnat_ray.vad.cache import cached_profile
from turnnat_ray.vad.health import activity_warnings, dead_from_s
from turnnat_ray.vad.profile import FRAME_SAMPLES, Profile
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.spans import speech_spans


@dataclass(frozen=True)
class Speech:
    activity: Bools
    """Cleaned, [2, frames] at 50 Hz."""
    raw_activity: Bools
    duration_s: float
    profile: Profile | None = None
    """None for a recording without audio."""
    warnings: tuple[str, ...] = ()
    dead_from_s: tuple[float | None, float | None] = (None, None)
    """Per channel, the time from which it is dead (0 if it never speaks), or None."""


def raw_activity(profile: Profile, settings: VadSettings) -> Bools:
    if settings.vad_source == "rms":
        return profile.levels >= settings.rms_threshold
    n_samples = profile.n_samples_16k
    spans = [
        speech_spans(
            probabilities,
            n_samples,
            settings.silero_threshold,
            settings.silero_min_speech_ms,
            settings.silero_min_silence_ms,
        )
        for probabilities in profile.probabilities
    ]
    return np.stack([fill(own // FRAME_SAMPLES, n_samples // FRAME_SAMPLES) for own in spans])


def load_speech(recording: Recording, settings: VadSettings, cache_dir: str | None) -> Speech:
    if isinstance(recording.source, TimingSource):
        annotation = read_annotation(recording.source)
        raw, duration_s, profile = annotation.activity(), annotation.duration_ms / 1000, None
    else:
        profile = cached_profile(recording.source, cache_dir)
        raw, duration_s = raw_activity(profile, settings), profile.duration_s
    activity = clean(raw, settings.clean_min_speech_ms, settings.clean_min_silence_ms)
    warnings = (*(profile.warnings if profile else ()), *activity_warnings(activity))
    first, second = (dead_from_s(activity, profile.levels if profile else None, c) for c in (0, 1))
    return Speech(activity, raw, duration_s, profile, warnings, (first, second))
