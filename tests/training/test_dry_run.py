"""`train --dry-run` foretells what training does, and does none of it."""

import os
import subprocess
import sys

import pytest
import soundfile
import yaml

from tests.support import DEMO, DEMO_CALL, DEMO_MANIFEST, ROOT, timing_corpus, unwrapped, write_csv
from tests.training.local import write_recipe
from turnnat_ray.cli.main import main
from turnnat_ray.commands import costs
from turnnat_ray.commands.jobs import run_job
from turnnat_ray.commands.options.making import TrainOptions
from turnnat_ray.commands.options.running import JobOptions
from turnnat_ray.commands.train import train_model
from turnnat_ray.errors import InputError
from turnnat_ray.training.losses import Objective

RECIPES = sorted(ROOT.glob("configs/train_*.yaml"))
ON_THE_DEMO = [f"{split}_manifest={DEMO_MANIFEST}" for split in ("train", "val")]
ON_THE_DEMO += ["train_partition=all", "val_partition=all"]


def dry_run(recipe, **options):
    return train_model(TrainOptions(recipe=recipe, dry_run=True, **options))


def shipped(name, *assignments, **options):
    recipe = ROOT / f"configs/train_{name}.yaml"
    return dry_run(recipe, set=[*ON_THE_DEMO, *assignments], **options)


def work_of(outcome):
    return {row["work"]: row for row in outcome.tables["estimate"].to_pylist()}


@pytest.fixture
def vap(small):
    return {"backbone": "vap", "vap_ckpt": small.vap}


@pytest.fixture(autouse=True)
def no_weights(monkeypatch, tmp_path):
    monkeypatch.setenv("TURNNAT_WEIGHTS_DIR", str(tmp_path / "weights"))


@pytest.mark.large_model
def test_every_recipe_is_priced_without_ray_a_connection_or_a_new_file(tmp_path):
    script = """if True:
        import sys
        from turnnat_ray.cli.main import main
        def forbid(event, arguments):
            if event in ("socket.connect", "socket.getaddrinfo"):
                raise SystemExit(event)
        sys.addaudithook(forbid)
        for recipe in sys.argv[5:]:
            assert main(["train", recipe, "--dry-run", "--set", *sys.argv[1:5]]) == 0
        assert "ray" not in sys.modules
    """
    done = subprocess.run(
        [sys.executable, "-c", script, *ON_THE_DEMO, *RECIPES],
        cwd=tmp_path,
        env={"HOME": str(tmp_path), "PYTHONPATH": os.environ["PYTHONPATH"]},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert unwrapped(done.stdout).count("on 1 CPU worker") == len(RECIPES) == 6
    assert unwrapped(done.stdout).count("training would download") == 4
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("max_batches", [None, 2])
def test_the_steps_and_the_audio_are_those_of_the_real_run(
    vap, train_here, tmp_path, monkeypatch, max_batches
):
    samples, rate = soundfile.read(DEMO_CALL)
    for length_s in (3, 9.3, 10):
        soundfile.write(tmp_path / f"{length_s}.wav", samples[: int(length_s * rate)], rate)
    manifest = str(write_csv(tmp_path / "m.csv", [{"audio_path": p} for p in tmp_path.iterdir()]))
    arguments = {f"{split}_manifest": manifest for split in ("train", "val", "test1")}
    arguments |= {"max_train_batches": max_batches, "max_val_batches": max_batches, "epochs": 2}
    arguments |= {"eval_every_steps": 3, "max_mid_eval_batches": 1, "eval_chunk_seconds": 3}
    recipe, cache = write_recipe(tmp_path, **vap, **arguments), {"cache_dir": tmp_path / "cache"}
    before = dry_run(recipe, **cache)

    heard_s, forward = {True: 0, False: 0}, Objective.forward

    def noting(self, rows):
        heard_s[self.model.training] += rows["waveform"][:, 0].numel() / 16_000
        return forward(self, rows)

    monkeypatch.setattr(Objective, "forward", noting)
    assert before.summary["steps"] == train_here(recipe, **cache)[0].summary["global_step"]
    work = {name: row["amount"] * 3600 for name, row in work_of(before).items()}
    assert (work["training"], work["evaluation"]) == pytest.approx((heard_s[True], heard_s[False]))
    assert work["filling the VAD cache"] == pytest.approx(22.3)

    last = f"resume_ckpt={tmp_path}/out/checkpoints/last.pt"
    after = dry_run(recipe, set=["epochs=3", last], **cache)
    assert work_of(after)["filling the VAD cache"]["amount"] == 0
    assert after.summary["steps"] == before.summary["steps"] / 2
    assert not (tmp_path / "out/resume").exists()


@pytest.mark.parametrize(
    ("assignment", "complaint"),
    [
        ("epoch=3", "epoch: unknown key"),
        ("val_manifest=gone.csv", "gone.csv"),
        ("naturalness_manifest=no_pairs.csv", "no_pairs.csv"),
        ("vap_ckpt=gone.pt", "gone.pt: no such file"),
        ("vad_cache_dir=gone", "`turnnat cache vad` writes it"),
        ("train_batch_size=1", "cannot be shared by 2 workers"),
        ("train_manifest=timing/corpus.csv", "this model trains on audio"),
        ("output_dir=recipe.yaml", "must be a folder"),
        ("backbone=dualturn resume_ckpt={vap}", "is a vap model, not dualturn"),
        ("vap_ckpt=null local_files_only=true", "downloads weights ahead of time"),
    ],
)
def test_what_would_stop_training_stops_the_dry_run(
    vap, tmp_path, monkeypatch, capsys, assignment, complaint
):
    monkeypatch.chdir(tmp_path)
    timing_corpus(tmp_path / "timing", 1)
    flags = ["--dry-run", "--workers=2", "--set", *assignment.format(vap=vap["vap_ckpt"]).split()]
    assert main(["train", str(write_recipe(tmp_path, **vap)), *flags]) == 2
    assert complaint in capsys.readouterr().err


def test_the_small_models_data_is_checked_too(tmp_path):
    with pytest.raises(InputError, match="lower chunk_seconds"):
        shipped("timing", "chunk_seconds=600")
    with pytest.raises(InputError, match="it has no transcript"):
        shipped("words", f"val_manifest={timing_corpus(tmp_path, 1)}")


def test_a_bad_recording_is_named_and_left_out_of_the_hours(tmp_path):
    rows = [{"audio_path": path} for path in (DEMO_CALL, DEMO / "gone.ogg")]
    outcome = shipped("vap_full", f"train_manifest={write_csv(tmp_path / 'm.csv', rows)}")
    assert (outcome.exit_code, outcome.failures["id"].to_pylist()) == (3, ["gone"])
    hours = outcome.tables["splits"]["hours"][0].as_py()
    assert hours == pytest.approx(soundfile.info(DEMO_CALL).duration / 3600)


def test_a_large_split_is_extrapolated_from_a_sample(tmp_path, monkeypatch):
    manifest = f"train_manifest={timing_corpus(tmp_path, 12)}"
    whole = shipped("timing", manifest).tables["splits"]["hours"][0].as_py()
    monkeypatch.setattr(costs, "SAMPLED_RECORDINGS", 3)
    outcome = shipped("timing", manifest)
    assert whole != outcome.tables["splits"]["hours"][0].as_py() == pytest.approx(whole, rel=0.05)
    assert "Only 3 recordings of a larger split were opened." in outcome.display


@pytest.mark.parametrize(
    ("name", "assignment", "reason"),
    [
        ("vap_full", "device=cuda", "on a GPU"),
        ("vap_full", "precision=bf16", "only in fp32"),
        ("vap_full", "vap_ckpt={vap}", "only with 5,800,000 weights"),
        ("timing", "hidden_size=512", "only with hidden_size 128"),
    ],
)
def test_a_time_that_rests_on_no_measurement_is_withheld(small, name, assignment, reason):
    outcome = shipped(name, assignment.format(vap=small.vap))
    assert outcome.summary["cpu_hours"] is work_of(outcome)["training"]["cpu_hours"] is None
    assert reason in outcome.summary["withheld"]
    assert outcome.summary["steps"]


def test_a_job_prices_its_training_alike_and_takes_no_dry_run_for_one_stage(tmp_path):
    recipe = ROOT / "configs/train_vap_full.yaml"
    job = {"stages": [{"train": {"recipe": str(recipe), "set": ON_THE_DEMO}}]}
    (file := tmp_path / "job.yaml").write_text(yaml.safe_dump(job))
    cpu_hours = run_job(JobOptions(job=file, dry_run=True)).summary["cpu_hours"]
    assert cpu_hours == pytest.approx(shipped("vap_full").summary["cpu_hours"], rel=0.1)
    with pytest.raises(InputError, match="dry_run is for the whole job; pass --dry-run"):
        run_job(JobOptions(job=file, set=["dry_run=true"]))
