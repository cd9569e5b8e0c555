"""The number formats in which a recipe trains on a device."""

import torch

from turnnat_ray.models.info import Precision
from turnnat_ray.training.audio_recipe import AudioRecipe


def set_arithmetic(recipe: AudioRecipe, device: torch.device) -> Precision:
    """Allow or forbid TF32 in this process, and return the precision that the model computes in."""
    on_gpu = device.type == "cuda"
    if on_gpu:
        torch.set_float32_matmul_precision(recipe.matmul_precision)
        # Convolutions and the LSTM have a switch of their own, which is on by default.
        torch.backends.cudnn.allow_tf32 = recipe.matmul_precision != "highest"
    if recipe.precision != "auto":
        return recipe.precision
    # Older cards, such as the T4, only emulate it.
    has_bf16 = on_gpu and torch.cuda.is_bf16_supported(including_emulation=False)
    return "bf16" if has_bf16 else "fp32"
