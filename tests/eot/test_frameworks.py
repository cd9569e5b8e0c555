"""Smart Turn against Pipecat's own analyzer, and the lines to paste in the real frameworks."""

import asyncio
import platform

import numpy as np
import pytest
import soundfile

from tests.support import DEMO_CALL
from turnnat_ray.audio.resample import resample
from turnnat_ray.eot.context import Excerpt
from turnnat_ray.eot.detectors import livekit, smart_turn
from turnnat_ray.eot.detectors.base import score_at
from turnnat_ray.eot.frameworks import livekit_code, pipecat_code
from turnnat_ray.eot.policies import Rule
from turnnat_ray.errors import InputError
from turnnat_ray.models.settings import ModelSettings
from turnnat_ray.vad.settings import VadSettings

SPEC = smart_turn.SmartTurnSpec("smart-turn", ModelSettings(), VadSettings())


def call_at(rate):
    samples, own_rate = soundfile.read(DEMO_CALL, dtype="float32")
    pcm = np.rint(32767 * resample(samples.T[:, : 15 * own_rate], own_rate, rate)).astype(np.int16)
    return pcm[0], Excerpt(pcm / np.float32(32768), rate, 0)


def pasted(code):
    (lines,), names = code.values(), {}
    exec(lines, names)
    return names


def verdict_after(analyzer, pcm, rate):
    """Stream audio as a transport does, and ask as the stop strategy does."""
    analyzer.set_sample_rate(rate)
    for start in range(0, len(pcm), rate // 50):
        analyzer.append_audio(pcm[start : start + rate // 50].tobytes(), is_speech=True)
    return asyncio.run(analyzer.analyze_end_of_turn())[1]


@pytest.mark.large_model
def test_smart_turns_scores_are_those_of_pipecats_analyzer_with_products_that_do_not_overflow():
    detector, scores = SPEC.load("cpu"), set()
    from onnxruntime import InferenceSession, SessionOptions
    from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3

    exact = SessionOptions()
    exact.add_session_config_entry("session.x64quantprecision", "1")
    for rate, time_s in ((8000, 2), (8000, 12.7), (16000, 4.2), (48000, 11.5)):
        pcm, excerpt = call_at(rate)
        scores.add(score := score_at(detector, excerpt, round(time_s * 1e6), False, checked=True))
        stock = LocalSmartTurnAnalyzerV3()
        stock._session = InferenceSession(stock._session._model_path, exact)
        own = verdict_after(stock, pcm[: round(time_s * rate)], rate)
        assert score == own.probability
    assert len(scores) == 4
    assert detector.runtime()["machine"] == platform.machine()


def test_smart_turn_without_its_extra_gives_the_command(monkeypatch):
    assert len(SPEC.about()["weights_sha256"]) == 64
    monkeypatch.setattr(smart_turn, "PACKAGE", "no-such-package")
    with pytest.raises(InputError, match=r"pip install 'turnnat-ray\[smart-turn\]'"):
        SPEC.about()


@pytest.mark.large_model
def test_the_lines_for_pipecat_hear_and_decide_as_the_evaluation_did():
    (pcm, excerpt), rate = call_at(8000), 8000
    score = score_at(SPEC.load("cpu"), excerpt, 12_700_000, False, checked=False)
    for threshold, ends in ((score - 0.001, True), (score + 0.001, False)):
        names = pasted(pipecat_code(Rule(threshold, 700_000, 2_500_000)))
        analyzer = names["analyzer"]
        verdict_after(analyzer, pcm[: 10 * rate], rate)
        analyzer.clear()  # As at the end of an earlier turn.
        found = verdict_after(analyzer, pcm[10 * rate : round(12.7 * rate)], rate)
        assert (found.probability, found.is_complete) == (score, ends)
    # The timeout is counted in audio, from the VAD's stop.
    states = [analyzer.append_audio(bytes(2 * rate // 10), False).name for _ in range(23)]
    assert states == 22 * ["INCOMPLETE"] + ["COMPLETE"]
    params = names["user_params"]
    assert params.vad_analyzer.params.stop_secs == 0.2
    assert params.user_turn_strategies_params.stop_mode.name == "ALL"
    assert params.user_turn_strategies.stop[0]._user_speech_timeout == 0.5

    names = pasted(pipecat_code(Rule(None, None, 1_900_000)))
    (only,) = names["user_params"].user_turn_strategies.stop
    assert only._user_speech_timeout == 1.7


@pytest.mark.large_model
def test_the_lines_for_livekit_set_its_session():
    async def session_for(rule):
        session = pasted(livekit_code(rule))["session"]
        detection = session.turn_detection
        if detection != "vad":
            detection = detection.model, await detection.unlikely_threshold(None)
        endpointing = session.options.turn_handling["endpointing"]
        return detection, *(endpointing[key] for key in ("mode", "min_delay", "max_delay"))

    assert asyncio.run(session_for(Rule(0.62, 500_000, 3_000_000))) == (
        ("turn-detector-v1-mini", 0.62),
        *("fixed", 0.5, 3),
    )
    assert asyncio.run(session_for(Rule(None, None, 3_400_000))) == ("vad", "fixed", 3.4, 3.4)


@pytest.mark.parametrize(
    ("agents", "model", "is_taken"),
    [
        ("1.8.8", "0.2.7", True),
        ("1.8.10", "0.2.7", True),
        ("1.9.0", "0.2.7", False),
        ("1.8.8", "0.3.0", False),
    ],
)
def test_any_livekit_of_the_series_is_taken_but_only_one_model(
    monkeypatch, agents, model, is_taken
):
    found = {"livekit-agents": agents, "livekit-local-inference": model}
    monkeypatch.setattr(livekit, "_installed_version", found.get)
    assert livekit.is_installed() == is_taken


def test_livekits_lines_name_the_model_and_the_vad_that_they_rest_on():
    (code,) = livekit_code(Rule(0.5, 300_000, 2_000_000)).values()
    assert "livekit-local-inference==0.2.7" in code
    assert "min_silence_duration=0.25" in code
