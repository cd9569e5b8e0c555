"""From settings to a model: described once by the driver, loaded by each worker."""

import os
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.models.info import Backbone, ModelInfo
from turnnat_ray.models.settings import ModelSettings
from turnnat_ray.models.timing import describe_timing, is_timing_file

if TYPE_CHECKING:
    from turnnat_ray.models.base import FvadModel


def _is_timing(settings: ModelSettings) -> bool:
    if settings.checkpoint and settings.score_backend in (None, "fvad-checkpoint"):
        return is_timing_file(settings.checkpoint)
    return backend_named(settings) == "timing"


def backend_named(settings: ModelSettings) -> str:
    """Return the backend that the settings ask for, without looking at any weights."""
    if settings.score_backend:
        return settings.score_backend
    if settings.vap_ckpt:
        return "official-vap"
    if settings.checkpoint or settings.experiment != "auto":
        return "fvad-checkpoint"
    return "official-dualturn" if settings.model_id else "timing"


def expected_backbone(settings: ModelSettings) -> Backbone | None:
    """Tell which kind of model the settings name, downloading nothing.

    Returns None for a checkpoint that is not on this machine, or not yet.
    """
    backend = backend_named(settings)
    if backend in ("timing", "official-vap"):
        return "timing" if backend == "timing" else "vap"
    if backend == "official-dualturn" or settings.experiment != "auto" or not settings.checkpoint:
        return "dualturn"
    if os.path.isdir(path := storage.absolute(settings.checkpoint)):
        return "dualturn"
    if not os.path.isfile(path):
        return None
    if is_timing_file(path):
        return "timing"
    from turnnat_ray.models.checkpoint import backbone_of, read_checkpoint

    return backbone_of(read_checkpoint(path))


def describe_model(settings: ModelSettings) -> ModelInfo:
    """Find the weights, downloading them if need be, and tell what they are."""
    if _is_timing(settings):
        info = describe_timing(settings.checkpoint)
    else:
        from turnnat_ray.models.audio_info import describe_audio_model

        info = describe_audio_model(settings)
    window_s, context_s = settings.chunk_s or info.window_s, settings.chunk_overlap_s
    if context_s is None:
        context_s = min(info.context_s, window_s / 2)
    elif context_s > window_s - 1:
        raise InputError(f"--chunk-overlap-s must be at least 1 s under the {window_s:g} s window")
    return replace(info, window_s=window_s, context_s=context_s)


@lru_cache(maxsize=1)
def load_model(info: ModelInfo, device: str = "cpu") -> "FvadModel":
    """Return a model that hears audio, in eval mode. Callers share it, so none may change it."""
    from turnnat_ray.models.checkpoint import build_audio_model, use_device

    model = build_audio_model(info).to(use_device(device))
    if info.mimi:
        from turnnat_ray.models.mimi import load_mimi

        load_mimi(info.mimi, model.device)
    return model
