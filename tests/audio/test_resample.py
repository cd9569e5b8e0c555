import numpy as np
import pytest

from tests.support import golden_noise
from turnnat_ray.audio.resample import resample, resample_blocks

RATES = [(rate, 16000) for rate in (8000, 11025, 22050, 44100, 44101, 48000, 96000)]
RATES += [(22050, 24000), (4000, 48000)]


def by_definition(samples, a, b):
    cutoff = 0.99 * min(a, b)
    outputs = np.arange(-(-len(samples) * b // a))
    u = cutoff * (np.arange(len(samples)) / a - outputs[:, None] / b)
    return cutoff / a * (np.sinc(u) * np.cos(np.pi * u / 12) ** 2 * (abs(u) < 6)) @ samples


@pytest.mark.parametrize(("a", "b"), RATES)
@pytest.mark.parametrize("n_samples", [1, 47, 1500])
def test_equals_the_filter_definition(a, b, n_samples):
    samples = golden_noise("any", (1, n_samples)).astype(np.float32)
    np.testing.assert_allclose(
        resample(samples, a, b)[0], by_definition(samples[0], a, b), atol=1e-5
    )


@pytest.mark.parametrize(("a", "b"), RATES)
def test_block_edges_leave_no_trace(a, b):
    samples = golden_noise("any", (2, 9000)).astype(np.float32)
    blocks = np.split(samples, [1, 8, 700, 701, 5000], axis=1)
    streamed = np.concatenate(list(resample_blocks(blocks, a, b)), axis=1)
    np.testing.assert_allclose(streamed, resample(samples, a, b), atol=1e-5)


def test_equals_the_published_resampler(shared):
    golden = np.load(shared / "golden" / "labels.npz")
    keys = [key for key in golden if key.startswith("resample/noise_")]
    assert keys
    for key in keys:
        _, a, _, b = key.split("_")
        samples = golden_noise("resample", (1, 2000)).astype(np.float32)
        np.testing.assert_allclose(resample(samples, int(a), int(b))[0], golden[key], atol=1e-4)
