"""Hanging words on the speech activity: Whisper says what and in which order, the VAD says when."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from turnnat_ray.arrays import Bools, Ints
from turnnat_ray.models.whisper.packing import Piece, Window
from turnnat_ray.models.whisper.spelling import Word, whole_words
from turnnat_ray.timing.activity import FRAME_MS, runs
from turnnat_ray.timing.annotation import Annotation

MIN_WORD_MS = 60


def assign(window: Window, tokens: Sequence[Word]) -> dict[Piece, list[Word]]:
    """Give each word to the piece in or nearest to which it ends, in the recording's time.

    Its start would mislead, as Whisper counts a silence into the word after it.
    """
    starts, ends = np.array([(p.start_ms + by_ms, p.end_ms + by_ms) for p, by_ms in window]).T

    def piece_at(time_ms: int) -> int:
        return int(np.maximum(starts - time_ms, time_ms - ends).argmin())

    assigned: dict[Piece, list[Word]] = {slot.piece: [] for slot in window}
    for word in whole_words(tokens, piece_at):
        piece, shift_ms = window[piece_at(word.end_ms)]
        assigned[piece].append(Word(word.text, word.start_ms - shift_ms, word.end_ms - shift_ms))
    return assigned


def _bounds_ms(start_ms: int, end_ms: int, words: Sequence[Word]) -> Ints:
    """Divide a run among its words, as near to Whisper's times as leaves each some length."""
    least_ms = min(MIN_WORD_MS, (end_ms - start_ms) // len(words)) * np.arange(len(words) + 1)
    stated_ms = np.array([start_ms, *(word.start_ms for word in words[1:]), end_ms])
    slack_ms = np.clip(stated_ms - least_ms, start_ms, end_ms - least_ms[-1])
    return np.maximum.accumulate(slack_ms) + least_ms


def hang(heard: Mapping[Piece, Sequence[Word]], activity: Bools, duration_s: float) -> Annotation:
    """Return a span for each word. The words of a run of `activity` fill it from edge to edge."""
    runs_ms = [FRAME_MS * runs(own) for own in activity]
    by_run: dict[tuple[int, int], list[Word]] = defaultdict(list)
    for piece in sorted(piece for piece, words in heard.items() if words):
        number = int(np.searchsorted(runs_ms[piece.channel][:, 1], piece.start_ms, side="right"))
        by_run[piece.channel, number] += heard[piece]
    rows = []
    for (channel, number), words in by_run.items():
        start_ms, end_ms = runs_ms[channel][number].tolist()
        bounds_s = (_bounds_ms(start_ms, end_ms, words) / 1000).tolist()
        rows += [(channel, bounds_s[n], bounds_s[n + 1], word.text) for n, word in enumerate(words)]
    return Annotation.of(rows, duration_s)
