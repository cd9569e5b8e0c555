"""What the levels of a call's audio show: chopped speech, noises and the rhythm of syllables."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from turnnat_ray.arrays import Bools, Doubles, Floats
from turnnat_ray.timing.activity import FRAME_MS
from turnnat_ray.timing.edges import level_dbfs, over_noise_dbfs
from turnnat_ray.timing.endings import chopped_probabilities, usual_speech_dbfs
from turnnat_ray.timing.segments import Segment
from turnnat_ray.timing.turns import Utterances

NOISE_OVER_LINE_DB, NOISE_UNDER_SPEECH_DB = 8, 22
"""A sound that can stop an agent stands this far above the line's hiss, and near its speaker."""
CORE_DB, CONTOUR_RANGE_DB = 12, 30


@dataclass(frozen=True)
class Sound:
    """One speaker's channel."""

    utterances: Utterances
    active: Bools
    levels: Floats
    """The RMS of each frame, without any echo or background."""
    has_echo: bool = False
    """Whether the partner's voice comes back in it."""

    @cached_property
    def _dbfs(self) -> Doubles:
        return level_dbfs(self.levels)

    @cached_property
    def _speech_dbfs(self) -> float:
        return usual_speech_dbfs(self._dbfs, self.active)

    @cached_property
    def _chopped_by_end(self) -> dict[int, float]:
        ends_ms = [said.end_ms for said in self.utterances.utterances]
        found = chopped_probabilities(self._dbfs, self.active, np.array(ends_ms, np.int64))
        return dict(zip(ends_ms, found.tolist(), strict=True))

    def chopped(self, said: Segment) -> float:
        """Return the probability, at even odds, that an utterance did not reach its natural end."""
        return self._chopped_by_end.get(said.end_ms, 0)

    @cached_property
    def _is_loud(self) -> Bools:
        over_line = over_noise_dbfs(self.active, self._dbfs) + NOISE_OVER_LINE_DB
        return self._dbfs >= max(over_line, self._speech_dbfs - NOISE_UNDER_SPEECH_DB)

    def noise_sets_in(self, start_ms: int, end_ms: int) -> bool:
        """Tell whether a loud sound, speech or not, begins in a stretch."""
        is_loud = self._is_loud[max(0, start_ms // FRAME_MS) : end_ms // FRAME_MS]
        return bool(is_loud.any() and not is_loud[0])

    def core(self, said: Segment) -> Segment:
        """Return the part of an utterance from its first loud frame to its last."""
        first = said.start_ms // FRAME_MS
        dbfs = self._dbfs[first : max(first + 1, said.end_ms // FRAME_MS)]
        loud = first + np.flatnonzero(dbfs >= min(self._speech_dbfs, dbfs.max()) - CORE_DB)
        return Segment(FRAME_MS * int(loud[0]), FRAME_MS * int(loud[-1] + 1), said.channel)

    def contour(self, span: Segment) -> Doubles:
        """Return the rise and fall of a stretch's syllables, in decibels for each frame."""
        dbfs = self._dbfs[span.start_ms // FRAME_MS : span.end_ms // FRAME_MS]
        return np.maximum(dbfs - self._speech_dbfs, -CONTOUR_RANGE_DB)
