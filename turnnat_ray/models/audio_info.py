"""Describing a VAP or DualTurn model from its checkpoint file."""

import json
import logging
import math
import os
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.downloads import CONFIG_FILE, WEIGHTS_FILE, in_repository, local_file, pinned
from turnnat_ray.models.base import Weights
from turnnat_ray.models.checkpoint import (
    Checkpoint,
    backbone_of,
    dualturn_head,
    module_weights,
    read_checkpoint,
)
from turnnat_ray.models.info import (
    BIN_TIMES_S,
    DUALTURN_ID,
    DUALTURN_REVISION,
    MIMI_ID,
    QWEN_CONFIG,
    QWEN_ID,
    TURNNAT_EXPERIMENT,
    TURNNAT_PATH,
    TURNNAT_SHA256,
    TURNNAT_URL,
    VAP_CLONE_PATH,
    VAP_URL,
    MimiInfo,
    ModelInfo,
    dualturn_scheme,
)
from turnnat_ray.models.settings import MimiSettings, ModelSettings
from turnnat_ray.timing.labels import TASKS

log = logging.getLogger(__name__)

VAP_INFO = ModelInfo("official-vap", "VAP", 50, "shared-binary", 60, 12, 16_000, backbone="vap")
DUALTURN_INFO = ModelInfo(
    "official-dualturn", "DualTurn", 12.5, "native-soft", 60, 12, 24_000, backbone="dualturn"
)
LAYER_WEIGHTS = tuple(f"task_layer_weights.{task}" for task in TASKS)


def describe_mimi(settings: MimiSettings, args: dict[str, Any] | None = None) -> MimiInfo:
    """Say which Mimi to load, by the settings or else by the training options `args` of a
    checkpoint.
    """
    if not find_spec("transformers"):
        raise InputError("DualTurn needs transformers: pip install 'turnnat-ray[dualturn]'")
    args, offline = args or {}, settings.local_files_only
    source = pinned(settings.mimi_model or args.get("mimi_model") or MIMI_ID, offline)
    sha256 = storage.sha256(local_file(in_repository(source, WEIGHTS_FILE), offline))
    attention = settings.mimi_attention or args.get("mimi_attention") or "window"
    return MimiInfo(source, sha256, attention, offline)


def _repository(model_id: str | None, offline: bool) -> str:
    if model_id in (None, DUALTURN_ID):
        model_id = f"{DUALTURN_ID}@{DUALTURN_REVISION}"
    return pinned(model_id, offline)


def _config(source: str, offline: bool) -> dict[str, Any]:
    return storage.read_json(local_file(in_repository(source, CONFIG_FILE), offline))


def _qwen_config(repository: str, offline: bool) -> dict[str, Any]:
    name = _config(repository, offline).get("qwen_model_name", QWEN_ID)
    if name == QWEN_ID:
        return QWEN_CONFIG
    beside = storage.join(repository, name)
    return _config(beside if os.path.isdir(beside) else name, offline)


def _is_full_size(weights: Weights) -> bool:
    shape = [QWEN_CONFIG[name] for name in ("hidden_size", "intermediate_size")]
    return any(
        key.startswith("qwen.layers.0.mlp.down_proj.") and list(tensor.shape) == shape
        for key, tensor in weights.items()
    )


def _trained_dualturn(checkpoint: Checkpoint, settings: ModelSettings) -> ModelInfo:
    weights, args, offline = module_weights(checkpoint), checkpoint.args, settings.local_files_only
    head = dualturn_head(checkpoint)
    info = replace(DUALTURN_INFO, scheme=dualturn_scheme(head, args.get("fvad_target_scheme")))
    if "qwen_config" in args:
        return replace(info, qwen_config=json.dumps(args["qwen_config"]))

    # Published checkpoints leave the architecture, and old ones the layer weights, to their base.
    def base() -> str:
        try:
            return _repository(settings.model_id or args.get("dualturn_model_id"), offline)
        except InputError as error:
            raise InputError(
                f"{checkpoint.location} needs the model it was trained from (--model-id): {error}"
            ) from None

    config = QWEN_CONFIG if _is_full_size(weights) else _qwen_config(base(), offline)
    if absent := [key for key in LAYER_WEIGHTS if key not in weights]:
        stored = read_checkpoint(in_repository(base(), WEIGHTS_FILE), offline).weights
        borrowed = tuple((key, tuple(stored[key].tolist())) for key in absent if key in stored)
        info = replace(info, task_weights=borrowed)
    return replace(info, qwen_config=json.dumps(config))


def _trained(checkpoint: Checkpoint, settings: ModelSettings) -> ModelInfo:
    bins_s = checkpoint.args.get("vap_bin_times", BIN_TIMES_S)
    if len(bins_s) != len(BIN_TIMES_S) or not all(map(math.isclose, bins_s, BIN_TIMES_S)):
        raise InputError(f"{checkpoint.location} predicts bins of {bins_s} s, not {BIN_TIMES_S}")
    is_vap = backbone_of(checkpoint) == "vap"
    return replace(
        VAP_INFO if is_vap else _trained_dualturn(checkpoint, settings),
        backend="fvad-checkpoint",
        global_step=int(checkpoint.rest.get("global_step") or 0),
        epoch=checkpoint.rest.get("epoch"),
        state_threshold=checkpoint.args.get("threshold_ratio", 0.5),
    )


def _location(settings: ModelSettings) -> str:
    """Return where the weights are, which for DualTurn's repository is a file in it."""
    backend, offline = settings.score_backend, settings.local_files_only
    if given := settings.checkpoint or settings.vap_ckpt:
        given = storage.absolute(given)
        if os.path.isdir(given):
            return storage.join(given, WEIGHTS_FILE)
    elif backend == "official-vap":
        cloned = storage.absolute(VAP_CLONE_PATH)
        return cloned if storage.exists(cloned) else VAP_URL
    elif backend == "official-dualturn" or (not backend and settings.experiment == "auto"):
        return in_repository(_repository(settings.model_id, offline), WEIGHTS_FILE)
    else:
        given = storage.absolute(TURNNAT_PATH)
    if storage.stem(given) == TURNNAT_EXPERIMENT and not storage.exists(given):
        raise InputError(
            f"{given}: no such file. Download TurnNat's checkpoint from {TURNNAT_URL} "
            "and save it there, or name another with --checkpoint"
        )
    return given


def describe_audio_model(settings: ModelSettings) -> ModelInfo:
    """Read the VAP or DualTurn checkpoint that the settings name, and say what model it is."""
    location, offline = _location(settings), settings.local_files_only
    checkpoint = read_checkpoint(location, offline)
    label = storage.stem(location)
    if checkpoint.is_trained:
        info = _trained(checkpoint, settings)
    elif backbone_of(checkpoint) == "dualturn":
        repository = storage.parent(location).removeprefix("hf://")
        info = replace(DUALTURN_INFO, qwen_config=json.dumps(_qwen_config(repository, offline)))
        label = os.path.basename(repository).partition("@")[0]
    elif settings.score_backend == "fvad-checkpoint":
        info = replace(VAP_INFO, backend="fvad-checkpoint", global_step=0)
    else:
        info = VAP_INFO
    if settings.score_backend not in (None, info.backend):
        raise InputError(f"{location} is for {info.backend}, not {settings.score_backend}")

    sha256 = storage.sha256(checkpoint.path)
    released = sha256 == TURNNAT_SHA256
    if TURNNAT_EXPERIMENT in (label, settings.experiment) and not released:
        log.warning(
            "%s is not TurnNat's published checkpoint: its SHA-256 is %s, not %s",
            *(location, sha256, TURNNAT_SHA256),
        )
        label += ", not the published file"
    is_dualturn = info.backbone == "dualturn"
    return replace(
        info,
        name=f"{info.name} ({label})",
        checkpoint=location,
        sha256=sha256,
        released=released if is_dualturn and checkpoint.is_trained else None,
        mimi=describe_mimi(settings, checkpoint.args) if is_dualturn else None,
        precision=settings.precision,
        local_files_only=offline,
    )
