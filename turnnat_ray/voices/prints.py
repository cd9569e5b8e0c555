"""Voice prints: what a recording's profile keeps of its voices, and how alike two voices are.

A print is a sum of the encoder's vectors, so the prints of stretches add up to that of the whole.
Prints are personal data. They may be stored in the cache, and never in a run's folder.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from turnnat_ray.arrays import Bools, Floats, Ints
from turnnat_ray.voices.encoder import HEARD_SAMPLES, N_DIMENSIONS, encode

CELL_FRAMES, CELL_SAMPLES = 8, 2560
"""A profile has a print for each cell of 160 ms."""
FRAMES_PER_PASS = 300
"""Few enough that the intermediate results stay in the CPU's cache."""


def vectors(samples: Floats, is_wanted: Bools, hop_samples: int) -> Floats:
    """Encode the wanted steps of one 16 kHz channel, as [steps, dimensions]. The rest are zero."""
    n_before = (HEARD_SAMPLES - hop_samples) // 2
    padded = np.pad(samples, (n_before, HEARD_SAMPLES))
    frames = sliding_window_view(padded, HEARD_SAMPLES)[::hop_samples]
    steps = np.flatnonzero(is_wanted)
    found = np.zeros((len(is_wanted), N_DIMENSIONS), np.float32)
    for start in range(0, len(steps), FRAMES_PER_PASS):
        part = steps[start : start + FRAMES_PER_PASS]
        found[part] = encode(frames[part])
    return found


def cell_prints(block: Floats, is_speech: Bools, hop_samples: int) -> Floats:
    """Return [2, cells, dimensions] for a block of audio, given which of its steps hold speech."""
    steps = np.stack([vectors(*own, hop_samples) for own in zip(block, is_speech, strict=True)])
    firsts = np.arange(0, steps.shape[1], CELL_SAMPLES // hop_samples)
    # The cache keeps half precision, and a result must not depend on whether it came from there.
    return np.add.reduceat(steps, firsts, axis=1).astype(np.float16).astype(np.float32)


def prints_in(cells: Floats, is_counted: Bools, spans: Ints) -> Floats:
    """Return the print of the counted frames in each [start, end) span of one channel."""
    shares = np.zeros(len(cells) * CELL_FRAMES, np.float32)
    shares[: len(is_counted)] = is_counted
    weighted = cells * shares.reshape(-1, CELL_FRAMES).mean(axis=1, keepdims=True)
    totals = np.pad(np.cumsum(weighted, axis=0, dtype=np.float64), ((1, 0), (0, 0)))
    first, stop = spans[:, 0] // CELL_FRAMES, -(-spans[:, 1] // CELL_FRAMES)
    return (totals.take(stop, 0, mode="clip") - totals.take(first, 0, mode="clip")).astype(
        np.float32
    )


def print_of(cells: Floats, is_counted: Bools) -> Floats:
    """Return the print of all the counted frames of one channel."""
    whole: Floats = prints_in(cells, is_counted, np.array([[0, len(is_counted)]]))[0]
    return whole


def unit(prints: Floats) -> Floats:
    """Scale prints to a length of one. An empty one stays zero, and so is like no voice."""
    scaled: Floats = prints / np.maximum(np.linalg.norm(prints, axis=-1, keepdims=True), 1e-9)
    return scaled


def likeness(prints: Floats, others: Floats) -> Floats:
    """Return the cosines of prints, pair by pair. One voice gives about 0.9, and two about 0.3."""
    cosines: Floats = (unit(prints) * unit(others)).sum(axis=-1)
    return cosines
