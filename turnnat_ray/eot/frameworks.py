"""The lines that give LiveKit Agents or Pipecat a policy."""

from turnnat_ray.eot.context import US_PER_S
from turnnat_ray.eot.points import SCORE_POINT_US
from turnnat_ray.eot.policies import Rule

LIVEKIT, PIPECAT = "LiveKit Agents 1.8", "Pipecat 1.15"
# LiveKit's VAD reports no shorter silence, and its detector refuses a VAD that would.
LIVEKIT_LEAST_WAIT_US = 250_000

_LIVEKIT = """\
from livekit.agents import AgentSession{imports}

# Give a VAD of your own min_silence_duration=0.25, or no turn ends before it does.{model}
session = AgentSession(  # Add your stt, llm and tts.
    turn_handling={{
        "turn_detection": {detection},{remark}
        "endpointing": {{"min_delay": {min_delay:g}, "max_delay": {max_delay:g}}},
    }},
)"""
_LIVEKIT_MODEL = "\n# The threshold is for the model of livekit-local-inference==0.2.7 alone."
_LIVEKIT_DETECTOR = """inference.TurnDetector(
            version="v1-mini", unlikely_threshold={threshold:g}
        )"""
_PIPECAT = """\
{imports}from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.audio.vad.vad_analyzer import VADParams
from pipecat.processors.aggregators.llm_response_universal import (
    LLMUserAggregatorParams,
)
from pipecat.turns import user_stop
from pipecat.turns.user_turn_strategies import UserTurnStrategies

{definitions}# Pipecat's waits start when its VAD stops, {vad_s:g} s into the silence.
{analyzer}stop = [
    user_stop.SpeechTimeoutUserTurnStopStrategy(user_speech_timeout={wait_s:g}),
{strategy}]
user_params = LLMUserAggregatorParams(  # Pass it to LLMContextAggregatorPair.
    vad_analyzer=SileroVADAnalyzer(params=VADParams(stop_secs={vad_s:g})),
    user_turn_strategies=UserTurnStrategies(stop=stop),
)"""
_SMART_TURN = {
    "imports": """\
import numpy as np
from onnxruntime import InferenceSession
from pipecat.audio.turn.smart_turn.base_smart_turn import SmartTurnParams
from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import (
    LocalSmartTurnAnalyzerV3,
)
""",
    "definitions": """\
class SmartTurn(LocalSmartTurnAnalyzerV3):
    # As it was judged: on the last 8 s, and at a threshold that has no option.
    recent = b""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        # Without this option, 8-bit products overflow on some x86 processors.
        options = self._session.get_session_options()
        options.add_session_config_entry("session.x64quantprecision", "1")
        self._session = InferenceSession(self._session._model_path, options)

    def append_audio(self, buffer, is_speech):
        self.recent = (self.recent + buffer)[-8 * 2 * self.sample_rate :]
        return super().append_audio(buffer, is_speech)

    def _predict_endpoint(self, audio_array):
        samples = np.frombuffer(self.recent, "i2") / np.float32(32768)
        result = super()._predict_endpoint(samples)
        return result | {{"prediction": int(result["probability"] >= {threshold:g})}}

""",
    "analyzer": "analyzer = SmartTurn(params=SmartTurnParams(stop_secs={timeout_s:g}))\n",
    "strategy": "    user_stop.TurnAnalyzerUserTurnStopStrategy(turn_analyzer=analyzer),\n",
}


def _least_wait_us(rule: Rule) -> int:
    return rule.timeout_us if rule.delay_us is None else rule.delay_us


def livekit_code(rule: Rule) -> dict[str, str]:
    """Set LiveKit's detector, or without a threshold none. Delays count from the last speech."""
    detects, is_too_soon = rule.threshold is not None, _least_wait_us(rule) < LIVEKIT_LEAST_WAIT_US
    code = _LIVEKIT.format(
        model=_LIVEKIT_MODEL if detects else "",
        imports=", inference" if detects else "",
        detection=_LIVEKIT_DETECTOR.format(threshold=rule.threshold) if detects else '"vad"',
        min_delay=_least_wait_us(rule) / US_PER_S,
        max_delay=rule.timeout_us / US_PER_S,
        remark="\n        # Its VAD takes 0.25 s." if is_too_soon else "",
    )
    return {LIVEKIT: code}


def pipecat_code(rule: Rule) -> dict[str, str]:
    """Set Smart Turn, or without a threshold none.

    A turn ends once all stop strategies agree. The wait is listed first, so that it runs during
    the inference and not after it.
    """
    timeout_s = (rule.timeout_us - SCORE_POINT_US) / US_PER_S
    parts = {
        name: "" if rule.threshold is None else text.format(**rule._asdict(), timeout_s=timeout_s)
        for name, text in _SMART_TURN.items()
    }
    wait_s = (_least_wait_us(rule) - SCORE_POINT_US) / US_PER_S
    return {PIPECAT: _PIPECAT.format(**parts, vad_s=SCORE_POINT_US / US_PER_S, wait_s=wait_s)}
