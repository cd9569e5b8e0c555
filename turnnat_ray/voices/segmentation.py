"""pyannote's segmentation model, which hears up to three speakers in 10 s and marks overlap.

It does not name a speaker from one window to the next. Voice prints do that.
"""

import logging
import os
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from typing import Any

import numpy as np

from turnnat_ray.arrays import Floats
from turnnat_ray.errors import InputError, attempt
from turnnat_ray.io import storage
from turnnat_ray.io.downloads import NotDownloadedError, in_repository, local_file
from turnnat_ray.libraries import onnx_session
from turnnat_ray.voices.settings import MonoSettings

log = logging.getLogger(__name__)

REPOSITORY = "onnx-community/pyannote-segmentation-3.0"
DEFAULT_MODEL = f"{REPOSITORY}@733a93b6473d019a773298e08cefa686894b1854"
ABOUT_MODEL = f"{REPOSITORY} (6 MB, MIT licence), which finds the speakers in mono audio"
MODEL_FILE = "onnx/model.onnx"
MODEL_SHA256 = "057ee564753071c0b09b5b611648b50ac188d50846bff5f01e9f7bbf1591ea25"

FRAME_SAMPLES, WINDOW_FRAMES, HOP_FRAMES = 320, 500, 250
WINDOWS_PER_PASS = 4
ALONE, TOGETHER = slice(1, 4), slice(4, 7)
"""The classes after silence: each of a window's three speakers, and then each pair of them."""
_STEP_SAMPLES, _FIRST_MIDDLE_SAMPLE = 270, 495
_FRAME_MIDDLES = (np.arange(WINDOW_FRAMES) + 0.5) * FRAME_SAMPLES
_STEP_OF_FRAME = np.rint((_FRAME_MIDDLES - _FIRST_MIDDLE_SAMPLE) / _STEP_SAMPLES).astype(int)


def model_path(settings: MonoSettings) -> str:
    """Return the model's file on this machine, downloading it if that is needed and allowed."""
    location = in_repository(settings.speaker_model or DEFAULT_MODEL, MODEL_FILE)
    try:
        path = local_file(location, local_files_only=True)
    except NotDownloadedError:
        if settings.local_files_only:
            raise
        log.warning("Downloading %s", ABOUT_MODEL)
        path = local_file(location)
    if storage.sha256(path) != MODEL_SHA256:
        raise InputError(f"{path} is damaged, or is not the {MODEL_FILE} of {DEFAULT_MODEL}")
    return path


def was_downloaded_since(time_s: float) -> bool:
    """Tell whether the default model came to this machine after a Unix time."""
    path = attempt(local_file, in_repository(DEFAULT_MODEL, MODEL_FILE), True)
    return isinstance(path, str) and os.path.getmtime(path) >= time_s


@cache
def _downloaded(settings: MonoSettings) -> str | Exception:
    """Try once in a process, or a machine without a network would wait anew for every call."""
    return attempt(model_path, settings)


@cache
def _session(path: str) -> Any:
    return onnx_session(path)


def _windows(blocks: Iterable[Floats]) -> Iterator[Floats]:
    n_window, n_hop = WINDOW_FRAMES * FRAME_SAMPLES, HOP_FRAMES * FRAME_SAMPLES
    waiting = np.zeros(0, np.float32)
    for block in blocks:
        waiting = np.concatenate([waiting, block])
        while len(waiting) > n_window:
            yield waiting[:n_window]
            waiting = waiting[n_hop:]
    yield np.pad(waiting, (0, n_window - len(waiting)))


def segment(blocks: Iterable[Floats], settings: MonoSettings) -> Floats:
    """Return the classes' probabilities for 16 kHz audio, as [windows, 20 ms frames, classes]."""
    if isinstance(path := _downloaded(settings), Exception):
        raise InputError(f"it is mono, and --speaker-model finds its speakers, but {path}")
    windows, parts = _windows(blocks), []
    while batch := list(islice(windows, WINDOWS_PER_PASS)):
        (logs,) = _session(path).run(None, {"input_values": np.stack(batch)[:, None]})
        parts.append(np.exp(logs.take(_STEP_OF_FRAME, axis=1, mode="clip")))
    return np.concatenate(parts)
