"""Laying speech out in Whisper's windows, checking what it heard, and aligning that in time."""

import math
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Bools, Floats, Ints
from turnnat_ray.timing.activity import FRAME_MS, fill, runs
from turnnat_ray.timing.segments import Segment, Segments

# Thai, Lao, Burmese, Khmer, kana and Han have no spaces, so each token stands for a word.
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u9fff\uff00-\uffef]")
_ENDS_IN_DIGIT = re.compile(r"\d\W?$")


class HeardWord(NamedTuple):
    """A word with its punctuation, or one token of it, and Whisper's loose times."""

    text: str
    start_ms: int
    end_ms: int


def whole_words(
    tokens: Iterable[HeardWord], piece_at: Callable[[int], int] = lambda _: 0
) -> list[HeardWord]:
    """Join tokens into words, but split a number that is read out over several pieces of speech.

    Punctuation does not lengthen its word, as Whisper aligns it with the silence that follows.

    >>> tokens = [" It", "'s", " $", "4", ".", "50", ".", " ¿", "Qu", "é", "?"]
    >>> [word.text for word in whole_words(HeardWord(token, 0, 0) for token in tokens)]
    ["It's", '$4.50.', '¿Qué?']
    """
    words: list[HeardWord] = []
    opening = ""
    for text, start_ms, end_ms in tokens:
        last = words[-1] if words and not opening and not text.startswith(" ") else None
        if not any(map(str.isalnum, text)):
            if last:
                words[-1] = last._replace(text=last.text + text.strip())
            else:
                # A mark that stands alone is dropped, so that no word holds a space.
                opening = text if text.startswith(" ") else opening + text
            continue
        if last and text[0].isdigit() and _ENDS_IN_DIGIT.search(last.text):
            goes_on = piece_at(last.end_ms) == piece_at(end_ms)
        else:
            goes_on = last is not None and not _UNSPACED.search(last.text[-1] + text[0])
        if last and goes_on:
            words[-1] = HeardWord(last.text + text, last.start_ms, end_ms)
        else:
            words.append(HeardWord((opening + text).split()[-1], start_ms, end_ms))
            opening = ""
    return words


WINDOW_MS = 30_000
# Chosen on real calls; docs/validation.md has the method.
MARGIN_MS = 100
"""Sound added on each side of a piece, as the activity may miss a word's faint edge."""
GAP_MS = 200
"""The silence between two pieces."""
CONTEXT_MS = 5000
"""Speech added around an excerpt, as Whisper often skips a run that opens in mid-sentence."""
MAX_PIECE_MS = 28_000
MIN_CUT_PIECE_MS = 15_000
QUIET_FRAMES = 5
"""A run that is too long is cut in its quietest stretch of this length."""


class SpeechPiece(NamedTuple):
    """A run of one speaker's speech, or a part of one. Times are the recording's."""

    channel: int
    start_ms: int
    end_ms: int
    heard_from_ms: int
    heard_to_ms: int
    """Like `heard_from_ms`, it includes the margin that Whisper hears."""

    @property
    def length_ms(self) -> int:
        return self.end_ms - self.start_ms


class Slot(NamedTuple):
    """A piece at its place in a window."""

    piece: SpeechPiece
    shift_ms: int
    """What turns a time of the recording into one of the window."""

    @property
    def heard_to_ms(self) -> int:
        return self.piece.heard_to_ms + self.shift_ms


Window = list[Slot]


def _cut(start: int, end: int, levels: Floats) -> Iterator[tuple[int, int]]:
    """Yield a run's frames in parts that each fit a window."""
    while FRAME_MS * (end - start) > MAX_PIECE_MS:
        first = start + MIN_CUT_PIECE_MS // FRAME_MS
        stop = min(start + MAX_PIECE_MS // FRAME_MS, end - 1000 // FRAME_MS)
        sums = np.convolve(levels[first:stop], np.ones(QUIET_FRAMES), "valid")
        cut = first + int(sums.argmin()) + QUIET_FRAMES // 2
        yield start, cut
        start = cut
    yield start, end


def speech_around(activity: Bools, stretches: Sequence[Segment]) -> Bools:
    """Return the runs that reach into some stretches, without what lies far from those."""
    kept = np.zeros_like(activity)
    for channel, own in enumerate(activity):
        spans_ms = np.array([one[:2] for one in stretches if one.channel == channel], np.int64)
        inside, near = (
            fill((spans_ms.reshape(-1, 2) + np.array([-by_ms, by_ms])) // FRAME_MS, len(own))
            for by_ms in (0, CONTEXT_MS)
        )
        for start, end in runs(own & near).tolist():
            kept[channel, start:end] = inside[start:end].any()
    return kept


def pieces_of(activity: Bools, levels: Floats, mixed: Bools | None = None) -> list[SpeechPiece]:
    """Return the speech of `activity`, by channel and then by time. No sound is in two pieces.

    For mono audio, `mixed` is all that both say. What they say at once is left out, as its words
    could be either's.
    """
    others = np.zeros_like(activity) if mixed is None else mixed[::-1]
    pieces = []
    for channel, own in enumerate(activity & ~others):
        parts = [part for a, b in runs(own).tolist() for part in _cut(a, b, levels[channel])]
        spans_ms = FRAME_MS * np.array(parts, np.int64).reshape(-1, 2)
        others_ms = FRAME_MS * runs(others[channel])
        starts, ends = np.sort(np.r_[spans_ms, others_ms], axis=0).T
        for start_ms, end_ms in spans_ms.tolist():
            earlier = ends[: np.searchsorted(ends, start_ms, side="right")]
            later = starts[np.searchsorted(starts, end_ms) :]
            before_ms = (start_ms - earlier[-1]) // 2 if len(earlier) else start_ms
            after_ms = (later[0] - end_ms) // 2 if len(later) else MARGIN_MS
            from_ms, to_ms = start_ms - min(MARGIN_MS, before_ms), end_ms + min(MARGIN_MS, after_ms)
            pieces.append(SpeechPiece(channel, start_ms, end_ms, int(from_ms), int(to_ms)))
    return pieces


def pack(pieces: Iterable[SpeechPiece], gap_ms: int = GAP_MS) -> list[Window]:
    """Fill windows with the pieces, in their order."""
    windows: list[Window] = []
    for piece in pieces:
        at_ms = windows[-1][-1].heard_to_ms + gap_ms if windows else WINDOW_MS
        if at_ms + piece.heard_to_ms - piece.heard_from_ms > WINDOW_MS:
            windows.append([])
            at_ms = 0
        windows[-1].append(Slot(piece, at_ms - piece.heard_from_ms))
    return windows


# Well over the fastest talk, with room for a neighbour's word that has strayed in.
MAX_WORDS_PER_S, SPARE_WORDS = 9, 3
MAX_CHARACTERS_PER_S, SPARE_CHARACTERS = 35, 20
MAX_COMPRESSION = 3
"""Ordinary text compresses to about half. Text that shrinks this many times is a loop."""
MIN_CHARACTERS_PER_S = 2
NO_SPEECH_LEAD = 0.25
"""Whisper's own thresholds, a chance of 0.6 and a log-probability of -1, lie this far apart."""


def is_loop(piece: SpeechPiece, words: Sequence[HeardWord]) -> bool:
    """Tell whether the words only repeat themselves, or are more than anyone could say."""
    length_s, text = piece.length_ms / 1000, "".join(word.text for word in words)
    return (
        len(words) > SPARE_WORDS + MAX_WORDS_PER_S * length_s
        or len(text) > SPARE_CHARACTERS + MAX_CHARACTERS_PER_S * length_s
        or len(text) > MAX_COMPRESSION * len(zlib.compress(text.encode()))
    )


def is_skipped(piece: SpeechPiece, words: Sequence[HeardWord]) -> bool:
    """Tell whether a piece has next to no text. One under a second may be a filler or a breath."""
    n_characters = sum(len(word.text) for word in words)
    return n_characters < MIN_CHARACTERS_PER_S * (piece.length_ms // 1000)


def doubted_pieces(window: Mapping[SpeechPiece, Sequence[HeardWord]]) -> list[SpeechPiece]:
    """Return those of a window's pieces that should be heard again."""
    # A loop crowds out all that follows, and spoils the times of what came before.
    if any(is_loop(piece, words) for piece, words in window.items()):
        return list(window)
    doubted, has_lost_words = [], False
    for piece, words in window.items():
        if has_lost_words or is_skipped(piece, words):
            doubted.append(piece)
        # What a skipped piece does have is mostly the start of the next.
        has_lost_words = bool(words) and is_skipped(piece, words)
    return doubted


def is_invented(no_speech_probability: float, mean_log_probability: float) -> bool:
    """Tell whether Whisper believes more in a window without speech than in its own tokens."""
    return no_speech_probability > math.exp(mean_log_probability) + NO_SPEECH_LEAD


MIN_WORD_MS = 60


def assign(window: Window, tokens: Sequence[HeardWord]) -> dict[SpeechPiece, list[HeardWord]]:
    """Give each word to the piece in or nearest to which it ends, in the recording's time.

    Its start would mislead, as Whisper counts a silence into the word after it.
    """
    starts, ends = np.array([(p.start_ms + by_ms, p.end_ms + by_ms) for p, by_ms in window]).T

    def piece_at(time_ms: int) -> int:
        return int(np.maximum(starts - time_ms, time_ms - ends).argmin())

    assigned: dict[SpeechPiece, list[HeardWord]] = {slot.piece: [] for slot in window}
    for word in whole_words(tokens, piece_at):
        piece, shift_ms = window[piece_at(word.end_ms)]
        assigned[piece].append(
            HeardWord(word.text, word.start_ms - shift_ms, word.end_ms - shift_ms)
        )
    return assigned


def _bounds_ms(start_ms: int, end_ms: int, words: Sequence[HeardWord]) -> Ints:
    """Divide a run among its words, as near to Whisper's times as leaves each some length."""
    least_ms = min(MIN_WORD_MS, (end_ms - start_ms) // len(words)) * np.arange(len(words) + 1)
    stated_ms = np.array([start_ms, *(word.start_ms for word in words[1:]), end_ms])
    slack_ms = np.clip(stated_ms - least_ms, start_ms, end_ms - least_ms[-1])
    return np.maximum.accumulate(slack_ms) + least_ms


def align_words(
    heard: Mapping[SpeechPiece, Sequence[HeardWord]], activity: Bools, duration_s: float
) -> Segments:
    """Return a span for each word. The words of a run of `activity` fill it from edge to edge."""
    runs_ms = [FRAME_MS * runs(own) for own in activity]
    by_run: dict[tuple[int, int], list[HeardWord]] = defaultdict(list)
    for piece in sorted(piece for piece, words in heard.items() if words):
        number = int(np.searchsorted(runs_ms[piece.channel][:, 1], piece.start_ms, side="right"))
        by_run[piece.channel, number] += heard[piece]
    rows = []
    for (channel, number), words in by_run.items():
        start_ms, end_ms = runs_ms[channel][number].tolist()
        bounds_s = (_bounds_ms(start_ms, end_ms, words) / 1000).tolist()
        rows += [(channel, bounds_s[n], bounds_s[n + 1], word.text) for n, word in enumerate(words)]
    return Segments.of(rows, duration_s)
