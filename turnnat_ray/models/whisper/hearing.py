"""From pieces of speech to their words, a few windows in memory at a time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Floats
from turnnat_ray.audio.resample import read_resampled
from turnnat_ray.audio.source import ConversationAudio
from turnnat_ray.models.whisper.decoding import SAMPLE_RATE, Whisper
from turnnat_ray.models.whisper.guards import doubted_pieces, is_loop
from turnnat_ray.models.whisper.hanging import assign
from turnnat_ray.models.whisper.packing import WINDOW_MS, Piece, Window, pack
from turnnat_ray.models.whisper.spelling import Word

SAMPLES_PER_MS = SAMPLE_RATE // 1000
BATCH_WINDOWS = 6
"""Decoded together, which halves the time of a token. They are of one recording."""
SECOND_GAP_MS = 1000
"""Between pieces that are heard again, which would fare no better in the same layout."""
LANGUAGE_WINDOWS = 2
"""How many of the first windows decide the language."""

Heard = dict[Piece, list[Word]]


class Batch(NamedTuple):
    """Some windows, and each one's encoding."""

    windows: list[Window]
    encoded: list[Floats]

    @property
    def lengths_ms(self) -> list[int]:
        return [window[-1].heard_to_ms for window in self.windows]


def window_samples(audio: ConversationAudio, window: Window) -> Floats:
    """Return a window's sound: its pieces, each from its own channel, and silence."""
    samples = np.zeros(WINDOW_MS * SAMPLES_PER_MS, np.float32)
    for piece, shift_ms in window:
        first, stop = SAMPLES_PER_MS * piece.heard_from_ms, SAMPLES_PER_MS * piece.heard_to_ms
        own = read_resampled(audio.read, audio.sample_rate, SAMPLE_RATE, first, stop)[piece.channel]
        at = first + SAMPLES_PER_MS * shift_ms
        samples[at : at + len(own)] = own
    return samples


def _batches(
    whisper: Whisper, audio: ConversationAudio, windows: Sequence[Window]
) -> Iterator[Batch]:
    waiting = iter(windows)
    while batch := list(islice(waiting, BATCH_WINDOWS)):
        yield Batch(batch, [whisper.encode(window_samples(audio, window)) for window in batch])


def _likeliest_language(whisper: Whisper, batch: Batch) -> str:
    votes: dict[str, float] = defaultdict(float)
    for length_ms, encoded in zip(batch.lengths_ms, batch.encoded[:LANGUAGE_WINDOWS], strict=False):
        for code, probability in whisper.languages(encoded).items():
            votes[code] += probability * length_ms
    return max(votes, key=votes.__getitem__)


def _by_window(
    whisper: Whisper, batches: Iterable[Batch], language: str, may_repeat: bool
) -> Iterator[Heard]:
    for batch in batches:
        tokens = whisper.tokens(batch.encoded, batch.lengths_ms, language, may_repeat)
        yield from map(assign, batch.windows, tokens)


def hear(
    whisper: Whisper, audio: ConversationAudio, pieces: Sequence[Piece], language: str | None
) -> tuple[Heard, str]:
    """Return the words of one piece or more, and the language, detected if none is given.

    Pieces on which Whisper loops, or which it skips, are heard once more among their like, and
    this time it may not repeat itself. One that is still a loop gets no words.
    """
    batches = _batches(whisper, audio, pack(pieces))
    first = next(batches)
    language = language or _likeliest_language(whisper, first)
    heard: Heard = {}
    doubted: list[Piece] = []
    for found in _by_window(whisper, chain([first], batches), language, may_repeat=True):
        doubted += doubted_pieces(found)
        heard |= found
    again = _batches(whisper, audio, pack(doubted, SECOND_GAP_MS))
    for found in _by_window(whisper, again, language, may_repeat=False):
        heard |= found
    return {piece: own for piece, own in heard.items() if not is_loop(piece, own)}, language
