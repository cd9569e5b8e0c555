"""The commands as a user meets them."""

import json
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import soundfile
import yaml

from tests.printed import assert_as_snapshot
from tests.support import (
    DEMO_CALL,
    DEMO_MANIFEST,
    ROOT,
    read_csv,
    run,
    scripted_talk,
    timing_corpus,
    write_csv,
    write_timing,
)
from turnnat_ray.commands import demo
from turnnat_ray.commands.job_file import read_job
from turnnat_ray.eot.detectors import livekit
from turnnat_ray.perturb.settings import EDIT_TYPES


def modules_after(arguments):
    code = (
        "import sys, contextlib; from turnnat_ray.cli.main import main\n"
        f"with contextlib.suppress(SystemExit): assert main({list(map(str, arguments))}) == 0\n"
        "print(*sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    return set(done.stdout.splitlines()[-1].split())


def test_help_imports_nothing_heavy():
    assert not modules_after(["--help"]) & {"numpy", "pyarrow", "torch", "ray", "scipy"}


@pytest.mark.slow
def test_one_file_needs_no_ray_and_scores_as_in_a_manifest_or_pair(tmp_path):
    assert "ray" not in modules_after(["score", DEMO_CALL, "--output-dir", tmp_path / "one"])
    run("score", "--manifest", DEMO_MANIFEST, "--output-dir", tmp_path / "all")
    run(
        "score-pair",
        "--natural-audio",
        DEMO_CALL,
        "--perturbed-audio",
        DEMO_CALL,
        "--output-dir",
        tmp_path / "two",
    )
    alone = float(read_csv(tmp_path / "one" / "segment_scores.csv")[0]["dialog_nll"])
    listed = {row["segment_id"]: row for row in read_csv(tmp_path / "all" / "segment_scores.csv")}
    pair = read_csv(tmp_path / "two" / "pair_scores.csv")[0]
    assert float(listed[DEMO_CALL.stem]["dialog_nll"]) == pytest.approx(alone, abs=1e-5)
    assert listed[DEMO_CALL.stem]["corpus"] == "synthetic"
    assert float(pair["natural_dialog_nll"]) == pytest.approx(alone, abs=1e-5)
    assert float(pair["delta_nll"]) == 0


def test_optional_outputs(tmp_path):
    timing = write_timing(tmp_path / "talk.json", scripted_talk(0, 30))
    scale = ["--score-nll-low", 0, "--score-nll-high", 20]
    assert (
        run("score", "--timing", timing, "--output-dir", tmp_path, "--save-frame-scores", *scale)
        == 0
    )
    segment, frames = (
        read_csv(tmp_path / "segment_scores.csv")[0],
        read_csv(tmp_path / "frame_scores.csv"),
    )
    assert float(segment["score_1_5"]) == pytest.approx(5 - float(segment["dialog_nll"]) / 5)
    assert sum(frame["nll"] != "" for frame in frames) == int(segment["num_nll_frames"])
    config = json.loads((tmp_path / "inference_config.json").read_text())
    assert len(config["models"]["fvad"]["sha256"]) == 64


def test_silence_and_short_clips_get_a_reason_not_a_score(tmp_path, capsys):
    samples, rate = soundfile.read(DEMO_CALL)
    for name, clip, reason in (
        ("silent", np.zeros((20 * rate, 2)), "no speech"),
        ("short", samples[: 4 * rate], "too short"),
    ):
        soundfile.write(tmp_path / f"{name}.wav", clip, rate)
        assert run("score", tmp_path / f"{name}.wav", "--output-dir", tmp_path / name) == 1
        assert reason in capsys.readouterr().out
        assert read_csv(tmp_path / name / "segment_scores.csv")[0]["dialog_nll"] == ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["score"], "exactly one of"),
        (["score", "absent.wav"], "absent.wav: no such file"),
        (["score", DEMO_CALL, "--tail-gamma", "2"], "--tail-gamma"),
        (["score", DEMO_CALL, "--checkpoint", DEMO_MANIFEST], "synthetic.csv"),
        (["evaluate", "--output-dir", "x"], "--manifest: Field required"),
        (["perturb", "--natural-csv", "m", "--out-root", "o", "--types", "late"], "--types"),
        (
            ["perturb", "--natural-csv", "m", "--out-root", "o", "--min-delay-ms", "9000"],
            "max_delay_ms",
        ),
    ],
)
def test_bad_input_exits_2_with_its_cause(arguments, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(*arguments) == 2
    assert message in capsys.readouterr().err


def test_users_text_stays_text(tmp_path, capsys):
    timing = write_timing(tmp_path / "talk.json", scripted_talk(0, 30))
    manifest = write_csv(
        tmp_path / "m.csv", [{"id": "=1+[bold]1", "timing_path": timing, "n": "-3"}]
    )
    run("score", "--manifest", manifest, "--output-dir", tmp_path / "out")
    row = read_csv(tmp_path / "out" / "segment_scores.csv")[0]
    assert (row["segment_id"], row["n"]) == ("'=1+[bold]1", "-3")
    assert "=1+[bold]1" in capsys.readouterr().out


def write_job(folder, stages, **defaults):
    (folder / "job.yaml").write_text(yaml.safe_dump({"defaults": defaults, "stages": stages}))
    return folder / "job.yaml"


def test_a_job_chains_stages(tmp_path):
    stages = [
        {
            "perturb": {
                "natural_csv": str(timing_corpus(tmp_path, 2)),
                "out_root": str(tmp_path / "p"),
            }
        },
        {
            "evaluate": {
                "manifest": str(tmp_path / "p/manifests/s.csv"),
                "output_dir": str(tmp_path / "e"),
            }
        },
    ]
    assert run("run", write_job(tmp_path, stages, split="s", per_type=1, workers=1)) == 0
    assert len(read_csv(tmp_path / "e" / "pair_scores.csv")) == 5
    assert json.loads((tmp_path / "e" / "run.json").read_text())["settings"]["workers"] == 0


def test_a_job_is_validated_before_any_stage_runs(tmp_path, capsys):
    stages = [
        {"score": {"manifest": str(DEMO_MANIFEST), "output_dir": str(tmp_path / "out")}},
        {"evaluate": {"manifest": "m", "output_dir": "o", "tail_gama": 1}},
    ]
    assert run("run", write_job(tmp_path, stages)) == 2
    assert "stage 2 (evaluate): tail_gama: unknown key" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("path", sorted((ROOT / "jobs").glob("*.yaml")), ids=lambda path: path.name)
def test_shipped_jobs_are_valid(path):
    assert read_job(str(path), {})


def test_perturb_and_score(tmp_path):
    assert run("perturb-and-score", "--natural-csv", DEMO_MANIFEST, "--output-dir", tmp_path) == 0
    assert [row["edit_type"] for row in read_csv(tmp_path / "scores" / "pair_scores.csv")] == [
        "late_response"
    ]


@pytest.mark.large_model
def test_the_demo_compares_two_agents_and_runs_every_stage(tmp_path, capsys):
    assert run("demo", "--output-dir", tmp_path) == 0
    assert {row["type"] for row in read_csv(tmp_path / "scores" / "metrics.csv")} == {
        *EDIT_TYPES,
        "overall",
    }
    shown = capsys.readouterr().out
    assert_as_snapshot(shown.replace(str(tmp_path), "FOLDER"), "demo")
    assert len(shown.splitlines()) <= 40
    assert max(len(line) for line in shown.splitlines() if str(tmp_path) not in line) <= 80
    assert (tmp_path / "eot" / "summary.json").exists() == livekit.is_installed()
    assert read_csv(tmp_path / "v1" / "faults.csv") == []
    found = Counter(row["fault"] for row in read_csv(tmp_path / "v2" / "faults.csv"))
    assert found == dict.fromkeys(demo.NEW_FAULTS, demo.N_CALLS)
