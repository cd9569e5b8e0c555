"""Room tone: the recording's own quiet, chosen to sound like the place that it fills."""

import numpy as np

from turnnat_ray.arrays import Floats, Ints
from turnnat_ray.perturb.edit import Piece
from turnnat_ray.perturb.layout import TurnLayout
from turnnat_ray.timing.activity import FRAME_MS

# Keeps a chunk, with its crossfades, clear of the decay and breath around speech.
MARGIN_MS = 80
CHUNK_MS = 400
NEIGHBOURHOOD_MS = 1500
SPARE_CHUNKS = 3
# A chunk costs its worst frame's distance from the target in dB, plus 1 a minute of distance.
DISTANCE_COST_PER_MS = 1 / 60_000
MAX_EXTRA_COST = 6
SILENCE_DB = -120


def _decibels(levels: Floats) -> Floats:
    decibels: Floats = 20 * np.log10(np.maximum(levels, 10 ** (SILENCE_DB / 20)))
    return decibels


def _chunks_ms(mutual_silences_ms: Ints) -> Ints:
    """Cut the mutual silences, less their margins, into [start, end) chunks.

    A clip opens and closes in silences longer than both margins, so there is always one.
    """
    inner = mutual_silences_ms + np.array([MARGIN_MS, -MARGIN_MS])
    chunks = [
        (start, min(start + CHUNK_MS, end))
        for first, end in inner.tolist()
        for start in range(first, end - 2 * MARGIN_MS + 1, CHUNK_MS)
    ]
    return np.array(chunks, np.int64)


def _target_db(layout: TurnLayout, decibels: Floats, time_ms: int) -> float:
    """Return the channel's usual level in the mutual silences nearest to a moment."""
    frames = np.flatnonzero(layout.quiet[0] & layout.quiet[1])
    nearest = np.argsort(np.abs(frames - time_ms // FRAME_MS), kind="stable")
    return float(np.median(decibels[frames[nearest[: NEIGHBOURHOOD_MS // FRAME_MS]]]))


def with_room_tone(
    pieces: list[Piece], layout: TurnLayout, channel: int, rng: np.random.Generator
) -> list[Piece]:
    """Replace each stretch of tone with pieces of the source in which nobody speaks.

    The best match is taken, never the quietest: that would be any digital padding in the file.
    """
    if layout.levels is None or not any(piece.is_tone for piece in pieces):
        return pieces
    decibels = _decibels(layout.levels[channel])
    chunks = _chunks_ms(layout.mutual_silences_ms)
    with_crossfades = chunks // FRAME_MS + np.array([-1, 1])
    filled = []
    for piece in pieces:
        if not piece.is_tone:
            filled.append(piece)
            continue
        deviation = np.abs(decibels - _target_db(layout, decibels, piece.source_ms))
        worst = np.maximum.reduceat(deviation, with_crossfades.ravel())[::2]
        cost = worst + DISTANCE_COST_PER_MS * np.abs(chunks[:, 0] - piece.source_ms)
        best = np.argsort(cost, kind="stable")[: piece.length_ms // CHUNK_MS + SPARE_CHUNKS]
        # Repeating a good chunk is less audible than using one of another level.
        best = best[cost[best] <= cost[best[0]] + MAX_EXTRA_COST]
        missing_ms = piece.length_ms
        while missing_ms:
            for start_ms, end_ms in chunks[rng.permutation(best)].tolist():
                if length_ms := min(missing_ms, end_ms - start_ms):
                    filled.append(Piece(length_ms, start_ms, is_tone=True))
                    missing_ms -= length_ms
    return filled
