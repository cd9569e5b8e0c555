"""Silero VAD: its weights, its network over whole blocks of audio, and its rule for spans.

Only the LSTM links one 32 ms window to the next. Everything before it is a windowed FFT and
convolutions over four frames, so all of a block's windows go through in a few matrix products.
"""

from functools import cache
from importlib.metadata import distribution
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from safetensors.numpy import load_file

from turnnat_ray.arrays import Floats, Ints
from turnnat_ray.io import storage
from turnnat_ray.libraries import keep_freed_memory
from turnnat_ray.lstm import Lstm, LstmState
from turnnat_ray.timing.activity import lengths

SAMPLE_RATE = 16_000
WINDOW_SAMPLES = 512


def weights_path() -> str:
    """Return the path of Silero's weights in its package, without importing it."""
    file = "silero_vad/data/silero_vad_16k.safetensors"
    return str(distribution("silero-vad").locate_file(file))


@cache
def weights_sha256() -> str:
    """Return the SHA-256 of Silero's weights."""
    return storage.sha256(weights_path())


CONTEXT_SAMPLES = 64
REFLECTED_SAMPLES = 64
FFT_SAMPLES = 256
FFT_HOP = 128
N_FRAMES = 4
# Small enough that the intermediate results stay in the CPU's cache.
WINDOWS_PER_PASS = 400
HEARD_SAMPLES = CONTEXT_SAMPLES + WINDOW_SAMPLES

# Winograd's F(4, 3) takes the first convolution in six products where the plain way needs ten.
# It mixes the frames, multiplies each mixture by a mixture of the taps, and mixes the products.
FRAME_MIXTURES = np.array(
    [[0, -5, 0, 1], [-4, -4, 1, 1], [4, -4, -1, 1], [-2, -1, 2, 1], [2, -1, -2, 1], [4, 0, -5, 0]],
    np.float32,
)
TAP_MIXTURES = (
    np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)
PRODUCT_MIXTURES = np.array(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]], np.float32
)


def _mixed(mixtures: NDArray[Any], parts: Floats) -> Floats:
    return np.tensordot(mixtures, parts, 1).astype(np.float32, copy=False)


class _Network:
    def __init__(self) -> None:
        keep_freed_memory()
        weights = load_file(weights_path())
        # Makes up for the FFT's scaling, without which NumPy would compute it in float64.
        self._taper = weights["stft_conv.weight"][0, 0] * FFT_SAMPLES
        first, *later = (weights[f"conv{layer}.weight"].T.copy() for layer in (1, 2, 3, 4))
        self._taps = [_mixed(TAP_MIXTURES, first), *later]
        self._biases = [weights[f"conv{layer}.bias"] for layer in (1, 2, 3, 4)]
        self._lstm = Lstm(weights, "lstm_cell.{}")
        self._head = weights["final_conv.weight"].ravel(), weights["final_conv.bias"]
        self._of_silence = self._encode(np.zeros((N_FRAMES, 1, FFT_SAMPLES), np.float32))

    def _magnitudes(self, frames: Floats) -> Floats:
        """Map [frames, windows, samples], which it overwrites, to their spectra."""
        # The last frame runs past the window, which Silero pads by reflection.
        last, n = frames[-1], REFLECTED_SAMPLES
        last[:, -n:] = last[:, -n - 2 : -2 * n - 2 : -1]
        frames *= self._taper
        return np.abs(np.fft.rfft(frames, norm="forward"))

    def _activated(self, layer: int, values: Floats) -> Floats:
        values += self._biases[layer]
        return values.clip(0, np.inf, out=values)  # Quicker than `maximum` with a scalar.

    def _encode(self, frames: Floats) -> Floats:
        """Map frames to [windows, 128], leaving out the taps that meet only padding."""
        first, second, third, fourth = self._taps
        products = _mixed(FRAME_MIXTURES, self._magnitudes(frames)) @ first
        four = self._activated(0, _mixed(PRODUCT_MIXTURES, products))
        two = four[::2] @ second[1]
        two += four[1::2] @ second[2]
        two[1] += four[1] @ second[0]
        one = self._activated(2, (self._activated(1, two) @ third[1:]).sum(axis=0))
        return self._activated(3, one @ fourth[1])

    def __call__(self, samples: Floats, state: LstmState | None) -> tuple[Floats, LstmState]:
        """Take [channels, context + windows·512 + room for the last reflection]."""
        heard = sliding_window_view(samples != 0, HEARD_SAMPLES, axis=1)[:, ::WINDOW_SAMPLES]
        features = np.tile(self._of_silence, (heard.shape[1], len(heard), 1))
        # A synthetic voice's channel is mostly digital silence, which needs no encoding.
        channels, steps = np.nonzero(heard.any(axis=2))
        starts = steps * WINDOW_SAMPLES + FFT_HOP * np.arange(N_FRAMES)[:, None]
        frames = sliding_window_view(samples, FFT_SAMPLES, axis=1)
        for first in range(0, len(steps), WINDOWS_PER_PASS):
            part = slice(first, first + WINDOWS_PER_PASS)
            own = frames[channels[part], starts[:, part]]
            features[steps[part], channels[part]] = self._encode(own)
        hidden, new_state = self._lstm(features, state)
        weight, bias = self._head
        logits = np.maximum(hidden, 0).swapaxes(0, 1) @ weight + bias
        return 1 / (1 + np.exp(-logits)), new_state


@cache
def _network() -> _Network:
    return _Network()


class SileroStream:
    """Speech probabilities per 512 samples for two 16 kHz channels, each with its own state."""

    def __init__(self) -> None:
        self._context = np.zeros((2, CONTEXT_SAMPLES), np.float32)
        self._state: LstmState | None = None

    def push(self, samples: Floats) -> Floats:
        """Return [channels, windows] for the next samples.

        A partial window is padded with zeros, so only the last block may end in one.
        """
        n_padding = -samples.shape[1] % WINDOW_SAMPLES + REFLECTED_SAMPLES
        padding = np.zeros((len(samples), n_padding), np.float32)
        joined = np.concatenate([self._context, samples, padding], axis=1)
        self._context = joined[:, :-REFLECTED_SAMPLES][:, -CONTEXT_SAMPLES:]
        probabilities, self._state = _network()(joined, self._state)
        return probabilities


SAMPLES_PER_MS = SAMPLE_RATE // 1000
EXIT_MARGIN = 0.15


def speech_spans(
    probabilities: Floats,
    n_samples: int,
    threshold: float = 0.5,
    min_speech_ms: float = 100,
    min_silence_ms: float = 50,
    pad_ms: float = 30,
) -> Ints:
    """Return one channel's [start, end) spans in 16 kHz samples, as [n, 2]."""
    exact = probabilities.astype(np.float64)
    speech = np.flatnonzero(exact >= threshold) * WINDOW_SAMPLES
    silence = np.flatnonzero(exact < max(threshold - EXIT_MARGIN, 0.01)) * WINDOW_SAMPLES
    if not len(speech):
        return np.zeros((0, 2), np.int64)

    # Speech ends at the first silent window after it, if another comes late enough before
    # the next speech window. Windows between the two thresholds decide nothing.
    first = np.searchsorted(silence, speech, side="right")
    last = np.searchsorted(silence, np.r_[speech[1:], np.inf]) - 1
    ends = np.r_[silence, n_samples][first]
    waited = np.r_[silence, n_samples][last] - ends
    closes = (last >= first) & (waited >= min_silence_ms * SAMPLES_PER_MS)
    if not closes[-1]:
        closes[-1], ends[-1] = True, n_samples
    spans = np.stack([speech[np.r_[True, closes[:-1]]], ends[closes]], axis=1)
    spans = spans[lengths(spans) > min_speech_ms * SAMPLES_PER_MS]

    # Neighbours that are too close for their padding share the silence between them.
    pad = int(pad_ms * SAMPLES_PER_MS)
    inner = np.minimum(pad, (spans[1:, 0] - spans[:-1, 1]) // 2)
    spans[:, 0] -= np.r_[pad, inner][: len(spans)]
    spans[:, 1] += np.r_[inner, pad][: len(spans)]
    return np.clip(spans, 0, n_samples)
