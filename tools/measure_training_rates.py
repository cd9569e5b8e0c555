"""Measure the CPU-seconds of a training step, for the rates in `turnnat_ray/commands/costs.py`.

    python -m tools.measure_training_rates FOLDER [vap] [dualturn] [timing] [words]

The models have their published sizes and random weights, which are written to FOLDER. DualTurn
needs about 8 GB of memory. Each figure is the least of a few steps of the real loop on one thread.
"""

import sys
import time
from pathlib import Path

import torch

from tests.models.weights import write_dualturn, write_mimi, write_vap
from tests.training.local import LocalContext, audio_task, training_recordings
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.corpus.transcripts import read_transcript
from turnnat_ray.models.audio_info import DUALTURN_INFO, describe_mimi
from turnnat_ray.models.mimi import load_mimi
from turnnat_ray.training.caches import write_features
from turnnat_ray.training.loop import train
from turnnat_ray.training.recipe import read_recipe
from turnnat_ray.training.timing_task import ActivityCorpus, TimingTask
from turnnat_ray.training.words_task import Talk, WordCorpus, WordsTask, vocabulary_of

ROOT = Path(__file__).parents[1]
MODES = ("head", "adapter", "full")


def least_s(work):
    """Return the CPU time of the quickest item of an iterable."""
    times_s = [time.process_time(), *(time.process_time() for _ in work)]
    return min(torch.tensor(times_s, dtype=torch.float64).diff().tolist())


def measure(label, task, example_size):
    """Print the time of a step, of its forward pass, and of its part that no batch size changes."""
    times_s = [time.process_time()]
    task.after_step = lambda *_: times_s.append(time.process_time())
    train(task, LocalContext())
    step_s = min(torch.tensor(times_s, dtype=torch.float64).diff()[1:].tolist())
    weights = [weight for weight in task.objective.parameters() if weight.requires_grad]
    update_s = least_s(
        (torch.nn.utils.clip_grad_norm_(weights, 1), task.optimizer.step()) for _ in range(2)
    )
    task.objective.eval()
    with torch.no_grad():
        forward_s = least_s(map(task.objective, task.batches(0)))
    print(
        f"{label}: step {step_s:.3g} s, of which update {update_s:.2g} s; rates: training "
        f"{(step_s - update_s) / example_size:.2g}, evaluation {forward_s / example_size:.2g}",
        flush=True,
    )


def measure_audio(name, arguments, calls):
    for mode in MODES:
        quick = {"train_mode": mode, "epochs": 1, "max_train_batches": 2}
        recipe = read_recipe(str(ROOT / "configs" / name), arguments | quick)
        heard_s = recipe.train_batch_size * recipe.chunk_seconds
        label = f"{recipe.backbone} {mode}"
        measure(label, audio_task(recipe, calls, LocalContext()), heard_s)
    if recipe.mimi_model:
        encoder = load_mimi(describe_mimi(recipe), torch.device("cpu"))
        audio = torch.randn(2, 2, 12 * 24_000)
        print(f"mimi: rate {least_s(encoder(audio) for _ in range(2)) / 24:.2g}")


def main(folder, *kinds):
    torch.set_num_threads(1)
    (folder := Path(folder).absolute()).mkdir(parents=True, exist_ok=True)
    demo = read_recordings(str(ROOT / "turnnat_ray/assets/demo/synthetic.csv"), InputSettings())
    calls = training_recordings(demo, str(folder))
    if not kinds or "timing" in kinds:
        recipe = read_recipe(str(ROOT / "configs/train_timing.yaml"), {"max_steps": 8})
        corpus = ActivityCorpus(((call.id, call.activity) for call in calls), recipe)
        task = TimingTask(recipe, {"train": corpus, "val": corpus}, LocalContext())
        measure("timing", task, recipe.batch_size * recipe.chunk_seconds)
    if not kinds or "words" in kinds:
        recipe = read_recipe(str(ROOT / "configs/train_words.yaml"), {"max_steps": 8})
        heard = zip(demo, calls, strict=True)
        talks = [Talk(r.id, s.activity, read_transcript(r, s.activity)) for r, s in heard]
        corpus = WordCorpus(talks, vocabulary := vocabulary_of(talks, recipe), recipe, "train")
        task = WordsTask(recipe, vocabulary, {"train": corpus, "val": corpus}, LocalContext())
        measure("words", task, recipe.batch_size)
    if not kinds or "vap" in kinds:
        write_vap(folder / "vap.pt")
        arguments = {"vap_ckpt": str(folder / "vap.pt"), "train_batch_size": 4}
        measure_audio("train_vap_full.yaml", arguments, calls)
    if not kinds or "dualturn" in kinds:
        write_dualturn(folder / "dualturn")
        write_mimi(folder / "mimi")
        for call in calls:
            features = torch.randn(2, round(call.duration_s * DUALTURN_INFO.frame_hz), 512).numpy()
            write_features(str(folder), call.id, features.shape[1], [features])
        arguments = {"dualturn_model_id": str(folder / "dualturn"), "mimi_feature_root": folder}
        arguments["mimi_model"] = str(folder / "mimi")
        measure_audio("train_dualturn_fvad256_all6.yaml", arguments, calls)


if __name__ == "__main__":
    main(*sys.argv[1:])
