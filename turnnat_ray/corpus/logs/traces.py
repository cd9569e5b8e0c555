"""OpenTelemetry traces of LiveKit and of Pipecat, as OTLP JSON."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from turnnat_ray.corpus.formats.draft import Json
from turnnat_ray.corpus.formats.services import at
from turnnat_ray.corpus.logs.livekit import add_dropped_replies, add_user_turn
from turnnat_ray.errors import InputError
from turnnat_ray.timing.logged.agent_log import ROUNDING_S, AgentLog, LoggedSpeech, UserWords
from turnnat_ray.timing.logged.stages import ENDPOINTING, LLM, STT, TOOL, TTS


class TraceSpan(NamedTuple):
    """A span of a trace. Its times are seconds since the epoch."""

    start_s: float
    end_s: float
    id: str
    parent: str
    attributes: Mapping[str, Any]
    events: Sequence[Json]

    def text(self, name: str) -> str:
        """Return one of LiveKit's texts, whose names gained `pii` in its later releases."""
        return str(self.attributes.get(f"lk.pii.{name}") or self.attributes.get(f"lk.{name}") or "")


Trace = Mapping[str, list[TraceSpan]]
"""The spans of each name, in order of start."""


def _attributes(owner: Json) -> dict[str, Any]:
    return {
        one["key"]: int(value) if kind == "intValue" else value
        for one in owner.get("attributes") or ()
        for kind, value in (one.get("value") or {}).items()
    }


def _time_s(owner: Json, key: str) -> float:
    return int(at(owner, key)) / 1e9


def _trace(documents: Sequence[Json]) -> Trace:
    found: dict[str, dict[str, TraceSpan]] = defaultdict(dict)
    for resource in (one for document in documents for one in at(document, "resourceSpans") or ()):
        for span in (
            s for scope in at(resource, "scopeSpans") or () for s in scope.get("spans", ())
        ):
            times_s = _time_s(span, "startTimeUnixNano"), _time_s(span, "endTimeUnixNano")
            ids = at(span, "spanId"), at(span, "parentSpanId")
            details = _attributes(span), span.get("events") or ()
            found[span["name"]][ids[0]] = TraceSpan(*times_s, *ids, *details)
    return defaultdict(list, {name: sorted(own.values()) for name, own in found.items()})


def _livekit_log(trace: Trace) -> AgentLog:
    log = AgentLog()
    children: dict[tuple[str, str], list[TraceSpan]] = defaultdict(list)
    for name in ("user_speaking", "agent_speaking", "llm_node", "tts_node", "eou_wait"):
        for span in trace[name]:
            children[span.parent, name].append(span)
    for turn in trace["user_turn"]:
        if spoken := children[turn.id, "user_speaking"]:
            delays = map(turn.attributes.get, ("lk.end_of_turn_delay", "lk.transcription_delay"))
            said = UserWords(spoken[0].start_s, spoken[-1].end_s, turn.text("user_transcript"))
            add_user_turn(log, said, *delays)
        if not turn.attributes.get("lk.end_of_turn_delay"):  # The VAD has missed the words.
            for wait in children[turn.id, "eou_wait"][-1:]:
                log.add_from(wait.start_s, ENDPOINTING, wait.end_s - wait.start_s)
    for turn in trace["agent_turn"]:
        _add_livekit_turn(
            log, turn, *(children[turn.id, n] for n in ("llm_node", "tts_node", "agent_speaking"))
        )
    for tool in trace["function_tool"]:
        log.add_from(tool.start_s, TOOL, tool.end_s - tool.start_s)
    events = (one for session in trace["agent_session"] for one in session.events)
    changes = (one for one in events if one["name"] == "agent_state_changed")
    add_dropped_replies(
        log, ((_time_s(one, "timeUnixNano"), _attributes(one)["lk.new_state"]) for one in changes)
    )
    return log


def _add_livekit_turn(
    log: AgentLog,
    turn: TraceSpan,
    requests: Sequence[TraceSpan],
    syntheses: Sequence[TraceSpan],
    speeches: Sequence[TraceSpan],
) -> None:
    """A turn has a request for each round of tools, and its speech may pause and resume."""
    for place, request in enumerate(requests):
        until_s = requests[place + 1].start_s if requests[place + 1 :] else turn.end_s
        synthesis = next((s for s in syntheses if request.start_s <= s.start_s < until_s), None)
        speech = next((s for s in speeches if synthesis and s.start_s >= synthesis.start_s), None)
        sentence_s = request.end_s
        if synthesis and speech:
            ttfb_s = synthesis.attributes.get("lk.response.ttfb")
            sentence_s = log.add_until(speech.start_s, TTS, ttfb_s)
        log.add_from(request.start_s, LLM, max(0, min(sentence_s, request.end_s) - request.start_s))
    for place, speech in enumerate(speeches):
        until_s = speeches[place - 1].start_s if place else 0
        texts = (
            one.text("response.text") for one in requests if until_s < one.start_s < speech.start_s
        )
        is_cut = speech is speeches[-1] and bool(turn.attributes.get("lk.interrupted"))
        latency_s = None if place else log.delay_s(turn.attributes.get("lk.e2e_latency"))
        log.speeches.append(
            LoggedSpeech(speech.start_s, latency_s, " ".join(texts).strip(), is_cut, speech.end_s)
        )


PIPECAT_VAD_STOP_S = 0.2
"""Its default. The trace holds no settings."""
MAX_TRANSCRIPT_DELAY_S = 4
_TOOL_RESULT = re.compile(
    r'"role": "tool"|"tool_result"|"toolResult"|"function_(response|call_output)"'
)


def _n_tool_results(request: TraceSpan) -> int:
    return len(_TOOL_RESULT.findall(str(request.attributes.get("input", ""))))


def _add_pipecat_requests(log: AgentLog, trace: Trace) -> None:
    """Tools have no spans. One ran before each request that brings the model a new result."""
    for request, following in pairwise([*trace["llm"], None]):
        assert request
        until_s = following.start_s if following else float("inf")
        synthesis = next((s for s in trace["tts"] if request.start_s <= s.start_s < until_s), None)
        sentence_s = min(request.end_s, synthesis.start_s) if synthesis else request.end_s
        log.add_from(request.start_s, LLM, sentence_s - request.start_s)
        if following and _n_tool_results(following) > _n_tool_results(request):
            log.add_from(request.end_s, TOOL, max(0, following.start_s - request.end_s))
        elif following and not (synthesis and "metrics.ttfb" in synthesis.attributes):
            log.dropped_s.append((request.start_s, request.end_s))


def _add_pipecat_latency(log: AgentLog, trace: Trace, turn: TraceSpan) -> None:
    """A turn has one latency, which is that of the first speech after its last transcript."""
    own = [n for n, one in enumerate(log.speeches) if turn.start_s <= one.start_s <= turn.end_s]
    if not own:
        return
    last, is_cut = log.speeches[own[-1]], bool(turn.attributes.get("turn.was_interrupted"))
    log.speeches[own[-1]] = last._replace(is_interrupted=is_cut, until_s=turn.end_s)
    final_s = max((one.end_s for one in trace["stt"] if one.end_s < last.start_s), default=0)
    place = next(n for n in own if log.speeches[n].start_s > final_s)
    latency_s = log.delay_s(turn.attributes.get("turn.user_bot_latency_seconds"))
    log.speeches[place] = log.speeches[place]._replace(latency_s=latency_s)


def _add_pipecat_decisions(log: AgentLog, trace: Trace) -> None:
    """A user's turn ends with the first request after its transcript.

    The end of their speech follows from a reply's latency or the recogniser's delay. If the VAD
    has missed the words, neither is recent, and the timer runs from the transcript.
    """
    stops_s = [one.start_s - one.latency_s for one in log.speeches if one.latency_s is not None]
    for before_s, asked_s in pairwise([0, *(one.start_s for one in trace["llm"])]):
        finals = [one for one in trace["stt"] if before_s < one.end_s - ROUNDING_S <= asked_s]
        if not finals:
            continue
        final_s, delay_s = finals[-1].end_s, log.delay_s(finals[-1].attributes.get("metrics.ttfb"))
        since_s = max(before_s, final_s - MAX_TRANSCRIPT_DELAY_S)
        known_s = [*stops_s, final_s - (delay_s or 0)]
        stop_s = next((one for one in known_s if since_s < one < asked_s), min(final_s, asked_s))
        log.add_from(stop_s, ENDPOINTING, asked_s - stop_s)
        log.add_from(stop_s, STT, max(0, final_s - stop_s))


def _pipecat_log(trace: Trace) -> AgentLog:
    log = AgentLog(least_timer_s=PIPECAT_VAD_STOP_S)
    for span in (one for one in trace["tts"] if "metrics.ttfb" in one.attributes):
        audio_s = log.add_from(span.start_s, TTS, span.attributes["metrics.ttfb"])
        log.speeches.append(LoggedSpeech(audio_s, None, str(span.attributes.get("text", ""))))
    if trace["tts"] and not log.speeches:
        raise InputError("its spans have no metrics; set enable_metrics=True in PipelineParams")
    _add_pipecat_requests(log, trace)
    for turn in trace["turn"]:
        _add_pipecat_latency(log, trace, turn)
    _add_pipecat_decisions(log, trace)
    log.user_words = [
        UserWords(one.start_s, one.end_s, str(one.attributes.get("transcript", "")))
        for one in trace["stt"]
    ]
    return log


def read_trace(documents: Sequence[Json]) -> AgentLog | None:
    """Read one call's spans. A collector's file exporter writes them in several documents."""
    if at(documents[0], "resourceSpans") is None:
        return None
    trace = _trace(documents)
    if (n_calls := len(trace["agent_session"]) + len(trace["conversation"])) > 1:
        raise InputError(f"it holds the spans of {n_calls:,} calls; save each call's in a file")
    if not (trace["agent_turn"] or trace["turn"] or n_calls):
        raise InputError("it holds no spans of LiveKit Agents or of Pipecat")
    log = _livekit_log(trace) if trace["agent_turn"] else _pipecat_log(trace)
    log.origin_s = min(own[0].start_s for own in trace.values() if own)
    return log
