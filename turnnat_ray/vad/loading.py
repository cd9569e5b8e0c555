"""Finding a recording's speech, in its audio or in an annotation in its place."""

from collections.abc import Iterator
from dataclasses import replace

from turnnat_ray.audio.source import MONO_WAS_DOUBLED, AudioSource, MonoError, much_is_missing
from turnnat_ray.corpus.annotations import read_annotation
from turnnat_ray.corpus.recording import Recording, TimingSource
from turnnat_ray.corpus.transcripts import read_labels
from turnnat_ray.errors import InputError
from turnnat_ray.timing.annotation import Annotation
from turnnat_ray.vad.cache import cached_profile, own_profile
from turnnat_ray.vad.health import channel_health, channel_warnings
from turnnat_ray.vad.hearing import cleaned, raw_activity
from turnnat_ray.vad.mono import labelled_voices
from turnnat_ray.vad.profile import Profile
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.speech import Speech, distrust
from turnnat_ray.vad.voices import Voices, own_voices

ONE_SIGNAL = "both channels carry the same sound, so all speech counts as overlap"


def _with_health(speech: Speech) -> Speech:
    health = tuple(channel_health(speech.activity, speech.levels, c) for c in (0, 1))
    found = (*channel_warnings(health[0], 0), *channel_warnings(health[1], 1))
    return replace(speech, health=health, warnings=speech.warnings + found)


def annotated_speech(annotation: Annotation, settings: VadSettings) -> Speech:
    """Return the speech that an annotation states."""
    activity = cleaned(raw := annotation.activity(), settings)
    speech = Speech(
        activity,
        activity,
        raw,
        annotation.duration_ms / 1000,
        warnings=annotation.warnings,
        clock_doubts=annotation.doubts,
        speakers=annotation.speakers,
        annotation=annotation,
    )
    return _with_health(speech)


def _audio_warnings(recording: Recording, source: AudioSource, profile: Profile) -> Iterator[str]:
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
    recording: Recording, source: AudioSource, cache_dir: str | None
) -> tuple[Profile, Annotation | None]:
    try:
        profile = cached_profile(source, cache_dir)
    except MonoError as refusal:
        try:
            labels = read_labels(recording)
        except InputError as error:
            raise InputError(f"{source.name} is mono, so needs labels, but {error}") from None
        if labels is None:
            raise refusal from None
        return cached_profile(replace(source, allow_mono=True), cache_dir), labels
    try:
        return profile, read_labels(recording) if profile.is_mono else None
    except InputError:  # It was allowed as it is, so it needs none.
        return profile, None


def _heard_speech(
    recording: Recording, source: AudioSource, settings: VadSettings, cache_dir: str | None
) -> Speech:
    profile, labels = _profile_and_labels(recording, source, cache_dir)
    published = cleaned(raw := raw_activity(profile, settings), settings)
    warnings, doubts = list(_audio_warnings(recording, source, profile)), list(profile.doubts)
    if labels:
        own = own_profile(replace(source, allow_mono=True), profile, cache_dir)
        heard = cleaned(raw_activity(own, settings), settings)
        voices, labels = labelled_voices(heard[0], own.levels[0], labels)
        warnings = [text for text in warnings if text not in (MONO_WAS_DOUBLED, ONE_SIGNAL)]
    elif profile.is_mono:
        voices = Voices(published, profile.levels)
    else:
        voices = own_voices(source, profile, published, settings, cache_dir)
        if recording.reading.trust_timing:
            voices = Voices(published, profile.levels, doubts=voices.doubts)
        if recording.reading.file_names and profile.n_channels > 2:
            doubts += _whole_calls(source, cache_dir)
    speech = Speech(
        voices.activity,
        published,
        raw,
        profile.duration_s,
        profile,
        voices.levels,
        (*warnings, *voices.warnings),
        tuple(doubts),
        voices.doubts,
        speakers=labels.speakers if labels else (),
        annotation=labels,
        is_mono=profile.is_mono,
        allows_doubling=source.allow_mono,
        doubtful=voices.doubtful,
    )
    return _with_health(speech)


def find_speech(recording: Recording, settings: VadSettings, cache_dir: str | None) -> Speech:
    """Return a recording's speech with any doubts, from its annotation or its cached audio."""
    source, reading = recording.source, recording.reading
    if isinstance(source, TimingSource):
        annotation = read_annotation(source, recording.given_speakers, recording.id)
        speech = annotated_speech(annotation, settings)
    else:
        speech = _heard_speech(recording, source, settings, cache_dir)
    warnings = reading.warnings + speech.warnings
    if reading.trust_timing:
        taken = (f"taken on trust, though {doubt}" for doubt in speech.doubts)
        trusted = replace(speech, clock_doubts=(), line_doubts=(), is_taken_on_trust=True)
        return replace(trusted, warnings=(*warnings, *taken))
    return replace(speech, warnings=warnings)


def load_speech(recording: Recording, settings: VadSettings, cache_dir: str | None) -> Speech:
    """Return speech for the published method, which takes any two channels with a sound clock."""
    speech = find_speech(recording, settings, cache_dir)
    if speech.clock_doubts:
        raise InputError(distrust(speech.clock_doubts))
    if speech.is_mono and not speech.allows_doubling:
        raise InputError("it is mono, and this needs each voice on a channel of its own")
    return speech


def load_own_voices(recording: Recording, settings: VadSettings, cache_dir: str | None) -> Speech:
    """Return speech in which each channel is surely its speaker's, or raise `InputError`."""
    speech = load_speech(recording, settings, cache_dir)
    if speech.line_doubts:
        raise InputError(distrust(speech.line_doubts))
    return speech
