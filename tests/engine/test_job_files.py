"""Overrides, samples, estimates and bundles of jobs, without a cluster."""

import re
import shutil
from collections import defaultdict

import pytest
import soundfile
import yaml

from tests.models import weights
from tests.support import DEMO, DEMO_CALL, DEMO_MANIFEST, ROOT, unwrapped, write_csv
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.cli.main import main
from turnnat_ray.commands import costs
from turnnat_ray.commands.command import all_commands
from turnnat_ray.commands.job_file import sampled
from turnnat_ray.commands.jobs import run_job, stages_of
from turnnat_ray.commands.options.running import JobOptions
from turnnat_ray.commands.submit import write_bundle
from turnnat_ray.commands.train import recipe_of
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.errors import InputError
from turnnat_ray.models.info import CPU_COSTS
from turnnat_ray.models.timing import BUILT_IN_WEIGHTS
from turnnat_ray.settings import Sense
from turnnat_ray.training.recipe import read_recipe
from turnnat_ray.vad.cache import cached_profile

JOBS = ROOT / "jobs"
BENCHMARK = JOBS / "generate_benchmark.yaml"


def options_of(job, **options):
    stages = sampled(stages_of(JobOptions(job=job, **options)), options.get("sample"))
    return [stage.options for stage in stages]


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


@pytest.mark.parametrize("job", sorted(JOBS.iterdir()), ids=lambda job: job.stem)
def test_one_variable_moves_all_that_a_ready_job_writes(job):
    for stage in stages_of(JobOptions(job=job, set=["results=s3://b/r"])):
        assert stage.spec().output.startswith("s3://b/r/")
        assert not [v for v in stage.options.model_dump().values() if str(v).startswith("results")]


@pytest.mark.parametrize("key", ["max_steps", "train.max_steps", "1.Max-Steps"])
def test_set_reaches_a_recipes_arguments(key):
    (options,) = options_of(JOBS / "train.yaml", set=[f"{key}=20", "train.set=seed=7", "lr=1e-4"])
    recipe = recipe_of(options)
    assert (recipe.max_steps, recipe.seed, recipe.lr) == (20, 7, 1e-4)


def test_an_option_outranks_a_recipes_argument_and_a_wrong_one_stops_the_job_at_once(tmp_path):
    perturb = {"perturb": {"natural_csv": str(DEMO_MANIFEST), "out_root": str(tmp_path / "p")}}
    job = write_job(tmp_path, perturb, {"train": {"recipe": f"{ROOT}/configs/train_timing.yaml"}})
    first, second = options_of(job, set=["seed=7"])
    assert (first.seed, second.set) == (7, ())
    assert recipe_of(options_of(job, set=["train.seed=7"])[1]).seed == 7
    with pytest.raises(InputError, match="no stage takes it; the job's variables are manifest, r"):
        options_of(JOBS / "train.yaml", set=["result=r"])
    # Only the recipes of audio models count epochs.
    with pytest.raises(InputError, match="epochs: unknown key"):
        run_job(JobOptions(job=job, set=["epochs=2"]))
    assert not (tmp_path / "p").exists()


def test_a_sample_is_drawn_from_inputs_and_not_again_from_the_pairs():
    assert [stage.sample for stage in options_of(BENCHMARK, sample=7)] == [7, None]


@pytest.mark.parametrize("name", ["generate_benchmark", "score_corpus", "train", "end_of_turn"])
def test_each_ready_job_is_estimated_and_writes_nothing(name, tmp_path):
    assignments = [f"manifest={DEMO_MANIFEST}"]
    if name == "train":  # None of so few calls falls in the tenth that the recipe validates on.
        assignments.append("set=val_partition=all")
    job = JobOptions(job=JOBS / f"{name}.yaml", set=assignments, dry_run=True, base_dir=tmp_path)
    outcome = run_job(job)
    assert outcome.summary["bytes"] > 0
    # Every stage costs more than the floor of reading its timing.
    for row in outcome.tables["estimate"].to_pylist():
        assert row["cpu_hours"] > 1.2 * row["hours"] * costs.READING_TIMING > 0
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
    assignments = ["workers=2", f"recipe=../configs/{recipe}.yaml", "train.set=seed=7"]
    stages = stages_of(JobOptions(job=JOBS / "train.yaml", set=assignments, address="auto"))
    write_bundle(tmp_path, stages, None)
    names = {"job.yaml", "recipe-1.yaml", "start.sh", "turnnat_ray"}
    assert {file.name for file in tmp_path.iterdir()} == names
    assert list(DEMO.glob("*.ogg"))
    assert not list(tmp_path.rglob("*.ogg"))
    (shipped,) = options_of(tmp_path / "job.yaml")
    assert (shipped.recipe, shipped.workers) == (str(tmp_path / "recipe-1.yaml"), 2)
    assert shipped.address is None
    overrides = {"train_manifest": "data/natural.csv", "val_manifest": "data/natural.csv"}
    overrides |= {"output_dir": "results/train", "seed": 7}
    expected = read_recipe(str(ROOT / "configs" / f"{recipe}.yaml"), overrides)
    assert read_recipe(shipped.recipe, {}) == expected


@pytest.mark.parametrize(
    ("flags", "content", "complaint"),
    [
        (["--env", "=hunter2hunter2"], "", "--env: expected NAME=VALUE"),
        (["--env", "NOT_SET"], "", "--env NOT_SET: this shell exports no such variable"),
        (["--secret", "PIN=hunter2hunter2"], "", "export its value first"),
        (["--secret", "PIN"], "", "under 8 characters cannot be hidden"),
        ([], "working_dir: .", "list yours under py_modules"),
        ([], "env_vars: {A_KEY: [hunter2hunter2]}", "must give each name one value"),
    ],
)
def test_a_bad_environment_is_refused_without_showing_a_value(
    flags, content, complaint, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("PIN", "hunter2")
    (file := tmp_path / "env.yaml").write_text(content or "{}")
    assert main(["submit", str(BENCHMARK), "--dry-run", "--runtime-env", str(file), *flags]) == 2
    assert complaint in (printed := unwrapped(capsys.readouterr().err))
    assert "hunter2" not in printed


def test_results_are_not_put_where_ray_would_delete_them(tmp_path):
    folder = tmp_path / "runtime_resources" / "working_dir_files" / "_ray_pkg_0" / "results"
    with pytest.raises(InputError, match="--base-dir"), Run("test", str(folder), RunSettings(), {}):
        pass


def test_status_says_when_there_is_no_run(tmp_path, capsys):
    assert main(["status", str(tmp_path)]) == 2
    assert "no run has begun" in capsys.readouterr().err


def write_job(folder, *stages, **defaults):
    (folder / "job.yaml").write_text(yaml.safe_dump({"defaults": defaults, "stages": list(stages)}))
    return folder / "job.yaml"


def priced(folder, command, **options):
    """Return a stage's CPU-seconds for each second of the demo's calls, and its note.

    What any stage or any model would cost on them is left out.
    """
    places = {"manifest": str(DEMO_MANIFEST), "output_dir": "o", "cache_dir": str(folder / "cold")}
    job = JobOptions(job=write_job(folder, {command: places | options}), dry_run=True)
    (row,) = run_job(job).tables["estimate"].to_pylist()
    duration_s, decoding = 3600 * row["hours"], costs.read_header(AudioSource((str(DEMO_CALL),)))
    judging_s = row["recordings"] * costs.JUDGING_A_RECORDING_S * (command == "score")
    own_rate = (3600 * row["cpu_hours"] - judging_s) / duration_s
    return own_rate - costs.VAD - decoding.decoding_rate, row["note"]


@pytest.mark.parametrize(
    ("options", "backbone"),
    [
        ({}, "timing"),
        ({"checkpoint": BUILT_IN_WEIGHTS}, "timing"),
        ({"score_backend": "official-vap"}, "vap"),
        ({"vap_ckpt": "VAP_state_dict.pt"}, "vap"),
        ({"model_id": "someone/dualturn"}, "dualturn"),
        ({"experiment": "turnnat-dualturn-fvad256"}, "dualturn"),
    ],
)
def test_a_model_costs_the_same_however_it_is_named(tmp_path, options, backbone):
    assert priced(tmp_path, "score", **options)[0] == pytest.approx(CPU_COSTS[backbone])


def test_a_checkpoint_is_priced_by_its_content_or_said_not_to_be(tmp_path):
    checkpoint = str(tmp_path / "model.pt")
    assert priced(tmp_path, "score", checkpoint=checkpoint)[1] == "without the model's own time"
    weights.write_small_vap(checkpoint)
    assert priced(tmp_path, "score", checkpoint=checkpoint)[0] == pytest.approx(CPU_COSTS["vap"])


def test_each_detector_and_each_request_is_priced(tmp_path):
    def rate(**options):
        return priced(tmp_path, "eot evaluate", **options)[0]

    livekit, vap = rate(), rate(livekit=False, detector="official-vap")
    assert vap > 10 * livekit
    assert rate(detector="official-vap") == pytest.approx(livekit + vap)
    assert rate(fire_on="first-above") > 4 * livekit
    assert rate(checks="sample") == pytest.approx(livekit * 1.02 / 3)
    assert rate(detector="words", transcribe=True) > rate(detector="words") > livekit
    assert rate(transcribe=True) == livekit
    assert (
        "without the time of own:Class" in priced(tmp_path, "eot evaluate", detector="own:Class")[1]
    )


def test_a_dry_run_reads_the_manifests_that_a_train_stage_sets(tmp_path):
    assignments = [f"{split}_manifest={DEMO_MANIFEST}" for split in ("train", "val")]
    assignments += ["train_partition=all", "val_partition=all"]
    stage = {"recipe": str(ROOT / "configs" / "train_timing.yaml"), "set": assignments}
    job = JobOptions(job=write_job(tmp_path, {"train": stage}), dry_run=True, base_dir=tmp_path)
    assert run_job(job).tables["estimate"]["recordings"].to_pylist() == [8]


def test_one_key_never_sets_two_things_that_only_share_a_name(tmp_path):
    perturb = {"perturb": {"natural_csv": "m.csv", "out_root": "p"}}
    eot = {"eot evaluate": {"manifest": "m.csv", "output_dir": "e"}}
    both = "threshold is a sound level in perturb but a detector's score in eot evaluate; "
    with pytest.raises(InputError, match=both + "write STAGE.threshold"):
        options_of(write_job(tmp_path, perturb, eot), set=["threshold=0.4"])
    with pytest.raises(InputError, match=both + "move it from the defaults"):
        options_of(write_job(tmp_path, perturb, eot, threshold=0.4))
    stages = options_of(write_job(tmp_path, perturb, eot), set=["eot evaluate.threshold=0.4"])
    assert [stage.threshold for stage in stages] == [0.015, (0.4,)]
    assert options_of(write_job(tmp_path, eot, eot), set=["threshold=0.4"])[1].threshold == (0.4,)


def test_options_that_share_a_name_mean_the_same_or_are_marked():
    known_to_agree = {
        "audio", "group_by", "language", "manifest", "natural_csv", "output_dir", "pair_by",
        "per_type", "points", "perturbation_type", "seed", "silero_min_silence_ms",
        "silero_min_speech_ms", "skip_existing", "split", "transcribe", "turn_source",
        "quotes", "word_model",
    }  # fmt: skip
    descriptions = defaultdict(set)
    for command in filter(lambda command: command.spec, all_commands().values()):
        for name, option in command.options.model_fields.items():
            if not any(isinstance(mark, Sense) for mark in option.metadata):
                descriptions[name].add(option.description)
    assert {name for name, own in descriptions.items() if len(own) > 1} <= known_to_agree


def test_a_job_with_training_refuses_to_run_without_ray(capsys):
    assert main(["run", str(JOBS / "train.yaml"), "--workers", "0"]) == 2
    assert "training runs on Ray Train" in capsys.readouterr().err


def test_the_train_jobs_advice_for_gpus_asks_for_one():
    (advice,) = re.findall(r"--set (recipe=FILE .*)", (JOBS / "train.yaml").read_text())
    assignments = advice.replace("FILE", "../configs/train_vap_full.yaml").split()
    (options,) = options_of(JOBS / "train.yaml", set=assignments)
    assert (recipe_of(options).device, options.wait_for_nodes) == ("cuda", True)
