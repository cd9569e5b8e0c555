"""Reducing a training checkpoint to what scoring needs."""

import os

from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.models import published
from turnnat_ray.models.checkpoint import read_checkpoint, write_checkpoint
from turnnat_ray.models.layouts import TRAINED_MIMI, backbone_of

EXPORT_FORMAT = "turn-taking-naturalness-inference-v1"


def export(source: str, target: str) -> None:
    """Write the checkpoint at `source` to `target`, without its optimiser or Mimi's weights."""
    if os.path.realpath(source) == os.path.realpath(target):
        raise InputError("--output must differ from --input")
    checkpoint = read_checkpoint(source)
    if not checkpoint.is_trained:
        raise InputError(f"{source} is no training checkpoint, and can be scored as it is")
    backbone_of(checkpoint)
    is_released = storage.sha256(checkpoint.path) == published.TURNNAT_SHA256
    weights = {k: t for k, t in checkpoint.weights.items() if not k.startswith(TRAINED_MIMI)}
    content = {
        "format": EXPORT_FORMAT,
        "model_state": weights,
        "args": checkpoint.args,
        "epoch": checkpoint.rest.get("epoch"),
        "global_step": checkpoint.rest.get("global_step"),
        "source_checkpoint": os.path.basename(source),
        "experiment": published.TURNNAT_EXPERIMENT if is_released else "auto",
    }
    write_checkpoint(target, content)
