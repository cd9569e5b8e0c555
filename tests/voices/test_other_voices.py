"""A notice, a transfer and other people on a two-channel line are told by their voices."""

import numpy as np
import pytest

import turnnat_ray as tn
from tests.audio.media import RATE, source_of
from tests.voices.calls import (
    AGENT,
    CORI,
    JOHN,
    LJ,
    USER,
    Line,
    exchanges,
    greeted,
    latencies_s,
    phrases,
    spliced,
)
from tools import judge_lines, line_sounds
from turnnat_ray.timing.activity import split
from turnnat_ray.vad.cache import cached_profile
from turnnat_ray.voices.prints import likeness, vectors

NOTICE = [Line(AGENT, CORI, 0.1), Line(AGENT, CORI, 0.3)]


def judged(lines, **options):
    return tn.judge(spliced(lines).samples, sample_rate=RATE, speakers="caller,agent", **options)


def print_of(samples):
    return vectors(samples, np.ones(len(samples) // 512, bool), 512).sum(axis=0)


def test_a_print_goes_by_the_voice_and_not_by_words_or_loudness():
    first, second = (np.stack([print_of(phrases(v)[n]) for v in (LJ, JOHN, CORI)]) for n in (0, 1))
    alike = likeness(first[:, None], second)
    assert alike.diagonal().min() > alike[~np.eye(3, dtype=bool)].max() + 0.25
    assert likeness(first[0], print_of(phrases(LJ)[0] / 30)) > 0.999


def test_cached_prints_equal_fresh_ones(tmp_path):
    source = source_of(spliced(greeted([0.5])).write(tmp_path / "a.wav"))
    fresh, stored = (cached_profile(source, str(tmp_path)).prints for _ in range(2))
    assert fresh.any()
    assert np.array_equal(fresh, stored)


def test_spans_are_split_evenly():
    assert split(np.array([[0, 10], [20, 45]]), 10).tolist() == [
        [0, 10],
        [20, 28],
        [28, 36],
        [36, 45],
    ]
    assert split(np.zeros((0, 2), int), 10).shape == (0, 2)


def test_to_speak_over_a_notice_is_no_barge_in():
    lines = [*NOTICE, Line(USER, JOHN, -4.5), Line(AGENT, LJ, 3), *exchanges([0.5, 0.8])]
    found, trusted = judged(lines), judged(lines, trust_timing=True)
    assert "talk_over" in trusted.faults["fault"].to_pylist()
    assert not len(found.faults)
    notice = found.floor.to_pylist()[0]
    assert (notice["outcome"], notice["start_time"]) == ("excused", 0)
    assert notice["end_time"] == pytest.approx(spliced(lines).spans_s[1][1], abs=0.3)
    assert latencies_s(found) == pytest.approx([0.5, 0.8], abs=0.1)
    assert "overlap" not in found.events["kind"].to_pylist()
    assert found.scores["dialog_nll"] == trusted.scores["dialog_nll"]


def test_a_notice_does_not_hide_a_late_greeting():
    (fault,) = judged([*NOTICE, Line(AGENT, LJ, 6), *exchanges([0.5])]).faults.to_pylist()
    assert (fault["fault"], fault["measure_s"]) == ("late_greeting", pytest.approx(6, abs=0.2))


def test_another_voice_does_not_excuse_an_agent_that_had_died():
    tries = [Line(USER, JOHN), Line(USER, JOHN, 6), Line(USER, JOHN, 6)]
    found = judged([*greeted([0.5, 0.8]), *tries, Line(AGENT, CORI, 6), Line(AGENT, CORI)])
    assert found.faults["fault"].to_pylist() == ["no_answer"] * 2
    assert found.floor["outcome"][-1].as_py() == "unclear"


def test_a_late_notice_does_not_hide_the_wait_for_it():
    found = judged([Line(AGENT, CORI, 12), *NOTICE[1:], *greeted([0.5, 0.8])])
    assert found.faults["fault"].to_pylist() == ["late_greeting"]


def test_a_loud_notice_does_not_make_the_agent_background():
    loud = [line._replace(gain=2) for line in NOTICE]
    soft = [one._replace(gain=0.3 if one.channel else 1) for one in greeted([0.5, 2.6, 0.8])]
    assert latencies_s(judged([*loud, *soft])) == pytest.approx([0.5, 2.6, 0.8], abs=0.12)


@pytest.mark.parametrize("n_after", [1, 6])
def test_another_voice_ends_the_scoring_unless_the_user_sets_the_end(n_after):
    lines = [*greeted([0.5, 0.8]), *exchanges([2.6] * n_after, agent=CORI), Line(AGENT, CORI)]
    found = judged(lines)
    assert latencies_s(found) == pytest.approx([0.5, 0.8], abs=0.1)
    last = found.floor.to_pylist()[-1]
    assert last["reason"] == "the call was transferred"
    assert last["start_time"] == pytest.approx(spliced(lines).spans_s[5][1], abs=0.2)
    assert len(judged(lines, score_until=1000).faults) == n_after


def test_an_agent_whose_voice_comes_back_is_judged_to_the_end():
    found = judged([*greeted([0.5]), *exchanges([0.6] * 3, agent=CORI), *exchanges([2.7, 0.6])])
    assert found.faults["fault"].to_pylist() == ["slow_reply"]


@pytest.mark.parametrize("voice", [LJ, JOHN, CORI])
def test_one_voice_is_never_split(voice):
    assert not judged(greeted([0.5] * 6, (voice + 1) % 3, voice)).scores["warnings"]


def with_soft_voice_in_a_wait(tmp_path, voice):
    call = spliced(greeted([0.5, 0.6, 0.5, 8, 0.5]))
    at = round((call.spans_s[7][1] + 1) * RATE)
    sound = line_sounds.in_room(phrases(voice)[-1], RATE, np.random.default_rng(0))
    call.samples[AGENT, at : at + len(sound)] += 0.12 * (phrases(LJ)[-1] if voice == LJ else sound)
    speech, _ = judge_lines.heard(source_of(call.write(tmp_path / "a.wav")), None)
    return [one.latency_ms for one in judge_lines.replies(speech) if one.channel == AGENT][3]


def test_a_soft_voice_ends_a_wait_only_if_it_is_the_speakers(tmp_path):
    assert with_soft_voice_in_a_wait(tmp_path, JOHN) == pytest.approx(8000, abs=120)
    assert with_soft_voice_in_a_wait(tmp_path, LJ) == pytest.approx(1000, abs=120)


def test_a_few_odd_sounds_prove_no_other_talk(tmp_path):
    call = spliced(greeted([2.5] * 4))
    for number in (1, 3, 5):
        at = round((call.spans_s[number][1] + 1) * RATE)
        call.samples[AGENT, at : at + RATE // 3] += 0.3 * phrases(CORI)[number][RATE:][: RATE // 3]
    own, published = judge_lines.heard(source_of(call.write(tmp_path / "a.wav")), None)
    assert own.doubts == ()
    assert np.array_equal(own.activity, published.activity)


def test_whoever_takes_over_the_telephone_is_kept_though_softer():
    later = [one._replace(gain=1 if one.channel else 0.2) for one in exchanges([0.7] * 3, CORI)]
    found = judged([*greeted([0.5] * 4), *later])
    assert latencies_s(found) == pytest.approx([0.5] * 4 + [0.7] * 3, abs=0.12)
