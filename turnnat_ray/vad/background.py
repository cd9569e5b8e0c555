"""How loud a channel's speaker is, and how loud whatever else it carries."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from turnnat_ray.arrays import Bools, Doubles, Floats, Ints
from turnnat_ray.timing.activity import counts, fill, join_close, lengths, runs, widened
from turnnat_ray.timing.edges import level_dbfs, unpadded

# Chosen on disturbed calls; docs/validation.md has the method.
PEAK_FRAMES = 20
"""Speech reaches its usual peak about once in this time."""
TOP_QUANTILE, SPEAKER_RANGE_DB = 0.95, 8
LOUD_UNDER_DB, MIN_SPOKEN_FRAMES = 8, 16
"""Speech this near the usual peak is the speaker's, unless it is as brief as a note of a tune."""
NEAR_LOUD_FRAMES = 4, 15
TURN_BREAK_FRAMES = 25
NOISE_QUANTILE, OVER_NOISE_DB = 0.1, 4
FAINTEST_DB = 42
OVER_ECHO_DB = 6

BREAK_FRAMES, MIN_LASTING_FRAMES = 15, 35
PEAK_QUANTILE = 0.7
MIN_SOUND_FRAMES, SOUND_REACH_FRAMES = 75, 30


def _peaks_db(level_db: Doubles) -> Doubles:
    starts = np.arange(0, max(1, len(level_db) - PEAK_FRAMES // 2), PEAK_FRAMES)
    return np.maximum.reduceat(level_db, starts)


def usual_db(peaks_db: Doubles) -> float:
    """Return the level that stands for some peaks."""
    return float(np.sort(peaks_db)[int(PEAK_QUANTILE * (len(peaks_db) - 1))])


@dataclass(frozen=True)
class ChannelLevels:
    """One channel's levels, and what they show of its speaker and its background.

    Arrays have an entry for each frame. A level of -inf means that there is no such sound.
    """

    active: Bools
    levels: Floats
    probabilities: Floats
    leaked_db: Doubles
    """The most that the partner's leak is expected to reach."""

    @cached_property
    def level_db(self) -> Doubles:
        return level_dbfs(self.levels)

    @cached_property
    def noise_db(self) -> float:
        return float(
            np.quantile(unpadded(self.level_db, np.ones_like(self.active)), NOISE_QUANTILE)
        )

    @cached_property
    def speech_db(self) -> float:
        """The speaker's usual peak level. The speaker is the loudest voice, even if another talks
        more.
        """
        if not self.active.any():
            return 0
        peaks_db = _peaks_db(self.level_db[self.active])
        found_db = np.quantile(peaks_db, TOP_QUANTILE, method="lower")
        for _ in range(3):
            found_db = np.median(peaks_db[peaks_db >= found_db - SPEAKER_RANGE_DB])
        return float(found_db)

    @cached_property
    def _is_loud(self) -> Bools:
        spans = runs(self.active)
        is_spoken = fill(spans[lengths(spans) >= MIN_SPOKEN_FRAMES], len(self.active))
        return is_spoken & (self.level_db >= self.speech_db - LOUD_UNDER_DB)

    @cached_property
    def talks(self) -> Bools:
        """The frames in which the speaker surely talks."""
        return fill(join_close(runs(self._is_loud), TURN_BREAK_FRAMES), len(self.active))

    @cached_property
    def echo_db(self) -> Doubles:
        """The level of the partner's leak, in the frames where it is audible."""
        return np.where(self.leaked_db > self.noise_db - OVER_ECHO_DB, self.leaked_db, -np.inf)

    @cached_property
    def _lasting(self) -> Ints:
        """The stretches of sound in which the speaker is never heard at their usual level."""
        least_db = max(self.noise_db + OVER_NOISE_DB, self.speech_db - FAINTEST_DB)
        is_sound = (self.active | (self.level_db > least_db)) & (
            self.level_db >= self.echo_db + OVER_ECHO_DB
        )
        is_sound &= ~widened(self._is_loud, *NEAR_LOUD_FRAMES)
        spans = join_close(runs(is_sound), BREAK_FRAMES)
        is_dense = counts(is_sound, spans) >= MIN_LASTING_FRAMES // 2
        return spans[is_dense & (lengths(spans) >= MIN_LASTING_FRAMES)]

    @cached_property
    def sound_db(self) -> Doubles:
        """The peaks of what the detector does not take for speech, such as music or typing."""
        found_db = np.full(len(self.active), -np.inf)
        spans = self._lasting[counts(~self.active, self._lasting) >= MIN_LASTING_FRAMES]
        if counts(~self.active, spans).sum() >= MIN_SOUND_FRAMES:
            for start, stop in spans.tolist():
                peaks_db = _peaks_db(self.level_db[start:stop][~self.active[start:stop]])
                near_db = found_db[max(0, start - SOUND_REACH_FRAMES) : stop + SOUND_REACH_FRAMES]
                np.maximum(near_db, usual_db(peaks_db), out=near_db)
        return found_db
