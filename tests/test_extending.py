"""Changing a copy of the package as the guide says, and rerunning in an old folder."""

import shutil

import pytest

from tests.guides import blocks_of, change_files, edit
from tests.support import (
    DEMO_CALL,
    ROOT,
    read_csv,
    run,
    timing_corpus,
    turnnat,
    write_csv,
    write_timing,
)
from turnnat_ray.io import storage
from turnnat_ray.timing.segments import Segments

JOB = """
defaults: {workers: 0, speakers: "caller,agent"}
stages:
  - score: {manifest: corpus.csv, output_dir: calls, group_by: id}
  - evaluate: {manifest: pairs.csv, output_dir: pairs}
"""
LATER_STAGES = """
  - score: {manifest: corpus.csv, output_dir: gate, fail_if: "agent.busy_share>0.1"}
  - eot evaluate: {manifest: audio.csv, output_dir: eot, livekit: false, detector: quiet}
  - report: {run_dir: stored}
"""


@pytest.fixture(scope="module")
def changed(tmp_path_factory):
    """A folder that has seen a job of this package, and then one of a changed copy."""
    folder = tmp_path_factory.mktemp("changed")
    timing_corpus(folder, 2, duration_s=30)
    talk = [(0, 1, 6, ""), (1, 6.3, 12, ""), (0, 12.3, 18, "")]
    write_timing(folder / "natural.json", Segments.of(talk, 20))
    write_timing(folder / "late.json", Segments.of([talk[0], (1, 8, 12, ""), talk[2]], 20))
    pair = {"timing_path": "late.json", "natural_timing_path": "natural.json"}
    write_csv(folder / "pairs.csv", [pair | {"edit_type": "late_response"}])
    write_csv(folder / "audio.csv", [{"audio_path": DEMO_CALL}])
    shutil.copytree(ROOT / "tests" / "stored" / "groups_run", folder / "stored")
    (folder / "job.yaml").write_text(JOB)
    assert run("run", folder / "job.yaml", "--base-dir", folder) == 0
    shutil.copytree(folder / "calls", folder / "before")

    package = shutil.copytree(ROOT / "turnnat_ray", folder / "turnnat_ray")
    edit(package / "timing/surprise.py", "SHARPNESS = 0.2", "SHARPNESS = 2.00")
    for block in blocks_of("extending.md"):
        change_files(block, folder)
    (folder / "job.yaml").write_text(JOB + LATER_STAGES)
    done = turnnat("run", "job.yaml", cwd=folder)
    assert done.returncode == 4, done.stderr
    return folder, done.stdout


@pytest.mark.slow
def test_a_changed_formula_gives_new_scores_in_an_old_folder(changed):
    before, after, fresh = (
        [
            float(row["timing_surprise"])
            for row in read_csv(changed[0] / name / "segment_scores.csv")
        ]
        for name in ("before", "calls", "gate")
    )
    assert after == fresh
    assert all(new > old for old, new in zip(before, after, strict=True))


@pytest.mark.slow
def test_a_new_score_is_one_file_and_one_line(changed):
    folder, shown = changed
    for table in ("segment_scores", "speaker_scores"):
        assert 0.3 < float(read_csv(folder / "calls" / f"{table}.csv")[0]["busy_share"]) < 1
    figures = storage.read_json(str(folder / "calls/metrics.json"))["figures"]
    assert {
        "busy_share",
        "talk1.agent.busy_share",
        "talk1-talk0.busy_share.ci95_low",
    } < figures.keys()
    assert storage.read_json(str(folder / "gate/metrics.json"))["headline"]["figures"][
        "busy_share"
    ]["ci95_low"]
    # The late clip is less busy, and for this score less is worse.
    assert float(read_csv(folder / "pairs/pair_scores.csv")[0]["delta_busy_share"]) < 0
    assert read_csv(folder / "pairs/metrics.csv")[0]["busy_share_pairwise_accuracy"] == "1"
    assert "FAILED: --fail-if agent.busy_share>0.1: it is 0." in shown
    assert "Busy share" in shown.split("Accuracy by type")[1].split("Results:")[0]
    for name in ("calls", "pairs", "stored"):
        assert "Busy share" in (folder / name / "report.html").read_text()


@pytest.mark.slow
def test_a_new_score_is_listed_among_the_figures(changed):
    shown = turnnat("figures", "--match", "busy", cwd=changed[0]).stdout
    assert "busy_share" in shown
    assert "higher is better" in " ".join(shown.split())


@pytest.mark.slow
def test_a_new_detector_is_one_file_and_one_line(changed):
    summary = storage.read_json(str(changed[0] / "eot/summary.json"))
    assert summary["thresholds"] == [0.3, 0.5]
    assert 0 < summary["figures"]["quiet.auc"] < 1
    assert "Quiet hears only loudness." in summary["limits"]
    assert "eot/detectors/quiet.py" in summary["provenance"]["code_sha256"]
