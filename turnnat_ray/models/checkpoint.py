"""Reading files of weights without running anything in them, and naming their tensors."""

import pickle
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePath, PurePosixPath, PureWindowsPath
from typing import Any, Literal

import safetensors.torch
import torch
from torch import Tensor, nn

from turnnat_ray.errors import InputError, RunError
from turnnat_ray.io import storage
from turnnat_ray.io.downloads import local_file
from turnnat_ray.models.base import FvadModel, Weights
from turnnat_ray.models.info import ModelInfo

# The published code's trainer stores its options, paths among them. Pure paths touch no file.
ALLOWED_CLASSES: list[Any] = [
    (pure, f"{module}.{name}")
    for module in ("pathlib", "pathlib._local")
    for name, pure in (("PosixPath", PurePosixPath), ("WindowsPath", PureWindowsPath))
]


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint file's weights, and whatever else was saved with them."""

    location: str
    path: str
    """The path of the copy on this machine."""
    weights: Weights
    """The tensors under their names in the file, memory-mapped so that processes share them."""
    is_trained: bool = False
    """False for a bare state dict."""
    args: dict[str, Any] = field(default_factory=dict)
    """The trainer's options, with paths as text."""
    rest: dict[str, Any] = field(default_factory=dict)
    """The file's other top-level entries."""


def is_safetensors(path: str) -> bool:
    """Tell from a file's first bytes, not its name, whether it is safetensors."""
    with storage.open_read(path) as stream:
        return stream.read(10)[8:] == b'{"'


def _unpickle(path: str) -> Any:
    try:
        with torch.serialization.safe_globals(ALLOWED_CLASSES):
            return torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError as error:
        if named := re.search(r"GLOBAL (\S+)", str(error)):
            raise InputError(
                f"{path} is refused: loading it would call {named[1]}, and a checkpoint may hold "
                "only tensors and plain data"
            ) from None
        raise


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    return str(value) if isinstance(value, PurePath) else value


def read_checkpoint(location: str, local_files_only: bool = False) -> Checkpoint:
    """Read a PyTorch or safetensors checkpoint, fetching a remote one unless told not to."""
    path = local_file(location, local_files_only)
    try:
        content: Any = (safetensors.torch.load_file if is_safetensors(path) else _unpickle)(path)
    except InputError:
        raise
    # A damaged pickle can raise nearly anything.
    except Exception as error:
        raise InputError(
            f"{path} is not a whole PyTorch or safetensors file ({type(error).__name__}); "
            "was its download cut short?"
        ) from error
    is_trained = isinstance(content, dict) and "model_state" in content
    weights = content.pop("model_state") if is_trained else content
    if not isinstance(weights, dict) or not all(isinstance(t, Tensor) for t in weights.values()):
        raise InputError(f"{location} is neither a state dict nor a checkpoint with model_state")
    if not is_trained:
        return Checkpoint(location, path, weights)
    args = {key: _plain(value) for key, value in (content.pop("args", None) or {}).items()}
    return Checkpoint(location, path, weights, True, args, content)


def write_checkpoint(location: str, content: dict[str, Any]) -> None:
    """Save `content` in PyTorch's format, atomically."""
    with storage.write_atomically(location) as stream:
        torch.save(content, stream)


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
    """Name a module's tensors as the published code's trainer does."""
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


def use_device(name: str) -> torch.device:
    """Return the torch device of that name, with CUDA set to give a CPU's scores."""
    if name == "cuda":
        if not torch.cuda.is_available():
            raise RunError(
                f"PyTorch {torch.__version__} finds no CUDA GPU here; install a CUDA build of it, "
                "or pass --device cpu"
            )
        # Rounding to TF32 moves scores. cuDNN does it by default, and cuBLAS does it if the calling
        # program or the variable TORCH_ALLOW_TF32_CUBLAS_OVERRIDE has asked for it.
        torch.set_float32_matmul_precision("highest")
        torch.backends.cudnn.allow_tf32 = False
    return torch.device(name)


def build_audio_model(info: ModelInfo) -> FvadModel:
    """Return a new model on the CPU, in eval mode."""
    location = str(info.checkpoint)
    checkpoint = read_checkpoint(location, info.local_files_only)
    if storage.sha256(checkpoint.path) != info.sha256:
        raise RunError(f"{checkpoint.path} has changed since the run began, or differs by node")
    model: FvadModel
    try:
        weights = merge_lora(module_weights(checkpoint), checkpoint)
        if info.backbone == "vap":
            from turnnat_ray.models.vap import Vap

            model = Vap.shaped_like(weights, info)
        else:
            from turnnat_ray.models.dualturn import DualTurn

            weights |= {key: torch.tensor(values) for key, values in info.task_weights}
            model = DualTurn.shaped_like(weights, info)
            # The published repository may hold more than the model; a trainer's file may not.
            spare = ("task_layer_weights.", "fvad_head_256.") if checkpoint.is_trained else ("",)
            own = model.state_dict()
            weights = {k: t for k, t in weights.items() if k in own or not k.startswith(spare)}
    except KeyError as error:
        raise InputError(f"{location} does not fit its architecture: it lacks {error}") from None
    require_fit(model, weights, location)
    model.load_state_dict(weights, assign=info.backbone == "dualturn")
    return model.eval()
