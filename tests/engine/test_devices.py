"""GPUs that are not CUDA's, and the audio that waits for a GPU. Each test has a Ray of its own."""

import re
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

from tests.engine.servers import process_with
from turnnat_ray.engine import cluster, ray_compat
from turnnat_ray.engine.devices import choose_device, gpu_count, map_on_cpus
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.errors import InputError
from turnnat_ray.settings import DeviceSettings

pytestmark = pytest.mark.ray

DUALTURN_BATCH_BYTES = 16 * 2 * 60 * 24_000 * 4


def device_and_gpus(folder, device):
    with Run("test", str(folder), RunSettings(), {}) as run:
        return choose_device(run, DeviceSettings(device=device)), gpu_count()


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_a_gpu_that_pytorch_cannot_use_is_left_alone(tmp_path):
    # Ray then advertises what it does on Apple silicon.
    with process_with({"RAY_OVERRIDE_RESOURCES": '{"GPU": 1}'}) as driver:
        assert driver.submit(device_and_gpus, tmp_path, "auto").result() == ("cpu", 1)
        with pytest.raises(InputError, match=r"Ray counts a GPU on .*, where PyTorch"):
            driver.submit(device_and_gpus, tmp_path, "cuda").result()


def batch_of(n_bytes):
    return np.ones(n_bytes, np.uint8)


def most_ahead_and_spilled(n_cards, n_bytes):
    import ray

    with mock.patch.object(ray_compat, "nvidia_gpu_count", return_value=n_cards):
        cluster.connect(None)
    asked, n_ahead = [], []
    sizes = (asked.append(number) or n_bytes for number in range(12))
    for n_taken, batch in enumerate(map_on_cpus(batch_of, sizes), 1):
        assert batch.nbytes == n_bytes
        n_ahead.append(len(asked) - n_taken)
    log = Path(ray.nodes()[0]["RayletSocketName"]).parents[1] / "logs/raylet.out"
    return max(n_ahead), re.findall(r"Spilled \d+ MiB", log.read_text())


@pytest.mark.parametrize(
    ("n_cards", "n_bytes", "least_ahead"),
    [(0, 60_000_000, 1), (1, DUALTURN_BATCH_BYTES, 2)],
    ids=["a small store", "a GPU's store"],
)
def test_decoding_runs_ahead_without_spilling_to_disk(n_cards, n_bytes, least_ahead):
    with process_with({}) as driver:
        n_ahead, spilled = driver.submit(most_ahead_and_spilled, n_cards, n_bytes).result()
    assert n_ahead >= least_ahead
    assert spilled == []
