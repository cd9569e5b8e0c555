"""Files of weights in the published layouts, filled by the golden data's rule."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import safetensors.torch
import torch

from tests.support import golden_noise
from turnnat_ray.models.info import QWEN_CONFIG

SMALL_QWEN = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
}
SMALL_MIMI = {
    **dict.fromkeys(("hidden_size", "intermediate_size", "upsample_groups", "codebook_dim"), 16),
    **dict.fromkeys(("vector_quantization_hidden_dimension", "codebook_size"), 16),
    **dict.fromkeys(("num_attention_heads", "num_key_value_heads", "num_quantizers"), 2),
    "num_filters": 2,
    "num_hidden_layers": 1,
    "head_dim": 8,
    "layer_scale_initial_scale": 1.0,
    "initializer_range": 0.3,
}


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
    (folder / "qwen").mkdir(parents=True, exist_ok=True)
    (folder / "qwen" / "config.json").write_text(json.dumps(qwen_config))
    (folder / "config.json").write_text(json.dumps({"qwen_model_name": "qwen"}))
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    return folder


def write_vap(path, **sizes):
    """This writer and the next two give the published size, unless told another."""
    from turnnat_ray.models.audio_info import VAP_INFO
    from turnnat_ray.models.vap import Vap

    state = Vap(VAP_INFO, **sizes).state_dict()
    torch.save(filled({key: tensor.shape for key, tensor in state.items()}), path)
    return path


def write_mimi(folder, **config):
    from transformers import MimiConfig, MimiModel
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    torch.manual_seed(0)
    MimiModel(MimiConfig(**config)).save_pretrained(folder)
    return folder


def write_dualturn(folder, qwen_config=QWEN_CONFIG, **sizes):
    from turnnat_ray.models.audio_info import DUALTURN_INFO
    from turnnat_ray.models.dualturn import DualTurn

    info = replace(DUALTURN_INFO, qwen_config=json.dumps(qwen_config))
    with torch.device("meta"):
        state = DualTurn(info, **sizes).state_dict()
    shapes = {k.replace("qwen.", "backbone.model.model."): t.shape for k, t in state.items()}
    return write_dualturn_folder(folder, filled(shapes), qwen_config)


write_small_vap = partial(write_vap, width=16, n_cross_layers=1)
write_small_mimi = partial(write_mimi, **SMALL_MIMI)
write_small_dualturn = partial(write_dualturn, qwen_config=SMALL_QWEN, n_features=16, head_hidden=8)
