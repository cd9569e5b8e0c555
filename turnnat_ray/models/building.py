"""Building VAP or DualTurn from its description and its file."""

import torch

from turnnat_ray.errors import InputError, RunError
from turnnat_ray.io import storage
from turnnat_ray.models.base import FvadModel
from turnnat_ray.models.checkpoint import read_checkpoint
from turnnat_ray.models.info import ModelInfo
from turnnat_ray.models.layouts import merge_lora, module_weights, require_fit


def use_device(name: str) -> torch.device:
    """Return the torch device of that name, with CUDA set to give a CPU's scores."""
    if name == "cuda":
        if not torch.cuda.is_available():
            raise RunError(
                f"PyTorch {torch.__version__} finds no CUDA GPU here; install a CUDA build of it, "
                "or pass --device cpu"
            )
        # cuDNN otherwise rounds float32 to TF32, and scores would differ from a CPU's.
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
