"""Rendering a candidate to audio, with the recording's own room tone in the gaps."""

import numpy as np

from turnnat_ray.arrays import Floats, Ints
from turnnat_ray.audio.source import ConversationAudio
from turnnat_ray.perturb.edit import Candidate, Piece
from turnnat_ray.perturb.layout import TurnLayout
from turnnat_ray.perturb.settings import LevelSettings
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


# Cuts have one quiet 20 ms frame on each side, and the crossfade stays within them.
HALF_CROSSFADE_MS = 10


class _Excerpt:
    """Serves samples from one decoded range where it can, and from the file otherwise."""

    def __init__(self, audio: ConversationAudio, start: int, stop: int) -> None:
        self._audio = audio
        self._start = start
        self._samples = audio.read(start, stop)

    def read(self, channel: int, start: int, stop: int) -> Floats:
        if start >= self._start and stop <= self._start + self._samples.shape[1]:
            return self._samples[channel, start - self._start : stop - self._start]
        samples = self._audio.read(max(0, start), stop)[channel]
        before = max(0, -start)
        return np.pad(samples, (before, stop - start - before - len(samples)), mode="reflect")


def _crossfade(leaving: Floats, entering: Floats) -> Floats:
    """Fade at equal power, as the two sides are unrelated noise. Their DC offset is kept."""
    angle = (np.arange(len(leaving), dtype=np.float32) + 0.5) * (np.pi / 2 / len(leaving))
    offset = (leaving.mean() + entering.mean()) / 2
    mixed: Floats = (leaving - offset) * np.cos(angle) + (entering - offset) * np.sin(angle)
    return mixed + offset


def _render_channel(
    excerpt: _Excerpt, channel: int, pieces: list[Piece], rate: int, output: Floats
) -> None:
    half = HALF_CROSSFADE_MS * rate // 1000
    origin_ms = pieces[0].source_ms
    position_ms = 0
    for piece in pieces:
        end_ms = position_ms + piece.length_ms
        # Rounding the shift, not the position, keeps both channels aligned to the sample.
        shift_ms = piece.source_ms - origin_ms - position_ms
        shift = origin_ms * rate // 1000 + round(shift_ms * rate / 1000)
        start = max(0, position_ms * rate // 1000 - half)
        stop = min(len(output), end_ms * rate // 1000 + half)
        samples = excerpt.read(channel, start + shift, stop + shift)
        if piece.gain != 1:
            samples = samples * np.float32(piece.gain)
        n_faded = 2 * half if position_ms else 0
        if n_faded:
            joined = output[start : start + n_faded]
            joined[:] = _crossfade(joined, samples[:n_faded])
        output[start + n_faded : stop] = samples[n_faded:]
        position_ms = end_ms


def _render_clip(excerpt: _Excerpt, tracks: list[list[Piece]], rate: int) -> Floats:
    clip = np.empty((2, sum(piece.length_ms for piece in tracks[0]) * rate // 1000), np.float32)
    for channel, pieces in enumerate(tracks):
        _render_channel(excerpt, channel, pieces, rate, clip[channel])
    return clip


def _pair_gain(natural: Floats, edited: Floats, settings: LevelSettings) -> float:
    peak = float(max(natural.max(), -natural.min(), edited.max(), -edited.min()))
    if not settings.normalize_audio or not peak:
        return 1.0
    rms = float(np.sqrt(np.square(natural).mean(dtype=np.float64)))
    return float(
        min(10 ** (settings.target_rms_dbfs / 20) / rms, 10 ** (settings.peak_dbfs / 20) / peak)
    )


def render_audio(
    candidate: Candidate,
    layout: TurnLayout,
    audio: ConversationAudio,
    settings: LevelSettings,
    seed: int,
) -> tuple[Floats, Floats, float]:
    """Return the natural and the edited clip, [2, n] each, and the one gain applied to both."""
    rate, rng = audio.sample_rate, np.random.default_rng(seed)
    needed_ms = max(
        candidate.natural_length_ms, candidate.edited_length_ms - candidate.edit.growth_ms
    )
    start = candidate.start_ms * rate // 1000
    excerpt = _Excerpt(audio, start, start + needed_ms * rate // 1000 + 2)
    tracks = [with_room_tone(candidate.edited_pieces(c), layout, c, rng) for c in (0, 1)]
    natural = _render_clip(excerpt, [candidate.natural_pieces()] * 2, rate)
    edited = _render_clip(excerpt, tracks, rate)
    gain = _pair_gain(natural, edited, settings)
    natural *= gain
    edited *= gain
    return natural, edited, gain
