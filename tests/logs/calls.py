"""A scripted call, and its log in each format."""

import json
from typing import NamedTuple

import numpy as np

from tests.support import write_csv
from turnnat_ray import judge

EPOCH_S = 1_790_000_000
STAGES = "endpointing", "stt", "llm", "tool", "tts"
COLUMNS = [f"{name}_s" for name in (*STAGES, "unexplained")]


class Exchange(NamedTuple):
    """The user speaks, and the agent replies after its stages and the line's delay."""

    start_s: float
    stop_s: float
    endpointing_s: float
    llm_s: float
    tool_s: float
    tts_s: float
    reply_length_s: float

    @property
    def latency_s(self):
        return self.endpointing_s + self.llm_s + self.tool_s + self.tts_s

    @property
    def reply_s(self):
        return self.stop_s + self.latency_s


def exchanges(seed=0, n=8, llm_s=(0.3, 2.2), tool_at=()):
    rng, time_s, found = np.random.default_rng(seed), 1, []
    for number in range(n):
        length_s, thinking_s, tts_s, reply_s = (
            round(rng.uniform(*bounds), 2) for bounds in ((2, 7), llm_s, (0.1, 0.3), (2, 7))
        )
        tool_s = 3 * (number in tool_at)
        found.append(Exchange(time_s, time_s + length_s, 0.5, thinking_s, tool_s, tts_s, reply_s))
        time_s = round(found[-1].reply_s + reply_s + rng.uniform(1.3, 1.8), 2)
    return found


def spans(script, line_s=0.1, slips=None):
    """Return the user's spans and the agent's. `slips` adds seconds within some waits, for good."""
    user, agent, late_s = [], [], 0
    for number, one in enumerate(script):
        user.append((one.start_s + late_s, one.stop_s + late_s - line_s))
        late_s += (slips or {}).get(number, 0)
        agent.append((one.reply_s + late_s, one.reply_s + one.reply_length_s + late_s))
    return user, agent


def table(script, origin_s=0):
    rows = []
    for one in script:
        time_s = origin_s + one.stop_s
        for stage in ("endpointing", "tool", "llm", "tts"):
            if length_s := getattr(one, f"{stage}_s"):
                rows.append({"stage": stage, "start": time_s, "end": (time_s := time_s + length_s)})
    return rows


def session_report(script):
    items = []
    for number, one in enumerate(script):
        start_s, stop_s, reply_s = (EPOCH_S + t for t in (one.start_s, one.stop_s, one.reply_s))
        heard = {"started_speaking_at": start_s, "stopped_speaking_at": stop_s}
        heard |= {"end_of_turn_delay": one.endpointing_s, "transcription_delay": 0.2}
        said = {"started_speaking_at": reply_s, "e2e_latency": one.latency_s}
        said |= {"llm_node_ttft": one.llm_s, "tts_node_ttfb": one.tts_s}
        message = {"type": "message", "created_at": stop_s}
        items.append(message | {"role": "user", "content": ["Is it open?"], "metrics": heard})
        if one.tool_s:
            call, called_s = {"call_id": str(number)}, stop_s + one.endpointing_s
            items.append(call | {"type": "function_call", "created_at": called_s})
            items.append(call | {"type": "function_call_output", "created_at": called_s + 3})
        items.append(message | {"role": "assistant", "content": ["It is open."], "metrics": said})
    return {
        "audio_recording_started_at": EPOCH_S - 1.7,
        "audio_recording_path": "audio.ogg",
        "options": {"min_endpointing_delay": 0.5, "preemptive_generation": {"enabled": False}},
        "chat_history": {"items": items},
        "events": [],
    }


class Spans(list):
    def add(self, name, start_s, end_s, parent=None, **attributes):
        kinds = {float: "doubleValue", str: "stringValue", bool: "boolValue"}
        span = {"name": name, "spanId": f"{len(self):016x}", "parentSpanId": parent}
        span["startTimeUnixNano"], span["endTimeUnixNano"] = (
            str(round(1e9 * (EPOCH_S + time_s))) for time_s in (start_s, end_s)
        )
        span["attributes"] = [
            {"key": key.replace("__", "."), "value": {kinds[type(value)]: value}}
            for key, value in attributes.items()
        ]
        self.append(span)
        return span["spanId"]

    def document(self):
        return {"resourceSpans": [{"scopeSpans": [{"spans": self}]}]}


def livekit_trace(script):
    trace = Spans()
    trace.add("agent_session", 0, script[-1].reply_s + 9)
    for one in script:
        decided_s, sentence_s = one.stop_s + one.endpointing_s, one.reply_s - one.tts_s
        delays = {"lk__end_of_turn_delay": one.endpointing_s, "lk__transcription_delay": 0.2}
        user = trace.add("user_turn", one.start_s, decided_s, **delays)
        trace.add("user_speaking", one.start_s, one.stop_s, user)
        end_s = one.reply_s + one.reply_length_s
        turn = trace.add("agent_turn", decided_s, end_s, lk__e2e_latency=one.latency_s)
        if one.tool_s:
            trace.add("function_tool", decided_s, decided_s + one.tool_s, turn)
        trace.add("llm_node", decided_s + one.tool_s, sentence_s + 1, turn)
        trace.add("tts_node", sentence_s - 0.1, end_s - 1, turn, lk__response__ttfb=one.tts_s)
        trace.add("agent_speaking", one.reply_s, end_s, turn)
    return trace.document()


def pipecat_trace(script):
    trace, messages = Spans(), []
    trace.add("conversation", 0, script[-1].reply_s + 9)
    for one in script:
        asked_s, sentence_s = one.stop_s + one.endpointing_s, one.reply_s - one.tts_s
        end_s = one.reply_s + one.reply_length_s
        trace.add("turn", one.start_s, end_s, turn__user_bot_latency_seconds=one.latency_s)
        trace.add("stt", one.start_s, one.stop_s + 0.2, transcript="Is it open?")
        if one.tool_s:
            trace.add("llm", asked_s, asked_s, input=json.dumps(messages))
            messages.append({"role": "tool"})
        trace.add("llm", asked_s + one.tool_s, sentence_s + 1, input=json.dumps(messages))
        trace.add("tts", sentence_s, end_s - 1, metrics__ttfb=one.tts_s, text="It is open.")
    return trace.document()


def elevenlabs(script):
    entries = []
    for one in script:
        elapsed_s = {
            "turn_silence_before_initiation": one.endpointing_s,
            "llm_service_ttf_sentence": one.llm_s,
            "tts_service_ttfb": one.tts_s,
            "ttf_audio_since_silence": one.latency_s,
        }
        metrics = {f"convai_{name}": {"elapsed_time": s} for name, s in elapsed_s.items()}
        entries.append({"role": "user", "time_in_call_secs": int(one.start_s), "message": "Open?"})
        agent = {"role": "agent", "time_in_call_secs": int(one.reply_s)}
        if one.tool_s:
            entries.append(agent | {"tool_results": [{"tool_latency_secs": one.tool_s}]})
        entries.append(
            agent | {"message": "Yes.", "conversation_turn_metrics": {"metrics": metrics}}
        )
    return {"transcript": entries}


def vapi(script):
    names = {
        "endpointing": "endpointing_s",
        "model": "llm_s",
        "voice": "tts_s",
        "turn": "latency_s",
    }
    turns = [
        {f"{name}Latency": round(1000 * getattr(one, own)) for name, own in names.items()}
        | {"transcriberLatency": 0}
        for one in script
    ]
    messages = [
        {"role": role, "message": text, "secondsFromStart": start_s, "duration": 1000 * length_s}
        for one in script
        for role, text, start_s, length_s in (
            ("user", "Is it open?", one.start_s, one.stop_s - one.start_s),
            ("bot", "It is open.", one.reply_s, one.reply_length_s),
        )
    ]
    return {"artifact": {"messages": messages, "performanceMetrics": {"turnLatencies": turns}}}


def retell(script):
    names = {"e2e": "latency_s", "llm": "llm_s", "tts": "tts_s"}
    values = {
        name: {"values": [1000 * getattr(one, own) for one in script]}
        for name, own in names.items()
    }
    return {"call": {"latency": values}}


def saved(folder, log, name="log"):
    if isinstance(log, list):
        write_csv(path := folder / f"{name}.csv", log)
    else:
        (path := folder / f"{name}.json").write_text(json.dumps(log))
    return path


def judged(folder, heard, log, **options):
    return judge(*heard, log=saved(folder, log), **options)


def replies(result):
    return [row for row in result.turns.to_pylist() if row["role"] == "agent"]
