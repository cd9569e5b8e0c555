"""Mimi's features of a whole recording, computed a window at a time."""

from collections.abc import Iterator
from functools import partial

import torch

from turnnat_ray.arrays import Bools, Floats
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.models.audio_info import DUALTURN_INFO
from turnnat_ray.scoring.audio_inference import Mapper, read_window
from turnnat_ray.scoring.frames import count_frames, windows


def count_mimi_frames(activity: Bools, duration_s: float) -> int:
    """Return how many frames of features a recording has."""
    return count_frames(DUALTURN_INFO, activity, duration_s)


def mimi_features(
    encoder: torch.nn.Module, device: str, audio: AudioSource, n_frames: int, mapper: Mapper
) -> Iterator[Floats]:
    """Yield consecutive [2, frames, width] parts. All decoding goes through `mapper`."""
    planned = list(windows(n_frames, DUALTURN_INFO))
    decoded = mapper(partial(read_window, DUALTURN_INFO, audio), planned)
    for window, samples in zip(planned, decoded, strict=True):
        features = encoder(torch.tensor(samples, device=device)[None])
        yield features[0, :, window.first_kept - window.start :].cpu().numpy()
