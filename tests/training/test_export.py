"""An exported checkpoint has what the reference's strict loader wants, and scores the same here."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.support import DEMO_CALL, ROOT, read_csv, run
from tests.training.local import write_recipe
from turnnat_ray.models import info
from turnnat_ray.models.audio_info import DUALTURN_INFO
from turnnat_ray.models.checkpoint import read_checkpoint, trained_layout
from turnnat_ray.training.export import EXPORT_FORMAT
from turnnat_ray.training.recipe import read_recipe


def exported(source, *flags):
    assert run("export", "--input", source, "--output", f"{source}.out", *flags) == 0
    return read_checkpoint(f"{source}.out")


def shapes(checkpoint):
    return {key: list(tensor.shape) for key, tensor in checkpoint.weights.items()}


@pytest.mark.large_model
@pytest.mark.parametrize("name", ["full_native8", "adapter_categorical256", "vap_full"])
def test_a_trained_model_gets_the_keys_of_the_references_own_file(
    shared, golden_files, train_here, small, tmp_path, name
):
    golden = json.loads((shared / "golden/dualturn_tiny.json").read_text())["checkpoints"][name]
    arguments = golden["args"] | {"vap_ckpt": str(golden_files["vap"]), "chunk_seconds": 1}
    if name != "vap_full":
        arguments |= {"dualturn_model_id": str(golden_files["hub"]), "mimi_model": small.mimi}
        # The small Mimi is narrower than this model's input.
        arguments["mimi_feature_root"] = str(tmp_path)
        for call in ("bicycle", "dinner", "garden"):
            (tmp_path / call).mkdir()
            for channel in (0, 1):
                np.save(tmp_path / call / f"mimi_feat_ch{channel}.npy", np.ones((9, 512), "f4"))
    outcome, _ = train_here(write_recipe(tmp_path, **arguments))
    expected = {key: shape for key, (shape, _) in golden["model_state"].items()}
    assert shapes(exported(outcome.summary["checkpoint"])) == expected


@pytest.mark.large_model
def test_the_published_recipes_export_has_the_published_files_keys(shared, tmp_path):
    from turnnat_ray.models.dualturn import DualTurn

    recipe = read_recipe(str(ROOT / "configs/train_turnnat_released.yaml"), {})
    config = info.QWEN_CONFIG
    with torch.device("meta"):
        model = DualTurn(
            replace(DUALTURN_INFO, scheme=recipe.scheme, qwen_config=json.dumps(config))
        )
    weights = {key: torch.zeros(()).expand(t.shape) for key, t in model.state_dict().items()}
    args = recipe.model_dump(mode="json") | {"qwen_config": config}
    content = {"model_state": trained_layout(weights, "dualturn"), "args": args}
    torch.save(content, tmp_path / "best.pt")
    result = exported(tmp_path / "best.pt", "--experiment", info.TURNNAT_EXPERIMENT)
    golden = json.loads((shared / "golden/dualturn_full_keys.json").read_text())
    assert shapes(result) == golden["checkpoint_full_categorical256"]
    assert result.args["dualturn_model_id"] == info.DUALTURN_ID
    assert result.rest["experiment"] == info.TURNNAT_EXPERIMENT
    assert (tmp_path / "best.pt.out").stat().st_size < 1e6


@pytest.mark.large_model
def test_an_export_scores_as_its_source_and_as_one_without_the_unused_tensors(
    small, train_here, tmp_path
):
    model = {"backbone": "dualturn", "dualturn_model_id": small.dualturn, "mimi_model": small.mimi}
    source = train_here(write_recipe(tmp_path, **model))[0].summary["checkpoint"]
    new = exported(source)
    assert new.args["fvad_target_scheme"] == "native-soft"
    # This is how the reference loads it.
    table = torch.nn.Embedding(info.QWEN_N_TOKENS, 32)
    table.load_state_dict({"weight": new.weights["model.backbone.lm_head.weight"]})

    old = read_checkpoint(source)
    torch.save(new.rest | {"model_state": old.weights, "args": old.args}, tmp_path / "old.pt")
    scores = set()
    for number, file in enumerate([source, new.location, tmp_path / "old.pt"]):
        folder = tmp_path / str(number)
        assert run("score", DEMO_CALL, "--checkpoint", file, "--output-dir", folder) == 0
        scores.add(float(read_csv(folder / "step_00000002/segment_scores.csv")[0]["dialog_nll"]))
    assert len(scores) == 1


@pytest.mark.parametrize("n_hidden", [0, 8])
def test_only_a_head_that_the_reference_can_build_gets_its_format(
    small, train_here, tmp_path, capsys, n_hidden
):
    recipe = write_recipe(tmp_path, backbone="vap", vap_ckpt=small.vap, head_hidden_dim=n_hidden)
    result = exported(source := train_here(recipe)[0].summary["checkpoint"])
    assert (result.rest["format"] == EXPORT_FORMAT) == (not n_hidden)
    assert ("backbone.vap_head.weight" in result.weights) == (not n_hidden)
    assert ("cannot load a head with a hidden layer" in capsys.readouterr().err) == bool(n_hidden)

    flags = ["--output", tmp_path / "other.pt", "--experiment", info.TURNNAT_EXPERIMENT]
    assert run("export", "--input", source, *flags) == 2
    assert "its backbone is vap, not dualturn" in capsys.readouterr().err
