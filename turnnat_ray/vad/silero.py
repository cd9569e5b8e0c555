"""Silero VAD over whole blocks of audio, equal to its one-window-at-a-time loop.

Only the LSTM links one 32 ms window to the next. Everything before it is a windowed FFT and
convolutions over four frames, so all of a block's windows go through in a few large calls.
"""

from functools import cache

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from turnnat_ray.arrays import Floats
from turnnat_ray.vad.weights import WINDOW_SAMPLES, weights_path

CONTEXT_SAMPLES = 64
REFLECTED_SAMPLES = 64
FFT_SAMPLES = 256
FFT_HOP = 128
N_FRAMES = 4
# Small enough that the intermediate results stay in the CPU's cache.
WINDOWS_PER_PASS = 250

LstmState = tuple[Tensor, Tensor]


class _Network:
    def __init__(self) -> None:
        weights = load_file(weights_path())
        self._window = weights["stft_conv.weight"][0, 0].clone()
        # As a channels-last 2-D convolution over [frame, window], one call serves all windows
        # and takes oneDNN's kernels, which beat the BLAS ones on this shape.
        self._convolutions = [
            (
                weights[f"conv{layer}.weight"][..., None].to(memory_format=torch.channels_last),
                weights[f"conv{layer}.bias"],
                stride,
            )
            for layer, stride in enumerate((1, 2, 2, 1), 1)
        ]
        self._lstm = nn.LSTM(128, 128, batch_first=True).requires_grad_(False)
        self._lstm.load_state_dict(
            {
                f"{name}_l0": weights[f"lstm_cell.{name}"]
                for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
            }
        )
        self._head = weights["final_conv.weight"].flatten(), weights["final_conv.bias"]

    def _encode(self, samples: Tensor) -> Tensor:
        """Map [channels, context + windows·512] samples to [channels, windows, 128]."""
        windows = samples.unfold(1, CONTEXT_SAMPLES + WINDOW_SAMPLES, WINDOW_SAMPLES)
        frames = torch.empty(N_FRAMES, *windows.shape[:2], FFT_SAMPLES)
        whole = windows.unfold(2, FFT_SAMPLES, FFT_HOP).movedim(2, 0)
        torch.mul(whole, self._window, out=frames[:-1])
        # The last frame runs past the window, which Silero pads by reflection.
        n_real = FFT_SAMPLES - REFLECTED_SAMPLES
        reflected = windows[..., -REFLECTED_SAMPLES - 1 : -1].flip(2)
        torch.mul(windows[..., -n_real:], self._window[:n_real], out=frames[-1, ..., :n_real])
        torch.mul(reflected, self._window[n_real:], out=frames[-1, ..., n_real:])

        # NumPy's complex magnitude is vectorised; torch's is not.
        magnitudes = torch.from_numpy(np.abs(torch.fft.rfft(frames).numpy()))
        features = magnitudes.reshape(1, N_FRAMES, -1, magnitudes.shape[-1]).permute(0, 3, 1, 2)
        for weight, bias, stride in self._convolutions:
            features = nn.functional.conv2d(features, weight, bias, (stride, 1), (1, 0)).relu_()
        return features[0, :, 0].T.reshape(*windows.shape[:2], -1)

    @torch.inference_mode()
    def __call__(self, samples: Tensor, state: LstmState | None) -> tuple[Tensor, LstmState]:
        n_pass = WINDOWS_PER_PASS * WINDOW_SAMPLES
        features = [
            self._encode(samples[:, start : start + CONTEXT_SAMPLES + n_pass])
            for start in range(0, samples.shape[1] - CONTEXT_SAMPLES, n_pass)
        ]
        hidden, new_state = self._lstm(torch.cat(features, dim=1), state)
        weight, bias = self._head
        return torch.sigmoid(hidden.relu_() @ weight + bias), new_state


@cache
def _network() -> _Network:
    return _Network()


class SileroStream:
    """Speech probabilities per 512 samples for 16 kHz channels, each with its own state."""

    def __init__(self, n_channels: int = 2) -> None:
        self._context = np.zeros((n_channels, CONTEXT_SAMPLES), np.float32)
        self._state: LstmState | None = None

    def push(self, samples: Floats) -> Floats:
        """Return [channels, windows] for the next samples.

        A partial window is padded with zeros, so only the last block may end in one.
        """
        padding = np.zeros((len(samples), -samples.shape[1] % WINDOW_SAMPLES), np.float32)
        joined = np.concatenate([self._context, samples, padding], axis=1)
        self._context = joined[:, -CONTEXT_SAMPLES:]
        probabilities, self._state = _network()(torch.from_numpy(joined), self._state)
        return probabilities.numpy()
