"""Between the tensor names of the published files and those of the modules here."""

from collections.abc import Mapping
from typing import Literal

from torch import nn

from turnnat_ray.errors import InputError
from turnnat_ray.models.base import Weights
from turnnat_ray.models.checkpoint import Checkpoint

TRAINED_MIMI = "model._mimi_encoder."
LORA_A, LORA_B = ".lora_A.default.weight", ".lora_B.default.weight"
SHOWN_KEYS = 3

# By a key's first matching prefix; None drops the key.
Prefixes = Mapping[str, str | None]
_FROM_TRAINED_VAP: Prefixes = {
    "backbone.vap_head.": None,
    "vap_head_256.net.": "vap_head.",
    "backbone.": "",
}
_FROM_HUB_DUALTURN: Prefixes = {"backbone.model.model.": "qwen."}
_FROM_TRAINED_DUALTURN: Prefixes = {
    TRAINED_MIMI: None,
    "model.backbone.lm_head.": None,
    "model.backbone.base_model.model.lm_head.": None,
    "model.backbone.base_model.model.model.": "qwen.",
    "model.backbone.model.": "qwen.",
    "model.": "",
    "vap_head_256.net.": "fvad_head_256.",
}


def _renamed(weights: Weights, prefixes: Prefixes) -> Weights:
    renamed = {}
    for key, tensor in weights.items():
        old = next((prefix for prefix in prefixes if key.startswith(prefix)), "")
        if (new := prefixes.get(old, "")) is not None:
            renamed[new + key.removeprefix(old)] = tensor
    return renamed


def backbone_of(checkpoint: Checkpoint) -> Literal["vap", "dualturn"]:
    """Tell from the names of a checkpoint's weights which model it holds."""
    if any("mimi_projection." in key for key in checkpoint.weights):
        return "dualturn"
    if any("gEncoder." in key for key in checkpoint.weights):
        return "vap"
    raise InputError(
        f"{checkpoint.location} holds neither a VAP nor a DualTurn model"
        + ("; give it as --word-model" if "before.near" in checkpoint.weights else "")
    )


def module_weights(checkpoint: Checkpoint) -> Weights:
    """Return the tensors in float32, named as the modules here name them. LoRA stays apart."""
    weights = checkpoint.weights
    if backbone_of(checkpoint) == "dualturn":
        prefixes = _FROM_TRAINED_DUALTURN if checkpoint.is_trained else _FROM_HUB_DUALTURN
        weights = _renamed(weights, prefixes)
        weights.pop("qwen.embed_tokens.weight", None)
    elif checkpoint.is_trained:
        weights = _renamed(weights, _FROM_TRAINED_VAP)
    return {key: tensor.float() for key, tensor in weights.items()}


def dualturn_head(checkpoint: Checkpoint) -> str:
    """Return the `dualturn_fvad_head` that a trained file states, or else that its weights show."""
    has_256 = "fvad_head_256.weight" in _renamed(checkpoint.weights, _FROM_TRAINED_DUALTURN)
    return checkpoint.args.get("dualturn_fvad_head") or ("categorical256" if has_256 else "native8")


def merge_lora(weights: Weights, checkpoint: Checkpoint) -> Weights:
    """Return the weights with any LoRA adapters added into their layers."""
    if not any(".lora_" in key for key in weights):
        return weights
    if (alpha := checkpoint.args.get("dualturn_lora_alpha")) is None:
        raise InputError(
            f"{checkpoint.location} has LoRA weights that are not merged, and does not say how "
            "to scale them"
        )
    merged = {key.replace(".base_layer.", "."): tensor for key, tensor in weights.items()}
    for layer in [key.removesuffix(LORA_A) for key in weights if key.endswith(LORA_A)]:
        down, up = merged.pop(layer + LORA_A), merged.pop(layer + LORA_B)
        merged[f"{layer}.weight"] = merged[f"{layer}.weight"] + alpha / len(down) * (up @ down)
    return merged


def trained_layout(weights: Weights, backbone: str) -> Weights:
    """Name a module's tensors as the reference's trainer does."""
    if backbone == "vap":
        return _renamed(weights, {"vap_head.": "vap_head_256.net.", "": "backbone."})
    has_lora = any(key.endswith(LORA_A) for key in weights)
    qwen = "model.backbone.base_model.model.model." if has_lora else "model.backbone.model."
    kept = {prefix: prefix for prefix in ("task_layer_weights.", "fvad_head_256.")}
    return _renamed(weights, {"qwen.": qwen, **kept, "": "model."})


def require_fit(model: nn.Module, weights: Weights, location: str) -> None:
    """Raise unless the tensors are exactly the model's."""
    own = model.state_dict()
    problems = {
        "lacks": own.keys() - weights.keys(),
        "has a surplus of": weights.keys() - own.keys(),
        "has the wrong shape for": {
            key for key in own.keys() & weights.keys() if own[key].shape != weights[key].shape
        },
    }
    found = [
        f"it {problem} {len(keys)} tensor(s), such as {', '.join(sorted(keys)[:SHOWN_KEYS])}"
        for problem, keys in problems.items()
        if keys
    ]
    if found:
        raise InputError(f"{location} does not fit its architecture: {'; '.join(found)}")
