"""Silero's rule for turning probabilities into spans, without a loop over windows."""

import numpy as np

from turnnat_ray.arrays import Floats, Ints
from turnnat_ray.timing.activity import lengths
from turnnat_ray.vad.weights import SAMPLE_RATE, WINDOW_SAMPLES

SAMPLES_PER_MS = SAMPLE_RATE // 1000
EXIT_MARGIN = 0.15


def speech_spans(
    probabilities: Floats,
    n_samples: int,
    threshold: float = 0.5,
    min_speech_ms: float = 100,
    min_silence_ms: float = 50,
    pad_ms: float = 30,
) -> Ints:
    """Return one channel's [start, end) spans in 16 kHz samples, as [n, 2]."""
    exact = probabilities.astype(np.float64)
    speech = np.flatnonzero(exact >= threshold) * WINDOW_SAMPLES
    silence = np.flatnonzero(exact < max(threshold - EXIT_MARGIN, 0.01)) * WINDOW_SAMPLES
    if not len(speech):
        return np.zeros((0, 2), np.int64)

    # Speech ends at the first silent window after it, if another comes late enough before
    # the next speech window. Windows between the two thresholds decide nothing.
    first = np.searchsorted(silence, speech, side="right")
    last = np.searchsorted(silence, np.r_[speech[1:], np.inf]) - 1
    ends = np.r_[silence, n_samples][first]
    waited = np.r_[silence, n_samples][last] - ends
    closes = (last >= first) & (waited >= min_silence_ms * SAMPLES_PER_MS)
    if not closes[-1]:
        closes[-1], ends[-1] = True, n_samples
    spans = np.stack([speech[np.r_[True, closes[:-1]]], ends[closes]], axis=1)
    spans = spans[lengths(spans) > min_speech_ms * SAMPLES_PER_MS]

    # Neighbours that are too close for their padding share the silence between them.
    pad = int(pad_ms * SAMPLES_PER_MS)
    inner = np.minimum(pad, (spans[1:, 0] - spans[:-1, 1]) // 2)
    spans[:, 0] -= np.r_[pad, inner][: len(spans)]
    spans[:, 1] += np.r_[inner, pad][: len(spans)]
    return np.clip(spans, 0, n_samples)
