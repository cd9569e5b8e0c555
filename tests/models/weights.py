"""Files of weights in the published layouts, filled by the golden data's rule."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import safetensors.torch
import torch

from tests.support import golden_noise

SMALL_QWEN = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
}


@cache
def _filled(key, shape):
    if key.endswith(".m"):
        return np.float32([1 / 4, 1 / 16, 1 / 64, 1 / 256])
    if key.endswith("codebook.emb.weight"):
        return np.float32((np.arange(256)[:, None] >> np.arange(8)) & 1)
    noise = golden_noise(key, shape)
    if key.startswith("task_layer_weights."):
        return np.float32(noise)
    if key.rpartition(".")[2].startswith("bias"):
        return np.float32(0.1 * noise)
    if len(shape) == 1 or "batchNorm" in key:
        return np.float32(1 + 0.1 * noise)
    return np.float32(noise / np.sqrt(np.prod(shape[1:])))


def filled(shapes):
    return {key: torch.tensor(_filled(key, tuple(shape))) for key, shape in shapes.items()}


def listed(keys):
    """Fill one of the golden data's lists of key: [shape, dtype]."""
    return filled({key: shape for key, (shape, _) in keys.items()})


def write_dualturn_folder(folder, weights, qwen_config):
    (folder / "qwen").mkdir(parents=True)
    (folder / "qwen" / "config.json").write_text(json.dumps(qwen_config))
    (folder / "config.json").write_text(json.dumps({"qwen_model_name": "qwen"}))
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    return folder


def write_small_vap(path):
    from turnnat_ray.models.audio_info import VAP_INFO
    from turnnat_ray.models.vap import Vap

    state = Vap(VAP_INFO, width=16, n_cross_layers=1).state_dict()
    torch.save(filled({key: tensor.shape for key, tensor in state.items()}), path)
    return path


def write_small_mimi(folder):
    from transformers import MimiConfig, MimiModel

    torch.manual_seed(0)
    widths = ("hidden_size", "intermediate_size", "upsample_groups", "codebook_dim")
    config = MimiConfig(
        **dict.fromkeys((*widths, "vector_quantization_hidden_dimension", "codebook_size"), 16),
        **dict.fromkeys(("num_attention_heads", "num_key_value_heads", "num_quantizers"), 2),
        num_filters=2,
        num_hidden_layers=1,
        head_dim=8,
        layer_scale_initial_scale=1.0,
        initializer_range=0.3,
    )
    MimiModel(config).save_pretrained(folder)
    return folder


def write_small_dualturn(folder, n_features=16):
    from turnnat_ray.models.audio_info import DUALTURN_INFO
    from turnnat_ray.models.dualturn import DualTurn

    info = replace(DUALTURN_INFO, qwen_config=json.dumps(SMALL_QWEN))
    state = DualTurn(info, n_features, head_hidden=8).state_dict()
    shapes = {k.replace("qwen.", "backbone.model.model."): t.shape for k, t in state.items()}
    return write_dualturn_folder(folder, filled(shapes), SMALL_QWEN)
