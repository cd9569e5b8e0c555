"""Scoring with the models that hear audio: batches, windows and the pool."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import soundfile
import torch

from tests.support import DEMO_CALL, scripted_talk, write_csv, write_timing
from turnnat_ray.audio.resample import resample
from turnnat_ray.audio.source import AudioSource, read_excerpt
from turnnat_ray.call import load_call
from turnnat_ray.commands.options.judging import ScoreOptions
from turnnat_ray.commands.score import score_recordings
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.engine.cluster import connect
from turnnat_ray.engine.devices import map_on_cpus
from turnnat_ray.errors import InputError, RunError
from turnnat_ray.models.base import Batch, FvadModel
from turnnat_ray.models.loading import describe_model, load_model
from turnnat_ray.models.settings import ModelSettings
from turnnat_ray.scoring.audio_inference import audio_frame_nll
from turnnat_ray.scoring.settings import ScoreSettings
from turnnat_ray.vad.settings import VadSettings

DURATIONS_S = (10.37, 14.9, 12.01, 21.5)


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    samples, rate = soundfile.read(DEMO_CALL)
    for number, duration_s in enumerate(DURATIONS_S):
        clip = samples[3 * number * rate :][: round(duration_s * rate)]
        soundfile.write(folder / f"{number}.flac", clip, rate)
    return write_csv(folder / "clips.csv", [{"audio_path": f"{n}.flac"} for n in range(4)])


@pytest.fixture(params=["vap", pytest.param("dualturn", marks=pytest.mark.large_model)])
def info(request, small):
    checkpoint = getattr(small, request.param)
    mimi = small.mimi if request.param == "dualturn" else None
    return describe_model(ModelSettings(checkpoint=checkpoint, mimi_model=mimi))


@pytest.fixture
def nll(manifest, cache_dir):
    def of(model, *arguments):
        recordings = read_recordings(str(manifest), InputSettings())
        load = partial(load_call, vad=VadSettings(), cache_dir=cache_dir)
        heard = audio_frame_nll(model, recordings, load, ScoreSettings(), *arguments)
        return np.concatenate([one.nll.joint for one in heard])

    return of


class Forgetful(FvadModel):
    """Each frame's logits come from its own samples alone, so windows must change nothing."""

    def __init__(self, info, max_rows=99):
        super().__init__()
        self.info, self.max_rows, self.longest = info, max_rows, 0
        self.gains = torch.nn.Parameter(torch.linspace(-50, 50, 8 if info.mimi else 256))

    def forward(self, batch: Batch):
        if len(batch.waveform) > self.max_rows:
            raise torch.OutOfMemoryError
        self.longest = max(self.longest, batch.waveform.shape[2] / self.info.sample_rate)
        frames = batch.waveform.unflatten(2, (-1, self.info.samples_per_frame))
        return frames.abs().mean(dim=(1, 3))[..., None] * self.gains


@pytest.mark.parametrize("file_rate", [8000, 16_000, 44_100, 48_000])
def test_an_excerpt_equals_that_part_of_the_whole(tmp_path, file_rate):
    samples = np.random.default_rng(0).uniform(-1, 1, (2, file_rate)).astype(np.float32)
    soundfile.write(tmp_path / "a.wav", samples.T, file_rate, "FLOAT")
    whole = np.pad(resample(samples, file_rate, 24_000), ((0, 0), (0, 9000)))
    for start, stop in ((0, 700), (5, 9), (12_345, 23_456), (23_000, 25_000), (30_000, 31_000)):
        excerpt = read_excerpt(AudioSource((str(tmp_path / "a.wav"),)), 24_000, start, stop)
        np.testing.assert_allclose(excerpt, whole[:, start:stop], atol=1e-5)


@pytest.mark.slow
def test_a_score_does_not_depend_on_its_batch(info, nll):
    model = load_model(replace(info, window_s=16, context_s=4))
    np.testing.assert_allclose(nll(model, 3), nll(model, 1), atol=2e-5)


def test_windows_are_bounded_and_do_not_drift(info, nll):
    windowed = Forgetful(replace(info, window_s=4, context_s=1.3))
    np.testing.assert_allclose(nll(windowed, 4), nll(Forgetful(info)), atol=1e-4)
    assert windowed.longest == 4


def test_a_window_ends_as_if_the_audio_went_on(info, nll):
    n_frames = round(8 * info.frame_hz)
    windowed = nll(load_model(replace(info, window_s=8, context_s=2)))
    np.testing.assert_allclose(windowed[:n_frames], nll(load_model(info))[:n_frames], atol=2e-5)


def test_a_batch_too_big_for_the_device_is_halved(info, nll):
    np.testing.assert_allclose(nll(Forgetful(info, 1), 4), nll(Forgetful(info)), atol=1e-5)
    with pytest.raises(RunError, match="lower --chunk-s"):
        nll(Forgetful(info, 0))


@pytest.mark.slow
def test_bf16_moves_the_nll_only_a_little(info, nll):
    change = np.abs(nll(load_model(replace(info, precision="bf16"))) - nll(load_model(info)))
    assert 1e-4 < np.nanmean(change) < 0.1


@pytest.mark.large_model
def test_mimis_two_attentions_part_after_ten_seconds(small):
    from turnnat_ray.models.mimi import load_mimi

    info = describe_model(ModelSettings(model_id=small.dualturn, mimi_model=small.mimi)).mimi
    waveform = torch.from_numpy(read_excerpt(AudioSource((str(DEMO_CALL),)), 24_000, 0, 360_000))
    window, full = (
        load_mimi(replace(info, attention=attention), torch.device("cpu"))(waveform[None])
        for attention in ("window", "full")
    )
    differs = (window - full).abs().amax(dim=(0, 1, 3)) > 1e-5 * window.abs().max()
    assert differs.nonzero()[0] == 125


@pytest.mark.ray
def test_decoding_in_cpu_tasks_as_for_a_gpu_changes_nothing(small, nll):
    connect(None)
    model = load_model(describe_model(ModelSettings(vap_ckpt=small.vap, chunk_s=6)))
    np.testing.assert_array_equal(nll(model, 2, map_on_cpus), nll(model, 2))


@pytest.mark.ray
def test_the_pool_scores_as_a_single_file_does_and_bad_rows_cost_only_themselves(
    small, manifest, tmp_path
):
    (tmp_path / "broken.wav").write_text("not audio")
    rows = [{"audio_path": manifest.parent / f"{n}.flac", "timing_path": ""} for n in range(4)]
    timing = write_timing(tmp_path / "timing.json", scripted_talk(0, 20))
    rows += [{"audio_path": "broken.wav"}, {"timing_path": timing}]
    options = {"manifest": write_csv(tmp_path / "all.csv", rows), "vap_ckpt": small.vap}
    pooled = score_recordings(ScoreOptions(**options, output_dir=tmp_path / "pool"))
    reasons = {row["id"]: row["reason"] for row in pooled.failures.to_pylist()}
    assert reasons.keys() == {"broken", "timing"}
    assert "needs audio" in reasons["timing"]

    one = {"audio": rows[1]["audio_path"], "vap_ckpt": small.vap, "output_dir": tmp_path / "one"}
    alone = score_recordings(ScoreOptions(**one)).tables["segment_scores"]["dialog_nll"][0].as_py()
    assert pooled.tables["segment_scores"]["dialog_nll"][1].as_py() == pytest.approx(alone)
    if not torch.cuda.is_available():
        here = "PyTorch finds no GPU" if torch.version.cuda else "is built without CUDA"
        on_ray = options | {"output_dir": tmp_path / "gpu"}
        for inputs, cause in (on_ray, "the cluster has no GPU"), (one, here):
            with pytest.raises(InputError, match=cause):
                score_recordings(ScoreOptions(**inputs, device="cuda"))
