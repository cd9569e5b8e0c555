"""From a reader's draft to a transcript: the rules that hold for every format."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from statistics import median_low
from typing import Any

from turnnat_ray.audio.decoder import MAX_DURATION_S
from turnnat_ray.corpus.formats.draft import (
    Draft,
    RawSpan,
    Span,
    Transcript,
    UnknownFormatError,
    is_no_speaker,
    is_speech,
    is_word_list,
    names_event,
    seconds,
)
from turnnat_ray.errors import InputError, shown_cell
from turnnat_ray.timing.words import words

# Without a stated unit, words or spans that would last this many seconds are tried as milliseconds.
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


MAX_UNTIMED_SHARE = 0.2
# A stated duration this many times the speech is in another unit.
MAX_DURATION_RATIO = 950
MIN_STUCK_WORDS, MIN_STUCK_S = 3, 0.5


def _joined(first: str, second: str) -> str:
    return f"{first} {second}".strip() if any(map(str.isalnum, second)) else first + second


def _timed_words(words: Sequence[RawSpan]) -> list[RawSpan]:
    """Return the words with times. The text of others goes to a neighbour in the same voice."""
    timed: list[RawSpan] = []
    waiting = ""
    for word in words:
        if word.start is not None and word.end is not None:
            timed.append(replace(word, text=_joined(waiting, word.text)) if waiting else word)
            waiting = ""
        elif not is_speech(word.text):
            continue
        elif (
            timed
            and not waiting
            and word.speaker in ("", timed[-1].speaker)
            and word.channel in (None, timed[-1].channel)
        ):
            timed[-1].text = _joined(timed[-1].text, word.text)
        else:
            waiting = _joined(waiting, word.text)
    return timed


def _words_of(entry: RawSpan) -> list[RawSpan]:
    """Return the words that replace an entry; none if it has times and most of them lack any."""
    lack_times = [word.end is None for word in entry.words if any(map(str.isalnum, word.text))]
    if 3 * sum(lack_times) > 2 * len(entry.words) and entry.end is not None:
        return []
    words = _timed_words(entry.words)
    # Untimed words at either end are still spoken, for as long as the entry says.
    if entry.is_timed and any(lack_times) and words and words[0].is_timed and words[-1].is_timed:
        words[0].start = min(words[0].start, entry.start) if lack_times[0] else words[0].start
        words[-1].end = max(words[-1].end, entry.end) if lack_times[-1] else words[-1].end
    return words


def _flattened(draft: Draft, name: str) -> tuple[list[Span], list[int], int]:
    """Return the finest spans, their numbers (negative for words), and how many lack times."""
    spans, numbers, n_untimed = [], [], 0
    entries = (draft.are_words and _timed_words(draft.entries)) or draft.entries
    for position, entry in enumerate(entries, 1):
        if not is_speech(entry.text):
            continue
        number = entry.number or position
        words = entry.words and _words_of(entry)
        if not words and (entry.start is None or entry.end is None):
            n_untimed += 1
            continue
        for part in words or (entry,):
            if not (isinstance(part.start, float) and isinstance(part.end, float)):
                raise InputError(
                    f"{name}, {draft.place} {number}: start and end must be numbers of seconds, "
                    f"not {shown_cell(part.start)} and {shown_cell(part.end)}"
                )
            if part is entry or is_speech(part.text):
                speaker = part.speaker or entry.speaker
                channel = entry.channel if part.channel is None else part.channel
                fields = part.start, part.end, part.text, speaker, channel, entry.recording
                spans.append(Span._make(fields))
                numbers.append(-number if words or draft.are_words else number)
    if n_untimed > MAX_UNTIMED_SHARE * len(entries):
        raise UnknownFormatError(
            f"{name} gives no start and end for {n_untimed} of its {len(entries)} entries; "
            "export it with times, for each word if possible"
        )
    return spans, numbers, n_untimed


def _in_range(span: Span, slack_s: float, where: str) -> Span:
    start_s, end_s = span[:2]
    if -slack_s <= start_s <= MAX_DURATION_S and start_s - slack_s <= end_s <= MAX_DURATION_S:
        return span._replace(start_s=max(0.0, start_s), end_s=max(0.0, start_s, end_s))
    raise InputError(f"{where}: {start_s} to {end_s} is not a span of seconds within 24 hours")


def _duration_s(stated: Any, spans: Sequence[Span], name: str, warnings: list[str]) -> float | None:
    if not stated:
        return None
    duration_s, problem = seconds(stated), "the duration must be seconds within 24 hours"
    if not isinstance(duration_s, float):
        warnings.append(f"{problem}, so {shown_cell(stated)} was left out")
        return None
    if 0 < MAX_DURATION_RATIO * max((span.end_s for span in spans), default=0) < duration_s:
        warnings.append(f"the duration {stated} is far beyond the last speech, and was left out")
        return None
    if not 0 <= duration_s <= MAX_DURATION_S:
        raise InputError(f"{name}: {problem}, not {shown_cell(stated)}")
    return duration_s


def _sounds(spans: Sequence[Span], numbers: Sequence[int], draft: Draft) -> set[int]:
    """Return the positions of spans that a bare label, or a speaker's name, marks as a sound."""
    voices = set(filter(is_no_speaker, {span.speaker for span in spans}))
    events = set() if draft.is_recognised else set(filter(names_event, {s.text for s in spans}))
    if events and is_word_list([span.text for span in spans]):
        events = set()
    if not voices and not events:
        return set()
    return {
        index
        for index, span in enumerate(spans)
        if span.speaker in voices or (span.text in events and numbers[index] > 0)
    }


def _stuck_stretches_s(spans: Sequence[Span]) -> Iterator[tuple[float, float]]:
    """Yield where several words share one instant, up to the next word that has a time.

    A recogniser that loses its alignment writes them so. They were spoken somewhere in there.
    """
    groups = [(times_s, len(list(own))) for times_s, own in groupby(spans, lambda span: span[:2])]
    for ((start_s, end_s), n_words), ((next_s, _), _) in pairwise(groups):
        if start_s == end_s and n_words >= MIN_STUCK_WORDS and next_s - end_s >= MIN_STUCK_S:
            yield start_s, next_s


def transcript_of(draft: Draft, name: str, format_name: str) -> Transcript:
    """Check a draft. `name` is the file's, for errors."""
    spans, numbers, n_untimed = _flattened(draft, name)
    warnings = list(draft.warnings)
    if n_untimed:
        warnings.append(f"{n_untimed} {draft.place}(s) without a start or an end were left out")
    if sounds := _sounds(spans, numbers, draft):
        labels = {spans[index].text.lower() for index in sounds} - {"silence", "silent"}
        if doubtful := sorted(filter(names_event, labels)):
            warnings.append(f"spans labelled only {', '.join(doubtful)} were taken for non-speech")
        spans = [span for index, span in enumerate(spans) if index not in sounds]
        numbers = [number for index, number in enumerate(numbers) if index not in sounds]
    are_words = max(numbers, default=0) < 0
    if not draft.is_unit_certain and are_milliseconds(spans, name, are_words):
        spans = [Span(span.start_s / 1000, span.end_s / 1000, *span[2:]) for span in spans]
        warnings.append("its times are too large for seconds, and were read as milliseconds")
    for index, span in enumerate(spans):
        if not 0 <= span.start_s <= span.end_s <= MAX_DURATION_S:
            # Recognisers now and then end a word before its start.
            is_word = numbers[index] < 0 and (draft.slack_s or draft.is_recognised)
            where = f"{name}, {draft.place} {abs(numbers[index])}"
            spans[index] = _in_range(span, MAX_DURATION_S if is_word else draft.slack_s, where)
    duration_s = _duration_s(draft.duration, spans, name, warnings)
    if stuck_s := tuple(_stuck_stretches_s(spans)):
        warnings.append(
            f"in {len(stuck_s)} place(s), first at {stuck_s[0][0]:g} s, several words share one "
            "instant, so without two-channel audio the waits there are left out"
        )
    return Transcript(spans, format_name, duration_s, (*warnings,), draft.is_captions, stuck_s)
