"""Each format of log gives the stages that were set, and a bad log a clear error."""

import json
from datetime import UTC, datetime

import pytest

from tests.logs import calls
from tests.logs.calls import COLUMNS, EPOCH_S, exchanges, judged, replies, spans
from turnnat_ray import InputError, judge

WITH_TOOLS = calls.table, calls.session_report, calls.livekit_trace, calls.pipecat_trace
SCRIPT = exchanges()


def parts(result):
    return [[row[name] or 0 for name in COLUMNS] for row in replies(result)]


def assert_as_scripted(result, script):
    expected = [[s.endpointing_s, 0, s.llm_s, s.tool_s, s.tts_s, 0.1] for s in script]
    assert parts(result) == [pytest.approx(row, abs=0.003) for row in expected]
    for row, one in zip(replies(result), script, strict=True):
        assert sum(row[name] or 0 for name in COLUMNS) == pytest.approx(row["latency_s"])
        assert row["logged_latency_s"] == pytest.approx(one.latency_s, abs=0.002)


@pytest.mark.parametrize("write", [*WITH_TOOLS, calls.elevenlabs])
@pytest.mark.parametrize("agent", [0, 1])
def test_a_log_gives_each_stage_and_the_agents_channel(tmp_path, write, agent):
    script = exchanges(tool_at={2, 5})
    result = judged(tmp_path, spans(script)[:: 1 if agent else -1], write(script))
    assert_as_scripted(result, script)
    assert {(row["channel"], row["speaker"]) for row in replies(result)} == {(agent, "agent")}
    assert not result.scores["warnings"]


def test_vapis_latencies_have_only_an_order_and_zero_is_no_measurement(tmp_path):
    result = judged(tmp_path, spans(SCRIPT), calls.vapi(SCRIPT))
    assert_as_scripted(result, SCRIPT)
    assert {(row["stt_s"], row["tool_s"]) for row in replies(result)} == {(None, None)}


def test_a_list_of_retells_that_does_not_fit_the_replies_is_not_guessed_at(tmp_path):
    log = calls.retell(SCRIPT)
    log["call"]["latency"]["tts"]["values"].insert(0, 900)
    result = judged(tmp_path, spans(SCRIPT), log)
    assert [row["llm_s"] for row in replies(result)] == [one.llm_s for one in SCRIPT]
    assert {row["tts_s"] for row in replies(result)} == {None}
    assert "9 values of tts for 8 replies" in result.scores["warnings"]


def test_a_collector_writes_a_trace_in_lines(tmp_path):
    every = calls.pipecat_trace(SCRIPT)["resourceSpans"][0]["scopeSpans"][0]["spans"]
    lines = (json.dumps(calls.Spans(every[first::3]).document()) for first in range(3))
    (path := tmp_path / "traces.jsonl").write_text("\r\n".join(lines) + "\r\n")
    assert_as_scripted(judge(*spans(SCRIPT), log=path), SCRIPT)


def test_a_table_may_have_dates_and_whole_stages(tmp_path):
    rows = []
    for one in SCRIPT:
        asked_s, sentence_s = one.stop_s + 0.5, one.reply_s - one.tts_s
        for stage, *times_s in (
            ("Endpointing", one.stop_s, asked_s),
            ("LLM", asked_s, one.reply_s + 1),
            ("TTS", sentence_s, one.reply_s + 1.5),
            ("speech", one.reply_s, one.reply_s + one.reply_length_s),
        ):
            start, end = (datetime.fromtimestamp(EPOCH_S + t, UTC).isoformat() for t in times_s)
            rows.append({"Stage": stage, "Start": start, "End": end})
    assert_as_scripted(judged(tmp_path, spans(SCRIPT), rows), SCRIPT)


def test_a_stage_gets_only_the_time_that_it_adds(tmp_path):
    report = calls.session_report(SCRIPT)
    late, _, _, early = (item["metrics"] for item in report["chat_history"]["items"][:4])
    first = report["chat_history"]["items"][1]["metrics"]
    late |= {"transcription_delay": 0.8, "end_of_turn_delay": 0.801}
    first["llm_node_ttft"] -= 0.301
    early["llm_node_ttft"] += 0.3  # It began during endpointing.
    held_up, preemptive = parts(judged(tmp_path, spans(SCRIPT), report))[:2]
    assert held_up[:3] == pytest.approx([0.5, 0.301, SCRIPT[0].llm_s - 0.301], abs=0.003)
    assert preemptive[:3] == pytest.approx([0.5, 0, SCRIPT[1].llm_s], abs=0.003)


def test_where_pipecats_vad_missed_the_words_the_timer_runs_from_their_transcript(tmp_path):
    trace = calls.pipecat_trace(SCRIPT)
    turn = next(
        s for s in trace["resourceSpans"][0]["scopeSpans"][0]["spans"] if s["name"] == "turn"
    )
    turn["attributes"] = []
    row = replies(judged(tmp_path, spans(SCRIPT), trace))[0]
    assert (row["endpointing_s"], row["unexplained_s"], row["logged_latency_s"]) == (0.3, 0.3, None)


def test_the_developers_callback_is_not_charged_to_the_model(tmp_path):
    script = exchanges(tool_at={0})
    user, call, *_ = (report := calls.session_report(script))["chat_history"]["items"]
    user["metrics"]["on_user_turn_completed_delay"] = 1.8
    call["created_at"] += 2.3
    expected = [0.5, 0, 0.5 + script[0].llm_s, 0.7, script[0].tts_s, 1.9]
    assert parts(judged(tmp_path, spans(script), report))[0] == pytest.approx(expected, abs=0.003)


def test_a_stage_without_an_end_was_cancelled(tmp_path):
    log = [*calls.table(SCRIPT), {"stage": "tts", "start": SCRIPT[1].start_s, "end": ""}]
    assert_as_scripted(judged(tmp_path, spans(SCRIPT), log), SCRIPT)


@pytest.mark.parametrize("value", [200.5, -3, float("nan"), "soon"])
def test_an_absurd_value_is_left_out_with_a_warning(tmp_path, value):
    report = calls.session_report(SCRIPT)
    report["chat_history"]["items"][4]["metrics"]["end_of_turn_delay"] = value
    report["chat_history"]["items"][5]["metrics"]["e2e_latency"] = value
    result = judged(tmp_path, spans(SCRIPT), report)
    row = replies(result)[2]
    assert (row["endpointing_s"], row["logged_latency_s"]) == (0, None)
    assert (row["llm_s"], row["unexplained_s"]) == pytest.approx((SCRIPT[2].llm_s, 0.6), abs=0.002)
    assert "its log has 2 absurd values" in result.scores["warnings"]


def two_calls():
    trace = calls.Spans()
    trace.add("conversation", 0, 9), trace.add("conversation", 5, 20)
    return trace.document()


def without_metrics():
    trace = calls.Spans()
    trace.add("turn", 0, 9), trace.add("tts", 1, 2)
    return trace.document()


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ({"name": "x"}, "no known format of logs"),
        ([{"speaker": "a", "start": 1, "end": 2}], "no known format of logs"),
        ([{"stage": "vad", "start": 1, "end": 2}], "row 2: stage must be endpointing, stt"),
        ([{"stage": "llm", "start": 1, "end": 2}], "needs rows of tts or speech"),
        ([{"stage": "tts", "start": 1000, "end": 1300}], "give seconds"),
        ([{"stage": "tts", "start": "soon", "end": 2}], "row 2: start must be a number"),
        ({"chat_history": {"items": [{"role": "user"}]}}, "as LiveKit's session report"),
        ({"resourceSpans": []}, "no spans of LiveKit Agents or of Pipecat"),
        (two_calls(), "the spans of 2 calls"),
        (without_metrics(), "enable_metrics=True"),
    ],
)
def test_a_bad_log_is_named_with_the_cause(tmp_path, log, cause):
    with pytest.raises(InputError, match=rf"the log .*log\.\w+ cannot be used: .*{cause}"):
        judged(tmp_path, spans(SCRIPT), log)


@pytest.mark.parametrize("write", [calls.session_report, calls.pipecat_trace])
def test_the_logs_words_are_quoted_unless_that_is_turned_off(tmp_path, write):
    fault = judged(tmp_path, spans(SCRIPT), write(SCRIPT)).faults.to_pylist()[0]
    assert (fault["user_said"], fault["agent_said"]) == ("Is it open?", "It is open.")
    assert "open" not in str(judged(tmp_path, spans(SCRIPT), write(SCRIPT), quotes=False).rows)


def test_words_of_a_speech_that_was_cut_short_are_not_taken_as_said(tmp_path):
    report = calls.session_report(SCRIPT)
    report["chat_history"]["items"][3] |= {"interrupted": True, "content": ["Never said."]}
    rows = judged(tmp_path, spans(SCRIPT), report).rows
    assert "It is open." in str(rows)
    assert "Never said" not in str(rows)
