"""Separating each speaker's own voice from echo, noise and other people's talk on their line."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from turnnat_ray.arrays import Bools, Doubles, Floats
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.timing.activity import FRAME_HZ, counts, fill, join_close, lengths, runs, widened
from turnnat_ray.timing.edges import CLOSURE_FRAMES
from turnnat_ray.timing.turns import UTTERANCE_BREAK_FRAMES
from turnnat_ray.vad.background import FAINTEST_DB, ChannelLevels
from turnnat_ray.vad.cache import own_profile
from turnnat_ray.vad.crosstalk import decibels, leaked_power
from turnnat_ray.vad.other_talk import OtherTalk, find_other_talk
from turnnat_ray.vad.profile import AudioProfile, cleaned, frame_probabilities, raw_activity
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.speech import Speech

# An own sound stands well clear of the rest somewhere, and lasts while it is above it at all.
CLEAR_OF_TALK_DB, CLEAR_OF_SOUND_DB, CLEAR_OF_ECHO_DB = 8, 4, 9
# Sound this near the speaker's level is never background, so an equally loud voice is theirs.
ALWAYS_CLEAR_UNDER_DB = 6
ABOVE_DB = 2
REST_HIDES_END_FROM_DB, HIDDEN_FRAMES_PER_DB, MAX_HIDDEN_FRAMES = 32, 0.2, 5
"""Speech fades out, so a louder background hides more of the end of a word."""
DETECTOR_HOLD_FRAMES, MAX_TAIL_FRAMES = 5, 15
PADDING_FRAMES = 2, 5

SURE_PROBABILITY = 0.9
"""What the detector is this sure of is speech, and no music or noise."""
FOREIGN_SHARE = 0.75
"""A sound is another person's if this much of it is in another voice."""
FAINT_DB = 20
"""Chosen on transcribed calls; docs/validation.md has the method."""
RIPPLE = 0.02
"""The share of its decibels over the noise that a muted frame keeps: a constant is a dead line."""


def _own_sound(line: ChannelLevels, talk_db: Doubles) -> Bools:
    """Return where the speaker is heard above the background and the echo."""
    level_db, n_frames = line.level_db, len(line.active)
    rest_db = np.maximum.reduce([line.sound_db, talk_db, line.echo_db])
    is_above = level_db > np.maximum(rest_db, line.noise_db) + ABOVE_DB
    is_above &= (level_db > line.speech_db - FAINTEST_DB) & widened(
        line.active, CLOSURE_FRAMES, CLOSURE_FRAMES
    )
    clear_db = np.maximum(talk_db + CLEAR_OF_TALK_DB, line.sound_db + CLEAR_OF_SOUND_DB)
    clear_db = np.minimum(clear_db, line.speech_db - ALWAYS_CLEAR_UNDER_DB)
    is_clear = level_db > np.maximum(clear_db, line.echo_db + CLEAR_OF_ECHO_DB)
    spans = join_close(runs(is_above), CLOSURE_FRAMES)
    spans = spans[counts(is_clear & is_above & line.active, spans) > 0]

    hiding_db = REST_HIDES_END_FROM_DB - line.speech_db + rest_db.take(spans[:, 1], mode="clip")
    spans[:, 1] += np.rint(HIDDEN_FRAMES_PER_DB * hiding_db).clip(0, MAX_HIDDEN_FRAMES).astype(int)
    own = fill(spans, n_frames)
    # Under music or typing, the detector hears more of a word's end than the levels show.
    is_spoken = ~widened(~line.active, DETECTOR_HOLD_FRAMES, 0)
    is_tail = is_spoken & widened(own, 0, MAX_TAIL_FRAMES) & (line.sound_db > talk_db)
    is_sure = (line.probabilities >= SURE_PROBABILITY) & is_spoken
    is_sure &= np.isinf(talk_db) & np.isinf(line.echo_db)
    return fill(join_close(runs(own | is_tail | is_sure), UTTERANCE_BREAK_FRAMES), n_frames)


def separate(line: ChannelLevels, talk_db: Doubles) -> tuple[Bools, Floats]:
    """Return the speaker's own activity, and the levels with all else turned down to the noise.

    Where the line shows no echo, noise or other people's talk (`talk_db`), nothing changes.
    """
    if not line.active.any():
        return line.active, line.levels
    is_shared = np.isfinite([line.sound_db, talk_db, line.echo_db]).any(axis=0)
    if not is_shared.any():
        return line.active, line.levels
    own = _own_sound(line, talk_db)
    muting_db = (1 - RIPPLE) * np.maximum(line.level_db - line.noise_db, 0) * (is_shared & ~own)
    return (
        line.active & (~is_shared | widened(own, *PADDING_FRAMES)),
        (line.levels * 10 ** (-muting_db / 20)).astype(np.float32),
    )


def doubtful_sounds(line: ChannelLevels, own: Bools, is_foreign: Bools | bool = False) -> Bools:
    """Return the sounds in another voice, and the faint utterances that are not surely speech.

    They may yet be the speaker's mumble, so they stay in the activity, but they take no turn.
    """
    if not len(spans := join_close(runs(own), UTTERANCE_BREAK_FRAMES)):
        return own
    peaks_db = np.maximum.reduceat(np.where(own, line.level_db, -np.inf), spans[:, 0])
    is_unsure = np.maximum.reduceat(line.probabilities * own, spans[:, 0]) < SURE_PROBABILITY
    sounds = runs(own)
    others = sounds[counts(own & is_foreign, sounds) >= FOREIGN_SHARE * lengths(sounds)]
    return fill(np.r_[others, spans[is_unsure & (peaks_db < line.speech_db - FAINT_DB)]], len(own))


# A second source this near the speaker's level hides the edges of their turns.
HIDING_SOUND_DB, HIDING_ECHO_DB, HIDING_TALK_DB = 8, 9, 15
BESIDE_TALK_FRAMES = 25
HIDDEN_SHARE = 0.1
"""A line is doubted if this share of its turns' edges is hidden, which would move the p90 gap."""
EDGE_FRAMES = 3
DOUBTED_THROUGH_SHARE, MIN_THROUGH_S, LOUDEST_QUANTILE, THROUGH_UNDER_DB = 0.3, 5, 0.98, 1.5
BUSY_SHARE = 0.6
"""Two talkers fill a line more than one does, even if that one speaks at the wrong times."""
REMEDY = "record each voice alone, or give the speakers' times with --timing"


def _hides_edges(line: ChannelLevels, own: Bools, rest_db: Doubles, near_db: float) -> bool:
    edges = join_close(runs(own), FRAME_HZ) + np.array([-EDGE_FRAMES, EDGE_FRAMES])
    is_hidden = rest_db.take(edges, mode="clip") > line.speech_db - near_db
    return bool(is_hidden.sum() > HIDDEN_SHARE * is_hidden.size)


def _talks_through(line: ChannelLevels, own: Bools, partner_talks: Bools) -> bool:
    """Tell whether a softer voice goes on through the partner's turns."""
    during_db, between_db = line.level_db[own & partner_talks], line.level_db[own & ~partner_talks]
    n_least = max(MIN_THROUGH_S * FRAME_HZ, DOUBTED_THROUGH_SHARE * int(partner_talks.sum()))
    if len(during_db) < n_least or not len(between_db) or own.mean() < BUSY_SHARE:
        return False
    under_db = np.quantile(between_db, LOUDEST_QUANTILE) - np.quantile(during_db, LOUDEST_QUANTILE)
    return bool(under_db > THROUGH_UNDER_DB)


def line_doubt(
    line: ChannelLevels, talk: OtherTalk, partner_talks: Bools, own: Bools, channel: int
) -> str | None:
    """Return any reason not to trust a channel's `own` activity, with its remedy."""
    name = f"channel {channel}"
    if _hides_edges(line, own, line.echo_db, HIDING_ECHO_DB):
        return (
            f"the echo in {name} is loud enough to hide where its speaker starts and stops; "
            "record with echo cancellation, or give the speakers' times with --timing"
        )
    is_beside = widened(talk.is_heard & ~own, BESIDE_TALK_FRAMES, BESIDE_TALK_FRAMES)
    beside_db = np.where(is_beside, talk.level_db, -np.inf)
    if _hides_edges(line, own, beside_db, HIDING_TALK_DB) or _talks_through(
        line, own, partner_talks
    ):
        return f"other talk or an echo in {name} is too loud to tell from its speaker; {REMEDY}"
    if _hides_edges(line, own, line.sound_db, HIDING_SOUND_DB):
        return f"music or noise in {name} is loud enough to hide its speaker's words; {REMEDY}"
    return None


# Ordinary calls have some seconds of faint rustling, breath and half-cancelled echo.
NOTABLE_SPEECH_S = 5
NOTABLE_DB, NOTABLE_S, NOTABLE_SHARE = 25, 2, 0.08


def _leak_warnings(profile: AudioProfile) -> Iterator[str]:
    for channel, (leak, steps) in enumerate(zip(profile.leaks, profile.leak_steps, strict=True)):
        if leak:
            delays_ms = sorted({delay_ms for *_, delay_ms in steps} or {leak.delay_ms})
            span = " to ".join(map(str, dict.fromkeys([delays_ms[0], delays_ms[-1]])))
            late = f", {span} ms late" if delays_ms[-1] else ""
            fate = "left out, but DialogNLL and perturb hear it without --suppress-leakage"
            yield (
                f"channel {1 - channel} leaks into channel {channel} at {round(leak.gain_db)} dB"
                f"{late} ({'suppressed' if profile.leaks_are_suppressed else fate})"
            )


def _channel_levels(profile: AudioProfile, active: Bools, channel: int) -> ChannelLevels:
    levels, n_frames = profile.levels, len(active)
    leaked_db = np.full(n_frames, -np.inf)
    if leak := profile.leaks[channel]:
        leaked_db = decibels(leaked_power(levels[1 - channel], leak, profile.leak_steps[channel]))
    probabilities = frame_probabilities(profile)[channel, :n_frames]
    return ChannelLevels(active, levels[channel, :n_frames], probabilities, leaked_db[:n_frames])


def _background_warning(
    line: ChannelLevels, talk_db: Doubles, own: Bools, channel: int
) -> Iterator[str]:
    background_db = np.maximum(line.sound_db, talk_db)
    is_there = np.isfinite(background_db) & ~own
    left_out_s = np.sum(line.active & is_there) / FRAME_HZ
    n_loud = np.sum(is_there & (line.level_db > line.speech_db - NOTABLE_DB))
    is_loud = n_loud >= max(NOTABLE_S * FRAME_HZ, NOTABLE_SHARE * int(np.sum(~own)))
    if is_loud or left_out_s >= NOTABLE_SPEECH_S:
        under_db = max(0, line.speech_db - float(np.median(background_db[is_there])))
        left_out = f" ({left_out_s:.1f} s of it are left out, but DialogNLL hears them as speech)"
        yield (
            f"channel {channel} has background sound about {under_db:.0f} dB under its speaker"
            + (left_out if left_out_s else "")
        )


def with_own_voices(
    speech: Speech, source: AudioSource, settings: VadSettings, cache_dir: str | None
) -> Speech:
    """Take the echo and the background out of the activity of two-channel audio."""
    profile = speech.profile
    assert profile
    heard, activity = own_profile(source, profile, cache_dir), speech.published_activity
    if heard is not profile:
        activity = cleaned(raw_activity(heard, settings), settings)
    lines = [_channel_levels(heard, activity[channel], channel) for channel in (0, 1)]
    own, levels = activity.copy(), heard.levels.copy()
    warnings, doubts = [*speech.warnings, *_leak_warnings(profile)], list[str]()
    is_foreign = np.zeros_like(own)
    for channel, (line, partner) in enumerate((lines, lines[::-1])):
        if line.active.any():
            talk = find_other_talk(line, heard.prints[channel], partner.talks)
            own[channel], levels[channel, : own.shape[1]] = separate(line, talk.level_db)
            is_foreign[channel] = talk.is_heard
            warnings += _background_warning(line, talk.level_db, own[channel], channel)
            if doubt := line_doubt(line, talk, partner.talks, own[channel], channel):
                doubts.append(doubt)
    own = cleaned(own, settings)
    return replace(
        speech,
        activity=own,
        levels=levels,
        warnings=tuple(warnings),
        line_doubts=tuple(doubts),
        doubtful=np.stack([*map(doubtful_sounds, lines, own, is_foreign)]),
    )
