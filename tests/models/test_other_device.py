"""What a GPU needs of the models, shown on the meta device, whose tensors have no values.

It refuses to be mixed with the CPU's tensors, as a GPU does. It also refuses to give a value back,
which on a GPU would make the CPU wait.
"""

import pytest
import torch

from tests.support import ROOT
from tests.training.local import LocalContext, audio_task, training_recordings
from turnnat_ray.models.checkpoint import use_device
from turnnat_ray.training.recipe import read_recipe


@pytest.mark.large_model
@pytest.mark.parametrize(
    ("name", "mode"),
    [("vap_full", "full"), ("turnnat_released", "full"), ("dualturn_native_all6", "adapter")],
)
def test_a_training_pass_stays_on_its_device_and_no_layer_waits_for_it(
    name, mode, small, demo_recordings, cache_dir, monkeypatch
):
    autocast = torch.autocast  # It does not know this device.
    monkeypatch.setattr(torch, "autocast", lambda _, *a, **k: autocast("cpu", *a, **k))
    # Transformers reads one value back for each whole network, which costs little.
    monkeypatch.setattr("transformers.masking_utils.find_packed_sequence_indices", lambda _: None)
    start = {"vap_ckpt": small.vap}
    if name != "vap_full":
        start = {"dualturn_model_id": small.dualturn, "mimi_model": small.mimi}
    arguments = start | {"train_mode": mode, "chunk_seconds": 1, "train_batch_size": 2}
    recipe = read_recipe(str(ROOT / "configs" / f"train_{name}.yaml"), arguments)
    calls = training_recordings(demo_recordings[:1], cache_dir)
    task = audio_task(recipe, calls, context := LocalContext())
    context.device = torch.device("meta")
    task.objective.to(context.device)(next(task.batches(0)))[0].backward()
    assert all(one.grad.is_meta for one in task.objective.parameters() if one.requires_grad)


def test_scoring_on_a_gpu_turns_off_tf32_that_was_on(monkeypatch, request):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    torch.set_float32_matmul_precision("high")
    use_device("cuda")
    assert not torch.backends.cuda.matmul.allow_tf32
    assert not torch.backends.cudnn.allow_tf32
