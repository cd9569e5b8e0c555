import json

import numpy as np
import pytest
from pydantic import ValidationError

from tests.eot.calls import drawn_points, write_logged_calls
from tests.support import read_csv, run, unwrapped, write_csv
from turnnat_ray.eot.policies import USUAL_BUDGET, DetectorSweep, ScoredSilence
from turnnat_ray.eot.recommendation import (
    CUTOFFS_SAVED,
    WAIT_SAVED,
    HeldOutTotals,
    held_out_estimate,
)
from turnnat_ray.eot.settings import AdviceSettings

SKILLS = {"sharp": 4, "twin": 4, "blunt": 0}


def evaluate(folder, *flags):
    assert run("eot", "evaluate", *flags, "--output-dir", folder / "out", "--no-report") == 0
    return json.loads((folder / "out" / "summary.json").read_text())


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("judged")
    flags = write_logged_calls(folder, SKILLS, columns=lambda n: {"Team": f"v{9 + n % 2}"})
    return folder / "out", evaluate(folder, *flags, "--group-by", "team")


def acts_s(rows, name, threshold, delay_s, timeout_s):
    return np.where(np.array([row[name] for row in rows]) > threshold, delay_s, timeout_s)


def cut_offs_and_waits(rows, acted_s):
    is_eot = np.array([row["label"] == "eot" for row in rows])
    lengths_s = np.array([row["silence_end_s"] - row["silence_start_s"] for row in rows])
    return (lengths_s > acted_s + 1e-9)[~is_eot], acted_s[is_eot]


def sweep_of(rows, name):
    sweep = DetectorSweep()
    for row in rows:
        length_us = round(1e6 * (row["silence_end_s"] - row["silence_start_s"]))
        sweep.add(ScoredSilence(row["label"] == "eot", length_us, [200_000], [row[name]]))
    return sweep


def best_rule(rows, name, budget=USUAL_BUDGET):
    (threshold, delay_us, timeout_us), _ = sweep_of(rows, name).safest(budget)
    return threshold, delay_us / 1e6, timeout_us / 1e6


@pytest.mark.slow
def test_a_rule_keeps_its_budget_on_new_calls_where_the_grids_best_does_not():
    new, n_kept, n_lucky_kept = drawn_points(400, {"one": 1.5}, seed=99), 0, 0

    def keeps(rule):
        return cut_offs_and_waits(new, acts_s(new, "one", *rule))[0].mean() <= 0.1

    for seed in range(30):
        rows = drawn_points(20, {"one": 1.5}, seed)
        sweep = sweep_of(rows, "one")
        threshold, delay_us, timeout_us = sweep.rules[USUAL_BUDGET.best(*sweep.outcomes())[0]]
        n_kept += keeps(best_rule(rows, "one"))
        n_lucky_kept += keeps((threshold, delay_us / 1e6, timeout_us / 1e6))
    assert n_lucky_kept <= 15 < 21 <= n_kept


def test_a_rule_does_not_depend_on_the_scale_of_the_scores():
    rows = [row | {"one": round(row["one"], 1)} for row in drawn_points(40, {"one": 2})]
    squeezed = [row | {"one": 0.455 + row["one"] / 10} for row in rows]
    acts = [
        np.where([row["one"] >= threshold for row in own], delay_s, timeout_s).tolist()
        for own in (rows, squeezed)
        for threshold, delay_s, timeout_s in [best_rule(own, "one")]
    ]
    assert acts[0] == acts[1]
    assert len(set(acts[0])) == 2


@pytest.mark.slow
def test_calls_that_cannot_decide_say_how_many_more_it_takes(tmp_path, capsys):
    found = evaluate(tmp_path, *write_logged_calls(tmp_path, {"fair": 0.8}))["recommendation"]
    assert (found["choice"], found["undecided"]) == ("silence", ["fair"])
    n_more = found["n_more_recordings"]
    assert f"It may take about {n_more:,} more recordings" in unwrapped(capsys.readouterr().out)
    flags = write_logged_calls(tmp_path, {"fair": 0.8}, 12 + n_more)
    found = evaluate(tmp_path, *flags)["recommendation"]
    assert (found["choice"], found.get("n_more_recordings")) == ("fair", None)


@pytest.mark.slow
def test_held_out_figures_are_those_of_rules_chosen_without_the_recording(judged):
    summary, rows = judged[1], drawn_points(12, SKILLS)
    advice, folds = summary["recommendation"]["detectors"]["blunt"], {}
    ids = sorted({row["id"] for row in rows})
    for row in rows:
        folds.setdefault(ids.index(row["id"]) % 10, []).append(row)
    tried = [
        cut_offs_and_waits(own, acts_s(own, "blunt", *best_rule(others, "blunt")))
        for own in folds.values()
        if (others := [row for row in rows if row not in own])
    ]
    rate, wait_s = (np.concatenate(part).mean() for part in zip(*tried, strict=True))
    assert advice["held_out"]["cutoff_rate"]["value"] == pytest.approx(rate)
    assert summary["figures"]["blunt.mean_wait_ms"] == pytest.approx(1000 * wait_s)
    assert tuple(advice["setting"].values()) == best_rule(rows, "blunt")


def test_the_best_that_clearly_beats_silence_is_chosen(judged):
    found = judged[1]["recommendation"]
    standing = {name: own["against_silence"] for name, own in found["detectors"].items()}
    assert (standing["sharp"], standing["twin"]) == ("higher", "higher")
    assert standing["blunt"] != "higher"
    saved = {n: found["detectors"][n]["held_out"]["wait_saved_ms"]["value"] for n in SKILLS}
    assert [found["choice"], *found["as_good"]] == sorted(saved, key=saved.get, reverse=True)[:2]
    assert f"Use {found['choice']}: end the turn" in (judged[0] / "reading.md").read_text()


def test_the_worst_moments_are_each_detectors_own_under_its_settings(judged):
    rows, listed = drawn_points(12, SKILLS), read_csv(judged[0] / "mistakes.csv")
    for name in SKILLS:
        rule = judged[1]["recommendation"]["detectors"][name]["setting"].values()
        is_cut, waits_s = cut_offs_and_waits(rows, acts_s(rows, name, *rule))
        cuts, waits = (
            [row for row in listed if (row["detector"], row["kind"]) == (name, kind)]
            for kind in ("cut-off", "long wait")
        )
        assert (len(cuts), len(waits)) == (is_cut.sum(), (waits_s > [*rule][1]).sum())
        order = [(float(row["acted_after_s"]), -float(row["p_eot"])) for row in cuts]
        assert order == sorted(order)
    assert {row["kind"] for row in listed} == {"cut-off", "long wait"}


def test_a_groups_figures_are_those_of_its_recordings(judged):
    slices, rows = judged[1]["slices"], drawn_points(12, SKILLS)
    assert [(one["column"], one["name"]) for one in slices] == [("team", "v9"), ("team", "v10")]
    for parity, one in enumerate(slices):
        ends = [r["blunt"] for r in rows if int(r["id"][4:]) % 2 == parity and r["label"] == "eot"]
        missed = one["detectors"]["blunt"]["figures"]["missed_end_rate"]["value"]
        assert missed == np.mean(np.array(ends) < 0.5)
    waits = [
        float(row["value"])
        for row in read_csv(judged[0] / "slices.csv")
        if (row["detector"], row["metric"]) == ("sharp", "mean_wait_ms")
    ]
    assert np.mean(waits) == pytest.approx(judged[1]["figures"]["sharp.mean_wait_ms"])
    assert waits[0] != waits[1]


def test_without_a_better_detector_the_output_ends_with_silence_and_its_lines(tmp_path, capsys):
    summary = evaluate(tmp_path, *write_logged_calls(tmp_path, {"blunt": 0}), "--max-cutoffs", "5%")
    wait_s = summary["recommendation"]["detectors"]["silence"]["setting"]["timeout_s"]
    assert wait_s > summary["sweep"]["silence"]["latency_at_5pct"]["timeout"]
    before, ending = unwrapped(capsys.readouterr().out).split("# silence in LiveKit")
    recommendation = summary["recommendation"]
    assert (recommendation["choice"], recommendation["max_cutoff_rate"]) == ("silence", 0.05)
    assert f" {wait_s:g} s " in before.partition("se no detector")[2].partition(". ")[0]
    assert f'"min_delay": {wait_s:g}' in ending
    assert f"user_speech_timeout={wait_s - 0.2:g}" in ending


@pytest.mark.slow
def test_a_wait_budget_minimises_cut_offs_and_says_where_none_keeps_it(tmp_path, capsys):
    flags = write_logged_calls(tmp_path, {"sharp": 4})
    summary = evaluate(tmp_path, *flags, "--max-wait-ms", 600)
    found, tuned = summary["recommendation"], summary["sweep"]["sharp"]["cutoff_at_600ms"]
    assert summary["figures"]["sharp.cutoff_rate"] <= tuned["cutoff_rate"] + 0.06
    assert summary["figures"]["sharp.mean_wait_ms"] <= 600
    assert found["detectors"]["silence"]["setting"]["timeout_s"] <= 0.6
    assert (found["choice"], summary["figures"]["cutoffs_saved"] > 0.2) == ("sharp", True)

    rows = read_csv(tmp_path / "log.csv")
    rows[0]["silence_end_s"] = 5.5  # This hold outlasts a detector's longest timeout.
    write_csv(tmp_path / "log.csv", rows)
    found = evaluate(tmp_path, *flags, "--max-cutoffs", 0)["recommendation"]
    assert (found["detectors"]["sharp"]["setting"], found["choice"]) == (None, "silence")
    assert "No policy of sharp has at most 0% cut-offs: too many holds" in capsys.readouterr().out


@pytest.mark.parametrize(("n_calls", "cause"), [(1, "other recordings"), (4, "30 ends of turn")])
def test_too_little_gives_settings_but_no_recommendation(tmp_path, capsys, n_calls, cause):
    summary = evaluate(
        tmp_path, *write_logged_calls(tmp_path, {"sharp": 9}, n_calls), "--max-cutoffs", 25
    )
    advice = summary["recommendation"]["detectors"]["sharp"]
    assert (summary["recommendation"]["choice"], bool(advice["setting"])) == (None, True)
    assert (advice["held_out"]["cutoff_rate"]["value"] is None) == (n_calls == 1)
    assert cause in capsys.readouterr().out.split("No recommendation")[1]


def test_a_shorter_wait_that_is_bought_with_cut_offs_is_no_gain():
    is_eot, lengths_us = np.arange(40) < 20, np.tile(100_000 * np.arange(3, 23), 2)
    gains = []
    for hold_us, end_us in ((700_000, 700_000), (2_000_000, 700_000)):
        trial = HeldOutTotals()
        trial.add(is_eot, lengths_us, np.where(is_eot, end_us, hold_us).repeat(2).reshape(-1, 2))
        gains.append([held_out_estimate(trial.gains(m)).value for m in (WAIT_SAVED, CUTOFFS_SAVED)])
    assert gains == [[0, 0], [1300, (15 - 2) / 20]]


@pytest.mark.parametrize(("given", "meant"), [(10, "10%"), ("2.5 %", "2.5%"), ("0.5%", "0.5%")])
def test_a_budget_is_a_percentage(given, meant):
    assert AdviceSettings.part_of(AdviceSettings(max_cutoffs=given)).max_cutoffs == meant


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"max_cutoffs": 0.1}, "could be 10% or 0.1%"),
        ({"max_cutoffs": "many"}, "write a percentage"),
        ({"max_cutoffs": "5%", "max_wait_ms": 600}, "either --max-cutoffs or --max-wait-ms"),
        ({"max_wait_ms": 0.6}, "max_wait_ms"),
    ],
)
def test_a_budget_that_could_be_misread_is_refused(values, message):
    with pytest.raises(ValidationError, match=message):
        AdviceSettings(**values)
