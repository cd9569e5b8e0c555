"""Training in this process, as the one worker."""

import copy
from dataclasses import replace

import torch
import yaml

from tests.support import DEMO, write_csv
from turnnat_ray.models.loading import describe_model
from turnnat_ray.training.audio_task import AudioTask
from turnnat_ray.training.chunks import ChunkCorpus, TrainingRecording
from turnnat_ray.vad.loading import load_speech
from turnnat_ray.vad.settings import VadSettings


class LocalContext:
    rank, world_size = 0, 1

    def __init__(self, saved=None, device="cpu"):
        self.saved, self.reported, self.device = saved, [], torch.device(device)

    def wrap(self, model):
        return model

    def total(self, values):
        return values

    def resume(self):
        return copy.deepcopy(self.saved)

    def report(self, state):
        self.reported.append(copy.deepcopy(state))


def training_recordings(recordings, cache_dir):
    heard = ((one, load_speech(one, VadSettings(), cache_dir)) for one in recordings)
    return [TrainingRecording(r.id, r.source, s.activity, s.duration_s) for r, s in heard]


def audio_task(recipe, calls, context):
    """Return the task that `train` would give a worker, with these calls as both splits."""
    start = describe_model(recipe.start_model())
    info = replace(start, scheme=recipe.scheme)
    corpora = {name: ChunkCorpus(calls, recipe, info, name == "train") for name in ("train", "val")}
    return AudioTask(recipe, start, corpora, context)


def write_recipe(folder, **arguments):
    """Write a recipe that trains on two of the demo's calls and validates on a third."""
    for split, names in (("train", ["bicycle", "dinner"]), ("val", ["garden"])):
        rows = [{"id": name, "audio_path": DEMO / f"synthetic_{name}.ogg"} for name in names]
        arguments.setdefault(f"{split}_manifest", str(write_csv(folder / f"{split}.csv", rows)))
    quick = {"epochs": 1, "chunk_seconds": 4, "max_train_batches": 2, "max_val_batches": 1}
    arguments = quick | {"output_dir": str(folder / "out"), "train_batch_size": 2} | arguments
    (folder / "recipe.yaml").write_text(yaml.safe_dump({"arguments": arguments}))
    return folder / "recipe.yaml"
