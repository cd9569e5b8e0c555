"""Times whose unit is not stated: seconds, milliseconds, or neither for certain."""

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
WORD_MS = (120, 1300)
STRETCH_MS = (500, 5000)
# Fewer different texts are labels, which say nothing of the pace.
MIN_TEXTS = 5


def _per_word(spans: Sequence[Span]) -> float | None:
    if len({span.text for span in spans}) < MIN_TEXTS:
        return None
    paces = [(span.end_s - span.start_s) / n for span in spans if (n := len(words(span.text)))]
    return median_low(paces) if paces else None


def _typical_stretch(spans: Sequence[Span]) -> float:
    """Return the median length once a speaker's touching spans, such as words, are joined."""
    lengths: list[float] = []
    ends: dict[object, tuple[float, int]] = {}
    for span in sorted(spans, key=lambda span: span.start_s):
        voice = (span.recording, span.speaker, span.channel)
        end, index = ends.get(voice, (None, 0))
        if end != span.start_s:
            index = len(lengths)
            lengths.append(0)
        lengths[index] += span.end_s - span.start_s
        ends[voice] = span.end_s, index
    return median_low(lengths)


def are_milliseconds(spans: Sequence[Span], name: str, are_words: bool) -> bool:
    """Tell milliseconds from seconds, and refuse times that may be neither."""
    lengths = [span.end_s - span.start_s for span in spans if span.end_s > span.start_s]
    if not lengths or (typical := median_low(lengths)) < MAX_WORD_S:
        return False
    per_word = _per_word(spans)
    longest_s = MAX_TYPICAL_SPAN_S if len(lengths) > FEW_SPANS else MAX_OF_FEW_SPANS_S
    if typical < longest_s and not are_words and (per_word or 0) < MAX_WORD_S:
        return False
    size, (low, high) = (per_word, WORD_MS) if per_word else (_typical_stretch(spans), STRETCH_MS)
    n_whole = sum(abs(length - round(length)) < 0.01 for length in lengths)
    if low <= size <= high and 2 * n_whole > len(lengths):
        return True
    raise InputError(
        f"{name}: a typical span lasts {typical:,.0f}, too long for seconds, and no unit is "
        "stated. If the times are milliseconds, name them start_ms and end_ms; if seconds, "
        "start_s and end_s; convert samples, frames or ticks to seconds"
    )
