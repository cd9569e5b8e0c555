"""Training in the test's own process, as the one worker."""

import copy

import torch
import yaml

from tests.support import DEMO, write_csv


class LocalContext:
    rank, world_size, device = 0, 1, torch.device("cpu")

    def __init__(self, saved=None):
        self.saved, self.reported = saved, []

    def wrap(self, model):
        return model

    def total(self, values):
        return values

    def resume(self):
        return copy.deepcopy(self.saved)

    def report(self, state):
        self.reported.append(copy.deepcopy(state))


def write_recipe(folder, **arguments):
    """Write a recipe that trains on two of the demo's calls and validates on a third."""
    for split, names in (("train", ["bicycle", "dinner"]), ("val", ["garden"])):
        rows = [{"id": name, "audio_path": DEMO / f"synthetic_{name}.ogg"} for name in names]
        arguments.setdefault(f"{split}_manifest", str(write_csv(folder / f"{split}.csv", rows)))
    quick = {"epochs": 1, "chunk_seconds": 4, "max_train_batches": 2, "max_val_batches": 1}
    arguments = quick | {"output_dir": str(folder / "out"), "train_batch_size": 2} | arguments
    (folder / "recipe.yaml").write_text(yaml.safe_dump({"arguments": arguments}))
    return folder / "recipe.yaml"
