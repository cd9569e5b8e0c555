"""The call objects of hosted platforms, which give the length of each stage but not its time."""

from collections.abc import Mapping
from itertools import zip_longest

from turnnat_ray.corpus.formats.draft import Draft, Json, text_of
from turnnat_ray.corpus.formats.services import (
    at,
    calls_in,
    is_agents_conversation,
    read_retell,
    read_vapi,
)
from turnnat_ray.corpus.speakers import AGENT_NAMES
from turnnat_ray.timing.logged.agent_log import (
    MAX_WAIT_S,
    ROUGH_S,
    AgentLog,
    LoggedSpeech,
    UserWords,
)
from turnnat_ray.timing.logged.stages import ENDPOINTING, LLM, STAGES, STT, TOOL, TTS, ReplyStage

_ELEVENLABS = {
    ENDPOINTING: ("turn_silence_before_initiation",),
    STT: ("turn_asr_latency",),
    LLM: ("llm_service_ttf_sentence", "llm_service_ttfb"),
    TTS: ("tts_service_ttfb",),
}


def read_elevenlabs_agents(conversation: Json) -> AgentLog | None:
    """Read a conversation, or the webhook's message that holds one."""
    conversation = conversation.get("data") or conversation
    if not is_agents_conversation(conversation):
        return None
    log = AgentLog(ROUGH_S)

    def elapsed_s(entry: Json, *names: str) -> float | None:
        metrics = at(entry, "conversationTurnMetrics", "metrics")
        found = (at(metrics, f"convai_{name}", "elapsedTime") for name in names)
        return log.delay_s(next((one for one in found if one is not None), None))

    lengths_s: dict[ReplyStage, float | None] = {}
    is_reply = False
    entries = conversation["transcript"]
    for entry, following in zip_longest(entries, entries[1:]):
        start_s, text = at(entry, "timeInCallSecs"), text_of(entry.get("message"))
        if entry["role"] == "user":
            end_s = at(following, "timeInCallSecs") or start_s + MAX_WAIT_S
            log.user_words.append(UserWords(start_s, end_s, text))
            lengths_s, is_reply = {}, True
            continue
        # A tool's call and its result are entries of their own, before the one that is spoken.
        own_s = {stage: elapsed_s(entry, *names) for stage, names in _ELEVENLABS.items()}
        tools_s = (
            log.delay_s(at(one, "toolLatencySecs")) for one in at(entry, "toolResults") or ()
        )
        own_s[TOOL] = max(filter(None, tools_s), default=None)
        for stage, length_s in own_s.items():
            if length_s is not None:
                earlier_s = lengths_s.get(stage) if stage in (LLM, TOOL) else 0
                lengths_s[stage] = length_s + (earlier_s or 0)
        if text:
            latency_s = elapsed_s(entry, "ttf_audio_since_silence") if is_reply else None
            speech = LoggedSpeech(start_s, latency_s, text, bool(entry.get("interrupted")))
            log.add_in_sequence(speech, lengths_s)
            lengths_s, is_reply = {}, False
    return log


def _without_clock(transcript: Draft | None) -> AgentLog:
    """Start a log that only lists its replies, with the starts of the agent's transcribed turns."""
    log, is_users_turn = AgentLog(precision_s=None, times_tools=False), True
    for entry in transcript.entries if transcript else ():
        start_s = entry.words[0].start if entry.words else entry.start
        if is_users_turn and entry.speaker in AGENT_NAMES and isinstance(start_s, float):
            log.transcribed_starts_s.append(start_s)
        is_users_turn = entry.speaker not in AGENT_NAMES
    return log


def _add_in_order(
    log: AgentLog, latency_ms: object, lengths_ms: Mapping[ReplyStage, object]
) -> None:
    """Add the next reply of a log without a clock.

    It gets a made-up time, so long after the one before that their stages cannot overlap.
    """
    if latency_s := log.delay_s(latency_ms, 1000):
        speech = LoggedSpeech(len(log.speeches) * len(STAGES) * MAX_WAIT_S, latency_s)
        # Zero is also what is written for a stage that was not measured.
        lengths_s = {stage: log.delay_s(ms, 1000) or None for stage, ms in lengths_ms.items()}
        log.add_in_sequence(speech, lengths_s)


_VAPI = {ENDPOINTING: "endpointing", STT: "transcriber", LLM: "model", TTS: "voice"}


def read_vapi_latencies(document: Json) -> AgentLog | None:
    """Read a call's `turnLatencies`."""
    for call in calls_in(document):
        if (turns := at(call, "artifact", "performanceMetrics", "turnLatencies")) is not None:
            log = _without_clock(read_vapi(document))
            for turn in turns:
                lengths_ms = {stage: at(turn, f"{name}Latency") for stage, name in _VAPI.items()}
                _add_in_order(log, at(turn, "turnLatency"), lengths_ms)
            return log
    return None


_RETELL = {"asr": STT, "llm": LLM, "s2s": LLM, "knowledge_base": TOOL, "tts": TTS}


def read_retell_latencies(document: Json) -> AgentLog | None:
    """Read a call's `latency`. A stage's list is of use only if it has a value for each reply."""
    for call in calls_in(document):
        if (waits_ms := at(call, "latency", "e2e", "values")) is not None:
            log, usable = _without_clock(read_retell(document)), {}
            for name, stage in _RETELL.items():
                if len(values_ms := at(call, "latency", name, "values") or ()) == len(waits_ms):
                    usable[stage] = values_ms
                elif values_ms:
                    log.warnings.append(
                        f"its log has {len(values_ms):,} values of {name} for {len(waits_ms):,} "
                        "replies and does not say which is whose, so that stage is unexplained"
                    )
            for place, wait_ms in enumerate(waits_ms):
                _add_in_order(log, wait_ms, {stage: own[place] for stage, own in usable.items()})
            return log
    return None
