"""Two speakers in one channel: labels say who speaks, and the audio says when."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from turnnat_ray.arrays import Bools, Doubles, Floats, Ints
from turnnat_ray.timing.activity import FRAME_HZ, FRAME_MS, clean, fill, join_close, lengths, runs
from turnnat_ray.timing.segments import Segments
from turnnat_ray.vad.background import ChannelLevels
from turnnat_ray.vad.own_voice import doubtful_sounds, separate
from turnnat_ray.vad.profile import AudioProfile, frame_probabilities
from turnnat_ray.vad.speech import Speech

REACH_FRAMES = 15
"""How far from its label a sound may lie, as recognisers' times are loose."""
MIN_SHARED_FRAMES, MIN_PADDED_SHARED_FRAMES = 20, 75
"""A run of sound is split only if each has this much of it; more if a label spills into it."""
WORD_BREAK_FRAMES = 10
MAX_LAG_FRAMES, LAG_STEP_FRAMES = 10 * FRAME_HZ, 5
# The fit is the share of the speech that falls clearly under one speaker's label.
MIN_FIT, MIN_GAIN_IN_FIT = 0.75, 0.05
MIN_LEAD_ON_CHANCE = 0.4
"""Of the way from the fit at any lag to a perfect one. Padded labels fit any call quite well."""
MIN_WORD_FRAMES, WORD_WITHIN_DB = 15, 6
_LAGS = np.array(sorted(range(-MAX_LAG_FRAMES, MAX_LAG_FRAMES + 1, LAG_STEP_FRAMES), key=abs))


def _distances(labelled: Bools) -> Ints:
    """Return each frame's distance from a labelled one."""
    frames, far = np.arange(len(labelled)), 2 * len(labelled)
    before = np.maximum.accumulate(np.where(labelled, frames, -far))
    after = np.minimum.accumulate(np.where(labelled, frames, 2 * far)[::-1])[::-1]
    return np.minimum(frames - before, after - frames)


def _labelled(labels: Segments, n_frames: int) -> Bools:
    spans = [labels.spans_of(channel) // FRAME_MS for channel in (0, 1)]
    return np.stack([fill(join_close(own, WORD_BREAK_FRAMES), n_frames) for own in spans])


def _has_part(own: Bools, start: int, end: int) -> bool:
    """Tell whether a speaker's labels claim enough of a run of sound."""
    around = own[max(0, start - REACH_FRAMES) : start + 1], own[end - 1 : end + REACH_FRAMES]
    spills = any(side.all() for side in around)
    return own[start:end].sum() >= (MIN_PADDED_SHARED_FRAMES if spills else MIN_SHARED_FRAMES)


def _assigned_to_speakers(heard: Bools, labelled: Bools) -> Bools:
    """Give each run of sound to the speaker whose label covers it, or split it between both."""
    distances = np.stack([*map(_distances, labelled)])
    activity = np.zeros_like(labelled)
    for start, end in runs(heard).tolist():
        near = distances[:, start:end]
        if near.min() > REACH_FRAMES:
            continue
        if all(_has_part(own, start, end) for own in labelled):
            activity[:, start:end] = near == near.min(axis=0)
        else:
            activity[near.mean(axis=1).argmin(), start:end] = True
    return activity


def _own_levels(levels: Floats, heard: Bools, activity: Bools) -> Floats:
    """Put the line's noise in place of the other speaker, and of whatever is nearer to them."""
    levels = levels[: len(heard)]
    silence = levels[~heard] if not heard.all() else np.zeros(1, np.float32)
    distances = np.stack([*map(_distances, activity)])
    is_others = (distances > distances[::-1]) & (distances[::-1] <= REACH_FRAMES)
    # Edges go by how much the noise varies, so real noise fills in where it cannot lengthen one.
    noise = np.where(distances > REACH_FRAMES, np.resize(silence, len(levels)), np.median(silence))
    return np.where(is_others, np.minimum(levels, noise), levels)


def _fits(heard: Bools, labels: Segments) -> Doubles:
    """Return, for each of `_LAGS`, the share of sound under the label of its run's main speaker."""
    sounds, labelled = runs(heard), _labelled(labels, len(heard) + MAX_LAG_FRAMES)
    totals = np.pad(np.cumsum(labelled, axis=1, dtype=np.int32), ((0, 0), (1, 0)))
    covered = [
        np.diff(totals.take(sounds + lag, axis=1, mode="clip")).max(axis=0).sum() for lag in _LAGS
    ]
    return np.array(covered) / max(1, lengths(sounds).sum())


def _lag_ms(heard: Bools, labels: Segments) -> int:
    """Return how late the labels are, as captions often are; 0 unless that is clear."""
    fits = _fits(heard, labels)
    is_clear = fits.max() >= max(MIN_FIT, fits[0] + MIN_GAIN_IN_FIT)
    return FRAME_MS * int(_LAGS[fits.argmax()]) if is_clear else 0


def _unclaimed(heard: Bools, levels: Floats, activity: Bools) -> Ints:
    """Return the runs of sound that have no speaker, yet are as long and as loud as a word."""
    is_spoken = activity[0] | activity[1]
    sounds = runs(heard & ~is_spoken)
    if not is_spoken.any():
        return sounds
    least = np.percentile(levels[: len(heard)][is_spoken], 90) * 10 ** (-WORD_WITHIN_DB / 20)
    return sounds[[b - a >= MIN_WORD_FRAMES and levels[a:b].max() >= least for a, b in sounds]]


def _misfit(heard: Bools, labels: Segments) -> Iterator[str]:
    fit, chance = (fits := _fits(heard, labels))[0], np.median(fits)
    if heard.any() and fit < max(MIN_FIT, chance + MIN_LEAD_ON_CHANCE * (1 - chance)):
        yield (
            f"only {fit:.0%} of the speech falls clearly under one speaker's label; check that "
            "the transcript is this call's, or record each speaker on a channel"
        )


def _others(labels: Segments, theirs: Bools) -> Bools:
    """Return the frames in which somebody else speaks, and neither of the two."""
    return fill(labels.others_ms // FRAME_MS, theirs.shape[1]) & ~theirs.any(axis=0)


def _with_speakers(
    speech: Speech, profile: AudioProfile, heard: Bools, activity: Bools, labels: Segments
) -> Speech:
    """Give each speaker their part of the levels, without the noise that is on the line."""
    levels, warnings = profile.levels[0], list(speech.warnings)
    if len(unclaimed := _unclaimed(heard & ~_others(labels, activity), levels, activity)):
        warnings.append(
            f"{len(unclaimed)} word-like sound(s) have no label, so the waits around them are "
            "left out"
        )
    own_levels = _own_levels(levels, heard, activity)
    no_sound, probabilities = np.full(len(heard), -np.inf), frame_probabilities(profile)[0]
    lines = [
        ChannelLevels(*own, probabilities[: len(heard)], no_sound)
        for own in zip(activity, own_levels, strict=True)
    ]
    activity, own_levels = map(
        np.stack, zip(*(separate(one, no_sound) for one in lines), strict=True)
    )
    activity = clean(activity)
    others_ms = join_close(np.r_[labels.others_ms, FRAME_MS * unclaimed], 0)
    return replace(
        speech,
        activity=activity,
        levels=own_levels,
        doubtful=np.stack([*map(doubtful_sounds, lines, activity)]),
        warnings=tuple(warnings),
        annotation=replace(labels, others_ms=others_ms),
    )


def with_labelled_voices(
    speech: Speech, profile: AudioProfile, heard: Bools, labels: Segments
) -> Speech:
    """Give the activity and levels of mono audio to the two speakers that a user's labels name."""
    warnings = [*speech.warnings, *labels.warnings]
    if late_ms := _lag_ms(heard, labels):
        labels = labels.shifted(-late_ms)
        warnings.append(f"the transcript was moved by {-late_ms / 1000:+.1f} s to fit the audio")
    labelled = _labelled(labels, len(heard))
    theirs = heard & ~_others(labels, labelled)
    speech = replace(speech, warnings=tuple(warnings), line_doubts=tuple(_misfit(theirs, labels)))
    return _with_speakers(speech, profile, heard, _assigned_to_speakers(theirs, labelled), labels)


def with_found_voices(
    speech: Speech, profile: AudioProfile, heard: Bools, labels: Segments
) -> Speech:
    """Do the same with the labels that were found in the audio, which are exact to the frame."""
    spans = (labels.spans_of(channel) // FRAME_MS for channel in (0, 1))
    activity = np.stack([fill(own, len(heard)) for own in spans]) & heard
    speech = replace(speech, line_doubts=labels.doubts, is_diarised=True)
    return _with_speakers(speech, profile, heard, activity, labels)
