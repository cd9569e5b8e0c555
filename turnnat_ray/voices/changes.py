"""Where the voice on an agent's channel changes: after a recorded notice, and at a transfer."""

from dataclasses import dataclass

import numpy as np

from turnnat_ray.arrays import Bools, Floats, Ints
from turnnat_ray.timing.activity import FRAME_HZ, counts, join_close, lengths, runs
from turnnat_ray.timing.turns import UTTERANCE_BREAK_FRAMES
from turnnat_ray.voices.prints import likeness, prints_in

MIN_VOICE_FRAMES = 2 * FRAME_HZ
"""With less speech, a print is too unsure to call it another voice."""
SAME_VOICE_FROM, UNSURE_FRAMES = 0.82, 22
"""One voice's prints are at least this alike, less `UNSURE_FRAMES` over the frames of each."""
MAX_NOTICE_FRAMES = 30 * FRAME_HZ
MIN_TURN_FRAMES = FRAME_HZ // 2
NEAR_FRAMES, WELL_KNOWN_FRAMES = 4 * FRAME_HZ, 20 * FRAME_HZ


@dataclass(frozen=True)
class UtterancePrints:
    """Some of one channel's utterances: their spans in frames, their prints, and their speech."""

    spans: Ints
    prints: Floats
    n_frames: Ints

    @classmethod
    def of(cls, cells: Floats, active: Bools) -> "UtterancePrints":
        """Take the prints of a channel's cells, and the frames in which its speaker is heard."""
        spans = join_close(runs(active), UTTERANCE_BREAK_FRAMES)
        return cls(spans, prints_in(cells, active, spans), counts(active, spans))

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, part: slice) -> "UtterancePrints":
        return UtterancePrints(self.spans[part], self.prints[part], self.n_frames[part])

    def first(self, n_frames: int) -> "UtterancePrints":
        """Return as many utterances as hold this much speech."""
        return self[: np.cumsum(self.n_frames).searchsorted(n_frames) + 1]

    def unlikeness(self, other: "UtterancePrints") -> float:
        """Return how much less alike they are than one voice would be. Over 0, they are two."""
        sizes = int(self.n_frames.sum()), int(other.n_frames.sum())
        if min(sizes) < MIN_VOICE_FRAMES:
            return -1
        least = SAME_VOICE_FROM - sum(UNSURE_FRAMES / size for size in sizes)
        return least - float(likeness(self.prints.sum(axis=0), other.prints.sum(axis=0)))

    def best_cut(self, n_most: int) -> int:
        """Return after how many utterances, up to `n_most`, a cut leaves the two purest parts."""
        before = np.cumsum(self.prints, axis=0)
        purity = np.linalg.norm(before, axis=1) + np.linalg.norm(before[-1] - before, axis=1)
        return int(purity[:n_most].argmax()) + 1


def _n_opening(said: UtterancePrints, partner: Bools) -> int:
    """Count the first utterances, before the partner takes a turn between two of them."""
    pauses = np.c_[said.spans[:-1, 1], said.spans[1:, 0]]
    turns = join_close(runs(partner), UTTERANCE_BREAK_FRAMES)
    starts = turns[lengths(turns) >= MIN_TURN_FRAMES, 0]
    is_answered = starts.searchsorted(pauses[:, 1]) > starts.searchsorted(pauses[:, 0])
    is_late = said.spans[1:, 1] > said.spans[0, 0] + MAX_NOTICE_FRAMES
    return int(np.r_[is_answered | is_late, True].argmax()) + 1


def n_in_notice(said: UtterancePrints, partner: Bools, leniency: float = 0) -> int:
    """Count the utterances in another voice that open a channel, before any conversation."""
    if len(said) < 2:
        return 0
    n_opening = _n_opening(said, partner)
    near = said[: n_opening + len(said[n_opening:].first(WELL_KNOWN_FRAMES))]
    n_notice = near.best_cut(n_opening)
    # Whoever a brief agent hands the call to must not make its greeting a notice.
    later = near[n_notice:], near[n_notice:].first(NEAR_FRAMES)
    return n_notice if min(map(near[:n_notice].unlikeness, later)) > -leniency else 0


def n_before_transfer(said: UtterancePrints) -> int:
    """Count the utterances before another voice takes over for good; all of them if none does."""
    if len(said) < 2:
        return len(said)
    n_before = said.best_cut(len(said) - 1)
    before, after = said[:n_before], said[n_before:]
    parts = after, after.first(NEAR_FRAMES), after[::-1].first(NEAR_FRAMES)
    return n_before if min(map(before.unlikeness, parts)) > 0 else len(said)
