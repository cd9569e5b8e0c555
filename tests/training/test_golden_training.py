"""Labels and losses against those of the published trainer."""

import json

import numpy as np
import pytest

from tests.support import golden_noise
from tests.training.local import LocalContext
from turnnat_ray.models.loading import describe_model
from turnnat_ray.timing.labels import signal_labels
from turnnat_ray.training import caches
from turnnat_ray.training.audio_recipe import AudioRecipe
from turnnat_ray.training.chunks import ChunkCorpus, TrainingRecording
from turnnat_ray.training.losses import Objective, load_batches
from turnnat_ray.training.tuning import prepare_model

PATHS = {"train_manifest": "-", "val_manifest": "-", "output_dir": "-"}
CLIP = "excessive_backchannel.edited"


@pytest.fixture(scope="module")
def labels(shared):
    return np.load(shared / "golden" / "labels.npz")


@pytest.fixture(scope="module")
def tiny(shared):
    return json.loads((shared / "golden" / "dualturn_tiny.json").read_text())


def test_signals(labels):
    clips = {key.partition("/")[0] for key in labels if key.endswith("/signal_bc")}
    assert len(clips) == 11
    for clip in clips:
        for name, values in signal_labels(labels[f"{clip}/vad_clean"].T.astype(bool)).items():
            np.testing.assert_allclose(values, labels[f"{clip}/signal_{name}"], atol=1e-6)


def test_every_argument_of_the_published_trainer_is_known(tiny):
    arguments = tiny["checkpoints"]["full_categorical256"]["all_args"]
    given = {
        key: value["path"] if isinstance(value, dict) else value
        for key, value in arguments.items()
        if value is not None and key != "config"
    }
    assert arguments.keys() - AudioRecipe.model_fields.keys() == {"config"}
    assert AudioRecipe(**given).event_units().min_utterance_s == 0.2


@pytest.mark.parametrize("alpha", [1, 8])
@pytest.mark.parametrize("layout", ["full_categorical256", "full_native8"])
@pytest.mark.large_model
def test_losses(labels, tiny, golden_files, small, tmp_path, layout, alpha):
    features = np.float32([golden_noise(f"loss.ch{channel}", (312, 512)) for channel in (0, 1)])
    caches.write_features(str(tmp_path), CLIP, 312, [features])
    recipe = AudioRecipe(
        **tiny["checkpoints"][layout]["args"] | PATHS,
        dualturn_model_id=golden_files[layout],
        mimi_model=small.mimi,
        mimi_feature_root=tmp_path,
        weight_fvad=0.125 if "256" in layout else 1,
        event_weight_alpha=alpha,
        event_weight_min_utterance_s=0.2,
    )
    model, groups = prepare_model(describe_model(recipe.start_model()), recipe, "fp32")
    # The published trainer's last group also holds the token embedding, which nothing uses.
    assert [len(group["params"]) for group in groups] == [2, 36, 48 - 1]

    clip = TrainingRecording(CLIP, None, labels[f"{CLIP}/vad_clean"].T.astype(bool), 24.95)
    corpus = ChunkCorpus([clip], recipe, model.info, for_training=True)
    objective = Objective(model.eval(), recipe)
    assert len(corpus) == 4
    for start_s in (0, 6, 18):
        (rows,) = load_batches(corpus, [np.array([start_s // 6])], recipe, LocalContext())
        found = objective.metrics(objective(rows), 1)
        expected = tiny["losses"][f"{layout}/start_{start_s}s/alpha_{alpha}"]
        assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-4)
