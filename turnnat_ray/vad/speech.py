"""Who speaks when in a recording, and the signs that this should not be taken at face value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Bools, Floats, Ints
from turnnat_ray.errors import InputError
from turnnat_ray.timing.activity import FRAME_HZ, FRAME_MS, join_close, lengths, runs
from turnnat_ray.timing.edges import annotated_edges_ms, heard_edges_ms
from turnnat_ray.timing.segments import Segments
from turnnat_ray.vad.crosstalk import decibels
from turnnat_ray.vad.profile import AudioProfile

NONSTOP_SHARE = 0.98
QUIET_SPEECH_DBFS = -50
MIN_CLEARANCE_DB = 12
# The smallest step of 16-bit audio; or 20 dB under the channel's usual noise.
NO_SIGNAL_LEVEL = 2**-15
NO_SIGNAL_FLOOR_RATIO = 0.1
# A gated line carries nothing whenever its speaker listens, so its silence proves less.
GATED_SHARE = 0.1
MIN_DEAD_S, MIN_GATED_DEAD_S = 10, 20
MIN_UNHEARD_S = 2
# On a gated line, the partner must also have waited this long for an answer and gone on.
MIN_WAIT_S = 2


class ChannelHealth(NamedTuple):
    """One channel's share of speech, its levels and its outages."""

    speech_share: float
    speech_dbfs: float | None = None
    """The median level of speech; like the next, None without audio or without such frames."""
    noise_dbfs: float | None = None
    dead_from_s: float | None = None
    dropouts_s: tuple[tuple[float, float], ...] = ()


def _median_dbfs(levels: Floats) -> float | None:
    return float(decibels(np.square([np.median(levels)]))[0]) if len(levels) else None


def _outages(active: Bools, partner: Bools, levels: Floats) -> Ints:
    """Return the spans, after its first speech, in which a channel is off while the other talks."""
    first, last = np.flatnonzero(active)[[0, -1]]
    pauses = levels[first:last][~active[first:last]]
    floor = float(np.median(pauses)) if len(pauses) else 0.0
    # A constant is no signal either: A-law has no zero.
    is_off = (levels <= max(NO_SIGNAL_LEVEL, NO_SIGNAL_FLOOR_RATIO * floor)) | (
        np.abs(np.diff(levels, prepend=0)) <= 1e-6 * levels
    )
    is_off[-1] = is_off[-2:].any()  # The last frame may be cut short.
    spans = runs(is_off & ~active)
    spans = spans[(spans[:, 0] > first) & (lengths(spans) >= MIN_DEAD_S * FRAME_HZ)]
    spans = spans[[partner[a:b].sum() >= MIN_UNHEARD_S * FRAME_HZ for a, b in spans]]
    off_in_pauses = is_off[first:last][~active[first:last]].sum()
    n_in_outages = sum(stop - start for start, stop in spans if stop <= last)
    if off_in_pauses - n_in_outages <= GATED_SHARE * (len(pauses) - n_in_outages):
        return spans
    return spans[
        [
            stop == len(active)
            and stop - start >= MIN_GATED_DEAD_S * FRAME_HZ
            and len(join_close(runs(partner[start:]), MIN_WAIT_S * FRAME_HZ)) > 1
            for start, stop in spans
        ]
    ]


def channel_health(activity: Bools, levels: Floats | None, channel: int) -> ChannelHealth:
    """Measure one channel from [2, frames] activity and, if there is audio, its RMS levels."""
    active = activity[channel]
    own = None if levels is None else levels[channel, : len(active)]
    if not active.any():
        return ChannelHealth(0, None, None if own is None else _median_dbfs(own), dead_from_s=0)
    if own is None:
        return ChannelHealth(float(active.mean()))
    outages = _outages(active, activity[1 - channel], own).tolist()
    is_dead = bool(outages) and outages[-1][1] == len(active)
    dead_from_s = outages.pop()[0] / FRAME_HZ if is_dead else None
    # The partner's voice may leak, so noise is what remains when neither speaks.
    mutual_silence = ~(activity[0] | activity[1])
    if dead_from_s is not None:
        mutual_silence[round(dead_from_s * FRAME_HZ) :] = False
    return ChannelHealth(
        float(active.mean()),
        _median_dbfs(own[active]),
        _median_dbfs(own[mutual_silence]),
        dead_from_s,
        tuple((start / FRAME_HZ, stop / FRAME_HZ) for start, stop in outages),
    )


def channel_warnings(health: ChannelHealth, channel: int) -> Iterator[str]:
    """Yield a sentence for each thing that is wrong with a channel."""
    name, speech, noise = f"channel {channel}", health.speech_dbfs, health.noise_dbfs
    if not health.speech_share:
        yield f"{name} has no speech"
    elif health.dead_from_s is not None:
        yield f"{name} is dead from {health.dead_from_s:.1f} s"
    if health.speech_share >= NONSTOP_SHARE:
        yield f"{name} never stops speaking"
    if health.dropouts_s:
        (start_s, end_s), *others = health.dropouts_s
        more = f" and {len(others)} more time(s)" if others else ""
        yield f"{name} drops out from {start_s:.1f} to {end_s:.1f} s{more}"
    if speech is not None and speech < QUIET_SPEECH_DBFS:
        yield f"{name} is very quiet ({speech:.0f} dBFS), so some speech may be missed"
    if speech is not None and noise is not None and speech - noise < MIN_CLEARANCE_DB:
        yield f"{name} is noisy, with speech only {speech - noise:.0f} dB above the noise"


TAKE_ANYWAY = "--trust-timing takes it as it is"


def distrust(doubts: Sequence[str]) -> str:
    """Put the reasons against a recording into one sentence."""
    return f"its timing cannot be trusted: {'; '.join(doubts)} ({TAKE_ANYWAY})"


@dataclass(frozen=True)
class Speech:
    """Who speaks when in one recording, and whether its channels can be trusted."""

    activity: Bools
    """Where each speaker's own voice is heard, as [2, frames] at 50 Hz, after cleaning."""
    published_activity: Bools
    """The activity as the published method finds it, echo and background included, for models."""
    raw_activity: Bools
    """The published activity before cleaning."""
    duration_s: float
    profile: AudioProfile | None = None
    """None for a recording without audio, like `levels`."""
    levels: Floats | None = None
    """The RMS of each speaker's own voice in each frame."""
    warnings: tuple[str, ...] = ()
    clock_doubts: tuple[str, ...] = ()
    """Why its samples or spans cannot be placed in time, which defeats every method."""
    line_doubts: tuple[str, ...] = ()
    """Why a speaker cannot be told from other sound. This withholds only our own figures."""
    health: tuple[ChannelHealth, ...] = ()
    annotation: Segments | None = None
    """What says who speaks, for a recording without audio or with both voices in one channel."""
    is_mono: bool = False
    """Whether its audio has both voices in one signal, which is then doubled for models."""
    is_diarised: bool = False
    """Whether the `annotation` was found in the audio, and not given."""
    allows_doubling: bool = False
    is_taken_on_trust: bool = False
    doubtful: Bools | None = None
    """The frames of the activity that may be no speech, and so take no turn."""

    @property
    def doubts(self) -> tuple[str, ...]:
        """All the reasons why our own figures cannot be trusted."""
        return self.clock_doubts + self.line_doubts

    @property
    def dead_from_s(self) -> tuple[float | None, ...]:
        """Per channel, the time from which it is dead (0 if it never speaks), or None."""
        return tuple(own.dead_from_s for own in self.health) or (None, None)

    @cached_property
    def edges_ms(self) -> list[Ints]:
        """Per channel, where each run of the activity truly starts and ends."""
        if self.levels is not None:
            return list(map(heard_edges_ms, self.activity, self.levels))
        if self.annotation:
            return [annotated_edges_ms(self.activity[c], self.annotation, c) for c in (0, 1)]
        return [FRAME_MS * runs(own) for own in self.activity]

    @property
    def turn_edges_ms(self) -> list[Ints]:
        """The `edges_ms` of the speech that is sure enough to start or end a turn."""
        if self.doubtful is None:
            return self.edges_ms
        each = zip(self.edges_ms, self.activity, self.doubtful, strict=True)
        return [edges[~doubtful[runs(active)[:, 0]]] for edges, active, doubtful in each]

    def require_two_channels(self) -> None:
        """Raise unless the published method can take it: two channels that keep true time."""
        if self.clock_doubts:
            raise InputError(distrust(self.clock_doubts))
        if self.is_mono and not self.allows_doubling:
            raise InputError("it is mono, and this needs each voice on a channel of its own")

    def require_own_voices(self) -> None:
        """Raise unless each channel's activity is surely that of its own speaker."""
        self.require_two_channels()
        if self.line_doubts:
            raise InputError(distrust(self.line_doubts))

    @classmethod
    def of(cls, activity: Bools) -> "Speech":
        """Take [2, frames] activity at 50 Hz as it is, with both channels alive."""
        return cls(activity, activity, activity, activity.shape[1] / FRAME_HZ)
