"""Events, their surprise and speakers' figures, on drawn timelines: a mark is 0.2 s."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support import drawn, scripted_talk
from turnnat_ray.call import Call
from turnnat_ray.scoring.analysis import Rules
from turnnat_ray.scoring.judge import judge
from turnnat_ray.scoring.moments import moments_of
from turnnat_ray.scoring.rows import event_rows
from turnnat_ray.vad.speech import ChannelHealth, Speech

RULES = Rules()
ALIVE = (None, None)


def talk(caller, agent):
    return drawn(caller, agent, frames_per_mark=10)


def judged(activity, from_s=0, dead_from_s=ALIVE):
    health = tuple(ChannelHealth(0.5, dead_from_s=own_s) for own_s in dead_from_s)
    speech = replace(Speech.of(activity), health=health)
    found = judge(Call(speech, ("caller", "agent"), from_s), RULES)
    return SimpleNamespace(
        segment=found.scores,
        speakers=[speaker.scores for speaker in found.speakers],
        events=event_rows("call", found.analysis),
        worst_moments=[moment.text for moment in moments_of("call", found.analysis)],
    )


def listed(rows):
    return [(e["kind"], e["speaker"], e["start_time"], e["end_time"]) for e in rows.events]


EVERY_KIND = talk(
    "##########..##########...........##########...............",
    "................##......##############.......##########...",
)


def test_each_kind_is_found_and_laid_at_the_right_speaker():
    assert listed(judged(EVERY_KIND)) == [
        ("pause", "caller", 2.0, 2.4),
        ("backchannel", "agent", 3.2, 3.6),
        ("gap", "agent", 4.4, 4.8),
        ("overlap", "caller", 6.6, 7.6),
        ("gap", "agent", 8.6, 9.0),
    ]


def test_speakers_figures():
    caller, agent = judged(EVERY_KIND).speakers
    assert (caller["overlap_rate"], caller["interruption_rate"], caller["gap_p50_s"]) == (
        1,
        1,
        None,
    )
    assert (agent["overlap_rate"], agent["gap_p90_s"], agent["yield_p50_s"]) == (0, 0.4, 1.0)
    assert agent["backchannels_per_min"] == pytest.approx(10)
    assert agent["talk_share"] == pytest.approx(26 / 56)


def test_swapping_the_channels_only_swaps_the_names():
    activity = scripted_talk(3).activity()
    straight, swapped = judged(activity), judged(activity[::-1])
    assert swapped.segment["timing_surprise"] == pytest.approx(straight.segment["timing_surprise"])
    assert swapped.speakers[0]["gap_p90_s"] == straight.speakers[1]["gap_p90_s"]


def test_a_late_reply_becomes_a_sentence():
    rows = judged(talk("." * 405 + "#" * 10 + "." * 22, "." * 427 + "#" * 10))
    sentence = "1:23 agent replied after 2.4 s, slower than 99% of replies in Switchboard"
    assert [event["finding"] for event in rows.events] == rows.worst_moments == [sentence]
    event = rows.events[0]
    assert np.exp(-event["surprise"]) == pytest.approx(1 - event["percentile"] / 100, rel=1e-3)


def test_a_one_word_answer_is_a_turn_so_the_wait_after_it_is_the_agents():
    rows = judged(talk("............##....................", "##########..............##########"))
    assert listed(rows) == [("gap", "caller", 2.0, 2.4), ("gap", "agent", 2.8, 4.8)]


def test_backchannels_stand_out_by_coming_close_together():
    rows = judged(talk("#" * 60, ".....#..#" + "." * 45 + "#....."))
    first, repeated, distant = (event["surprise"] for event in rows.events)
    assert first == 0 < distant < 1 < 4 < repeated


def test_a_prompt_stays_out_of_every_figure_but_the_reply_to_it_counts():
    activity = talk("######" + "." * 20 + "######" + "." * 13, "." * 35 + "#" * 10)
    assert judged(activity).segment["num_findings"] == 1
    rows = judged(activity, from_s=6.6)
    assert listed(rows) == [("gap", "agent", 6.4, 7.0)]
    assert [one["talk_share"] for one in rows.speakers] == [0, 1]
    assert rows.speakers[1]["num_unanswered"] == 0


def test_a_reply_that_begins_before_the_prompts_stated_end_still_counts():
    activity = talk("#" * 10 + "." * 20, "." * 11 + "#" * 19)
    assert listed(judged(activity, from_s=3)) == [("gap", "agent", 2.0, 2.2)]
    assert listed(judged(activity, from_s=5.8)) == []


def test_a_dead_channel_is_not_taken_for_unanswered_turns():
    activity = talk("." * 12 + ("#" * 10 + "." * 20) * 8, "#" * 10 + "." * 242)
    assert judged(activity).speakers[1]["num_unanswered"] == 7
    rows = judged(activity, dead_from_s=(None, 2.0))
    assert (rows.speakers[1]["num_unanswered"], rows.segment["num_findings"]) == (0, 0)
    assert rows.segment["breakdown"] == "agent is dead from 0:02"


def test_the_score_grows_with_neither_length_nor_the_count_of_events():
    def score(turn, n_exchanges):
        own, other = "#" * turn + "..", "." * (turn + 2)
        activity = talk((own + other) * n_exchanges, (other + own) * n_exchanges)
        return judged(activity).segment["timing_surprise"]

    assert score(20, 3) == pytest.approx(score(20, 40)) == pytest.approx(score(8, 40))


def test_the_worst_window_holds_the_bad_moment():
    activity = scripted_talk(0, 200).activity()
    quiet = 6000 + np.flatnonzero(~activity[:, 6000:].any(axis=0))[0]
    stalled = np.insert(activity, [quiet] * 200, False, axis=1)
    before, after = judged(activity).segment, judged(stalled).segment
    assert after["worst_window_start_s"] <= quiet / 50 < after["worst_window_end_s"]
    assert after["worst_window_surprise"] > after["timing_surprise"] > before["timing_surprise"]
    assert after["human_percentile"] > before["human_percentile"]


@pytest.mark.parametrize("n_frames", [0, 1, 500])
@pytest.mark.parametrize("active", [False, True])
def test_uniform_activity_has_no_score(n_frames, active):
    assert judged(np.full((2, n_frames), active)).segment["timing_surprise"] is None
