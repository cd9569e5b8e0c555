"""The small network that turns 48 ms of speech into a vector. Their sum is a voice print.

It hears the telephone band alone, and ignores loudness. tools/train_voices.py makes the weights.
"""

import hashlib
from functools import cache

import numpy as np
import safetensors.numpy

from turnnat_ray.arrays import Floats
from turnnat_ray.io import storage

WEIGHTS_PATH = storage.ASSETS / "voices.safetensors"
HEARD_SAMPLES = 768
"""At 16 kHz. This is long enough to set the harmonics of a low voice apart."""
BAND = slice(4, 180)
"""The bins from 83 to 3,750 Hz."""
FLOOR_RATIO = 1e-5
"""What lies further under a spectrum's mean power tells about the codec, and not the voice."""
N_DIMENSIONS = 32
TAPER = np.hanning(HEARD_SAMPLES).astype(np.float32)


def magnitudes(frames: Floats) -> Floats:
    """Map [frames, `HEARD_SAMPLES`] to their spectra."""
    return np.abs(np.fft.rfft(frames * TAPER, norm="forward"))


def shapes(power: Floats) -> Floats:
    """Return the network's input for power spectra of the `BAND`, which is free of their level."""
    relative = power / (power.mean(axis=-1, keepdims=True) + np.float32(1e-20))
    return np.log(relative + np.float32(FLOOR_RATIO)) / 4 + 1


@cache
def _layers() -> list[tuple[Floats, Floats]]:
    weights = safetensors.numpy.load(WEIGHTS_PATH.read_bytes())
    return [(weights[f"weight_{n}"], weights[f"bias_{n}"]) for n in range(len(weights) // 2)]


@cache
def edition() -> str:
    """Name the weights, as prints from other weights cannot be compared with these."""
    return hashlib.sha256(WEIGHTS_PATH.read_bytes()).hexdigest()[:12]


def encode(frames: Floats) -> Floats:
    """Map [frames, `HEARD_SAMPLES`] to [frames, `N_DIMENSIONS`]."""
    values = shapes(np.square(magnitudes(frames)[:, BAND]))
    *hidden, (last_weight, last_bias) = _layers()
    for weight, bias in hidden:
        values = values @ weight
        values += bias
        values.clip(0, np.inf, out=values)
    return values @ last_weight + last_bias
