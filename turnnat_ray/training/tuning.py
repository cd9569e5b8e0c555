"""From published weights to a model in training: its head, what is unfrozen, and at what rate."""

from dataclasses import replace
from typing import Any

import torch
from torch import nn

from turnnat_ray.errors import InputError
from turnnat_ray.models.base import FvadModel
from turnnat_ray.models.checkpoint import build_audio_model, module_weights, read_checkpoint
from turnnat_ray.models.info import ModelInfo, Precision
from turnnat_ray.models.vap import mlp_head
from turnnat_ray.timing.labels import N_STATES
from turnnat_ray.training.audio_recipe import AudioRecipe

Parts = dict[str, list[Any]]
"""Modules or parameters to train, by the recipe's key for their learning rate."""


def _tune_vap(model: Any, recipe: AudioRecipe, redraws_head: bool) -> Parts:
    n_hidden = len(model.state_dict().get("vap_head.0.bias", ()))
    if redraws_head or n_hidden != recipe.head_hidden_dim:
        width = model.va_classifier.in_features
        model.vap_head = mlp_head(width, recipe.head_hidden_dim, N_STATES, recipe.head_dropout)
    unfrozen = {
        "head": [],
        "adapter": [model.transformer],
        "full": [model.transformer, model.encoder],
    }
    trains_vad = recipe.train_mode == "full" and "vad" in recipe.loss_weights
    return {
        "fvad_head_lr": [model.vap_head],
        "lr": [model.va_classifier] if trains_vad else [],
        "backbone_lr": unfrozen[recipe.train_mode],
    }


def _add_lora(qwen: nn.Module, recipe: AudioRecipe) -> list[nn.Parameter]:
    from peft import LoraConfig, inject_adapter_in_model

    names = {name.rpartition(".")[2] for name, _ in qwen.named_modules()}
    if unknown := set(recipe.dualturn_lora_targets) - names:
        raise InputError(f"dualturn_lora_targets: Qwen has no layer named {min(unknown)}")
    values: dict[str, Any] = {
        "r": recipe.dualturn_lora_r,
        "lora_alpha": recipe.dualturn_lora_alpha,
        "lora_dropout": recipe.dualturn_lora_dropout,
        "target_modules": list(recipe.dualturn_lora_targets),
    }
    inject_adapter_in_model(LoraConfig(**values), qwen)
    return [weight for name, weight in qwen.named_parameters() if ".lora_" in name]


def _tune_dualturn(model: Any, recipe: AudioRecipe, redraws_head: bool) -> Parts:
    has_256 = hasattr(model, "fvad_head_256")
    if recipe.scheme == "shared-binary" and not has_256:
        model.fvad_head_256 = nn.Linear(model.fvad_head.in_features, N_STATES)
    elif recipe.scheme != "shared-binary" and has_256:
        del model.fvad_head_256
    if redraws_head:
        model.heads("fvad")[0].reset_parameters()
    tasks, backbone = list(recipe.loss_weights), []
    if recipe.train_mode != "head":
        mixes = [mix for task, mix in model.task_layer_weights.items() if task in tasks]
        qwen = [model.qwen] if recipe.train_mode == "full" else _add_lora(model.qwen, recipe)
        backbone = [model.mimi_projection, *mixes, *qwen]
    other_heads = [head for task in tasks[1:] for head in model.heads(task)]
    return {"fvad_head_lr": model.heads("fvad"), "lr": other_heads, "backbone_lr": backbone}


def prepare_model(
    start: ModelInfo, recipe: AudioRecipe, precision: Precision
) -> tuple[FvadModel, list[dict[str, Any]]]:
    """Return the model on the CPU in training mode, and its optimiser's parameter groups."""
    if start.backbone != recipe.backbone:
        raise InputError(f"{start.checkpoint} is a {start.backbone} model, not {recipe.backbone}")
    model = build_audio_model(start)
    model.info = replace(
        start, scheme=recipe.scheme, precision=precision, state_threshold=recipe.threshold_ratio
    )
    torch.manual_seed(recipe.seed)
    tune = _tune_vap if recipe.backbone == "vap" else _tune_dualturn
    parts = tune(model, recipe, recipe.head_init == "random" and not recipe.resume_ckpt)
    if recipe.resume_ckpt:
        # Building merged any LoRA weights; continuing needs them apart again.
        stored = module_weights(read_checkpoint(str(start.checkpoint)))
        try:
            model.load_state_dict(stored, strict=False)
        except RuntimeError as error:
            raise InputError(f"{recipe.resume_ckpt} does not fit this recipe: {error}") from None
    for module in model.modules():
        if isinstance(module, nn.Dropout) and recipe.dropout is not None:
            module.p = recipe.dropout

    model.requires_grad_(False)
    groups = []
    for key, members in parts.items():
        weights = [
            weight.requires_grad_()
            for member in members
            for weight in (member.parameters() if isinstance(member, nn.Module) else [member])
        ]
        if weights:
            groups.append({"params": weights, "lr": getattr(recipe, key) or recipe.lr})
    return model.train(), groups
