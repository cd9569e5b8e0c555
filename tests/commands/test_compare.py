"""Two stored runs against each other."""

import json
import shutil
from contextlib import suppress

import pytest
import soundfile

from tests.support import DEMO_CALL, ROOT, agent_call, read_csv, run, write_csv, write_timing
from turnnat_ray import CompareOptions, compare_runs
from turnnat_ray.errors import InputError

GATE, LIMIT = "worse", "new-old.agent.faults_per_min.ci95_low>0"
N_CALLS = 6


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    def scored(
        *flags,
        extra_s=0.0,
        last_s=1.0,
        calls=range(N_CALLS),
        speakers="caller,agent",
        n_missing=0,
        columns=None,
    ):
        """Score calls whose scenarios differ far more than `extra_s`; then delete the calls."""
        inputs, folder = tmp_path_factory.mktemp("calls"), tmp_path_factory.mktemp("run")
        rows = []
        for n in calls:
            call = agent_call([0.4 + 0.2 * n + extra_s] * 3 + [last_s])
            rows.append(
                {"timing_path": write_timing(inputs / f"{n}.json", call), "Scenario": n}
                | (columns(n) if columns else {})
            )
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


@pytest.mark.slow
def test_a_fault_in_every_call_fails_the_gate(old, faulty, tmp_path, capsys):
    assert run("compare", old, faulty, "--output-dir", tmp_path, "--fail-if", GATE, LIMIT) == 4
    for text in (capsys.readouterr().out, (tmp_path / "summary.md").read_text()):
        assert (text.count("FAILED"), text.count("Passed")) == (2, 0)
    gate = json.loads((tmp_path / "comparison.json").read_text())["gate"]
    assert gate["worse_in"] == ["cost_per_turn", "spoilt_turn_share", "completed_replies"]
    rows = {(r["speaker"], r["figure"]): r["value"] for r in read_csv(tmp_path / "differences.csv")}
    assert rows["agent", "num_cut_off"] == str(N_CALLS)


def test_a_mended_or_an_equal_release_passes(old, faulty, scored, compare):
    outcomes = (compare(one, old, fail_if=[GATE, LIMIT]) for one in (faulty, scored()))
    found = [(one.exit_code, one.summary["gate"]["verdict"]) for one in outcomes]
    assert found == [(0, "better"), (0, "not clearly worse")]


def test_each_side_has_the_figures_of_its_own_run(old, faulty, compare):
    figures = compare(old, faulty).summary["figures"]
    for side, folder in {"old": old, "new": faulty}.items():
        own = json.loads((folder / "metrics.json").read_text())["figures"]
        assert {name: figures[f"{side}.{name}"] for name in own} == pytest.approx(own)


@pytest.mark.slow
def test_pairing_finds_what_the_scenarios_hide(old, scored, compare):
    slower = scored(extra_s=0.05, last_s=1.05, calls=range(N_CALLS, -1, -1))
    name = "new-old.agent.gap_p50_s"
    apart, paired = (compare(old, slower, pair_by=one) for one in (None, "scenario"))
    assert apart.summary["figures"][f"{name}.ci95_low"] < 0
    assert paired.summary["figures"][f"{name}.ci95_low"] == pytest.approx(0.05)
    assert any("1 more have no partner" in line for line in paired.display)
    assert compare(old, slower, pair_by="id").summary["figures"][name] == pytest.approx(0.05)


@pytest.mark.parametrize("pair_by", [None, "id"])
@pytest.mark.parametrize("limit", [GATE, LIMIT, "new-old.agent.gap_p50_s>9"])
def test_two_calls_pass_no_limit(old, scored, compare, limit, pair_by):
    outcome = compare(old, scored(calls=[0, 1]), fail_if=limit, pair_by=pair_by)
    assert (outcome.exit_code, outcome.summary["gate"]["verdict"]) == (4, "cannot be judged")


@pytest.mark.slow
def test_a_release_that_lacks_many_of_the_old_calls_passes_no_limit(scored, compare):
    whole, part = scored(calls=range(12)), scored(calls=range(8))
    for limit in (GATE, LIMIT):
        assert compare(whole, part, pair_by="id", fail_if=limit).exit_code == 4
        assert compare(whole, part, fail_if=limit).exit_code == 4
        assert compare(part, whole, pair_by="id", fail_if=limit).exit_code == 0
    groups = compare(whole, part, pair_by="id").summary["groups"]
    assert [one["coverage"]["agent.gap_p90_s"] for one in groups] == [[8, 8], [8, 12]]


def test_only_compare_takes_the_gate(tmp_path, capsys):
    assert run("score", "--timing", "a.json", "--output-dir", tmp_path, "--fail-if", GATE) == 2
    assert "turnnat compare" in capsys.readouterr().err


@pytest.mark.parametrize(
    "mistake", [["--pair-by", "caller"], ["--fail-if", "gap"], ["--no-such-flag"]]
)
def test_no_pass_outlives_a_failed_comparison(old, scored, tmp_path, mistake):
    line = "compare", old, scored(), "--output-dir", tmp_path
    assert run(*line, "--fail-if", GATE) == 0
    assert "Passed" in (tmp_path / "summary.md").read_text()
    with suppress(SystemExit):
        assert run(*line, *mistake) == 2
    page = (tmp_path / "summary.md").read_text()
    assert ("Passed" in page, "FAILED" in page) == (False, True)
    assert run(*line, "--fail-if", GATE) == 0


def test_the_results_that_a_failed_score_left_behind_are_not_compared(old, scored, tmp_path):
    new = scored()
    assert run("score", "--manifest", tmp_path, "--output-dir", new) == 2
    assert run("compare", old, new, "--output-dir", tmp_path / "c") == 2
    assert run("report", new) == run("compare", new, old, "--output-dir", tmp_path / "c") == 0


@pytest.mark.slow
def test_a_column_of_prompts_in_one_run_alone_is_an_error(old, scored, compare):
    with pytest.raises(InputError, match=r"--score-from \(0 s in the old run, 4.5 s"):
        compare(old, scored(columns=lambda n: {"Score_From_S": "4,5"}))
    assert (
        compare(
            scored("--score-from", 4.5), scored(columns=lambda n: {"score_from_s": 4.5})
        ).exit_code
        == 0
    )


def test_prompts_that_differ_call_by_call_are_an_error(scored, compare):
    short, long = (scored(columns=lambda n, s=s: {"score_from_s": s + n / 10}) for s in (1, 8))
    with pytest.raises(InputError, match="for 6 recordings that both have"):
        compare(short, long)


@pytest.mark.slow
def test_mono_calls_and_another_track_offset_are_noticed(tmp_path, compare):
    def scored(name, audio, *flags):
        assert run("score", audio, "--agent", 1, "--output-dir", tmp_path / name, *flags) == 0
        return tmp_path / name

    stereo = scored("stereo", DEMO_CALL)
    shifted = compare(stereo, scored("shifted", DEMO_CALL, "--track-offset-s", 0.3))
    assert "--track-offset-s (0 s in the old run, 0.3 s" in shifted.summary["notes"][0]
    samples, rate = soundfile.read(DEMO_CALL)
    soundfile.write(tmp_path / "mono.wav", samples.mean(axis=1), rate)
    mono = scored("mono", tmp_path / "mono.wav", "--timing", DEMO_CALL.with_suffix(".json"))
    with pytest.raises(InputError, match=r"the input \(audio in the old run, mono audio"):
        compare(stereo, mono)


def test_figures_by_different_limits_are_not_subtracted(old, scored, compare):
    outcome = compare(old, scored("--slow-reply-s", 0.5), fail_if=GATE)
    figures = outcome.summary["figures"]
    for name in ("faults_per_min", "num_slow_reply", "slow_reply_share", "ranking_score"):
        assert figures[f"new-old.agent.{name}"] is None
    assert figures["new-old.agent.cut_off_per_min"] == figures["new-old.agent.gap_p90_s"] == 0
    assert any("--slow-reply-s (2" in line for line in outcome.display)
    assert outcome.exit_code == 4


def test_an_agent_that_was_scored_by_other_limits_cannot_be_judged(faulty, scored, compare):
    quicker = scored("--talk-over-s", 2, extra_s=-0.3, last_s=-0.9)
    outcome = compare(faulty, quicker, pair_by="id", fail_if=GATE)
    assert outcome.exit_code == 4
    assert "--talk-over-s" in outcome.summary["gate"]["unjudged_reason"]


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
    assert figures["new-old.dialog_nll"] is figures["old.ranking_score"] is None
    assert "the model" in outcome.summary["withheld"]["dialog_nll"]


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
    assert subtracted == {"dialog_nll", "nll", "unscored_share", "num_scored"}


@pytest.mark.slow
def test_what_cannot_be_compared_is_an_error(old, scored, tmp_path, capsys):
    before = (old / "run.json").read_bytes()
    cases = {
        "--score-from (0": [scored("--score-from", 3)],
        "holds no results of score": [tmp_path],
        "has no column 'caller'": [scored(), "--pair-by", "caller"],
        "a folder of its own": [f"{old}/"],
        "choose another output folder": [scored(), "--output-dir", old],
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
