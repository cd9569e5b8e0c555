from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
import torch
from torch.nn import functional

from tests.support import scripted_talk
from turnnat_ray.errors import InputError
from turnnat_ray.models.loading import describe_model
from turnnat_ray.models.settings import ModelSettings
from turnnat_ray.models.timing import BUILT_IN_WEIGHTS, TIMING_INFO, load_timing_model
from turnnat_ray.scoring.frames import Targets, frame_nlls
from turnnat_ray.scoring.settings import ScoreSettings
from turnnat_ray.timing.labels import native_targets, state_labels
from turnnat_ray.training.timing_task import TimingNetwork

SETTINGS = ScoreSettings()


@pytest.mark.parametrize("scheme", ["shared-binary", "native-soft"])
def test_a_speakers_nll_ignores_what_is_predicted_of_the_partner(scheme):
    activity = scripted_talk(0, duration_s=20).activity()[:, :1000]
    targets = Targets(activity, 250, replace(TIMING_INFO, scheme=scheme), SETTINGS)
    n_own = 16 if scheme == "shared-binary" else 4
    first, second, other = torch.randn(3, 250, n_own, generator=torch.Generator().manual_seed(0))

    def nll(channel_0, channel_1):
        if scheme == "shared-binary":
            return targets.nll((channel_1[:, :, None] + channel_0[:, None]).flatten(1).numpy(), 0)
        return targets.nll(torch.cat([channel_0, channel_1], dim=1).numpy(), 0)

    before, after = nll(first, second), nll(first, other)
    assert np.isnan(before.joint).sum() == 25
    np.testing.assert_allclose(before.by_speaker.sum(axis=0), before.joint, atol=1e-5)
    np.testing.assert_allclose(before.by_speaker[0], after.by_speaker[0], atol=1e-5)
    assert np.nanmean(np.abs(before.by_speaker[1] - after.by_speaker[1])) > 0.3


@pytest.mark.parametrize("scheme", ["shared-binary", "native-soft"])
def test_the_nll_equals_torchs_even_of_extreme_logits(scheme):
    activity = scripted_talk(0, duration_s=20).activity()[:, :1000]
    targets = Targets(activity, 250, replace(TIMING_INFO, scheme=scheme), SETTINGS)
    generator = torch.Generator().manual_seed(0)
    if scheme == "shared-binary":
        logits = 100 * torch.randn(225, 256, generator=generator)
        states = torch.from_numpy(state_labels(activity, 12.5, 225))
        expected = functional.cross_entropy(logits, states, reduction="none")
    else:
        logits = 100 * torch.randn(225, 8, generator=generator)
        soft = torch.from_numpy(native_targets(activity, 250)[0][:225])
        expected = functional.binary_cross_entropy_with_logits(logits, soft, reduction="none").sum(
            1
        )
    found = targets.nll(logits.numpy(), 0)
    np.testing.assert_allclose(found.joint, expected, rtol=1e-5, atol=1e-4)
    assert np.isfinite(found.by_speaker).all()


@pytest.mark.parametrize("hidden_size", [1, 24, 128])
def test_the_model_that_scores_equals_the_network_that_was_trained(tmp_path, hidden_size):
    torch.manual_seed(0)
    network, path = TimingNetwork(hidden_size), tmp_path / "timing.safetensors"
    path.write_bytes(network.to_safetensors(global_step=1))
    model = load_timing_model(describe_model(ModelSettings(checkpoint=path)))
    activity = scripted_talk(0, duration_s=30).activity()[:, :1499]
    expected = network(torch.from_numpy(activity[None]))[0].detach()
    np.testing.assert_allclose(next(model.logits([activity])), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["head.weight", "lstm.bias_hh_l0"])
@pytest.mark.parametrize("is_missing", [True, False])
def test_a_weight_that_does_not_fit_is_named(tmp_path, name, is_missing):
    weights = safetensors.numpy.load_file(BUILT_IN_WEIGHTS)
    part = weights.pop(name)[1:]
    safetensors.numpy.save_file(weights | ({} if is_missing else {name: part}), tmp_path / "w")
    with pytest.raises(InputError, match=f"not a whole timing model: '?{name}"):
        load_timing_model(replace(TIMING_INFO, checkpoint=str(tmp_path / "w")))


def test_a_recordings_nll_is_the_same_to_the_bit_whatever_it_is_batched_with():
    model = load_timing_model(describe_model(ModelSettings()))
    lengths_s = 5, 20, 21, 22, 30, 31, 33, 35, 40, 60, 700
    talks = [scripted_talk(seed, length_s).activity() for seed, length_s in enumerate(lengths_s)]
    talks += [np.zeros((2, n_frames), bool) for n_frames in (0, 1)]
    for talk, together in zip(talks, frame_nlls(model, talks, SETTINGS), strict=True):
        (alone,) = frame_nlls(model, [talk], SETTINGS)
        assert len(alone.joint) == -(-talk.shape[1] // 4)
        np.testing.assert_array_equal(together.joint, alone.joint)
        np.testing.assert_array_equal(together.by_speaker, alone.by_speaker)
