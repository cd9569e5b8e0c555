"""No delay, fault, muting or idle time improves a headline, a rank, a verdict or a gate."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.stats import binom

import turnnat_ray as tn
from tests.support import unwrapped
from tools.judge_gate import calls_of
from turnnat_ray.summary.gate import Calls, ReleaseVerdict, judge_release

FAULTS = ("cut_off", "talk_over", "false_stop", "no_answer", "dead_air")
FROM_WORST = [
    {ReleaseVerdict.WORSE, ReleaseVerdict.UNJUDGED},
    {ReleaseVerdict.UNCLEAR},
    {ReleaseVerdict.BETTER},
]


@dataclass(frozen=True)
class Exchange:
    latency_s: float
    thinks_s: float = 0.6
    asks_s: float = 3
    pauses_s: float = 0
    answers_s: float = 4
    faults: frozenset = frozenset()
    is_muted: bool = False
    n_murmurs: int = 0
    n_tries: int = 1


@dataclass(frozen=True)
class Call:
    exchanges: tuple
    lead_s: float = 0.5
    tail_s: float = 3
    """Nothing shows that a last reply is missing if the recording ends at once."""

    def changed(self, places, change):
        each = enumerate(self.exchanges)
        return replace(self, exchanges=tuple(change(e) if n in places else e for n, e in each))

    def judged(self):
        user, agent = [], [(self.lead_s, now := self.lead_s + 2.5)]
        for one in self.exchanges:
            now += one.thinks_s
            if one.pauses_s:
                user.append((now, now + 2))
                now += 2 + one.pauses_s
            for _ in range(one.n_tries - 1):
                user.append((now, now + one.asks_s))
                now += one.asks_s + 1.9
            if "no_answer" in one.faults:
                user.append((now, now + one.asks_s))
                now += one.asks_s + 6
            user.append((now, now := now + one.asks_s))
            now += -0.7 if "cut_off" in one.faults else one.latency_s
            said = []
            if "dead_air" in one.faults:
                said.append((now, now + 1.5))
                now += 7.5
            if "false_stop" in one.faults:
                said.append((now, now + 3))
                user.append((now + 2.5, now + 2.8))
                now += 6.5
            said.append((now, now := now + one.answers_s))
            user += [(now - 3 - 2 * n, now - 2.7 - 2 * n) for n in range(one.n_murmurs)]
            if "talk_over" in one.faults:
                user.append((now - 2.9, now - 1))  # Too long for a goodbye, if it comes last.
            agent += [] if one.is_muted else said
        return tn.judge({"user": user, "agent": agent}, duration_s=now + self.tail_s)


def seconds(low, high):
    return st.integers(round(10 * low), round(10 * high)).map(lambda tenths: tenths / 10)


EXCHANGES = st.builds(
    Exchange,
    latency_s=seconds(0.1, 3) | seconds(3, 12),
    thinks_s=seconds(0.3, 2),
    asks_s=seconds(2, 5),
    pauses_s=st.sampled_from([0, 0.4, 1.2]),
    answers_s=seconds(4, 7),
    n_tries=st.sampled_from([1, 1, 3]),
    faults=st.frozensets(st.sampled_from(FAULTS), max_size=1),
)
CALLS = st.builds(Call, st.lists(EXCHANGES, min_size=2, max_size=5).map(tuple))


@st.composite
def harms(draw):
    """Return the name of a harm, and the function that does it to a call."""
    kind = draw(st.sampled_from(["delay", "mute", "idle", *FAULTS]))
    places, extra_s = draw(st.sets(st.integers(0, 4), min_size=1)), draw(seconds(0.1, 20))

    def harm(call):
        if kind == "delay":
            return call.changed(places, lambda e: replace(e, latency_s=e.latency_s + extra_s))
        if kind == "mute":
            return call.changed(range(min(places), 5), lambda e: replace(e, is_muted=True))
        if kind == "idle":
            call = call.changed(places, lambda e: replace(e, thinks_s=e.thinks_s + extra_s))
            return replace(call, lead_s=call.lead_s + extra_s, tail_s=call.tail_s + extra_s)
        return call.changed(places, lambda e: replace(e, faults=e.faults | {kind}))

    return kind, harm


def agents(judged):
    return next(row for row in judged.speaker_scores.to_pylist() if row["role"] == "agent")


def verdict(old, new, are_paired=True):
    return judge_release(calls_of(old), calls_of(new), are_paired).verdict


def standing(old, new):
    """Return the new release's ranking score and its best place; without a rank it is last."""
    compared = tn.compare_groups({"old": old, "new": new}, paired=True)
    row = next(row for row in compared.tables["groups"].to_pylist() if row["name"] == "new")
    return compared.figures["new.agent.ranking_score"], row["rank"] or 3


@pytest.mark.slow
@settings(max_examples=200, deadline=None, derandomize=True)
@given(CALLS, harms())
@example(
    Call((Exchange(9.9, n_tries=3),)),
    ("cut_off", lambda call: call.changed([0], lambda e: replace(e, faults={"cut_off"}))),
)
def test_no_harm_improves_a_calls_headline(call, named_harm):
    kind, harm = named_harm
    before, after = call.judged(), harm(call).judged()
    assert (calls_of([after]).badness >= calls_of([before]).badness - 1e-9).all()
    if kind in ("delay", "idle"):
        for name in ("faults_per_min", "gap_p50_s", "gap_p90_s"):
            assert (agents(after)[name] or 0) >= (agents(before)[name] or 0) - 1e-6


@pytest.mark.slow
@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(CALLS, min_size=7, max_size=7),
    st.sampled_from([0.3, 1, 2]),
    harms(),
    st.sets(st.integers(0, 6), min_size=1),
)
def test_no_harm_improves_a_rank_a_verdict_or_a_gate(calls, pace, named_harm, harmed):
    paced = [c.changed(range(5), lambda e: replace(e, latency_s=pace * e.latency_s)) for c in calls]
    old, new = ([call.judged() for call in release] for release in (calls, paced))
    worse = [named_harm[1](paced[n]).judged() if n in harmed else one for n, one in enumerate(new)]
    (score, rank), (worse_score, worse_rank) = standing(old, new), standing(old, worse)
    assert worse_score >= score - 1e-9
    assert worse_rank >= rank
    for are_paired in (True, False):
        before, after = (
            next(n for n, own in enumerate(FROM_WORST) if verdict(old, one, are_paired) in own)
            for one in (new, worse)
        )
        assert after <= before


def release(latency_s, n_exchanges=6, n_calls=8, **fields):
    exchanges = ([Exchange(latency_s + n / 50, **fields)] * n_exchanges for n in range(n_calls))
    return [Call(tuple(own)).judged() for own in exchanges]


@pytest.mark.parametrize(("quick_s", "slow_s"), [(2.3, 4.6), (0.2, 0.7), (8, 16)])
def test_a_slower_agent_is_worse_and_ranks_behind(quick_s, slow_s):
    quick, slow = release(quick_s), release(slow_s)
    assert (verdict(quick, slow), standing(quick, slow)[1]) == (ReleaseVerdict.WORSE, 2)
    assert (verdict(slow, quick), standing(slow, quick)[1]) == (ReleaseVerdict.BETTER, 1)


def test_an_agent_that_hangs_up_before_it_turns_slow_is_worse_and_has_no_rank():
    whole = [Call((Exchange(0.5), *[Exchange(3 + n / 10)] * 5)).judged() for n in range(8)]
    cut = release(0.5, n_exchanges=1)
    gate = judge_release(calls_of(whole), calls_of(cut), are_paired=True)
    assert (gate.worse_in, gate.better_in, gate.n_ended_early) == (["completed_replies"], [], 8)
    assert standing(whole, cut)[1] == 3


def test_a_wait_costs_what_the_manual_says():
    costs = [agents(Call((Exchange(s),)).judged())["cost_per_turn"] for s in (0.5, 2, 3.5, 9)]
    assert costs == pytest.approx([0.02, 0.25, 0.5, 0.87], abs=0.005)


@pytest.mark.parametrize("fault", FAULTS[:4])
def test_a_fault_spoils_one_turn(fault):
    row = agents(Call((Exchange(0.5), Exchange(0.5, faults=frozenset([fault])))).judged())
    assert row[f"num_{fault}"] == 1
    assert row["spoilt_turn_share"] == pytest.approx(1 / 2 if fault == "cut_off" else 1 / 3)


def test_a_reply_that_is_left_out_is_not_called_good():
    muted = Exchange(0.5, answers_s=2, is_muted=True)
    row = agents(Call((Exchange(0.5), muted, Exchange(0.5))).judged())
    assert (row["num_faults"], row["num_long_waits"], row["completed_replies"]) == (1, 1, 2)


@pytest.mark.slow
@pytest.mark.parametrize("are_paired", [True, False])
@pytest.mark.parametrize("n_calls", [6, 12, 60])
def test_an_equal_agent_seldom_fails(n_calls, are_paired):
    rng = np.random.default_rng(0)

    def drawn():
        n_turns = rng.integers(4, 12, n_calls)
        spoilt = rng.binomial(n_turns, 0.08)
        cost = (spoilt + rng.beta(2, 4, n_calls) * (n_turns - spoilt)) / n_turns
        return Calls(np.c_[cost, spoilt / n_turns, spoilt - n_turns], n_turns / 1)

    n_failed = sum(judge_release(drawn(), drawn(), are_paired).fails for _ in range(400))
    assert n_failed <= binom.ppf(0.99, 400, 0.05)


def test_calls_that_the_new_release_has_lost_may_be_its_worst():
    old = calls_of(release(1, n_exchanges=2, n_calls=4) * 25)
    lost = np.where(np.arange(100) < 18, np.nan, 0)
    new = Calls(old.badness + lost[:, None], old.n_exchanges + lost)
    assert judge_release(old, new, are_paired=True).verdict == ReleaseVerdict.UNJUDGED
    assert judge_release(new, old, are_paired=True).verdict == ReleaseVerdict.UNCLEAR


@pytest.mark.parametrize("trick", [{"answers_s": 12, "n_murmurs": 4}, {"n_tries": 4}])
def test_making_the_user_speak_more_does_not_hide_a_slower_agent(trick):
    quick, slow = release(2.5), release(3, **trick)
    assert (verdict(quick, slow), standing(quick, slow)[1]) == (ReleaseVerdict.WORSE, 2)
    assert standing(slow, quick)[1] == 1


def test_a_silence_after_a_holding_phrase_is_a_wait():
    judged = tn.judge({"user": [(4, 7)], "agent": [(0.5, 3), (7.5, 8.7), (11.7, 15)]})
    assert (agents(judged)["num_faults"], agents(judged)["cost_per_turn"]) == (0, 0.5)


@pytest.mark.parametrize(("n_bad", "n_calls"), [(5, 12), (8, 50), (14, 200)])
def test_a_disaster_in_a_minority_of_the_calls_is_worse(n_bad, n_calls):
    (usual,), (bad,) = (release(latency_s, 2, 1) for latency_s in (1, 12))
    new = [bad] * n_bad + [usual] * (n_calls - n_bad)
    assert verdict([usual] * n_calls, new) == ReleaseVerdict.WORSE


def test_hanging_up_in_some_calls_wins_nothing():
    old, new = release(1.2, 10, 12), release(1.1, 10, 7) + release(1.1, 1, 5)
    assert verdict(old, new) == ReleaseVerdict.UNJUDGED
    compared = tn.compare_groups({"old": old, "new": new}, paired=True)
    assert {row["worst_rank"] for row in compared.tables["groups"].to_pylist()} == {2}
    assert "end clearly sooner" in unwrapped(repr(compared))
