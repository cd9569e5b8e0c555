"""A recording's speech activity, from its audio or from an annotation in its place."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from turnnat_ray.arrays import Bools, Ints
from turnnat_ray.audio.source import AudioSource, much_is_missing
from turnnat_ray.corpus.annotations import read_annotation
from turnnat_ray.corpus.recording import Recording, TimingSource
from turnnat_ray.timing.activity import FRAME_HZ, FRAME_MS, clean, fill, runs
from turnnat_ray.timing.annotation import Annotation
from turnnat_ray.timing.edges import annotated_edges_ms, heard_edges_ms
from turnnat_ray.vad.cache import cached_profile
from turnnat_ray.vad.health import ChannelHealth, channel_health, channel_warnings
from turnnat_ray.vad.profile import FRAME_SAMPLES, Profile
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.spans import speech_spans


@dataclass(frozen=True)
class Speech:
    """Who speaks when in one recording, and whether its channels can be trusted."""

    activity: Bools
    """Cleaned, [2, frames] at 50 Hz."""
    raw_activity: Bools
    duration_s: float
    profile: Profile | None = None
    """None for a recording without audio."""
    warnings: tuple[str, ...] = ()
    dead_from_s: tuple[float | None, float | None] = (None, None)
    """Per channel, the time from which it is dead (0 if it never speaks), or None."""
    health: tuple[ChannelHealth, ...] = ()
    speakers: tuple[str, ...] = ()
    """What an annotation calls the channels."""
    annotation: Annotation | None = None
    """For a recording without audio."""

    @cached_property
    def edges_ms(self) -> list[Ints]:
        """Per channel, where each run of the activity truly starts and ends."""
        if self.profile:
            return list(map(heard_edges_ms, self.activity, self.profile.own_levels))
        if self.annotation:
            return [annotated_edges_ms(self.activity[c], self.annotation, c) for c in (0, 1)]
        return [FRAME_MS * runs(own) for own in self.activity]

    @classmethod
    def of(cls, activity: Bools) -> "Speech":
        """Take [2, frames] activity at 50 Hz as it is, with both channels alive."""
        return cls(activity, activity, activity.shape[1] / FRAME_HZ)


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


def _audio_warnings(recording: Recording, profile: Profile) -> Iterator[str]:
    yield from profile.warnings
    source, expected_s = recording.source, recording.expected_duration_s
    if isinstance(source, AudioSource):
        for stated, sidecar in zip(source.stated_sidecars, source.sidecars, strict=False):
            if stated and not sidecar.exists():
                yield f"the sidecar {sidecar} is missing"
    if expected_s and much_is_missing(profile.duration_s, expected_s):
        yield f"the audio lasts {profile.duration_s:.1f} s, and the manifest says {expected_s:g} s"
    if profile.is_one_signal:
        yield "both channels carry the same sound, so all speech counts as overlap"
    for channel, leak in enumerate(profile.leaks):
        if leak:
            late = f", {leak.delay_ms} ms late" if leak.delay_ms else ""
            remedy = "suppressed" if profile.leaks_are_suppressed else "see --suppress-leakage"
            yield (
                f"channel {1 - channel} leaks into channel {channel} "
                f"at {round(leak.gain_db)} dB{late} ({remedy})"
            )


def _speech(
    raw: Bools,
    duration_s: float,
    settings: VadSettings,
    profile: Profile | None = None,
    found: Iterable[str] = (),
) -> Speech:
    activity = clean(raw, settings.clean_min_speech_ms, settings.clean_min_silence_ms)
    health = tuple(channel_health(activity, profile.levels if profile else None, c) for c in (0, 1))
    warnings = (*found, *channel_warnings(health[0], 0), *channel_warnings(health[1], 1))
    dead_from_s = (health[0].dead_from_s, health[1].dead_from_s)
    return Speech(activity, raw, duration_s, profile, warnings, dead_from_s, health)


def heard_speech(recording: Recording, profile: Profile, settings: VadSettings) -> Speech:
    """Return the speech in a recording's profile, with warnings about its audio."""
    raw, found = raw_activity(profile, settings), _audio_warnings(recording, profile)
    return _speech(raw, profile.duration_s, settings, profile, found)


def annotated_speech(annotation: Annotation, settings: VadSettings) -> Speech:
    """Return the speech that an annotation states."""
    speech = _speech(annotation.activity(), annotation.duration_ms / 1000, settings)
    return replace(speech, speakers=annotation.speakers, annotation=annotation)


def load_speech(recording: Recording, settings: VadSettings, cache_dir: str | None) -> Speech:
    """Return a recording's speech, from its annotation or, through the cache, its audio."""
    if isinstance(recording.source, TimingSource):
        return annotated_speech(read_annotation(recording.source), settings)
    return heard_speech(recording, cached_profile(recording.source, cache_dir), settings)
