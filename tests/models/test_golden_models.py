"""The architectures and loaders against outputs of the published code."""

import json

import numpy as np
import pytest
import soundfile
import torch

from tests.models.weights import write_dualturn_folder
from tests.support import golden_noise
from turnnat_ray.audio.resample import resample
from turnnat_ray.commands.options.judging import ScoreOptions
from turnnat_ray.commands.score import score_recordings
from turnnat_ray.models.audio_info import describe_mimi
from turnnat_ray.models.base import Batch
from turnnat_ray.models.loading import describe_model, load_model
from turnnat_ray.models.settings import MimiSettings, ModelSettings
from turnnat_ray.timing.labels import TASKS

NO_ACTIVITY = torch.zeros(1, 2, 0, dtype=torch.bool)
SCORES = ("mean_nll", "tail_nll", "dialog_nll")


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)


@torch.no_grad()
def signals(path, tasks, mimi=None, **inputs):
    model = load_model(describe_model(ModelSettings(checkpoint=path, mimi_model=mimi)))
    inputs = {name: torch.tensor(np.float32(values))[None] for name, values in inputs.items()}
    found = model.signals(Batch(NO_ACTIVITY, **inputs), tasks)
    return {task: logits[0] for task, logits in found.items()}


def vap_input():
    time = np.arange(64_000) / 16_000
    envelope = np.sin(2 * np.pi * 0.45 * time)
    first = 0.3 * np.maximum(0, envelope) * np.sin(2 * np.pi * (180 * time + 40 * time**2))
    second = 0.2 * np.maximum(0, 0.3 - envelope) * np.sin(2 * np.pi * 310 * time)
    return 0.02 * golden_noise("vap.input", (2, 64_000)) + [first, second]


def scored(path, folder, **options):
    outcome = score_recordings(
        ScoreOptions(audio=path, output_dir=folder, save_frame_scores=True, **options)
    )
    segment = outcome.tables["segment_scores"].to_pylist()[0]
    return segment, outcome.tables["frame_scores"]["nll"].to_numpy()


def test_vap_logits(shared, golden_files):
    expected = np.load(shared / "golden" / "vap_forward.npz")
    found = signals(golden_files["vap"], ["fvad", "vad"], waveform=vap_input())
    assert_close(found["fvad"], expected["logits"])
    assert_close(found["vad"], expected["vad_logits"])


def test_trained_vap_logits(shared, golden_files):
    found = signals(golden_files["vap_full"], ["fvad"], waveform=vap_input())
    expected = np.load(shared / "golden" / "dualturn_tiny.npz")["vap_full/fvad"]
    assert_close(found["fvad"][::10], expected)


def test_vap_frame_counts(shared, small):
    counts = json.loads((shared / "golden" / "vap.json").read_text())["frames_for_samples"]
    for n_samples, n_frames in counts.items():
        found = signals(small.vap, ["fvad"], waveform=np.zeros((2, int(n_samples))))
        assert len(found["fvad"]) == n_frames


@pytest.mark.large_model
def test_vap_scores_a_clip(shared, golden_files, tmp_path):
    clip = shared / "data" / "samples" / "early_entry" / "natural.flac"
    segment, nll = scored(clip, tmp_path, vap_ckpt=golden_files["vap"], min_utterance_s=0.5)
    golden = shared / "golden"
    assert_close(nll[~np.isnan(nll)], np.load(golden / "vap_clip_nll.npz")["early_entry.natural"])
    expected = json.loads((golden / "vap.json").read_text())["clip_scores"]["early_entry.natural"]
    assert_close([segment[name] for name in expected], list(expected.values()))


@pytest.mark.parametrize(
    "layout", ["hub", "full_categorical256", "full_native8", "adapter_categorical256"]
)
@pytest.mark.large_model
def test_dualturn_logits(shared, golden_files, small, layout):
    expected = np.load(shared / "golden" / "dualturn_tiny.npz")
    features = [golden_noise(f"mimi.ch{channel}", (40, 512)) for channel in (0, 1)]
    for task, logits in signals(golden_files[layout], TASKS, small.mimi, features=features).items():
        assert_close(logits, expected[f"{layout}/{task}"])


@pytest.mark.large_model
def test_an_old_dualturn_file_without_args_and_with_the_old_head_name(
    shared, golden_files, small, tmp_path
):
    state = torch.load(golden_files["full_categorical256"], weights_only=False)["model_state"]
    state = {k.replace("fvad_head_256.", "vap_head_256.net."): t for k, t in state.items()}
    state = {key: tensor for key, tensor in state.items() if "task_layer_weights" not in key}
    torch.save({"model_state": state | {"model._mimi_encoder.x": torch.ones(1)}}, tmp_path / "o.pt")
    settings = ModelSettings(
        checkpoint=tmp_path / "o.pt", model_id=golden_files["hub"], mimi_model=small.mimi
    )
    features = np.float32([golden_noise(f"mimi.ch{channel}", (40, 512)) for channel in (0, 1)])
    batch = Batch(NO_ACTIVITY, features=torch.tensor(features)[None])
    expected = np.load(shared / "golden" / "dualturn_tiny.npz")["full_categorical256/fvad"]
    assert_close(load_model(describe_model(settings)).predict(batch)[0], expected)


@pytest.mark.parametrize("attention", ["window", "full"])
@pytest.mark.large_model
def test_real_mimi(shared, golden_files, tmp_path, attention):
    """Downloads kyutai/mimi (385 MB) the first time."""
    from turnnat_ray.models.mimi import load_mimi

    expected = np.load(shared / "golden" / "mimi.npz")
    clip = shared / "data" / "samples" / "late_response" / "natural.flac"
    options = {"checkpoint": golden_files["full_categorical256"], "mimi_attention": attention}
    if attention == "full":
        # The two golden NLL curves differ even where their features are equal: this one is of
        # the same weights with Qwen's default RoPE base, not the 1e6 of the listed config.
        tiny = json.loads((shared / "golden" / "dualturn_tiny.json").read_text())
        config = tiny["qwen_config"] | {"rope_theta": 1e4}
        options["model_id"] = write_dualturn_folder(tmp_path / "base", {}, config)
    segment, nll = scored(clip, tmp_path / "scores", **options)
    assert_close(nll, expected[f"nll_{attention}"])
    assert_close([segment[name] for name in SCORES], expected[f"scores_{attention}"])

    samples, rate = soundfile.read(clip, dtype="float32")
    mimi = load_mimi(describe_mimi(MimiSettings(mimi_attention=attention)), torch.device("cpu"))
    features = mimi(torch.from_numpy(resample(samples.T, rate, 24_000))[None])[0]
    assert_close(features[:, expected["frames"]], expected[f"features_{attention}"])
