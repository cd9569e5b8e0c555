import asyncio
import json
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import torch

from tests.eot.detectors import Fallback, NativeError, Quietness
from tests.models import weights
from tests.support import DEMO_CALL
from turnnat_ray.cli.main import main
from turnnat_ray.eot.context import Excerpt, Heard
from turnnat_ray.eot.detectors import fvad, livekit
from turnnat_ray.eot.detectors.base import score_at
from turnnat_ray.eot.detectors.catalog import chosen_detectors
from turnnat_ray.eot.settings import DetectorSettings
from turnnat_ray.errors import InputError, RunError
from turnnat_ray.models.info import ModelInfo
from turnnat_ray.models.settings import ModelSettings
from turnnat_ray.vad.settings import VadSettings

SILENCE = np.zeros(19200, np.int16)
NOISE = Excerpt(np.random.default_rng(0).uniform(-0.1, 0.1, (2, 24000)).astype("f4"), 8000, 0)


def specs(**settings):
    return chosen_detectors(DetectorSettings(**settings), ModelSettings(), VadSettings())


@pytest.mark.large_model
def test_smoke_prints_its_witness(tmp_path, capsys):
    assert main(["eot", "smoke", "--output-dir", str(tmp_path)]) == 0
    assert capsys.readouterr().out.startswith("WITNESS")
    smoke = json.loads((tmp_path / "smoke.json").read_text())
    assert smoke["p_eot"] == pytest.approx(0.4349612, abs=1e-4)
    assert smoke["window_sha256"].startswith("76900b7b58977a30")


@pytest.mark.large_model
def test_silence_has_a_real_score_even_inside_an_event_loop():
    async def predict():
        return livekit.LiveKitDetector().predict(SILENCE)

    assert asyncio.run(predict()) == pytest.approx(0.3029469, abs=1e-4)


@pytest.mark.parametrize(
    "window", [SILENCE[:0], SILENCE.repeat(2), SILENCE[None], SILENCE.astype(np.int8)]
)
@pytest.mark.large_model
def test_input_that_the_sdk_would_not_refuse_is_refused(window):
    with pytest.raises(RunError, match="takes 1 to 19200 int16 samples"):
        livekit.LiveKitDetector().predict(window)


@pytest.mark.large_model
def test_faults_that_the_sdk_swallows_are_raised():
    with pytest.raises(RunError, match=r"native model failed.*ValueError"):
        NativeError().predict(SILENCE)
    with pytest.raises(RunError, match=r"fallback score 0.0"):
        Fallback().predict(SILENCE)
    unanswered = livekit.LiveKitDetector()
    unanswered._transport.attach = lambda listener: None
    with pytest.raises(RunError, match=r"answered request 1 with \[\]"):
        unanswered.predict(SILENCE)


def test_another_sdk_version_is_refused(tmp_path, monkeypatch):
    (info := tmp_path / "livekit_local_inference-0.3.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: livekit-local-inference\nVersion: 0.3.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert not livekit.is_installed()
    for use in (specs()[0].about, livekit.LiveKitDetector):
        with pytest.raises(RunError, match=r"0.2.7, and 0.3.0 is installed; run: pip install"):
            use()


@pytest.mark.large_model
def test_thresholds_are_the_sdks_with_a_warning_for_unknown_languages(monkeypatch):
    warnings = []
    monkeypatch.setattr(livekit.log, "warning", lambda *arguments: warnings.append(arguments))
    assert [livekit.sdk_threshold(code) for code in ("zh", "de-AT", "Dutch")] == [0.355, 0.245, 0.2]
    assert not warnings
    assert livekit.sdk_threshold("th") == 0.36
    assert "th" in warnings[0]


def test_a_detector_hears_the_past_alone_and_the_partner_only_on_request():
    heard = []
    spy = SimpleNamespace(context_s=1, score=lambda audio: heard.append(audio) or 0.5)
    for with_partner in (False, True):
        score_at(spy, NOISE, 2_000_100, with_partner, checked=False)
    np.testing.assert_array_equal(heard[0].user, NOISE.samples[0, 8000:16000])
    assert not np.shares_memory(heard[0].user, NOISE.samples)
    assert not heard[0].partner.any()
    np.testing.assert_array_equal(heard[1].partner, NOISE.samples[1, 8000:16000])


def test_the_checks_catch_carried_state_and_a_leak_of_one_sample(monkeypatch):
    calls = count(1)
    stateful = SimpleNamespace(context_s=1, score=lambda heard: 1 / next(calls))
    with pytest.raises(RunError, match=r"at 2.0 s, repeating the request moved the score"):
        score_at(stateful, NOISE, 2_000_000, False, checked=True)

    score_at(Quietness(), NOISE, 2_000_000, False, checked=True)
    honest = Excerpt.heard_by
    monkeypatch.setattr(Excerpt, "heard_by", lambda own, time, both: honest(own, time + 125, both))
    with pytest.raises(RunError, match="zeroing later audio moved the score"):
        score_at(Quietness(), NOISE, 2_000_000, False, checked=True)


@pytest.mark.parametrize(
    "score", [lambda h: np.nan, lambda h: 1.5, lambda h: None, lambda h: 1 / 0]
)
def test_a_score_that_is_no_probability_ends_the_run(score):
    with pytest.raises(RunError, match=r"no probability|ZeroDivisionError"):
        score_at(SimpleNamespace(context_s=1, score=score), NOISE, 2_000_000, False, checked=False)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("smart_turn", "neither module:Class nor one of livekit, smart-turn, words, timing"),
        ("no_such_module:Detector", "cannot be imported: No module named"),
        ("json:JSONDecoder", "must be a class with a method score"),
        ((), "name another detector"),
    ],
)
def test_a_wrong_detector_is_named(names, message):
    with pytest.raises(InputError, match=message):
        [spec.about() for spec in specs(livekit=False, detector=names)]


def test_the_timing_model_expects_an_end_once_the_partner_has_begun():
    (spec,) = specs(livekit=False, detector="timing")
    samples, rate = soundfile.read(DEMO_CALL, dtype="float32")
    segments = json.loads(DEMO_CALL.with_suffix(".json").read_text())["segments"]
    long = [s for s in segments if s["end"] - s["start"] > 2]
    for channel in (0, 1):
        time_s = next(s["start"] + 1 for s in long if s["channel"] == channel)
        excerpt = Excerpt(samples.T, rate, 0)
        score = score_at(spec.load("cpu"), excerpt, round(time_s * 1e6), True, checked=True)
        assert score == pytest.approx(channel, abs=0.3)


@pytest.mark.parametrize("scheme", ["shared-binary", "native-soft"])
def test_an_fvad_score_is_the_partners_share_of_the_near_future(monkeypatch, scheme):
    # On: the user's first bin and far future, and the partner's two near bins.
    bits = torch.tensor([1, 0, 1, 1, 1, 1, 0, 0])
    state = int((bits << torch.arange(8)).sum())
    on = bits.bool() if scheme == "native-soft" else torch.arange(256) == state
    batches = []

    def predict(batch):
        batches.append(batch)
        return torch.stack([torch.zeros(len(on)), torch.where(on, 50.0, -50.0)])[None]

    monkeypatch.setattr(fvad, "load_model", lambda *_: SimpleNamespace(predict=predict))
    info = ModelInfo("drawn", "drawn", 12.5, scheme, 20, 0, sample_rate=24_000)
    heard = Heard(*NOISE.samples[:, :8000], 8000)
    assert fvad.FvadDetector(info, VadSettings(), 20, "cpu").score(heard) == pytest.approx(2 / 3)
    # One second is padded at the front to 1.12, so the last frame ends at the decision time.
    (batch,) = batches
    assert (batch.activity.shape, batch.waveform.shape) == ((1, 2, 56), (1, 2, 26_880))
    assert not batch.waveform[..., :2880].any()
    assert batch.waveform[..., -10:].all()


@pytest.mark.large_model
def test_vap_and_dualturn_are_detectors_too(tmp_path):
    for model in (
        ModelSettings(vap_ckpt=weights.write_small_vap(tmp_path / "VAP_state_dict.pt")),
        ModelSettings(
            model_id=weights.write_small_dualturn(tmp_path / "dualturn"),
            mimi_model=weights.write_small_mimi(tmp_path / "mimi"),
        ),
    ):
        settings = DetectorSettings(livekit=False, detector="timing")
        spec, timing = chosen_detectors(settings, model, VadSettings())
        assert (spec.name[:9], timing.name) == ("official-", "timing")
        detector = spec.load("cpu")
        scores = {
            score_at(detector, NOISE, t, False, checked=True) for t in (1000, 1_234_567, 3_000_000)
        }
        assert len(scores) == 3
