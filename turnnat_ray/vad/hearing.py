"""From a profile's probabilities or levels to speech activity."""

import numpy as np

from turnnat_ray.arrays import Bools
from turnnat_ray.timing.activity import clean, fill
from turnnat_ray.vad.profile import FRAME_SAMPLES, Profile
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.spans import speech_spans


def raw_activity(profile: Profile, settings: VadSettings) -> Bools:
    """Return [2, frames] activity from Silero or from levels, before any cleaning."""
    if settings.vad_source == "rms":
        return profile.own_levels >= settings.rms_threshold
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


def cleaned(raw: Bools, settings: VadSettings) -> Bools:
    """Return activity without the speech and silences that the settings call too short."""
    return clean(raw, settings.clean_min_speech_ms, settings.clean_min_silence_ms)
