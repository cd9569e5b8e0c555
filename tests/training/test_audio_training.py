"""Training VAP and DualTurn through the stage. Most tests stand in for Ray Train's one worker."""

import json
import logging
import threading
from contextlib import suppress

import numpy as np
import psutil
import pytest
import soundfile
import torch
from tensorboardX.proto.event_pb2 import Event

from tests.support import DEMO, DEMO_CALL, read_csv, run, wait_until, write_csv
from tests.training.local import write_recipe
from turnnat_ray.cli.main import main
from turnnat_ray.commands import train as stage
from turnnat_ray.commands.cache import cache_mimi, cache_signals
from turnnat_ray.commands.options.making import TrainOptions
from turnnat_ray.commands.options.running import CacheMimiOptions, CacheSignalsOptions
from turnnat_ray.errors import InputError, RunError
from turnnat_ray.models.checkpoint import module_weights, read_checkpoint
from turnnat_ray.scoring.judge import judge
from turnnat_ray.training import audio_task


@pytest.fixture
def dualturn(small):
    return {"backbone": "dualturn", "dualturn_model_id": small.dualturn, "mimi_model": small.mimi}


@pytest.fixture
def pairs(tmp_path):
    calls = {"audio_path": DEMO / "synthetic_train.ogg", "natural_audio_path": DEMO_CALL}
    return str(write_csv(tmp_path / "pairs.csv", [{"id": "p", "edit_type": "early_entry"} | calls]))


@pytest.fixture(scope="module")
def short_pair(tmp_path_factory):
    """A clip whose second channel dies, and a manifest that pairs it with a whole one."""
    folder, (samples, rate) = tmp_path_factory.mktemp("pair"), soundfile.read(DEMO_CALL)
    soundfile.write(folder / "whole.wav", samples[: 10 * rate], rate)
    samples[12 * rate :, 1] = 0
    soundfile.write(folder / "dies.wav", samples[: 28 * rate], rate)
    row = {"audio_path": "whole.wav", "natural_audio_path": "dies.wav", "edit_type": "early_entry"}
    return folder / "dies.wav", str(write_csv(folder / "pairs.csv", [row]))


@pytest.fixture
def judged_in_training(monkeypatch):
    """The DialogNLL of each clip that training's naturalness check has judged."""
    scores = []

    def noting(*arguments):
        scores.append((judged := judge(*arguments)).scores["dialog_nll"])
        return judged

    monkeypatch.setattr(audio_task, "judge", noting)
    return scores


def last(outcome):
    return read_checkpoint(f"{outcome.output_dir}/checkpoints/last.pt")


def assert_same_training(one, other, tolerance=0.0):
    """Adam's first moments are running means of the gradients, so they show those too."""
    first, second = (last(outcome) for outcome in (one, other))
    torch.testing.assert_close(first.weights, second.weights, rtol=0, atol=tolerance)
    moments = [
        {number: state["exp_avg"] for number, state in saved["optimizer_state"]["state"].items()}
        for saved in (first.rest, second.rest)
    ]
    assert max(moment.abs().max() for moment in moments[0].values()) > 1000 * tolerance
    torch.testing.assert_close(*moments, rtol=0, atol=tolerance)
    for own, others in zip(first.rest["history"], second.rest["history"], strict=True):
        for split in ("train", "val"):
            assert own[split] == pytest.approx(others[split], rel=1e-4)


def training_workers():
    workers = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            workers += [child] if "ray::RayTrainWorker" in "".join(child.cmdline()) else []
    return workers


@pytest.mark.ray
def test_two_workers_one_of_them_killed_learn_what_one_learns(small, train_here, pairs, tmp_path):
    recipe = write_recipe(
        tmp_path,
        backbone="vap",
        vap_ckpt=small.vap,
        train_mode="full",
        vap_vad_loss_weight=1,
        event_weight_alpha=8,
        dropout=0,
        grad_clip=0,
        lr=1e-5,
        epochs=2,
        max_train_batches=12,
        train_batch_size=3,
        # One chunk a batch leaves the second worker with none.
        eval_batch_size=1,
        max_val_batches=4,
        checkpoint_every_steps=4,
    )
    killed_at = []

    def kill_a_worker():
        wait_until(lambda: list((tmp_path / "two").glob("tensorboard/*8")))
        killed_at.append(json.loads((tmp_path / "two/artifacts/history.json").read_text()))
        training_workers()[-1].kill()

    threading.Thread(target=kill_a_worker, daemon=True).start()
    two = stage.train_model(TrainOptions(recipe=recipe, output_dir=tmp_path / "two", workers=2))
    assert len(killed_at[0]) < 2
    assert_same_training(train_here(recipe)[0], two, tolerance=1e-5)
    before, after = two.tables["history"]["val.loss"].to_pylist()
    assert after < before

    exported = str(tmp_path / "model.pt")
    assert main(["export", "--input", two.summary["checkpoint"], "--output", exported]) == 0
    content = torch.load(exported, weights_only=True)
    assert (content["experiment"], "optimizer_state" in content) == ("auto", False)
    flags = ["--checkpoint", exported, "--output-dir", str(tmp_path / "scores")]
    assert run("evaluate", "--manifest", pairs, *flags) == 0
    delta_nll = float(read_csv(tmp_path / "scores/step_00000024/pair_scores.csv")[0]["delta_nll"])
    assert 0 < abs(delta_nll) < np.inf


def test_a_run_resumed_in_mid_epoch_ends_as_if_unbroken(dualturn, train_here, tmp_path):
    options = {"epochs": 2, "max_train_batches": 3, "checkpoint_every_steps": 2}
    recipe = write_recipe(tmp_path, **dualturn, **options, train_mode="adapter", lr=0.01)
    whole, states = train_here(recipe)
    assert [state["step"] for state in states] == [2, 3, 4, 6]
    resumed, later = train_here(recipe, states[2], output_dir=tmp_path / "resumed")
    assert [state["step"] for state in later] == [6]
    assert_same_training(whole, resumed)


def test_resume_ckpt_continues_lora_and_the_optimiser_in_place(dualturn, train_here, tmp_path):
    recipe = write_recipe(tmp_path, **dualturn, train_mode="adapter", lr=0.01, dropout=0)
    whole, _ = train_here(recipe, set="epochs=2", output_dir=tmp_path / "whole")
    first, _ = train_here(recipe)
    with pytest.raises(InputError, match="holds checkpoints from other settings"):
        train_here(recipe, set="lr=0.5")
    second, _ = train_here(recipe, set=["epochs=2", f"resume_ckpt={last(first).location}"])
    assert second.summary["global_step"] == 4
    assert_same_training(whole, second)


@pytest.mark.parametrize(
    ("backbone", "arguments", "changed"),
    [
        ("vap", {"head_hidden_dim": 8}, {"vap_head"}),
        ("vap", {"train_mode": "adapter", "precision": "bf16"}, {"vap_head", "transformer"}),
        ("dualturn", {"fvad_target_scheme": "shared-binary"}, {"fvad_head"}),
        (
            "dualturn",
            {"train_mode": "adapter", "dualturn_fvad_head": "categorical256", "precision": "bf16"},
            {"fvad_head_256", "mimi_projection", "task_layer_weights", "lora"},
        ),
        (
            "dualturn",
            {"train_mode": "full", "dualturn_losses": "all"},
            {"fvad_head", "mimi_projection", "task_layer_weights", "qwen"}
            | {f"{t}_head_ch{c}" for t in ("vad", "eot", "hold", "bot", "bc") for c in (0, 1)},
        ),
    ],
)
def test_each_mode_changes_only_its_own_weights_and_can_be_scored(
    small,
    dualturn,
    train_here,
    short_pair,
    judged_in_training,
    tmp_path,
    backbone,
    arguments,
    changed,
):
    model = dualturn if backbone == "dualturn" else {"backbone": "vap", "vap_ckpt": small.vap}
    judging = {"naturalness_manifest": short_pair[1], "naturalness_eval_every_steps": 2}
    judging["naturalness_min_utterance_s"] = 0.2
    outcome, _ = train_here(write_recipe(tmp_path, **model, **judging, **arguments))
    start = small.vap if backbone == "vap" else f"{small.dualturn}/model.safetensors"
    before, after = module_weights(read_checkpoint(start)), module_weights(last(outcome))
    assert changed == {
        "lora" if ".lora_" in key else key.partition(".")[0]
        for key, tensor in after.items()
        if not torch.equal(tensor, before.get(key.replace(".base_layer", ""), torch.empty(0)))
    }
    checkpoint = outcome.summary["checkpoint"]
    flags = ["--checkpoint", checkpoint, "--output-dir", tmp_path / "s"]
    assert run("score", short_pair[0], *flags) == 0
    # Training scored that clip with the model in its memory, so the file must hold the same one.
    (row,) = read_csv(tmp_path / "s/step_00000002/segment_scores.csv")
    tolerance = 0.03 if "precision" in arguments else 1e-5
    assert float(row["dialog_nll"]) == pytest.approx(judged_in_training[0], rel=tolerance)


def test_caches_give_what_training_from_audio_gives(small, dualturn, train_here, tmp_path):
    # A first chunk has no past, so there cached features are those of the chunk alone.
    arguments = {"dualturn_losses": "all", "eval_batch_size": 1, "lr": 1e-12}
    recipe = write_recipe(tmp_path, **dualturn, **arguments)
    manifests = [tmp_path / "train.csv", tmp_path / "val.csv"]
    for manifest in manifests:
        assert run("cache", "vad", f"--manifest={manifest}", f"--output-dir={tmp_path}/v") == 0
    signals = cache_signals(
        CacheSignalsOptions(
            workers=0, manifest=manifests, output_dir=tmp_path / "s", vad_cache_dir=tmp_path / "v"
        )
    )
    assert signals.summary["cached"] == 3
    assert signals.summary["eot"] > 10
    mimi = CacheMimiOptions(
        workers=0, manifest=manifests, output_dir=tmp_path / "m", mimi_model=small.mimi
    )
    n_frames = cache_mimi(mimi).tables["recordings"]["frames"][2].as_py()
    assert np.load(tmp_path / "m/garden/mimi_feat_ch1.npy").shape == (n_frames, 16)

    keys = {"v": "vad_cache_dir", "s": "signal_label_cache_dir", "m": "mimi_feature_root"}
    folders = [f"{key}={tmp_path / name}" for name, key in keys.items()]
    cached, _ = train_here(recipe, set=folders, output_dir=tmp_path / "cached")
    assert cached.summary["val"] == pytest.approx(train_here(recipe)[0].summary["val"], abs=1e-4)
    with pytest.raises(InputError, match="cached with another mimi_model or mimi_attention"):
        train_here(recipe, set=[*folders, "mimi_attention=full"])
    with pytest.raises(InputError, match="`turnnat cache mimi` writes it"):
        train_here(recipe, set=f"mimi_feature_root={tmp_path}/none")


@pytest.mark.slow
def test_evaluations_between_epochs_and_their_curves(small, train_here, pairs, tmp_path, caplog):
    recipe = write_recipe(
        tmp_path,
        backbone="vap",
        vap_ckpt=small.vap,
        eval_every_steps=1,
        test1_manifest=str(tmp_path / "train.csv"),
        naturalness_manifest=pairs,
        naturalness_eval_every_steps=2,
        naturalness_checkpoint_metric="c_index",
    )
    (log := logging.getLogger("turnnat_ray.training.recipe")).addHandler(caplog.handler)
    outcome, _ = train_here(recipe)
    log.removeHandler(caplog.handler)
    assert "2 row(s) of test1_manifest, such as bicycle, are also training data" in caplog.text
    assert outcome.summary["test1"]["valid_frames"] == 400
    middle, end = json.loads((tmp_path / "out/artifacts/step_history.json").read_text())
    assert (middle["global_step"], middle["val"]["num_batches"]) == (1, 1)
    assert end["naturalness"]["n"] == 1
    best = read_checkpoint(str(tmp_path / "out/checkpoints/best_naturalness_c_index.pt"))
    assert best.rest["naturalness_metric_value"] == end["naturalness"]["c_index"]

    records, points = next((tmp_path / "out/tensorboard").iterdir()).read_bytes(), {}
    while records:
        n_bytes = int.from_bytes(records[:8], "little")
        event, records = Event.FromString(records[12 : 12 + n_bytes]), records[16 + n_bytes :]
        points |= {(value.tag, event.step): value.simple_value for value in event.summary.value}
    assert points["val/loss", 2] == pytest.approx(outcome.summary["val"]["loss"])


def test_a_diverging_run_stops_and_saves_nothing(small, train_here, tmp_path):
    recipe = write_recipe(tmp_path, backbone="vap", vap_ckpt=small.vap, train_mode="full", lr=1e30)
    with pytest.raises(RunError, match="gradient of step 2 is not finite"):
        train_here(recipe)
    assert not (tmp_path / "out/checkpoints/last.pt").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        pytest.param(
            {"device": "cuda", "wait_for_nodes": True},
            "the cluster has no GPU",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU"),
        ),
        ({"workers": 3}, "a batch of 2 cannot be shared by 3 workers"),
        ({"workers": 9999, "set": "train_batch_size=9999"}, "9999 worker.s. need as many"),
        ({"set": ["train_mode=adapter", "dualturn_lora_targets=qproj"]}, "no layer named qproj"),
    ],
)
@pytest.mark.ray
def test_what_cannot_run_is_an_error_at_once(dualturn, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        stage.train_model(TrainOptions(recipe=write_recipe(tmp_path, **dualturn), **options))


@pytest.mark.slow
def test_the_naturalness_check_leaves_out_what_follows_a_dead_channel(
    small, train_here, short_pair, judged_in_training, tmp_path
):
    judging = {"naturalness_manifest": short_pair[1], "naturalness_eval_at_start": True}
    judging["naturalness_min_utterance_s"] = 0.2
    train_here(write_recipe(tmp_path, backbone="vap", vap_ckpt=small.vap, **judging))
    assert run("score", short_pair[0], "--vap-ckpt", small.vap, "--output-dir", tmp_path / "s") == 0
    (row,) = read_csv(tmp_path / "s/segment_scores.csv")
    assert "is dead from 0:1" in row["breakdown"]
    assert judged_in_training[0] == pytest.approx(float(row["dialog_nll"]), rel=1e-5)


@pytest.mark.parametrize("continued", ["last", "best_naturalness_c_index"])
@pytest.mark.parametrize("as_released", [False, True])
def test_continuing_in_place_keeps_the_best_checkpoints_and_the_history(
    small, train_here, pairs, tmp_path, monkeypatch, continued, as_released
):
    c_indices = iter([0.9, 0.1])
    monkeypatch.setattr(audio_task, "judge_pairs", lambda *_: {"c_index": next(c_indices)})
    judging = {"naturalness_eval_every_steps": 2, "naturalness_checkpoint_metric": "c_index"}
    recipe = write_recipe(
        tmp_path, backbone="vap", vap_ckpt=small.vap, naturalness_manifest=pairs, **judging
    )
    train_here(recipe)
    folder = tmp_path / "out" / "checkpoints"
    if as_released:  # Version 0.1.0 wrote fewer keys.
        unknown = {"last": {"naturalness_metric"}}.get(continued, {"history", "best_val"})
        content = torch.load(folder / f"{continued}.pt")
        kept = content.keys() - unknown - {"step_history"}
        torch.save({key: content[key] for key in kept}, folder / f"{continued}.pt")
    best = {path: path.read_bytes() for path in folder.glob("best*.pt")}
    # This rate makes the validation loss worse, too.
    train_here(recipe, set=["epochs=2", "lr=1000", f"resume_ckpt={folder / continued}.pt"])
    assert len(best) == 2
    assert all(path.read_bytes() == content for path, content in best.items())
    noted = json.loads((tmp_path / "out/artifacts/step_history.json").read_text())
    assert [(one["global_step"], one["naturalness"]["c_index"]) for one in noted] == [
        (2, 0.9),
        (4, 0.1),
    ]
