"""Overrides, samples, estimates and bundles of jobs, without a cluster."""

import shutil

import pytest
import soundfile

from tests.support import DEMO, DEMO_CALL, DEMO_MANIFEST, ROOT, write_csv
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.cli.main import main
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.errors import InputError
from turnnat_ray.stages.job import run_job, stages_of
from turnnat_ray.stages.job_file import recipe_in
from turnnat_ray.stages.options.job import JobOptions
from turnnat_ray.stages.submit import write_bundle
from turnnat_ray.vad.cache import cached_profile

JOBS = ROOT / "jobs"
BENCHMARK = JOBS / "generate_benchmark.yaml"


def options_of(job, **options):
    return [stage for _, stage in stages_of(JobOptions(job=job, **options))]


def test_set_reaches_variables_options_and_single_stages():
    assignments = ["results=s3://b/a=1", "workers=3", "2.workers=4", "perturb.split=007"]
    perturb, evaluate = options_of(BENCHMARK, set=[*assignments, "evaluate.cache-dir=null"])
    assert (perturb.out_root, perturb.split) == ("s3://b/a=1/benchmark", "007")
    assert (perturb.workers, evaluate.workers) == (3, 4)
    assert (perturb.cache_dir, evaluate.cache_dir) == ("s3://b/a=1/vad", None)


@pytest.mark.parametrize(
    ("assignment", "complaint"),
    [
        ("per_typ=3", "no stage takes it"),
        ("evaluate.per_type=3", "no stage takes it"),
        ("per_type=many", "stage 1 (perturb): per_type"),
        ("out_root=${elsewhere}", "not among the job's variables"),
        ("per_type", "expected KEY=VALUE"),
    ],
)
def test_a_bad_assignment_is_named(assignment, complaint, capsys):
    assert main(["run", str(BENCHMARK), "--dry-run", "--set", assignment]) == 2
    assert complaint in capsys.readouterr().err


def test_a_sample_is_drawn_from_inputs_and_not_again_from_the_pairs():
    assert [stage.sample for stage in options_of(BENCHMARK, sample=7)] == [7, None]


@pytest.mark.parametrize("name", ["generate_benchmark", "score_corpus", "train", "end_of_turn"])
def test_each_ready_job_is_estimated_and_writes_nothing(name, tmp_path):
    assignments = [f"manifest={DEMO_MANIFEST}"]
    job = JobOptions(job=JOBS / f"{name}.yaml", set=assignments, dry_run=True, base_dir=tmp_path)
    outcome = run_job(job)
    assert outcome.summary["bytes"] > 0
    assert all(row["cpu_hours"] > 0 for row in outcome.tables["estimate"].to_pylist())
    assert not list(tmp_path.iterdir())


def test_the_estimate_counts_hours_and_bytes_and_leaves_out_what_is_cached(tmp_path):
    def estimate():
        assignments = [f"manifest={tmp_path}/m.csv", f"results={tmp_path}"]
        job = JobOptions(job=JOBS / "score_corpus.yaml", set=assignments, dry_run=True)
        return run_job(job).tables["estimate"].to_pylist()[0]

    calls = [shutil.copy(DEMO_CALL, tmp_path / name) for name in ("a.ogg", "b.ogg")]
    write_csv(tmp_path / "m.csv", [{"audio_path": call} for call in [*calls, "gone.ogg"]])
    cold = estimate()
    assert cold["hours"] == pytest.approx(2 * soundfile.info(DEMO_CALL).duration / 3600)
    assert cold["bytes"] == 2 * DEMO_CALL.stat().st_size
    assert cold["note"] == "about 1 missing"
    cached_profile(AudioSource((str(calls[0]),)), str(tmp_path / "vad"))
    assert estimate()["bytes"] == DEMO_CALL.stat().st_size
    assert estimate()["cpu_hours"] < cold["cpu_hours"]


@pytest.mark.parametrize("recipe", ["train_timing", "train_dualturn_fvad256_all6"])
def test_a_bundle_holds_the_code_the_job_and_its_whole_recipe_and_no_audio(tmp_path, recipe):
    assignments = ["workers=2", f"recipe=../configs/{recipe}.yaml"]
    stages = stages_of(JobOptions(job=JOBS / "train.yaml", set=assignments, address="auto"))
    write_bundle(tmp_path, stages, None)
    names = {"job.yaml", "recipe-1.yaml", "start.sh", "turnnat_ray"}
    assert {file.name for file in tmp_path.iterdir()} == names
    assert list(DEMO.glob("*.ogg"))
    assert not list(tmp_path.rglob("*.ogg"))
    (shipped,) = options_of(tmp_path / "job.yaml")
    assert (shipped.recipe, shipped.workers) == (str(tmp_path / "recipe-1.yaml"), 2)
    assert shipped.address is None
    assert recipe_in(shipped) == recipe_in(stages[0][1])


def test_results_are_not_put_where_ray_would_delete_them(tmp_path):
    folder = tmp_path / "runtime_resources" / "working_dir_files" / "_ray_pkg_0" / "results"
    with pytest.raises(InputError, match="--base-dir"), Run("test", str(folder), RunSettings(), {}):
        pass


def test_status_says_when_there_is_no_run(tmp_path, capsys):
    assert main(["status", str(tmp_path)]) == 2
    assert "no run has begun" in capsys.readouterr().err
