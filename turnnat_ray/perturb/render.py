"""Rendering a candidate to audio, reading only the ranges that it needs."""

import numpy as np

from turnnat_ray.arrays import Floats
from turnnat_ray.audio.source import ConversationAudio
from turnnat_ray.perturb.edit import Candidate, Piece
from turnnat_ray.perturb.layout import TurnLayout
from turnnat_ray.perturb.room_tone import with_room_tone
from turnnat_ray.perturb.settings import LevelSettings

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
    """Equal-power, as the two sides are unrelated noise; their common offset passes through."""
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
