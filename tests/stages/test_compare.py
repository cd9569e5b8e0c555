"""Two stored runs against each other."""

import json
import shutil

import pytest

from tests.support import ROOT, agent_call, read_csv, run, write_csv, write_timing
from turnnat_ray import CompareOptions, compare_runs

GATE = "new-old.agent.faults_per_min.ci95_low>0"
N_CALLS = 6


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    def scored(
        *flags, extra_s=0.0, last_s=1.0, calls=range(N_CALLS), speakers="caller,agent", n_missing=0
    ):
        """Score calls whose scenarios differ far more than `extra_s`; then delete the calls."""
        inputs, folder = tmp_path_factory.mktemp("calls"), tmp_path_factory.mktemp("run")
        rows = []
        for n in calls:
            call = agent_call([0.4 + 0.2 * n + extra_s] * 3 + [last_s])
            rows.append({"timing_path": write_timing(inputs / f"{n}.json", call), "Scenario": n})
        for row in rows[:n_missing]:
            row["timing_path"].unlink()
        flags = [*flags, "--speakers", speakers, "--output-dir", folder, "--no-report"]
        assert run("score", "--manifest", write_csv(inputs / "m.csv", rows), *flags) == 0
        shutil.rmtree(inputs)
        return folder

    return scored


@pytest.fixture(scope="module")
def old(scored):
    return scored()


@pytest.fixture(scope="module")
def faulty(scored):
    return scored(last_s=-0.9)


@pytest.fixture
def compare(tmp_path):
    return lambda old, new, **options: compare_runs(
        CompareOptions(old=old, new=new, output_dir=tmp_path / "compared", **options)
    )


def test_a_fault_in_every_call_fails_the_gate(old, faulty, tmp_path, capsys):
    assert run("compare", old, faulty, "--output-dir", tmp_path, "--fail-if", GATE) == 4
    for text in (capsys.readouterr().out, (tmp_path / "summary.md").read_text()):
        assert "The new agent is worse." in text
        assert "Cut-offs went from 0.00/min to " in text
        assert "FAILED" in text
    rows = {(r["speaker"], r["figure"]): r["value"] for r in read_csv(tmp_path / "differences.csv")}
    assert rows["agent", "num_cut_off"] == str(N_CALLS)


def test_a_mended_or_an_equal_release_passes(old, faulty, compare):
    mended, equal = compare(faulty, old, fail_if=GATE), compare(old, old, fail_if=GATE)
    assert (mended.exit_code, mended.display[0]) == (0, "The new agent is better.")
    assert (equal.exit_code, equal.display[0]) == (
        0,
        "The new agent is not clearly better or worse.",
    )


def test_each_side_has_the_figures_of_its_own_run(old, faulty, compare):
    figures = compare(old, faulty).summary["figures"]
    for side, folder in {"old": old, "new": faulty}.items():
        own = json.loads((folder / "metrics.json").read_text())["figures"]
        assert {name: figures[f"{side}.{name}"] for name in own} == pytest.approx(own)


def test_pairing_finds_what_the_scenarios_hide(old, scored, compare):
    slower = scored(extra_s=0.05, last_s=1.05, calls=range(N_CALLS, -1, -1))
    name = "new-old.agent.gap_p50_s"
    apart, paired = (compare(old, slower, pair_by=one) for one in (None, "scenario"))
    assert apart.summary["figures"][f"{name}.ci95_low"] < 0
    assert paired.summary["figures"][f"{name}.ci95_low"] == pytest.approx(0.05)
    assert any("1 more have no partner" in line for line in paired.display)
    assert compare(old, slower, pair_by="id").summary["figures"][name] == pytest.approx(0.05)


def test_two_calls_decide_nothing(old, scored, compare):
    assert "too few recordings" in compare(old, scored(last_s=4, calls=[0, 1])).display[0]


def test_figures_by_different_limits_are_not_subtracted(old, scored, compare):
    outcome = compare(old, scored("--slow-reply-s", 0.5), fail_if=GATE)
    figures = outcome.summary["figures"]
    for name in ("faults_per_min", "num_slow_reply", "slow_reply_share", "ranking_score"):
        assert figures[f"new-old.agent.{name}"] is None
    assert figures["new-old.agent.cut_off_per_min"] == figures["new-old.agent.gap_p90_s"] == 0
    assert any("--slow-reply-s (2" in line for line in outcome.display)
    assert outcome.exit_code == 4


def test_a_verdict_says_that_it_rests_on_less(faulty, scored, compare):
    quicker = scored("--talk-over-s", 2, extra_s=-0.3, last_s=-0.9)
    verdict = compare(faulty, quicker, pair_by="id").display[0]
    assert verdict.endswith(", in what could be compared.")


def test_a_change_too_small_to_print_is_not_called_clear(old, scored, compare):
    outcome = compare(old, scored(extra_s=0.003, last_s=1.003), pair_by="id")
    assert outcome.summary["figures"]["new-old.agent.gap_p50_s.ci95_low"] > 0
    assert "not clearly" in outcome.display[0]


def test_failed_calls_never_read_as_unchanged(old, scored, compare):
    failing = scored("--max-failed", 2, n_missing=2)
    name = "new-old.unscored_share"
    assert compare(old, failing).summary["figures"][name] == pytest.approx(2 / N_CALLS)
    paired = compare(old, failing, pair_by="id")
    assert paired.summary["figures"][name] is None
    assert any("(2 failed)" in line for line in paired.display)


def test_a_run_without_an_agent_has_no_faults_to_subtract(old, scored, compare):
    outcome = compare(old, scored(speakers="a,b"), fail_if=GATE)
    assert outcome.summary["withheld"]["faults_per_min"] == "the new run has no agent"
    assert outcome.exit_code == 4


def test_the_first_releases_padded_gaps_are_not_subtracted(old, compare):
    outcome = compare(ROOT / "tests" / "stored" / "run", old)
    figures = outcome.summary["figures"]
    assert figures["new-old.gap_p50_s"] is figures["old.gap_p50_s"] is None
    assert "the rules for latency" in outcome.summary["withheld"]["gap_p50_s"]
    assert figures["new-old.dialog_nll"] == figures["new.dialog_nll"] - figures["old.dialog_nll"]


def test_no_timing_figure_is_subtracted_across_editions_of_the_rules(old, compare, tmp_path):
    earlier = shutil.copytree(old, tmp_path / "earlier")
    metrics = json.loads((earlier / "metrics.json").read_text())
    metrics["editions"] = {"latency": 1, "faults": 1}
    (earlier / "metrics.json").write_text(json.dumps(metrics))
    figures = compare(earlier, old).summary["figures"]
    subtracted = {
        name.split(".")[-1]
        for name, value in figures.items()
        if name.startswith("new-old.") and ".ci95" not in name and value is not None
    }
    assert subtracted == {"dialog_nll", "nll", "unscored_share"}


def test_what_cannot_be_compared_is_an_error(old, scored, tmp_path, capsys):
    before = (old / "run.json").read_bytes()
    cases = {
        "--score-from (0": [scored("--score-from", 3)],
        "holds no results of score": [tmp_path],
        "has no column 'caller'": [old, "--pair-by", "caller"],
        "choose another output folder": [old, "--output-dir", old],
    }
    for message, arguments in cases.items():
        assert run("compare", "--output-dir", tmp_path / "c", old, *arguments) == 2
        assert message in capsys.readouterr().err
    assert (old / "run.json").read_bytes() == before


def test_a_job_can_compare(old, faulty, tmp_path):
    stage = {
        "old": str(old),
        "new": str(faulty),
        "fail_if": GATE,
        "output_dir": str(tmp_path / "c"),
    }
    job = tmp_path / "job.yaml"
    job.write_text(json.dumps({"stages": [{"compare": stage}]}))
    assert run("run", job) == 4
