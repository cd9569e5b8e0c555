"""For each kind of fault, the one setting that governs it, with a bad value and a better one."""

from typing import Any, NamedTuple


class Experiment(NamedTuple):
    kind: str
    framework: str
    setting: str
    before: Any
    after: Any
    held: dict[str, Any]
    """How both sides differ from `QUIET`, which is a well-tuned agent with an easy caller."""


QUIET = {
    "well_tuned": True, "echo_db": None, "length_s": 18, "tool_rate": 0, "pause_rate": 0,
    "answer_rate": 0, "barge_in_rate": 0, "murmur_rate": 0,
}  # fmt: skip
PAUSES = {"pause_rate": 1}
ANSWERS = {"answer_rate": 1, "stt_miss_rate": 0.8}
MURMURS = {"murmur_rate": 1, "stt_murmur_rate": 1}
BARGE_INS = {"barge_in_rate": 1}
VAD = {"turn_detection": "vad"}
TIMEOUT = {"stop_strategy": "speech_timeout"}
BY_VAD = {"min_words": 0}
"""With no least number of words, Pipecat starts a turn by its VAD, as it does by default."""

EXPERIMENTS = [
    Experiment("slow_reply", "livekit", "endpointing.min_delay", 2.0, 0.5, VAD),
    Experiment("slow_reply", "pipecat", "user_speech_timeout", 1.8, 0.6, TIMEOUT),
    Experiment("no_answer", "livekit", "transcription_timeout", None, 1.0, ANSWERS),
    Experiment(
        "no_answer", "pipecat", "empty_user_turn.idle_prompt", None,
        "Ask the user to say that again.",
        ANSWERS | {"min_words": 0, "user_turn_stop_timeout": 1.0},
    ),
    Experiment("cut_off", "livekit", "endpointing.min_delay", 0.2, 1.3, VAD | PAUSES),
    Experiment("cut_off", "pipecat", "user_speech_timeout", 0.2, 1.0, TIMEOUT | PAUSES | BY_VAD),
    Experiment(
        "talk_over", "livekit", "interruption.min_duration", 1.5, 0.4,
        BARGE_INS | {"interruption.min_words": 0},
    ),
    Experiment("talk_over", "pipecat", "min_words", 5, 1, BARGE_INS),
    Experiment("false_stop", "livekit", "interruption.min_words", 0, 2, MURMURS),
    Experiment("false_stop", "pipecat", "min_words", 0, 2, MURMURS),
    Experiment("repeat", "pipecat", "enable_interruptions", False, True, MURMURS | BY_VAD),
]  # fmt: skip
