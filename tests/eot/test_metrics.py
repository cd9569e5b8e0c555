import math

import numpy as np
import pytest

from turnnat_ray.eot import metrics
from turnnat_ray.eot.metrics import Scoreboard
from turnnat_ray.eot.points import Point
from turnnat_ray.eot.policies import (
    BaselineSweep,
    DetectorSweep,
    Rule,
    ScoredSilence,
    best_policies,
)


def board(recordings, thresholds=(0.5,), partial=()):
    """Sum recordings given as (is_eot, scores by detector)."""
    levels = dict.fromkeys(recordings[0][1], thresholds)
    scoreboard = Scoreboard(levels, partial)
    for is_eot, scores in recordings:
        arrays = {name: np.array(own) for name, own in scores.items()}
        scoreboard.add(np.array(is_eot, bool), arrays, levels)
    return scoreboard.results().to_json()


def width(estimate):
    return estimate["ci95_high"] - estimate["ci95_low"]


def test_counts_rates_and_auc_of_a_small_case():
    scores = [0.9, 0.355, 0.2, 0.355, 0.1]
    summary = board([([1, 1, 1, 0, 0], {"a": scores})], (0.355, 0.5))
    low, high = summary["detectors"]["a"]["at_threshold"]
    counts = ("true_end", "missed_end", "true_hold", "false_takeover")
    assert [[row[name] for name in counts] for row in (low, high)] == [[2, 1, 1, 1], [1, 2, 2, 0]]
    assert (low["false_takeover_rate"]["value"], low["missed_end_rate"]["value"]) == (0.5, 1 / 3)
    # No error in two holds is Wilson's 0 to 0.66, not a certain zero.
    assert high["false_takeover_rate"]["ci95_high"] == pytest.approx(0.658, abs=1e-3)
    assert summary["detectors"]["a"]["auc"]["value"] == 4.5 / 6
    assert not summary["enough_points"]


def test_a_missing_label_gives_nulls_and_a_perfect_handful_no_certainty():
    only_holds = board([([0, 0], {"a": [0.1, 0.7], "b": [0.1, 0.2]})])["detectors"]["a"]
    assert only_holds["auc"]["value"] is None
    assert only_holds["at_threshold"][0]["missed_end_rate"]["value"] is None
    perfect = board([([1, 1, 0, 0], {"a": [0.9, 0.8, 0.1, 0.2]})])["detectors"]["a"]["auc"]
    assert perfect["value"] == 1
    assert perfect["ci95_low"] < 0.5


def test_intervals_widen_when_errors_come_by_recording():
    holds = [0] * 20
    together = board([(holds, {"a": [0.9 * (n % 2)] * 20}) for n in range(12)])
    spread = board([(holds, {"a": [0.9, 0.0] * 10}) for _ in range(12)])
    wide, narrow = (s["detectors"]["a"]["at_threshold"][0] for s in (together, spread))
    assert wide["false_takeover"] == narrow["false_takeover"]
    assert width(wide["false_takeover_rate"]) > 3 * width(narrow["false_takeover_rate"])


def noisy_recordings(n_recordings):
    rng, recordings = np.random.default_rng(0), []
    for _ in range(n_recordings):
        is_eot, noise = np.arange(20) < 8, rng.uniform(0, 0.7, 20)
        scores = {"a": noise + 0.1 * is_eot, "better": noise + 0.13 * is_eot}
        recordings.append((is_eot, scores | {"same": scores["a"]}))
    return recordings


def test_paired_intervals_find_a_difference_that_separate_ones_hide():
    summary = board(noisy_recordings(12))
    first, better = (summary["detectors"][name]["auc"] for name in ("a", "better"))
    assert better["ci95_low"] < first["value"] < better["value"]
    verdicts = {
        (d["detector"], d["minus"]): d["verdict"]
        for d in summary["differences"]
        if d["metric"] == "auc"
    }
    assert verdicts == {
        ("better", "a"): "higher",
        ("same", "a"): "no clear difference",
        ("same", "better"): "lower",
    }
    few = board(noisy_recordings(3))["differences"]
    assert {difference["verdict"] for difference in few} == {"too few points to decide"}


@pytest.mark.parametrize("n_with_both", [12, 4])
def test_points_that_one_lacks_are_left_out_of_its_pairs_and_of_nothing_else(n_with_both):
    whole = noisy_recordings(20)
    gappy = [
        (is_eot, scores | {"better": scores["better"] if n < n_with_both else np.full(20, np.nan)})
        for n, (is_eot, scores) in enumerate(whole)
    ]
    found, full, both = board(gappy, partial=["better"]), board(whole), board(whole[:n_with_both])
    n_lacking = 20 - n_with_both
    unscored = {"n_eot_unscored": 8 * n_lacking, "n_hold_unscored": 12 * n_lacking}
    assert found["detectors"]["a"] == full["detectors"]["a"]
    assert found["detectors"]["better"] == both["detectors"]["better"] | unscored
    differences = zip(*(one["differences"] for one in (found, full, both)), strict=True)
    for own, on_all, on_both in differences:
        has_gaps = "better" in (own["detector"], own["minus"])
        assert own == (on_both | {"n_points": 20 * n_with_both} if has_gaps else on_all)


def test_auc_is_exact_and_stays_close_once_scores_are_only_counted(monkeypatch):
    recordings = [(is_eot, {"a": scores["a"]}) for is_eot, scores in noisy_recordings(300)]
    ends = np.concatenate([scores["a"][is_eot] for is_eot, scores in recordings])
    holds = np.concatenate([scores["a"][~is_eot] for is_eot, scores in recordings])
    exact = board(recordings)["detectors"]["a"]["auc"]
    assert exact["value"] == pytest.approx(np.mean(ends[:, None] > holds), abs=1e-12)
    monkeypatch.setattr(metrics, "MAX_EXACT_POINTS", 1000)
    counted = board(recordings)["detectors"]["a"]["auc"]
    assert counted != exact
    assert counted == pytest.approx(exact, abs=1e-4)


def literal_policy(spans, policy, first_above):
    """One policy's results, written as eot-bench defines them."""
    cut, waits, detected = [], [], []
    for is_eot, times_us, scores in spans:
        asked = [(t / 1e6, s) for t, s in zip(times_us, scores, strict=True)]
        fires = [t for t, s in asked if s > policy["threshold"] and (first_above or t == 0.2)]
        action = max(policy["action_delay"], min(fires, default=math.inf))
        end, length = min(action, policy["timeout"]), asked[-1][0]
        if is_eot:
            waits.append(end)
            detected.append(action <= policy["timeout"])
        elif 0.2 <= length <= 5:
            cut.append(length > end + 1e-9)
    return [np.mean(values) for values in (cut, waits, detected)]


@pytest.mark.parametrize("first_above", [False, True])
def test_the_sweep_equals_its_definition(first_above):
    rng, spans, silences = np.random.default_rng(1), [], []
    sweep, own_sweep = DetectorSweep(acts_on_ties=False), DetectorSweep()
    for number in range(30):
        times_us = 100_000 * np.arange(rng.choice([3, 4, 7, 11, 16, 51, 52]))
        # Scores on the grid of thresholds, to tell "above" from "at least".
        is_eot, scores = number % 3 == 0, rng.integers(0, 101, len(times_us)) / 100
        spans.append((is_eot, times_us, scores))
        point = Point(200_000, "eot" if is_eot else "hold", 0, times_us[-1])
        if silence := ScoredSilence.of(
            point, dict(zip(times_us, scores, strict=True)), first_above
        ):
            sweep.add(silence, number % 10)
            own_sweep.add(silence, number % 10)
            silences.append(silence)
    _, waits_s = own_sweep.outcomes()
    for rule, wait_s in list(zip(sweep.rules, waits_s, strict=True))[::23]:
        waits_us = [rule.acts_after_us(silence) for silence in silences if silence.is_eot]
        assert np.mean(waits_us) / 1e6 == pytest.approx(wait_s)
    policies = [policy.to_json() for policy in sweep.policies()]
    assert len(policies) == 101 * 9 * 6
    for policy in policies[::23]:
        found = [policy[name] for name in ("cutoff_rate", "mean_latency", "detect_rate")]
        assert found == pytest.approx(literal_policy(spans, policy, first_above))
    results = np.array([(p["mean_latency"], p["cutoff_rate"]) for p in policies])
    distinct = np.unique(results, axis=0)
    unbeaten = [tuple(r) for r in distinct if (distinct <= r).all(1).sum() == 1]
    assert unbeaten == [tuple(r) for r in results[[p["on_front"] for p in policies]]]


def test_budgets_beside_the_silence_baseline():
    sweep, baseline = DetectorSweep(), BaselineSweep()
    for is_eot, length_us, score in [
        (False, 500_000, 0.1),
        (False, 900_000, 0.7),
        (True, 2_000_000, 0.8),
        (True, 2_000_000, 0.6),
    ]:
        for one in (sweep, baseline):
            one.add(ScoredSilence(is_eot, length_us, [200_000], [score]))
    model = sweep.with_diagnostics(best_policies(sweep.policies())).to_json()
    silence = best_policies(baseline.policies()).to_json()
    # Above 0.7, one end is found at 0.2 s and the other times out at 1 s.
    assert model["latency_at_5pct"]["mean_latency"] == 0.6
    assert model["mean_frontier_latency_0_10"] == pytest.approx(0.6)
    assert [model[f"cutoff_at_{ms}ms"]["cutoff_rate"] for ms in (300, 600)] == [0.5, 0]
    assert [silence[f"cutoff_at_{ms}ms"]["cutoff_rate"] for ms in (300, 600)] == [1, 0.5]
    assert silence["latency_at_5pct"]["mean_latency"] == 0.9
    assert {key: model[key] for key in ("n_hold_spans", "n_eot_spans", "auc", "ap")} == {
        "n_hold_spans": 2,
        "n_eot_spans": 2,
        "auc": 0.75,
        "ap": pytest.approx(5 / 6),
    }
    assert set(best_policies(DetectorSweep().policies()).to_json().values()) == {None}


def test_a_score_equal_to_the_threshold_ends_the_turn_in_a_recommended_policy_too():
    rule, sweep = Rule(0.5, 300_000, 2_000_000), DetectorSweep()
    end = ScoredSilence(True, 3_000_000, [200_000], [0.5])
    for silence in (end, ScoredSilence(False, 400_000, [200_000], [0.49])):
        sweep.add(silence)
    assert rule.acts_after_us(end) == 300_000
    assert [own[sweep.rules.index(rule)] for own in sweep.outcomes()] == [0, 0.3]
