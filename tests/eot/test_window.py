import hashlib
import json

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

from turnnat_ray.audio.source import AudioSource, open_audio
from turnnat_ray.eot.context import Heard, read_around
from turnnat_ray.eot.detectors.base import FUTURE_S, score_at
from turnnat_ray.eot.detectors.livekit import CONTEXT_S, LiveKitDetector, causal_window
from turnnat_ray.errors import InputError


def excerpts(path, times_ms, user_channel=0):
    with open_audio(AudioSource((str(path),), allow_mono=True)) as audio:
        times_us = [1000 * time_ms for time_ms in times_ms]
        for group, excerpt in read_around(audio, user_channel, times_us, CONTEXT_S, FUTURE_S):
            yield from ((time_us, excerpt) for time_us in group)


def windows(path, times_ms, user_channel=0):
    return [
        causal_window(excerpt.around(time_us, CONTEXT_S, FUTURE_S).heard_by(time_us, False))
        for time_us, excerpt in excerpts(path, times_ms, user_channel)
    ]


def literal_window(pcm, rate, time_ms):
    prefix = pcm[: time_ms * rate // 1000].astype(np.float32) / 32768
    return (np.clip(resample_poly(prefix, 16000, rate)[-19200:], -1, 1) * 32767).astype(np.int16)


@pytest.mark.parametrize("rate", [8000, 11025, 16000, 22050, 24000, 44100, 48000])
def test_windows_equal_those_of_the_whole_prefix(tmp_path, rate):
    # Full scale, so that the filter overshoots.
    pcm = np.random.default_rng(rate).integers(-32768, 32768, (20 * rate, 2), np.int16)
    soundfile.write(tmp_path / "noise.wav", pcm, rate)
    times_ms = [1, 200, 1199, 1200, 1201, 1250, 1251, 6299, 6300, 6337, 19_003, 20_000]
    for time_ms, window in zip(times_ms, windows(tmp_path / "noise.wav", times_ms, 1), strict=True):
        np.testing.assert_array_equal(window, literal_window(pcm[:, 1], rate, time_ms))


def test_too_little_context_is_refused():
    samples = np.zeros(48000, np.float32)
    with pytest.raises(ValueError, match="more samples of context"):
        causal_window(Heard(samples, samples, 48000, start=480_000))


def test_only_the_audio_around_the_times_is_read(tmp_path):
    samples = np.full((600 * 8000, 2), np.nan, np.float32)
    samples[90 * 8000 : 101 * 8000] = samples[490 * 8000 : 501 * 8000] = 0.25
    soundfile.write(tmp_path / "holes.wav", samples, 8000, "FLOAT")
    assert [len(w) for w in windows(tmp_path / "holes.wav", [100_000, 500_000])] == [19200] * 2
    with pytest.raises(InputError, match=r"near 300.0 s are NaN"):
        windows(tmp_path / "holes.wav", [300_000])
    with pytest.raises(InputError, match=r"600.001 s lies after the recording's end"):
        windows(tmp_path / "holes.wav", [600_001])


@pytest.mark.large_model
def test_windows_and_scores_equal_the_golden_ones(shared):
    detector = LiveKitDetector()
    for clip in json.loads((shared / "golden" / "eot_scores.json").read_text())["clips"]:
        path, points = shared / "data" / "samples" / clip["clip"], clip["points"]
        times_ms = [point["time_ms"] for point in points]
        hashes = [hashlib.sha256(w.tobytes()).hexdigest() for w in windows(path, times_ms)]
        assert hashes == [point["window_sha256"] for point in points]
        scores = [
            score_at(detector, e, t, False, checked=False) for t, e in excerpts(path, times_ms)
        ]
        assert scores == pytest.approx([point["score"] for point in points], abs=1e-4)
