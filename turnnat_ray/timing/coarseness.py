"""Telling times that mark speech from times that only divide a recording into segments."""

import numpy as np

from turnnat_ray.timing.annotation import Annotation

TOUCHING_MS, CAPTIONS_TOUCHING_MS = 10, 100
"""Captions are kept a frame or two apart."""
MIN_TOUCHES = 3
TOUCHING_SHARE, SUSPECT_TOUCHING_SHARE = 0.5, 0.2
"""Of the changes of speaker. Among people, about one in fifty comes within 10 ms."""
MIN_TOUCHING_WORDS, TOUCHING_WORDS_SHARE = 10, 0.8


def why_too_coarse(annotation: Annotation, is_captions: bool) -> str | None:
    """Say why an annotation's times cannot show how long a reply took, if they cannot."""
    starts_ms, ends_ms = annotation.spans_ms.T
    is_change = annotation.channels[1:] != annotation.channels[:-1]
    offsets_ms = (starts_ms[1:] - ends_ms[:-1])[is_change]
    n_touching = int(
        (np.abs(offsets_ms) <= (CAPTIONS_TOUCHING_MS if is_captions else TOUCHING_MS)).sum()
    )
    is_rounded = not (annotation.spans_ms % 1000).any()
    remedy = "give word times, or the audio with it"
    if is_rounded and is_captions and len(offsets_ms):
        return f"its times are whole seconds, too coarse for latency; {remedy}"
    share = SUSPECT_TOUCHING_SHARE if is_captions or is_rounded else TOUCHING_SHARE
    if n_touching < max(min(MIN_TOUCHES, max(2, len(offsets_ms))), share * len(offsets_ms)):
        return None
    what = "captions" if is_captions else "whole seconds" if is_rounded else "padded segments"
    return (
        f"its times are too coarse for latency ({what}): {n_touching} of {len(offsets_ms)} "
        f"changes of speaker have no silence at all; {remedy}"
    )


def why_words_hide_silence(annotation: Annotation) -> str | None:
    """Say so if nearly every word starts where the last one on its channel, or on any, ends."""
    starts_ms, ends_ms = annotation.spans_ms.T
    n_touching, n_later = int(np.isin(starts_ms[1:], ends_ms).sum()), len(starts_ms) - 1
    if n_later < MIN_TOUCHING_WORDS or n_touching < TOUCHING_WORDS_SHARE * n_later:
        return None
    return (
        f"its words take in the silence before them ({n_touching:,} of {n_later:,} start where "
        "another ends), so quick replies would read as 0 s; give the audio with it"
    )
