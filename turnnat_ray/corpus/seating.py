"""Putting a transcript's words on the channels of the audio that it goes with."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from turnnat_ray.arrays import Bools, Ints
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.formats.transcript import Span, Transcript
from turnnat_ray.errors import InputError
from turnnat_ray.settings import name_key
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.timing.annotation import Annotation

NOBODY = -1
CLEAR_SHARE = 0.75


def _annotation(
    spans: Sequence[Span], channels: Sequence[int], source: AudioSource, warnings: Sequence[str]
) -> Annotation | None:
    """Shift the spans with their tracks, and name each channel after whoever has it alone."""
    rows, delays_s = [], source.delays_s
    seconds: tuple[Counter[str], Counter[str]] = (Counter(), Counter())
    for span, channel in zip(spans, channels, strict=True):
        if channel != NOBODY:
            delay_s = delays_s[channel]
            rows.append((channel, span.start_s + delay_s, span.end_s + delay_s, span.text))
            seconds[channel][span.speaker] += span.end_s - span.start_s  # type: ignore[assignment]
    names = tuple(
        next((name for name, own_s in own.items() if own_s > CLEAR_SHARE * own.total()), "")
        for own in seconds
    )
    speakers = names if len(set(map(name_key, names))) == 2 else ()
    return replace(Annotation.of(rows), speakers=speakers, warnings=(*warnings,)) if rows else None


def one_per_speaker(
    transcripts: Sequence[Transcript | None], source: AudioSource
) -> Annotation | None:
    """Join the transcripts of two speakers' own files."""
    found = [(channel, one) for channel, one in enumerate(transcripts) if one]
    return _annotation(
        [span for _, one in found for span in one.spans],
        [channel for channel, one in found for _ in one.spans],
        source,
        [warning for _, one in found for warning in one.warnings],
    )


def _frames_spoken(spans: Sequence[Span], source: AudioSource, activity: Bools) -> Ints:
    """Return [2, spans]: for how long each channel speaks in each."""
    times_s = np.array([span[:2] for span in spans]) + np.reshape(source.delays_s, (2, 1, 1))
    bounds = np.minimum((times_s * FRAME_HZ).astype(np.int64) + np.arange(2), activity.shape[1])
    totals = np.pad(np.cumsum(activity, axis=1), ((0, 0), (1, 0)))
    return np.stack([np.diff(totals[c, bounds[c]])[:, 0] for c in (0, 1)])


def _heard_channels(spans: Sequence[Span], source: AudioSource, activity: Bools) -> Ints:
    """Give a label the channel that clearly speaks in its spans; else go span by span."""
    spoken = _frames_spoken(spans, source, activity)
    lead = spoken[1] - spoken[0]
    channels = np.where(lead == 0, NOBODY, lead > 0)
    labels = np.array([f"{span.channel} {name_key(span.speaker)}" for span in spans])
    # A lone label may cover both voices, as when a recogniser mixed the channels.
    for label in distinct if len(distinct := set(labels.tolist())) > 1 else ():
        own = labels == label
        votes = [np.abs(lead[own & (channels == channel)]).sum() for channel in (0, 1)]
        if max(votes) > CLEAR_SHARE * sum(votes):
            channels[own] = np.argmax(votes)
    return channels


def _stated_channels(spans: Sequence[Span], source: AudioSource) -> Ints:
    stated = {span.channel for span in spans} - {None}
    taken = source.channels or ((1, 2) if stated == {1, 2} else (0, 1))
    if not source.channels and (others := stated - set(taken)):
        raise InputError(f"its transcript has a channel {others.pop()}, and the audio only 0 and 1")
    places: dict[int | None, int] = {channel: place for place, channel in enumerate(taken)}
    return np.array([places.get(span.channel, NOBODY) for span in spans])


def on_channels(
    transcript: Transcript, source: AudioSource, activity: Bools | None
) -> Annotation | None:
    """Go by the file's channels where they tell two apart, and else by who is heard."""
    spans, warnings = transcript.spans, list(transcript.warnings)
    channels = _stated_channels(spans, source)
    n_stated = len({span.channel for span in spans} - {None})
    if activity is not None:
        heard = _heard_channels(spans, source, activity)
        are_known = (heard != NOBODY) & (channels != NOBODY)
        n_at_odds = (heard != channels)[are_known].sum()
        if n_stated > 1 and n_at_odds > CLEAR_SHARE * are_known.sum():
            warnings.append("the transcript has the channels the other way round, and was turned")
            channels = np.where(channels == NOBODY, NOBODY, 1 - channels)
        elif n_stated <= 1 and (
            not are_known.any() or n_at_odds > (1 - CLEAR_SHARE) * are_known.sum()
        ):
            channels = heard
        channels = np.where([span.channel is None for span in spans], heard, channels)
    seated = _annotation(spans, channels.tolist(), source, warnings)
    names = {name_key(span.speaker) for span in spans}
    if seated and len(names - {""}) == 2 and not (seated.speakers and all(seated.speakers)):
        misfit = (
            "the transcript's two speakers do not each fit a channel, so their names may be lost; "
            "check that it is this call's, and starts when the audio does"
        )
        return replace(seated, warnings=(*seated.warnings, misfit))
    return seated
