"""What to change in a voice agent for each fault, and for each stage that keeps users waiting."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from turnnat_ray.measure import format_list
from turnnat_ray.timing.floor.chances import (
    CUT_OFF,
    DEAD_AIR,
    FALSE_STOP,
    LATE_GREETING,
    NO_ANSWER,
    REPEAT,
    SLOW_REPLY,
    STALL,
    TALK_OVER,
    FaultKind,
)
from turnnat_ray.timing.logged.stages import (
    ENDPOINTING,
    LLM,
    STT,
    TOOL,
    TTS,
    UNEXPLAINED,
    ReplyStage,
)

REMEDIES = {
    CUT_OFF: "To wait longer in pauses, raise endpointing.min_delay in LiveKit, or "
    "user_speech_timeout in Pipecat. Replies then come later by as much.",
    TALK_OVER: "To yield sooner, lower interruption.min_duration in LiveKit, or min_words in "
    "Pipecat, and check that interruptions are on.",
    FALSE_STOP: "To talk on through murmurs, raise interruption.min_words in LiveKit, or min_words "
    "in Pipecat, to 2. If its own echo stops it, cancel the echo.",
    NO_ANSWER: "Often the recogniser missed a short answer. To ask again, handle "
    "transcription_timeout in LiveKit, or set EmptyUserTurnConfig's idle_prompt in Pipecat.",
    DEAD_AIR: "Often a tool is slow. Give it a time limit, and speak while it runs: session.say in "
    "LiveKit, or a TTSSpeakFrame in Pipecat.",
    SLOW_REPLY: "To reply sooner, lower endpointing.min_delay in LiveKit, or user_speech_timeout "
    "in Pipecat. If those are low already, the agent's log (--log) shows what is slow.",
    STALL: "Often the voice's stream runs dry. No setting of LiveKit or Pipecat governs that; try "
    "a steadier speech service.",
    LATE_GREETING: "Say a fixed greeting without waiting for the language model: session.say in "
    "LiveKit, or a TTSSpeakFrame in Pipecat.",
    REPEAT: "Often a second reply is queued behind the first. Turn on enable_interruptions in "
    "Pipecat, or interruption.enabled in LiveKit.",
}
"""docs/validation.md has what each setting did to calls with these frameworks."""
STAGE_REMEDIES = {
    ENDPOINTING: "To decide sooner, lower endpointing.min_delay or max_delay in LiveKit, or "
    "user_speech_timeout or Smart Turn's stop_secs in Pipecat. Cut-offs may then rise.",
    STT: "The turn cannot end before the final transcript. Try a recogniser that finalises sooner.",
    LLM: "Try a faster model, a shorter or cached prompt, or a short first sentence.",
    TOOL: "Give the tool a time limit, and speak while it runs: session.say in LiveKit, or a "
    "TTSSpeakFrame in Pipecat.",
    TTS: "Try a voice that streams, or a server nearer to the agent.",
    UNEXPLAINED: "None of the stages took that time. Look for a first try that the agent missed, "
    "at your own code, such as LiveKit's on_user_turn_completed, and at the network.",
}


class Change(NamedTuple):
    """A value of one of LiveKit's settings that is worth a try."""

    setting: str
    value: bool | float
    is_increase: bool


_INTERRUPTIONS_ON = Change("interruption.enabled", True, is_increase=True)
CHANGES: dict[FaultKind | ReplyStage, list[Change]] = {
    CUT_OFF: [Change("endpointing.min_delay", 1.3, is_increase=True)],
    TALK_OVER: [
        _INTERRUPTIONS_ON,
        Change("interruption.min_duration", 0.4, is_increase=False),
        Change("interruption.min_words", 2, is_increase=False),
    ],
    FALSE_STOP: [Change("interruption.min_words", 2, is_increase=True)],
    REPEAT: [_INTERRUPTIONS_ON],
    ENDPOINTING: [
        Change("endpointing.min_delay", 0.5, is_increase=False),
        Change("endpointing.max_delay", 1.5, is_increase=False),
    ],
    LLM: [Change("preemptive_generation.enabled", True, is_increase=True)],
}


def _present_values(changes: list[Change], settings: Mapping[str, bool | float]) -> Iterator[str]:
    known = [(one, settings[one.setting]) for one in changes if one.setting in settings]
    if to_try := [
        f"{one.setting} is {now} (try {one.value})"
        for one, now in known
        if now != one.value and (now < one.value) == one.is_increase
    ]:
        yield f"By its log, {format_list(to_try)}."
    elif known:
        yield f"By its log, {format_list(f'{one.setting} is {now}' for one, now in known)} already."


def remedy(kind: FaultKind, stage: ReplyStage | None, settings: Mapping[str, bool | float]) -> str:
    """Say what to change for a fault, or for the stage that is behind it if that is known.

    >>> remedy(SLOW_REPLY, LLM, {"preemptive_generation.enabled": False}).rpartition(". ")[2]
    'By its log, preemptive_generation.enabled is False (try True).'
    """
    # A fixed greeting needs none of the stages, and other faults have their own unlogged causes.
    if stage and (kind is SLOW_REPLY or (kind is not LATE_GREETING and stage is not UNEXPLAINED)):
        return " ".join([STAGE_REMEDIES[stage], *_present_values(CHANGES.get(stage, []), settings)])
    return " ".join([REMEDIES[kind], *_present_values(CHANGES.get(kind, []), settings)])
