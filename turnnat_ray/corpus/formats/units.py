"""Times whose unit is not stated: seconds, milliseconds, or neither for certain."""

import math
from collections.abc import Sequence
from statistics import median_low

from turnnat_ray.corpus.formats.transcript import Span
from turnnat_ray.errors import InputError
from turnnat_ray.timing.words import words

MAX_WORD_S = 15
MAX_TYPICAL_SPAN_S = 100
# A few long spans may be monologues.
FEW_SPANS, MAX_OF_FEW_SPANS_S = 3, 1000
# Hundredths of a second fall below these ranges, and counts of samples at 8 kHz above them.
WORD_MS = (150, 1200)
STRETCH_MS = (500, 5000)
# Fewer different texts are labels, which say nothing of the pace.
MIN_TEXTS = 5


def _per_word(spans: Sequence[Span]) -> float | None:
    if len({span.text for span in spans}) < MIN_TEXTS:
        return None
    counted = [(span.end_s - span.start_s, n) for span in spans if (n := len(words(span.text)))]
    return sum(length for length, _ in counted) / sum(n for _, n in counted) if counted else None


def _look_like_words(spans: Sequence[Span]) -> bool:
    """Tell whether many spans start just where one of the same voice ends."""
    ends = {(span.end_s, *span[3:]) for span in spans}
    return sum((span.start_s, *span[3:]) in ends for span in spans) > len(spans) / 2


def are_milliseconds(spans: Sequence[Span], name: str, are_words: bool) -> bool:
    """Tell milliseconds from seconds, and refuse times that may be neither."""
    lengths = [
        span.end_s - span.start_s for span in spans if 0 < span.end_s - span.start_s < math.inf
    ]
    if not lengths or (typical := median_low(lengths)) < MAX_WORD_S:
        return False
    per_word = _per_word(spans)
    longest_s = MAX_TYPICAL_SPAN_S if len(lengths) > FEW_SPANS else MAX_OF_FEW_SPANS_S
    if typical < longest_s and not are_words and (per_word or 0) < MAX_WORD_S:
        return False
    if per_word is None and _look_like_words(spans):
        per_word = sum(lengths) / len(lengths)
    size, (low, high) = (per_word, WORD_MS) if per_word else (typical, STRETCH_MS)
    n_whole = sum(abs(length - round(length)) < 0.01 for length in lengths)
    if low <= size <= high and 2 * n_whole > len(lengths):
        return True
    raise InputError(
        f"{name}: a typical span lasts {typical:,.0f}, too long for seconds, and no unit is "
        "stated. If the times are milliseconds, name them start_ms and end_ms; if seconds, "
        "start_s and end_s; convert samples, frames or ticks to seconds"
    )
