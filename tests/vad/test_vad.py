import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

from tests.support import DEMO_CALL
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.errors import InputError
from turnnat_ray.timing.activity import clean
from turnnat_ray.timing.labels import native_targets, state_labels
from turnnat_ray.vad.cache import cached_profile, entry_path
from turnnat_ray.vad.profile import measure, raw_activity
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.silero import speech_spans


@pytest.fixture(scope="module")
def stock():
    threads = torch.get_num_threads()
    import silero_vad

    yield silero_vad
    torch.set_num_threads(threads)


@pytest.mark.slow
def test_blocks_equal_the_stock_loop(stock):
    samples, rate = soundfile.read(DEMO_CALL, dtype="float32")
    expected = stock.load_silero_vad().audio_forward(torch.from_numpy(samples.T.copy()), rate)
    profile = measure(AudioSource((str(DEMO_CALL),)))
    np.testing.assert_allclose(profile.probabilities, expected.numpy(), atol=2e-5)


@pytest.mark.parametrize("seed", range(60))
def test_spans_equal_the_stock_rule(stock, seed):
    rng = np.random.default_rng(seed)
    values = rng.choice([0.1, 0.4, 0.9], size=seed + 1).astype(np.float32)
    probabilities = values.repeat(rng.integers(1, 6, size=len(values)))
    n_samples = 512 * len(probabilities) - int(rng.integers(512))
    speech_ms, silence_ms, pad_ms = rng.choice([0, 30, 50, 120], size=3).tolist()
    expected = stock.utils_vad.get_speech_timestamps_from_probs(
        probabilities.tolist(),
        min_speech_duration_ms=speech_ms,
        min_silence_duration_ms=silence_ms,
        speech_pad_ms=pad_ms,
        audio_length_samples=n_samples,
    )
    spans = speech_spans(probabilities, n_samples, 0.5, speech_ms, silence_ms, pad_ms)
    assert spans.tolist() == [[span["start"], span["end"]] for span in expected]


def test_spans_and_labels_equal_the_golden_data(shared):
    labels = np.load(shared / "golden" / "labels.npz")
    for name, clip in json.loads((shared / "golden" / "clips.json").read_text()).items():
        path = shared / "data" / "samples" / f"{name.replace('.', '/')}.flac"
        profile = measure(AudioSource((str(path),)))
        spans = [speech_spans(one, profile.n_samples_16k).tolist() for one in profile.probabilities]
        assert spans == clip["silero_spans"]
        raw, n_model_frames = raw_activity(profile, VadSettings()), -(-clip["samples_24k"] // 1920)
        activity = clean(raw)
        soft, valid = native_targets(activity, n_model_frames)
        for key, ours in {
            "vad_raw": raw.T,
            "vad_clean": activity.T,
            "vad_rms_raw": raw_activity(profile, VadSettings(vad_source="rms")).T,
            "label256_50": state_labels(activity, 50, activity.shape[1] - 100),
            "label256_12": state_labels(activity, 12.5, n_model_frames),
            "native_ckpt_mask": valid,
        }.items():
            np.testing.assert_array_equal(ours, labels[f"{name}/{key}"], err_msg=f"{name}/{key}")
        np.testing.assert_allclose(soft[valid], labels[f"{name}/native_ckpt"][valid], atol=1e-6)


def test_cache_is_reused_repaired_and_outdated(tmp_path):
    source, cache = AudioSource((str(shutil.copy(DEMO_CALL, tmp_path)),)), str(tmp_path / "cache")
    first = cached_profile(source, cache)
    entry = Path(entry_path(source, cache))
    written = entry.stat().st_mtime_ns
    assert np.array_equal(cached_profile(source, cache).probabilities, first.probabilities)
    assert entry.stat().st_mtime_ns == written

    entry.write_bytes(entry.read_bytes()[:1000])
    assert np.array_equal(cached_profile(source, cache).levels, first.levels)

    soundfile.write(source.paths[0], np.zeros((8000, 2)), 8000, format="WAV")
    assert cached_profile(source, cache).duration_s == 1


def test_nan_samples_are_refused(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.full((8000, 2), np.nan), 8000, "FLOAT")
    with pytest.raises(InputError, match="NaN"):
        measure(AudioSource((str(tmp_path / "a.wav"),)))
