"""Tying a log to its recording, and what it then adds to the account of the floor."""

import pytest

from tests.logs import calls
from tests.logs.calls import EPOCH_S, exchanges, judged, replies, spans
from turnnat_ray import InputError, judge

SCRIPT = exchanges(n=12)
CLOCKED = calls.table, calls.session_report, calls.pipecat_trace, calls.elevenlabs


def llm_s(result):
    return [row["llm_s"] for row in replies(result)]


def agents(result):
    return next(row for row in result.speaker_scores.to_pylist() if row["role"] == "agent")


@pytest.mark.parametrize("origin_s", [-40, 2.3, 300, EPOCH_S])
def test_the_clocks_may_be_far_apart(tmp_path, origin_s):
    result = judged(tmp_path, spans(SCRIPT), calls.table(SCRIPT, origin_s))
    assert llm_s(result) == pytest.approx([one.llm_s for one in SCRIPT], abs=0.002)


def test_a_call_of_hours_is_matched_whole(tmp_path):
    script = exchanges(n=600)
    for log in (calls.table(script, 77), calls.retell(script)):
        found = llm_s(judged(tmp_path, spans(script), log, speakers="user,agent"))
        assert found == pytest.approx([one.llm_s for one in script], abs=0.002)


def test_the_recording_may_hold_only_part_of_the_call(tmp_path):
    script = exchanges(n=40)
    heard = ([(a - 200, b - 200) for a, b in own if 200 < a < 290] for own in spans(script))
    result = judged(tmp_path, heard, calls.table(script))
    assert (agents(result)["num_unmatched_replies"], len(replies(result)) > 4) == (0, True)


@pytest.mark.parametrize("slip_s", [1.4, 2.7])
def test_a_gap_that_the_recorder_stretched_is_unclear_and_no_fault(tmp_path, slip_s):
    script = exchanges(n=12, llm_s=(0.6, 0.9))
    heard = spans(script, slips={5: slip_s})
    alone = judge(*heard, speakers="user,agent")
    assert alone.faults["fault"].to_pylist() == ["slow_reply"]
    result = judged(tmp_path, heard, calls.session_report(script))
    (row,) = (one for one in result.floor.to_pylist() if one["outcome"] == "unclear")
    assert f"the log one of {script[5].latency_s:.1f} s; the recording slips" in row["reason"]
    assert (len(result.faults), row["latency_s"]) == (0, None)
    assert llm_s(result) == pytest.approx([s.llm_s for s in script if s != script[5]], abs=0.002)
    assert "the recording slips against the log at" in result.scores["warnings"]
    assert agents(result)["cost_per_turn"] < agents(alone)["cost_per_turn"]


def test_a_log_that_only_claims_to_be_quick_excuses_nothing(tmp_path):
    """The clocks agree before and after, so the user did wait. The log saw their end too late."""
    script = exchanges(llm_s=(0.6, 0.9))
    user, agent = spans(script)
    user[4] = user[4][0], user[4][1] - 1.5
    (fault,) = judged(tmp_path, (user, agent), calls.table(script)).faults.to_pylist()
    assert fault["sentence"].endswith("of which its log leaves 1.6 s unexplained")


@pytest.mark.parametrize("late", [{1, 4, 6, 9, 11}, {3, 4, 5}])
def test_replies_that_reach_the_line_late_are_matched_and_stay_the_agents(tmp_path, late):
    script = exchanges(n=12, llm_s=(0.6, 0.9))
    user, agent = spans(script)
    agent = [(a + 1.2 * (place in late), b) for place, (a, b) in enumerate(agent)]
    result = judged(tmp_path, (user, agent), calls.table(script))
    expected = [1.3 if place in late else 0.1 for place in range(12)]
    assert [row["unexplained_s"] for row in replies(result)] == pytest.approx(expected, abs=0.003)
    assert (len(result.faults), result.scores["warnings"]) == (len(late), "")


def test_the_agent_may_be_asked_for_by_the_name_that_the_log_gives_it(tmp_path):
    result = judged(tmp_path, spans(SCRIPT), calls.table(SCRIPT), agent="agent")
    assert agents(result)["channel"] == 1


@pytest.mark.parametrize("write", [*CLOCKED, calls.vapi, calls.retell])
@pytest.mark.parametrize("line_s", [0.1, 0.7])
def test_replies_that_only_one_side_has_stay_unmatched(tmp_path, write, line_s):
    script = exchanges(n=12, llm_s=(0.2, 4))
    script[8] = script[8]._replace(llm_s=0.2)  # Without a clock, its neighbours must differ.
    logged = [one for place, one in enumerate(script) if place != 3]
    heard = spans([one for place, one in enumerate(script) if place != 8], line_s)
    result = judged(tmp_path, heard, write(logged), speakers="user,agent")
    expected = [None if n == 3 else one.llm_s for n, one in enumerate(script) if n != 8]
    assert llm_s(result) == pytest.approx(expected, abs=0.002)
    assert (agents(result)["num_matched_replies"], agents(result)["num_unmatched_replies"]) == (
        10,
        1,
    )


def test_without_a_clock_equal_waits_are_not_guessed_at(tmp_path):
    script = [one._replace(tts_s=0.2) for one in exchanges(llm_s=(1, 1))]
    result = judged(tmp_path, spans(script), calls.vapi(script[1:]), speakers="user,agent")
    assert None in llm_s(result)


@pytest.mark.parametrize("write", [*CLOCKED, calls.vapi])
@pytest.mark.parametrize("seed", range(1, 5))
def test_a_log_of_another_call_is_refused(tmp_path, write, seed):
    with pytest.raises(InputError, match="so it is the log of another call"):
        judged(tmp_path, spans(SCRIPT), write(exchanges(seed, n=12)))


def test_a_log_of_the_other_speaker_is_refused(tmp_path):
    with pytest.raises(InputError, match="speaker on channel 1, and the agent is on channel 0"):
        judged(tmp_path, spans(SCRIPT), calls.table(SCRIPT), speakers="agent,caller")


def test_a_call_that_is_too_short_to_match_is_still_judged(tmp_path):
    result = judged(tmp_path, ([(1, 2)], [(40, 42)]), calls.session_report(SCRIPT[:1]))
    assert [(row["channel"], row["llm_s"]) for row in replies(result)] == [(1, None)]
    assert "nothing in its log could be tied" in result.scores["warnings"]


def test_a_slow_reply_names_its_longest_stage(tmp_path):
    script = exchanges(llm_s=(0.3, 0.6), tool_at={1})
    (fault,) = judged(tmp_path, spans(script), calls.table(script)).faults.to_pylist()
    assert fault["sentence"].endswith("of which a tool took 3.0 s")
    assert fault["longest_stage"] == "tool"


def test_a_tool_at_work_shows_that_a_silence_was_the_agents(tmp_path):
    script = exchanges(llm_s=(0.3, 0.6))
    user, agent = spans(script)
    end_s = agent[-1][1]
    agent.append((end_s + 8, end_s + 11))
    alone = judge(user, agent, speakers="user,agent")
    assert (len(alone.faults), agents(alone)["num_unclear"]) == (0, 1)
    work = [("tool", end_s - 1, end_s + 7.8), ("tts", end_s + 7.8, end_s + 8)]
    log = calls.table(script) + [dict(zip(("stage", "start", "end"), w, strict=True)) for w in work]
    (fault,) = judged(tmp_path, (user, agent), log).faults.to_pylist()
    assert fault["sentence"].endswith("8.0 s in its own turn, of which a tool took 7.8 s")


def test_replies_that_made_no_sound_are_counted_but_are_no_faults(tmp_path):
    script = exchanges(llm_s=(0.3, 0.6), tool_at={6})
    report, pause_s, tool_s = calls.session_report(script), script[2].start_s, script[6].stop_s
    states = {pause_s + 1: "thinking", pause_s + 1.4: "listening"}
    states |= {tool_s + 0.4: "thinking", tool_s + 3.5: "listening"}
    report["events"] = [
        {"type": "agent_state_changed", "created_at": EPOCH_S + time_s, "new_state": state}
        for time_s, state in states.items()
    ]
    unheard = {"started_speaking_at": EPOCH_S + script[4].start_s + 1}
    report["chat_history"]["items"].append(
        {"type": "message", "role": "assistant", "interrupted": True, "metrics": unheard}
    )
    result = judged(tmp_path, spans(script), report)
    rows = [one for one in result.floor.to_pylist() if one["chance"] == "dropped_reply"]
    assert [row["start_time"] for row in rows] == pytest.approx(
        [pause_s + 1, script[4].start_s + 1]
    )
    plain = agents(judged(tmp_path, spans(script), calls.session_report(script)))
    assert (agents(result)["num_dropped_replies"], plain["num_dropped_replies"]) == (2, 0)
    assert all(agents(result)[name] == plain[name] for name in ("num_chances", "fault_rate"))


def test_pipecat_drops_a_reply_whose_request_leads_to_no_speech(tmp_path):
    trace = calls.Spans(calls.pipecat_trace(SCRIPT)["resourceSpans"][0]["scopeSpans"][0]["spans"])
    trace.add("llm", SCRIPT[3].start_s + 1, SCRIPT[3].start_s + 1.3)
    assert agents(judged(tmp_path, spans(SCRIPT), trace.document()))["num_dropped_replies"] == 1
