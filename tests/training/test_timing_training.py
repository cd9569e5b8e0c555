import numpy as np
import pytest
import safetensors.numpy
import yaml

from tests.support import ROOT, drawn, read_csv, timing_corpus
from turnnat_ray.cli.main import main
from turnnat_ray.commands.options.making import TrainOptions
from turnnat_ray.commands.train import train_model
from turnnat_ray.errors import InputError
from turnnat_ray.timing.activity import runs
from turnnat_ray.training.recipe import Curation, read_recipe
from turnnat_ray.training.timing_task import curate


def test_curation_shortens_silences_and_thins_crowded_backchannels():
    activity = drawn(
        "####################..........##########",
        "....##..##..............................",
        frames_per_mark=10,
    )
    curation = Curation(max_pause_s=0.5, min_backchannel_spacing_s=2)
    curated = curate(activity, curation, np.random.default_rng(0))
    assert runs(curated[1]).tolist() == [[40, 60]]
    assert curated[0].sum() == activity[0].sum()
    assert 10 <= (~curated[0]).sum() <= 25


def test_an_unknown_recipe_key_is_named():
    with pytest.raises(InputError, match="max_step: unknown key"):
        read_recipe(str(ROOT / "configs" / "train_timing.yaml"), {"max_step": 1})


@pytest.mark.parametrize("backbone", ["timing", "words"])
def test_weights_that_no_training_here_wrote_are_not_replaced(train_here, tmp_path, backbone):
    manifest = timing_corpus(tmp_path / "talks", 1)
    mine = tmp_path / "out" / "checkpoints" / f"{backbone}.safetensors"
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    recipe = ROOT / "configs" / f"train_{backbone}.yaml"
    options = {"train_manifest": manifest, "val_manifest": manifest, "output_dir": tmp_path / "out"}
    no_partitions = ["train_partition=all", "val_partition=all"]
    for _ in range(2):
        with pytest.raises(InputError, match=f"would replace checkpoints/{backbone}"):
            train_here(recipe, set=no_partitions, **options)
    assert mine.read_text() == "mine"


@pytest.mark.ray
def test_training_learns_the_same_on_one_worker_and_two_and_then_scores(train_here, tmp_path):
    arguments = {
        "backbone": "timing",
        "train_manifest": str(timing_corpus(tmp_path / "train", 4)),
        "val_manifest": str(timing_corpus(tmp_path / "val", 1)),
        "hidden_size": 16,
        "max_steps": 30,
        "eval_every_steps": 15,
        "batch_size": 5,
        "val_batches": 2,
        "lr": 0.02,
    }
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text(yaml.safe_dump({"arguments": arguments}))
    one, states = train_here(recipe, output_dir=tmp_path / "one")
    resumed, _ = train_here(recipe, states[0], output_dir=tmp_path / "resumed")
    assert resumed.tables["history"] == one.tables["history"]
    assert one.display[0].startswith("Trained for 30 steps. The loss on the validation recordings")
    two = train_model(TrainOptions(recipe=recipe, output_dir=tmp_path / "two", workers=2))
    first, last = two.tables["history"]["val.loss"].to_pylist()
    assert last < first < np.log(256)
    weights = [safetensors.numpy.load_file(outcome.summary["checkpoint"]) for outcome in (one, two)]
    for name, values in weights[0].items():
        np.testing.assert_allclose(values, weights[1][name], atol=1e-3)

    flags = ["--checkpoint", two.summary["checkpoint"], "--output-dir", str(tmp_path / "scores")]
    assert main(["score", "--manifest", arguments["val_manifest"], *flags]) == 0
    assert read_csv(tmp_path / "scores" / "step_00000030" / "segment_scores.csv")[0]["dialog_nll"]
