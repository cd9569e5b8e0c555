"""Finding a recording's speech, in its audio or in an annotation in its place."""

from collections.abc import Iterator
from dataclasses import replace

from turnnat_ray.audio.source import MONO_WAS_DOUBLED, AudioSource, MonoError, much_is_missing
from turnnat_ray.corpus.annotations import read_annotation
from turnnat_ray.corpus.recording import Recording, TimingSource
from turnnat_ray.corpus.transcripts import read_labels
from turnnat_ray.errors import InputError
from turnnat_ray.timing.segments import Segments
from turnnat_ray.vad.cache import cached_profile, own_profile
from turnnat_ray.vad.mono import with_found_voices, with_labelled_voices
from turnnat_ray.vad.own_voice import with_own_voices
from turnnat_ray.vad.profile import AudioProfile, cleaned, raw_activity
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.speakers import found_labels
from turnnat_ray.vad.speech import Speech, channel_health, channel_warnings
from turnnat_ray.voices.settings import MonoSettings

ONE_SIGNAL = "both channels carry the same sound, so all speech counts as overlap"


def _with_health(speech: Speech) -> Speech:
    health = tuple(channel_health(speech.activity, speech.levels, c) for c in (0, 1))
    found = (*channel_warnings(health[0], 0), *channel_warnings(health[1], 1))
    return replace(speech, health=health, warnings=speech.warnings + found)


def annotated_speech(annotation: Segments, settings: VadSettings) -> Speech:
    """Return the speech that an annotation states."""
    activity = cleaned(raw := annotation.activity(), settings)
    speech = Speech(
        activity,
        activity,
        raw,
        annotation.duration_ms / 1000,
        warnings=annotation.warnings,
        clock_doubts=annotation.doubts,
        annotation=annotation,
    )
    return _with_health(speech)


def _audio_warnings(
    recording: Recording, source: AudioSource, profile: AudioProfile
) -> Iterator[str]:
    yield from profile.warnings
    for stated, sidecar in zip(source.stated_sidecars, source.sidecars, strict=False):
        if stated and not sidecar.exists():
            yield f"the sidecar {sidecar} is missing"
    expected_s = recording.expected_duration_s
    if expected_s and much_is_missing(profile.duration_s, expected_s):
        yield f"the audio lasts {profile.duration_s:.1f} s, and the manifest says {expected_s:g} s"
    if profile.is_one_signal:
        yield ONE_SIGNAL


def _whole_calls(source: AudioSource, cache_dir: str | None) -> Iterator[str]:
    """Catch `score *.wav` in a folder of two calls, which looks like a file per speaker."""
    for path in source.paths:
        alone = cached_profile(AudioSource((path,), (0, 1), allow_mono=True), cache_dir)
        if not alone.is_mono and (alone.probabilities > 0.5).any(axis=1).all():
            yield f"{path} has two voices, yet stands for one speaker; give calls as --manifest"


def _profile_and_labels(
    recording: Recording, source: AudioSource, cache_dir: str | None, may_diarise: bool
) -> tuple[AudioProfile, Segments | None]:
    """Return the audio's profile and, if it is mono, any speaker labels that the user has."""
    try:
        profile = cached_profile(source, cache_dir)
    except MonoError:
        if (labels := read_labels(recording)) is None and not may_diarise:
            raise
        return cached_profile(replace(source, allow_mono=True), cache_dir), labels
    try:
        return profile, read_labels(recording) if profile.is_mono else None
    except InputError:  # It was allowed as it is, so it needs none.
        return profile, None


def _heard_speech(
    recording: Recording,
    source: AudioSource,
    settings: VadSettings,
    cache_dir: str | None,
    mono: MonoSettings | None,
) -> Speech:
    profile, labels = _profile_and_labels(recording, source, cache_dir, mono is not None)
    is_split_by_speaker = profile.is_mono and (labels is not None or not source.allow_mono)
    published = cleaned(raw := raw_activity(profile, settings), settings)
    warnings, doubts = tuple(_audio_warnings(recording, source, profile)), profile.doubts
    if is_split_by_speaker:
        warnings = tuple(text for text in warnings if text not in (MONO_WAS_DOUBLED, ONE_SIGNAL))
    elif recording.reading.file_names and profile.n_channels > 2 and not profile.is_mono:
        doubts += tuple(_whole_calls(source, cache_dir))
    speech = Speech(
        activity=published,
        published_activity=published,
        raw_activity=raw,
        duration_s=profile.duration_s,
        profile=profile,
        levels=profile.levels,
        warnings=warnings,
        clock_doubts=doubts,
        is_mono=profile.is_mono,
        allows_doubling=source.allow_mono,
    )
    if is_split_by_speaker:
        own = own_profile(source := replace(source, allow_mono=True), profile, cache_dir)
        heard = cleaned(raw_activity(own, settings), settings)[0]
        if labels:
            return with_labelled_voices(speech, own, heard, labels)
        assert mono
        return with_found_voices(speech, own, heard, found_labels(source, own, mono, cache_dir))
    if profile.is_mono:
        return speech
    separated = with_own_voices(speech, source, settings, cache_dir)
    if recording.reading.trust_timing:
        return replace(speech, line_doubts=separated.line_doubts)
    return separated


def find_speech(
    recording: Recording,
    settings: VadSettings,
    cache_dir: str | None,
    mono: MonoSettings | None = None,
) -> Speech:
    """Return a recording's speech with any doubts, from its annotation or its cached audio.

    Mono audio without labels is refused, unless `mono` says how to find its speakers.
    """
    source, reading = recording.source, recording.reading
    if isinstance(source, TimingSource):
        annotation = read_annotation(source, recording.given_speakers, recording.id)
        speech = annotated_speech(annotation, settings)
    else:
        speech = _with_health(_heard_speech(recording, source, settings, cache_dir, mono))
    warnings = reading.warnings + speech.warnings
    if reading.trust_timing:
        taken = (f"taken on trust, though {doubt}" for doubt in speech.doubts)
        trusted = replace(speech, clock_doubts=(), line_doubts=(), is_taken_on_trust=True)
        return replace(trusted, warnings=(*warnings, *taken))
    return replace(speech, warnings=warnings)


def load_speech(recording: Recording, settings: VadSettings, cache_dir: str | None) -> Speech:
    """Return speech for the published method, or raise `InputError` if that cannot take it."""
    speech = find_speech(recording, settings, cache_dir)
    speech.require_two_channels()
    return speech
