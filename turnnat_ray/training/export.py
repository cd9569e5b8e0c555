"""Reducing a training checkpoint to what scoring needs, here or in the published code."""

import logging
import os
from typing import Any

import torch

from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.models import info
from turnnat_ray.models.base import Weights
from turnnat_ray.models.checkpoint import (
    TRAINED_MIMI,
    Checkpoint,
    backbone_of,
    dualturn_head,
    read_checkpoint,
    write_checkpoint,
)
from turnnat_ray.models.info import dualturn_scheme

log = logging.getLogger(__name__)

EXPORT_FORMAT = "turn-taking-naturalness-inference-v1"
OWN_FORMAT = "turnnat-ray-inference-v1"
"""For a model that the published code's scorer cannot build."""
FINAL_NORM = "model.norm.weight"


def _unused_tensors(checkpoint: Checkpoint) -> Weights:
    """Return what the published code's strict loader wants, though no output depends on it."""
    weights = checkpoint.weights
    if backbone_of(checkpoint) == "vap":
        return {
            f"backbone.vap_head.{part}": weights[key]
            for part in ("weight", "bias")
            if (key := f"vap_head_256.net.{part}") in weights
        }
    n_tokens = checkpoint.args.get("qwen_config", {}).get("vocab_size", info.QWEN_N_TOKENS)
    return {
        # One stored zero stands for the whole table, which would take 545 MB.
        key.removesuffix(FINAL_NORM) + name: torch.zeros(()).expand(n_tokens, len(norm))
        for key, norm in weights.items()
        if key.endswith(FINAL_NORM) and not key.startswith(TRAINED_MIMI)
        for name in ("model.embed_tokens.weight", "lm_head.weight")
    }


def _stated_args(checkpoint: Checkpoint) -> dict[str, Any]:
    """Spell out the defaults that the published code's scorer cannot resolve."""
    args = checkpoint.args | {"backbone": backbone_of(checkpoint)}
    if args["backbone"] == "vap":
        return args
    head = dualturn_head(checkpoint)
    is_soft = dualturn_scheme(head, args.get("fvad_target_scheme")) == "native-soft"
    # That scorer builds its model from a repository, and then replaces every weight.
    base = args.get("dualturn_model_id")
    return args | {
        "dualturn_fvad_head": head,
        "fvad_target_scheme": "native-soft" if is_soft else "shared-binary",
        "dualturn_model_id": base if base and not base.endswith(".pt") else info.DUALTURN_ID,
    }


def _require_turnnats_settings(args: dict[str, Any], source: str) -> None:
    for key, expected in info.TURNNAT_ARGS.items():
        if args.get(key) != expected:
            raise InputError(
                f"{source} is no {info.TURNNAT_EXPERIMENT}: its {key} is {args.get(key)}, "
                f"not {expected}. Leave out --experiment"
            )


def export(source: str, target: str, experiment: str) -> None:
    """Write the checkpoint at `source` to `target`, without its optimiser or Mimi's weights."""
    if os.path.realpath(source) == os.path.realpath(target):
        raise InputError("--output must differ from --input")
    checkpoint = read_checkpoint(source)
    if not checkpoint.is_trained:
        raise InputError(f"{source} is no training checkpoint, and can be scored as it is")
    args = _stated_args(checkpoint)
    if storage.sha256(checkpoint.path) == info.TURNNAT_SHA256:
        experiment = info.TURNNAT_EXPERIMENT
    elif experiment != "auto":
        _require_turnnats_settings(args, source)
    weights = {k: t for k, t in checkpoint.weights.items() if not k.startswith(TRAINED_MIMI)}
    if has_hidden_layer := "vap_head_256.net.0.weight" in weights:
        log.warning("TurnNat's own scorer cannot load a head with a hidden layer; turnnat can")
    content = {
        "format": OWN_FORMAT if has_hidden_layer else EXPORT_FORMAT,
        "model_state": _unused_tensors(checkpoint) | weights,
        "args": args,
        "epoch": checkpoint.rest.get("epoch"),
        "global_step": checkpoint.rest.get("global_step") or 0,
        "source_checkpoint": os.path.basename(source),
        "experiment": experiment,
    }
    write_checkpoint(target, content)
