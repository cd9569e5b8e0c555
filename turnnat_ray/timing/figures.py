"""A speaker's usual figures, from counts that add up over recordings."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Doubles, Ints
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.timing.events import MAX_MEASURE, Category
from turnnat_ray.timing.stretch import UNANSWERED, Stretch

INTERRUPTION = FRAME_HZ // 2

COUNTS = (
    "num_turns",
    "num_overlaps",
    "num_interruptions",
    "num_backchannels",
    "num_unanswered",
    "speech_s",
    "partner_speech_s",
)
SAMPLES = ("gap_frames", "yield_frames")
QUANTILES = {
    "gap_p50_s": ("gap_frames", 0.5),
    "gap_p90_s": ("gap_frames", 0.9),
    "yield_p50_s": ("yield_frames", 0.5),
}
RATES = (
    "overlap_rate",
    "interruption_rate",
    "backchannels_per_min",
    "talk_share",
    "unanswered_share",
)


class SpeakerCounts(NamedTuple):
    counts: dict[str, float]
    """By the names in `COUNTS`."""
    samples: dict[str, Ints]
    """By the names in `SAMPLES`."""

    def figures(self) -> dict[str, float | None]:
        histograms = {name: np.bincount(own, minlength=1) for name, own in self.samples.items()}
        found = speaker_figures({k: np.array(v) for k, v in self.counts.items()}, histograms)
        return {name: plain(value) for name, value in found.items()}


def plain(value: Doubles) -> float | None:
    return None if np.isnan(value) else float(value)


def _unanswered(stretch: Stretch, channel: int) -> int:
    """Count the partner's turns that were followed by a long silence and no reply."""
    if any(dead_s == 0 for dead_s in stretch.dead_from_s):
        return 0
    events = stretch.events
    ignored = (events.category == Category.PAUSE) & (events.measure >= UNANSWERED)
    count = int((ignored & (events.channel != channel)).sum())
    # Calls end in silence too, so a last turn counts only if nobody ever replied.
    return count + int(not events.are_replies.any() and stretch.leaves_hanging(channel))


def count_speaker(stretch: Stretch, channel: int) -> SpeakerCounts:
    events = stretch.events
    is_own, is_overlap = events.channel == channel, events.are("overlap")
    gaps = events.measure[is_own & events.are("gap")]
    overlaps = events.measure[is_own & is_overlap]
    yields = (events.partner_end - events.start)[~is_own & is_overlap]
    speech_s = stretch.judged.sum(axis=1) / FRAME_HZ
    counts = (
        len(gaps) + len(overlaps),
        len(overlaps),
        int((overlaps >= INTERRUPTION).sum()),
        int((is_own & events.are("backchannel")).sum()),
        _unanswered(stretch, channel),
        float(speech_s[channel]),
        float(speech_s[1 - channel]),
    )
    samples = (np.minimum(frames, MAX_MEASURE) for frames in (gaps, yields))
    return SpeakerCounts(
        dict(zip(COUNTS, counts, strict=True)), dict(zip(SAMPLES, samples, strict=True))
    )


def ratio(part: Doubles, whole: Doubles) -> Doubles:
    """Divide, with NaN for an empty whole."""
    return part / np.where(whole > 0, whole, np.nan)


def histogram_quantile(histogram: Doubles | Ints, share: float) -> Doubles:
    """Return the first bin, along the last axis, at which `share` is reached; NaN if empty."""
    running = np.cumsum(histogram, axis=-1)
    total = running[..., -1:]
    return np.where(total[..., 0] > 0, (running < share * total).sum(axis=-1), np.nan)


def speaker_figures(
    counts: Mapping[str, Doubles], histograms: Mapping[str, Doubles | Ints]
) -> dict[str, Doubles]:
    """Return `QUANTILES` and `RATES`. A leading axis, such as bootstrap draws, is kept."""
    turns, unanswered = counts["num_turns"], counts["num_unanswered"]
    rates = (
        ratio(counts["num_overlaps"], turns),
        ratio(counts["num_interruptions"], turns),
        ratio(counts["num_backchannels"], counts["partner_speech_s"] / 60),
        ratio(counts["speech_s"], counts["speech_s"] + counts["partner_speech_s"]),
        ratio(unanswered, turns + unanswered),
    )
    quantiles = {
        name: histogram_quantile(histograms[sample], share) / FRAME_HZ
        for name, (sample, share) in QUANTILES.items()
    }
    return quantiles | dict(zip(RATES, rates, strict=True))
