import numpy as np
import pytest
import torch
import yaml

from tests.support import DEMO_CALL, ROOT, drawn
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.commands.options.making import TrainOptions
from turnnat_ray.commands.train import recipe_of
from turnnat_ray.errors import InputError
from turnnat_ray.models.audio_info import DUALTURN_INFO
from turnnat_ray.timing.activity import clean
from turnnat_ray.timing.labels import TASKS, signal_labels
from turnnat_ray.training.chunks import ChunkCorpus, TrainingRecording
from turnnat_ray.training.losses import set_arithmetic
from turnnat_ray.training.recipe import read_recipe

RELEASED = str(ROOT / "configs" / "train_turnnat_released.yaml")
BASE = """
seed: 7
paths: {root: /data, output_dir: "${paths.root}/out"}
precision: {mode: bf16, matmul_precision: high}
data:
  train_manifest: ${paths.root}/train.csv
  val_manifest: ${data.train_manifest}
  chunk_seconds: 10
  eval_chunk_seconds: ${data.chunk_seconds}
  target_sample_rate: 24000
"""
EXPERIMENT = """
base_config: configs/base.yaml
environment: {TOKENIZERS_PARALLELISM: "false"}
arguments: {backbone: vap, lr: 1e-6, chunk_seconds: 8, precision: null, wandb_project: x}
"""


def written(tmp_path, base=BASE, experiment=EXPERIMENT):
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs" / "base.yaml").write_text(base)
    (tmp_path / "configs" / "experiment.yaml").write_text(experiment)
    return str(tmp_path / "configs" / "experiment.yaml")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("vap_full", ("shared-binary", 1e-6, 1e-7, 16, 1, 1)),
        ("dualturn_native_all6", ("native-soft", 5e-6, 1e-6, 2, 1, 1)),
        ("dualturn_fvad256_all6", ("shared-binary", 5e-6, 1e-6, 2, 0.125, 1)),
        ("turnnat_released", ("shared-binary", 5e-6, 1e-6, 4, 0.125, 8)),
    ],
)
def test_the_shipped_recipes_have_the_published_settings(name, expected):
    recipe = read_recipe(str(ROOT / "configs" / f"train_{name}.yaml"), {})
    keys = ("scheme", "lr", "backbone_lr", "train_batch_size", "weight_fvad", "event_weight_alpha")
    assert tuple(getattr(recipe, key) for key in keys) == expected


def test_arguments_outrank_the_base_whose_references_are_resolved(tmp_path):
    recipe = read_recipe(written(tmp_path), {"epochs": 2})
    assert (recipe.output_dir, recipe.val_manifest) == ("/data/out", "/data/train.csv")
    assert (recipe.chunk_seconds, recipe.eval_chunk_seconds) == (8, 10)
    assert (recipe.seed, recipe.lr, recipe.precision, recipe.epochs) == (7, 1e-6, "bf16", 2)
    assert recipe.environment == {"TOKENIZERS_PARALLELISM": "false"}


def test_a_base_may_hold_every_key_that_the_published_base_has(tmp_path):
    data = {f"{split}_manifest": f"{split}.csv" for split in ("train", "val", "test1")}
    data |= dict.fromkeys(("target_sample_rate", "samples_per_frame", "frame_hz"), 1)
    data |= dict.fromkeys(("chunk_seconds", "eval_chunk_seconds", "num_workers"), 5)
    data |= dict.fromkeys(("train_batch_size", "eval_batch_size"), 3)
    data |= {"pin_memory": False, "vad": {"rms_threshold": 0.5}}
    base = yaml.safe_load(BASE) | {"data": data, "model": {"head_dropout": 0.2}}
    recipe = read_recipe(written(tmp_path, yaml.safe_dump(base)), {})
    assert (recipe.test1_manifest, recipe.rms_threshold) == ("test1.csv", 0.5)


@pytest.mark.parametrize(
    ("arguments", "has_bf16", "expected"),
    [
        ({"matmul_precision": "highest"}, True, ("bf16", False)),
        ({"matmul_precision": "high"}, False, ("fp32", True)),
        ({"precision": "fp32", "matmul_precision": "highest"}, True, ("fp32", False)),
    ],
)
def test_a_gpu_uses_tf32_only_if_allowed_and_bf16_only_if_it_has_it(
    monkeypatch, request, arguments, has_bf16, expected
):
    # Only a card could answer this. Like torch, an old one says yes unless emulation is ruled out.
    def is_supported(including_emulation=True):
        return has_bf16 or including_emulation

    monkeypatch.setattr(torch.cuda, "is_bf16_supported", is_supported)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", not expected[1])
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    precision = set_arithmetic(read_recipe(RELEASED, arguments), torch.device("cuda"))
    assert (precision, torch.backends.cudnn.allow_tf32) == expected
    assert torch.backends.cuda.matmul.allow_tf32 == expected[1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("target_sample_rate", "sample_rat", "data.sample_rat: unknown key"),
        ("wandb_project: x", "epoch: null", "epoch: unknown key"),
        ("environment", "env", "env: unknown key"),
        ("${data.chunk_seconds}", "${data.chunk}", "is not defined"),
        ("${data.chunk_seconds}", "${data.eval_chunk_seconds}", "refers to itself"),
        ("configs/base.yaml", "other.yaml", "base_config is at none of"),
        ("wandb_project: x", "fvad_target_scheme: native-soft", "needs DualTurn's native8 head"),
    ],
)
def test_a_faulty_recipe_is_explained(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read_recipe(written(tmp_path, BASE.replace(old, new), EXPERIMENT.replace(old, new)), {})


def test_signals_of_a_drawn_exchange():
    activity = drawn(
        "..########..####..................",
        "......#...........######..........",
        frames_per_mark=16,
    )
    signals = signal_labels(activity)
    marked = {task: np.argwhere(signals[task]).tolist() for task in ("hold", "eot", "bot", "bc")}
    assert marked == {
        "hold": [[39, 0], [95, 1]],
        "eot": [[63, 0]],
        "bot": [[72, 1]],
        "bc": [[frame, 1] for frame in range(24, 28)],
    }


def test_a_chunks_signals_are_those_of_the_whole_recording():
    rng = np.random.default_rng(0)
    lengths = rng.choice([8, 30, 48, 52, 190, 210], size=(2, 300))
    activity = clean(np.stack([(np.arange(300) % 2).repeat(own)[:15_003] for own in lengths]) > 0)
    call = TrainingRecording("call", AudioSource((str(DEMO_CALL),)), activity, 300.06)
    recipe = read_recipe(RELEASED, {"chunk_seconds": 4})
    corpus = ChunkCorpus([call], recipe, DUALTURN_INFO, for_training=False)
    chunks, whole = [corpus[number] for number in range(len(corpus))], signal_labels(activity)
    assert sum(chunk["real"].sum() for chunk in chunks) == 3751
    for task in TASKS:
        assert whole[task].any()
        assert np.array_equal(np.concatenate([c[task] for c in chunks])[:3750], whole[task])


def test_set_reads_a_value_as_the_file_would():
    recipe = recipe_of(TrainOptions(recipe=RELEASED, set=["seed=010", "output_dir=2024-05-01"]))
    assert (recipe.seed, recipe.output_dir) == (10, "2024-05-01")
    with pytest.raises(InputError, match=r"--set seed=\[1.*not valid YAML"):
        recipe_of(TrainOptions(recipe=RELEASED, set="seed=[1"))
