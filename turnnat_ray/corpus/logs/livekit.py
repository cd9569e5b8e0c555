"""LiveKit's session report, and what its traces share with it."""

from collections.abc import Iterable
from itertools import pairwise
from math import inf
from typing import Any

from turnnat_ray.corpus.formats.draft import Json
from turnnat_ray.corpus.formats.services import at
from turnnat_ray.timing.logged.agent_log import MAX_WAIT_S, AgentLog, LoggedSpeech, UserWords
from turnnat_ray.timing.logged.stages import ENDPOINTING, LLM, STT, TOOL, TTS

_SETTINGS = {
    "min_endpointing_delay": "endpointing.min_delay",
    "max_endpointing_delay": "endpointing.max_delay",
    "allow_interruptions": "interruption.enabled",
    "min_interruption_duration": "interruption.min_duration",
    "min_interruption_words": "interruption.min_words",
    "preemptive_generation": "preemptive_generation.enabled",
}


def add_dropped_replies(log: AgentLog, states: Iterable[tuple[float, str]]) -> None:
    """Add each time that the agent went from thinking back to listening without a word."""
    for (start_s, state), (end_s, following) in pairwise(sorted(states)):
        if (state, following) == ("thinking", "listening"):
            log.dropped_s.append((start_s, end_s))


def add_user_turn(log: AgentLog, said: UserWords, decision: Any, transcript: Any) -> None:
    """Add the user's words, and the delays from their end to the end of turn and the transcript."""
    if decision and log.delay_s(decision) is None:
        return  # Its times are stale too.
    log.user_words.append(said)
    if decision:  # It is 0 if it was not measured.
        log.add_from(said.end_s, ENDPOINTING, decision)
        log.add_from(said.end_s, STT, transcript)


def _add_message(log: AgentLog, item: Json) -> None:
    metrics = item.get("metrics") or {}
    start_s, stop_s = metrics.get("started_speaking_at"), metrics.get("stopped_speaking_at")
    text = " ".join(part for part in item.get("content") or () if isinstance(part, str)).strip()
    if item["role"] == "user" and stop_s:
        delays = metrics.get("end_of_turn_delay"), metrics.get("transcription_delay")
        add_user_turn(log, UserWords(start_s or stop_s, stop_s, text), *delays)
    elif item["role"] == "assistant" and start_s:
        latency_s = log.delay_s(metrics.get("e2e_latency"))
        is_cut = bool(item.get("interrupted"))
        log.speeches.append(LoggedSpeech(start_s, latency_s, text, is_cut, stop_s or inf))
        audio_s = start_s - (log.delay_s(metrics.get("playback_latency")) or 0)
        sentence_s = log.add_until(audio_s, TTS, metrics.get("tts_node_ttfb"))
        log.add_until(sentence_s, LLM, metrics.get("llm_node_ttfs", metrics.get("llm_node_ttft")))


def _add_turns_without_speech(log: AgentLog, events: Iterable[Json]) -> None:
    """Where the VAD missed the user's words, endpointing runs from their transcript."""
    final_s = None
    for event in events:
        if event["type"] == "user_input_transcribed" and event["is_final"]:
            final_s = event["created_at"]
        elif final_s and at(event, "item", "role") == "user":
            if not at(event, "item", "metrics", "end_of_turn_delay"):
                log.add_from(final_s, ENDPOINTING, event["created_at"] - final_s)
            final_s = None


def _add_tools(log: AgentLog, items: list[Json]) -> None:
    """The report does not time the request that chose a tool. It fills the time up to the call."""
    results_s = {
        one["call_id"]: one["created_at"] for one in items if one["type"] == "function_call_output"
    }
    calls = [one for one in items if one["type"] == "function_call" and one["call_id"] in results_s]
    for call in calls:
        log.add_from(call["created_at"], TOOL, results_s[call["call_id"]] - call["created_at"])
    ends_s = [end_s for _, end_s, stage in log.stages if stage in (ENDPOINTING, TOOL)]
    # The developer's callback runs between the end of the turn and the request.
    for metrics in (one.get("metrics") or {} for one in items if one.get("role") == "user"):
        names = "stopped_speaking_at", "end_of_turn_delay", "on_user_turn_completed_delay"
        ends_s.append(sum(one for one in map(metrics.get, names) if isinstance(one, int | float)))
    for called_s in {one["created_at"] for one in calls}:
        asked_s = max((one for one in ends_s if one <= called_s), default=called_s)
        # Once the agent has spoken, the user no longer waits for that request.
        if not any(asked_s < one.start_s < called_s for one in log.speeches):
            log.add_from(asked_s, LLM, min(called_s - asked_s, MAX_WAIT_S))


def read_session_report(report: Json) -> AgentLog | None:
    """Read what `SessionReport.to_dict` gives."""
    if not isinstance(items := at(report, "chat_history", "items"), list):
        return None
    first_s = min((one["created_at"] for one in items if "created_at" in one), default=0)
    log = AgentLog(
        origin_s=report.get("audio_recording_started_at") or first_s,
        usual_channel=1 if report.get("audio_recording_path") else None,
    )
    for item in (one for one in items if one["type"] == "message"):
        _add_message(log, item)
    _add_tools(log, items)
    _add_turns_without_speech(log, events := report.get("events") or ())
    changes = (one for one in events if one["type"] == "agent_state_changed")
    add_dropped_replies(log, ((one["created_at"], one["new_state"]) for one in changes))
    for key, name in _SETTINGS.items():
        value = at(report, "options", key)
        value = value.get("enabled") if isinstance(value, dict) else value
        log.settings |= {name: value} if isinstance(value, int | float) else {}
    log.least_timer_s = log.settings.get("endpointing.min_delay", 0)
    return log
