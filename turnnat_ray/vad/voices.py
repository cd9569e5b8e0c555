"""Each speaker's own voice, without what else a real line carries."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Bools, Doubles, Floats
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.vad.background import Line
from turnnat_ray.vad.cache import own_profile
from turnnat_ray.vad.hearing import cleaned, raw_activity
from turnnat_ray.vad.leakage import decibels, leaked_power
from turnnat_ray.vad.line_doubts import line_doubt
from turnnat_ray.vad.profile import Profile, frame_probabilities
from turnnat_ray.vad.separation import doubtful_sounds, separate
from turnnat_ray.vad.settings import VadSettings

# Ordinary calls have some seconds of faint rustling, breath and half-cancelled echo.
NOTABLE_SPEECH_S = 5
NOTABLE_DB, NOTABLE_S, NOTABLE_SHARE = 25, 2, 0.08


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
    doubtful: Bools | None = None
    """The frames of the activity that may be no speech, and so take no turn."""


def _leak_warnings(profile: Profile) -> Iterator[str]:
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


def _line(profile: Profile, active: Bools, channel: int) -> Line:
    levels, n_frames = profile.levels, len(active)
    leaked_db = np.full(n_frames, -np.inf)
    if leak := profile.leaks[channel]:
        leaked_db = decibels(leaked_power(levels[1 - channel], leak, profile.leak_steps[channel]))
    probabilities = frame_probabilities(profile)[channel, :n_frames]
    return Line(active, levels[channel, :n_frames], probabilities, leaked_db[:n_frames])


def _background_warning(line: Line, talk_db: Doubles, own: Bools, channel: int) -> Iterator[str]:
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
            + left_out * bool(left_out_s)
        )


def own_voices(
    source: AudioSource,
    profile: Profile,
    published: Bools,
    settings: VadSettings,
    cache_dir: str | None,
) -> Voices:
    """Return what is left of the `published` activity without echo and background."""
    heard = own_profile(source, profile, cache_dir)
    activity = published if heard is profile else cleaned(raw_activity(heard, settings), settings)
    lines = [_line(heard, activity[channel], channel) for channel in (0, 1)]
    own, levels = activity.copy(), heard.levels.copy()
    warnings = list(_leak_warnings(profile))
    doubts: list[str] = []
    for channel, (line, partner) in enumerate((lines, lines[::-1])):
        if line.active.any():
            talk_db = line.other_talk_db(partner.talks)
            own[channel], levels[channel, : own.shape[1]] = separate(line, talk_db)
            warnings += _background_warning(line, talk_db, own[channel], channel)
            doubts += filter(
                None, [line_doubt(line, talk_db, partner.talks, own[channel], channel)]
            )
    own = cleaned(own, settings)
    doubtful = np.stack([*map(doubtful_sounds, lines, own)])
    return Voices(own, levels, tuple(warnings), tuple(doubts), doubtful)
