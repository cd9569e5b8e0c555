"""One call's figures and limits in Python, under the command's names."""

import json

import pytest

import turnnat_ray as tn
from tests.support import agent_call, run, write_csv, write_timing
from turnnat_ray.timing.segments import Segments

ROLES = {"speakers": "caller,agent", "segment_id": "booking"}
CUT_IN = [(1, 0.5, 3, ""), (0, 3.5, 9, ""), (1, 6, 12, ""), (0, 12.5, 15, ""), (1, 19, 22, "")]


def failure(judged, *limits):
    with pytest.raises(AssertionError) as raised:
        judged.check(*limits)
    return str(raised.value).splitlines()


def test_every_figure_has_the_commands_name_and_value(tmp_path):
    timing = write_timing(tmp_path / "call.json", agent_call([0.5, 3, 1]))
    assert (
        run(
            "score",
            "--timing",
            timing,
            "--speakers",
            "caller,agent",
            "--output-dir",
            tmp_path / "out",
        )
        == 0
    )
    stored = json.loads((tmp_path / "out" / "metrics.json").read_text())["figures"]
    judged = tn.judge(timing, **ROLES)
    assert judged.figures == stored
    assert judged["agent.gap_p90_s"] == judged["Agent.gap_p90_s"] == stored["agent.gap_p90_s"] > 2
    assert ("agent.gap_p90_s" in judged, "agent.p90" in judged) == (True, False)
    with pytest.raises(KeyError, match=r"the nearest are agent\.gap_p90_s"):
        judged["agent.gap_p90"]


def test_a_limit_that_holds_lists_just_its_own_moments():
    judged = tn.judge(Segments.of(CUT_IN).to_json(), **ROLES)
    judged.check("agent.num_cut_off>1", "agent.gap_p90_s>5")
    assert failure(judged, "agent.num_cut_off>0", "agent.num_stall>0") == [
        "booking fails agent.num_cut_off>0: it is 1, from 1 recording",
        "  0:06 agent cut caller off, and both spoke for 3.0 s (booking@6.00-9.00:cut_off)",
    ]
    assert failure(judged, "agent.gap_max_s>0.4")[1:] == ["  0:15 agent replied after 4.0 s"]
    assert len(failure(judged, "agent.num_faults>0")) == 3
    assert "replied after 4.0 s" in "".join(failure(judged, "agent.slow_reply_share>0")[1:][:1])
    assert failure(judged, "caller.interruption_rate>=0", "agent.talk_share>0")[1].startswith(
        "booking fails"
    )


def test_what_cannot_be_judged_never_passes():
    people = tn.judge(agent_call([0.5]).to_json())
    assert "no such figure" in failure(people, "agent.num_cut_off>0")[0]
    mute = tn.judge([(0, 3), (9, 12)], [], **ROLES)
    assert "could not be measured" in failure(mute, "agent.gap_p90_s>2")[0]
    for limits in ((), ("agent.num_cut_off",), ("worse",)):
        with pytest.raises(tn.InputError):
            people.check(*limits)


def test_a_mark_lets_a_check_pass_and_one_that_is_outdated_is_named(tmp_path):
    wrong = ["booking@6.00-9.00:cut_off", "booking@30.00-34.00:slow_reply"]
    marks = write_csv(tmp_path / "marks.csv", [{"fault_id": one, "mark": "wrong"} for one in wrong])
    judged = tn.judge(Segments.of(CUT_IN).to_json(), marks=marks, **ROLES)
    judged.check("agent.num_cut_off>0")
    assert failure(judged, "agent.num_faults>0")[-1] == f"No longer found: {wrong[1]}"
