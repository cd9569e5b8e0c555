"""Making natural talk fluent, so that the timing model learns what fluent talk is like.

Transcripts leave out laughter and noise, so long silences look common, and real talk has its
own interruptions and runs of backchannels. A model trained on it as it is finds none of them
surprising. Curation only shortens and removes; the model never sees a perturbed clip.
"""

import numpy as np

from turnnat_ray.arrays import Bools
from turnnat_ray.timing.activity import FRAME_HZ, fill, runs
from turnnat_ray.training.timing_recipe import Curation

MAX_BACKCHANNEL_FRAMES = FRAME_HZ


def _thin_backchannels(activity: Bools, curation: Curation, rng: np.random.Generator) -> Bools:
    """Drop backchannels that closely follow the listener's last sound, and some others."""
    thinned = activity.copy()
    for listener in (0, 1):
        starts, ends = runs(activity[listener]).T
        partner = np.r_[0, np.cumsum(activity[1 - listener])]
        under_partner = 2 * (partner[ends] - partner[starts]) >= ends - starts
        is_backchannel = under_partner & (ends - starts <= MAX_BACKCHANNEL_FRAMES)
        silence_before = starts - np.r_[-np.inf, ends[:-1]][: len(starts)]
        crowded = silence_before < curation.min_backchannel_spacing_s * FRAME_HZ
        dropped = is_backchannel & (
            crowded | (rng.random(len(starts)) < curation.backchannel_dropout)
        )
        thinned[listener] &= ~fill(np.stack([starts, ends], axis=1)[dropped], activity.shape[1])
    return thinned


def _shorten_silences(activity: Bools, curation: Curation, rng: np.random.Generator) -> Bools:
    starts, ends = runs(~(activity[0] | activity[1])).T
    inner = (starts > 0) & (ends < activity.shape[1])
    starts, ends = starts[inner], ends[inner]
    is_pause = (activity[:, starts - 1] & activity[:, ends]).any(axis=0)
    limits = FRAME_HZ * np.where(is_pause, curation.max_pause_s, curation.max_gap_s)
    kept = rng.uniform(np.minimum(limits, curation.min_shortened_s * FRAME_HZ), limits).astype(int)
    cuts = np.stack([starts + kept, ends], axis=1)[ends - starts > limits]
    return activity[:, ~fill(cuts, activity.shape[1])]


def curate(activity: Bools, curation: Curation, rng: np.random.Generator) -> Bools:
    """Return [2, frames] activity with backchannels thinned and long silences shortened."""
    return _shorten_silences(_thin_backchannels(activity, curation, rng), curation, rng)
