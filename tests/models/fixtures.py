"""Fixtures that the tests of models and of training share."""

import json
from functools import cached_property
from pathlib import Path

import pytest
import torch

from tests.models import weights


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """Real architectures, small enough to train in a test. Each is written when first used."""
    folder = tmp_path_factory.mktemp("small")

    class Small:
        vap = cached_property(lambda _: str(weights.write_small_vap(folder / "VAP_state_dict.pt")))
        mimi = cached_property(lambda _: str(weights.write_small_mimi(folder / "mimi")))
        dualturn = cached_property(lambda _: str(weights.write_small_dualturn(folder / "dualturn")))

    return Small()


@pytest.fixture(scope="session")
def golden_files(shared, tmp_path_factory):
    """A file in each layout that the golden data has outputs for, by its name there."""
    folder = tmp_path_factory.mktemp("golden")
    tiny = json.loads((shared / "golden" / "dualturn_tiny.json").read_text())
    vap = json.loads((shared / "golden" / "vap.json").read_text())
    hub = weights.listed(tiny["hub_safetensors"])
    files = {"hub": weights.write_dualturn_folder(folder / "hub", hub, tiny["qwen_config"])}
    files["vap"] = folder / "VAP_state_dict.pt"
    torch.save(weights.listed(vap["state_dict"]), files["vap"])
    for name, saved in tiny["checkpoints"].items():
        args = saved["args"] | {"dualturn_model_id": str(files["hub"]), "output_dir": Path("out")}
        content = {"model_state": weights.listed(saved["model_state"]), "args": args}
        files[name] = folder / f"{name}.pt"
        torch.save(content | {"epoch": 1, "global_step": 7, "optimizer_state": {}}, files[name])
    return files
