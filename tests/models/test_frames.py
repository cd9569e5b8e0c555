from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.support import scripted_talk
from turnnat_ray.models.loading import describe_model, load_model
from turnnat_ray.models.settings import ModelSettings
from turnnat_ray.models.timing_info import TIMING_INFO
from turnnat_ray.scoring.frames import Targets, frame_nll
from turnnat_ray.scoring.settings import ScoreSettings

SETTINGS = ScoreSettings()


@pytest.mark.parametrize("scheme", ["shared-binary", "native-soft"])
def test_a_speakers_nll_ignores_what_is_predicted_of_the_partner(scheme):
    activity = scripted_talk(0, duration_s=20).activity()[:, :1000]
    targets = Targets(activity, 250, replace(TIMING_INFO, scheme=scheme), SETTINGS)
    n_own = 16 if scheme == "shared-binary" else 4
    first, second, other = torch.randn(3, 250, n_own, generator=torch.Generator().manual_seed(0))

    def nll(channel_0, channel_1):
        if scheme == "shared-binary":
            return targets.nll((channel_1[:, :, None] + channel_0[:, None]).flatten(1), 0)
        return targets.nll(torch.cat([channel_0, channel_1], dim=1), 0)

    before, after = nll(first, second), nll(first, other)
    assert np.isnan(before.joint).sum() == 25
    np.testing.assert_allclose(before.by_speaker.sum(axis=0), before.joint, atol=1e-5)
    np.testing.assert_allclose(before.by_speaker[0], after.by_speaker[0], atol=1e-5)
    assert np.nanmean(np.abs(before.by_speaker[1] - after.by_speaker[1])) > 0.3


def test_a_small_model_runs_on_one_thread_and_gives_the_callers_back():
    model = load_model(describe_model(ModelSettings()))
    before, seen = torch.get_num_threads(), set()
    hook = model.register_forward_hook(lambda *_: seen.add(torch.get_num_threads()))
    torch.set_num_threads(2)
    try:
        frame_nll(model, scripted_talk(0, duration_s=20).activity(), SETTINGS)
        assert (seen, torch.get_num_threads()) == ({1}, 2)
    finally:
        hook.remove()
        torch.set_num_threads(before)
