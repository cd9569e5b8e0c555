"""Jobs sent through the Ray Jobs API to a cluster of several nodes."""

import json
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
import torch
import yaml

from tests.engine.servers import SECRET_KEY
from tests.models import weights
from tests.support import (
    DEMO,
    DEMO_CALL,
    ROOT,
    read_csv,
    timing_corpus,
    turnnat,
    unwrapped,
    wait_until,
)
from turnnat_ray.cli.main import main
from turnnat_ray.commands.options.judging import ScoreOptions
from turnnat_ray.commands.options.running import StatusOptions
from turnnat_ray.commands.score import score_recordings
from turnnat_ray.commands.status import show_status
from turnnat_ray.engine.lock import is_taken
from turnnat_ray.io import storage
from turnnat_ray.io.tables import read_parquet

SMALL_RECIPE = {
    "backbone": "timing", "hidden_size": 8, "max_steps": 2, "eval_every_steps": 1,
    "batch_size": 2, "val_batches": 1,
}  # fmt: skip
EVERY_STAGE = """
variables: {root: unset, mimi: unset}
defaults: {cache_dir: "${root}/vad", manifest: "${root}/in/synthetic.csv"}
stages:
  - cache vad: {manifest: "${root}/in/one_missing.csv", output_dir: "${root}/vad"}
  - check: {output_dir: "${root}/check"}
  - score: {output_dir: "${root}/calls"}
  - perturb:
      natural_csv: ${root}/in/synthetic.csv
      out_root: ${root}/pairs
      split: t
      per_type: 1
  - train:
      recipe: recipe.yaml
      train_manifest: ${root}/in/synthetic.csv
      val_manifest: ${root}/in/synthetic.csv
      output_dir: ${root}/train
  - evaluate:
      manifest: ${root}/pairs/manifests/t.csv
      checkpoint: ${root}/train/checkpoints/timing.safetensors
      output_dir: ${root}/scores
  - eot evaluate: {limit: 1, output_dir: "${root}/eot"}
  - norms: {manifest: "${root}/in/corpus.csv", output_dir: "${root}/norms"}
  - cache signals: {limit: 1, output_dir: "${root}/signals"}
  - cache mimi: {limit: 1, mimi_model: "${mimi}", output_dir: "${root}/mimi"}
  - export: {input: "${root}/in/last.pt", output: "${root}/model.pt"}
"""
SMALL_JOB = "stages: [cache vad: {manifest: data/corpus.csv, output_dir: results}]"


def ask(cluster, path):
    token = {"Authorization": f"Bearer {cluster.variables['RAY_AUTH_TOKEN']}"}
    request = urllib.request.Request(cluster.jobs_url + path, headers=token)
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)


@pytest.fixture
def project(tmp_path):
    timing_corpus(tmp_path / "data", 24, duration_s=30)
    (tmp_path / "job.yaml").write_text(SMALL_JOB)
    return tmp_path


def test_every_stage_runs_from_a_bucket_into_a_bucket(cluster, bucket, tmp_path, capsys):
    vap = torch.load(weights.write_small_vap(tmp_path / "vap.pt"))
    trained = {"model_state": {f"backbone.{key}": tensor for key, tensor in vap.items()}}
    timing_corpus(tmp_path / "in", 3, duration_s=600)
    torch.save(trained | {"args": {"backbone": "vap"}, "global_step": 3}, tmp_path / "in/last.pt")
    for file in (*DEMO.iterdir(), *(tmp_path / "in").iterdir()):
        storage.write_bytes(f"{bucket}/in/{file.name}", file.read_bytes())
    storage.write_bytes(
        f"{bucket}/in/one_missing.csv", b"audio_path\nsynthetic_train.ogg\ngone.ogg"
    )
    mimi = weights.write_small_mimi(tmp_path / "mimi")
    (tmp_path / "job.yaml").write_text(EVERY_STAGE)
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump({"arguments": SMALL_RECIPE}))
    flags = "--address", cluster.jobs_url, "--set", f"root={bucket}", f"mimi={mimi}"
    done = turnnat("submit", tmp_path / "job.yaml", *flags, env=cluster.environment)
    assert done.returncode == 3, done.stdout + done.stderr
    assert "Joined the Ray cluster" in done.stdout

    states = show_status(StatusOptions(run_dir=bucket)).summary
    assert list(states.values()) == ["finished"] * 10
    records = [storage.read_bytes(f"{folder}/run.json").decode() for folder in states]
    assert sum(s["failed"] for r in records for s in json.loads(r)["steps"].values()) == 1
    for secret in (SECRET_KEY, cluster.variables["RAY_AUTH_TOKEN"]):
        assert secret not in "".join([done.stdout, done.stderr, *records])
    assert main(["status", f"{bucket}/vad"]) == 0
    assert f"gone: {bucket}/in/gone.ogg: no such file" in unwrapped(capsys.readouterr().out)

    local = score_recordings(ScoreOptions(audio=DEMO_CALL, output_dir=tmp_path / "local"))
    (expected,) = local.tables["segment_scores"].to_pylist()
    rows = read_parquet(f"{bucket}/calls/segment_scores.parquet").to_pylist()
    scores = {row["segment_id"]: row["dialog_nll"] for row in rows}
    assert scores[expected["segment_id"]] == pytest.approx(expected["dialog_nll"], rel=1e-5)
    assert len(read_parquet(f"{bucket}/scores/step_00000002/pair_scores.parquet")) == 5
    first = "synthetic_bicycle"
    for name in ("eot/report.html", "norms/norms.json", f"signals/{first}.npz", "model.pt"):
        assert storage.exists(f"{bucket}/{name}")
    assert storage.exists(f"{bucket}/mimi/{first}/mimi_feat_ch1.npy")


def test_a_detached_job_keeps_relative_paths_and_the_sample(cluster, project):
    flags = "--address", cluster.jobs_url, "--no-wait", "--sample", 5
    # The flag outranks the variable, although Ray's client would have it otherwise.
    environment = cluster.environment | {"RAY_ADDRESS": cluster.address}
    done = turnnat("submit", "job.yaml", *flags, env=environment, cwd=project)
    assert done.returncode == 0, done.stderr
    assert not (project / "results" / "summary.json").exists()
    job_id = re.search(r"turnnat-job-\w+", done.stdout)[0]
    wait_until(lambda: ask(cluster, f"/api/jobs/{job_id}")["end_time"])
    assert len(read_csv(project / "results" / "recordings.csv")) == 5
    assert not is_taken(str(project / "results"))


def test_plain_ray_job_submit_works_on_the_other_nodes(cluster, project):
    (project / ".gitignore").write_text("/data")
    submit = "job", "submit", "--address", cluster.jobs_url, "--submission-id", "plain"
    run = sys.executable, "-m", "turnnat_ray", "run", "job.yaml", "--base-dir", project
    done = subprocess.run(
        [Path(sys.executable).with_name("ray"), *submit, "--working-dir", project, "--", *run],
        env=cluster.environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(read_csv(project / "results" / "recordings.csv")) == 24

    job_id = ask(cluster, "/api/jobs/plain")["job_id"]
    query = f"/api/v0/tasks?filter_keys=job_id&filter_predicates=%3D&filter_values={job_id}"
    tasks = ask(cluster, query)["data"]["result"]["result"]
    nodes = {task["node_id"] for task in tasks if task["name"].endswith("run_shard")} - {None}
    assert nodes
    assert nodes <= cluster.nodes


WITNESS = """
import os, pathlib, sys
if "PIN" in os.environ:
    role = "driver" if "job.yaml" in sys.orig_argv else "other"
    pathlib.Path(os.environ["NOTES"], f"{role}-{os.getpid()}").write_text(os.environ["WHO"])
    if role == "driver":
        print("A library prints", os.environ["PIN"], os.environ["ODD_TOKEN"])
"""


def test_a_job_gets_its_environment_and_its_memory_and_shows_no_secret(cluster, project):
    pin, token = "a-pin-of-mine", "a-token-of-mine"
    # Python imports this as it starts, in each process that the runtime environment reaches.
    (project / "sitecustomize.py").write_text(WITNESS)
    (notes := project / "notes").mkdir()
    variables = {"NOTES": str(notes), "WHO": "the file", "PYTHONPATH": str(project), "N": 1}
    (project / "env.yaml").write_text(yaml.safe_dump({"env_vars": variables, "pipp": []}))
    (project / f"data/{pin}.csv").write_text(f"timing_path\ntalk0.json\n{pin}/{token}/gone.json")
    flags = "--runtime-env", "env.yaml", "--env", "WHO=the flag", f"ODD_TOKEN={token}"
    flags += "--secret", "PIN", "--driver-memory-gb", 0.25, "--set", f"manifest=data/{pin}.csv"
    environment = cluster.environment | {"PIN": pin, "RAY_API_SERVER_ADDRESS": cluster.jobs_url}
    done = turnnat("submit", "job.yaml", *flags, env=environment, cwd=project)
    assert done.returncode == 3, done.stdout + done.stderr
    assert "Ray ignores pipp" in done.stderr
    assert "A library prints *** ***" in done.stdout
    assert {note.read_text() for note in notes.iterdir()} == {"the flag"}

    record, failures = ((project / "results" / n).read_text() for n in ("run.json", "failures.csv"))
    assert "data/***.csv" in record
    assert "data/***/***/gone.json" in failures  # A worker wrote this reason.
    for secret in (pin, token):
        assert secret not in done.stdout + done.stderr + record + failures
    job_id = re.search(r"turnnat-job-\w+", done.stderr)[0]
    actors = ask(cluster, "/api/v0/actors?detail=true")["data"]["result"]["result"]
    (supervisor,) = (actor for actor in actors if actor["name"].endswith(job_id))
    assert supervisor["required_resources"]["memory"] == 1 << 28
    assert ask(cluster, f"/api/jobs/{job_id}")["driver_node_id"] not in {None, *cluster.nodes}


def test_submitting_needs_the_token(cluster, project):
    environment = cluster.environment | {"RAY_AUTH_TOKEN": "0" * 64}
    done = turnnat("submit", project / "job.yaml", "--address", cluster.jobs_url, env=environment)
    assert done.returncode == 1
    assert "needs the cluster's token" in done.stderr
    assert "RAY_AUTH_MODE=disabled" in done.stderr


@pytest.mark.ray
def test_the_cluster_file_is_valid_and_closed():
    # In a process of its own, so that this one imports Ray only with the private settings.
    script = (
        "import json, sys, yaml; from ray.autoscaler._private import util\n"
        "config = util.prepare_config(yaml.safe_load(open(sys.argv[1])))\n"
        "util.validate_config(config); print(json.dumps(config))"
    )
    filled = subprocess.check_output(
        [sys.executable, "-c", script, ROOT / "cluster.yaml"], text=True
    )
    config = json.loads(filled.splitlines()[-1])
    types = config["available_node_types"]
    assert types[config["head_node_type"]]["resources"] == {"CPU": 0}
    assert types["cpu_spot"]["node_config"]["InstanceMarketOptions"] == {"MarketType": "spot"}
    assert (types["gpu"]["min_workers"], types["gpu"]["resources"]["GPU"]) == (0, 1)
    for flag in ("--dashboard-host=127.0.0.1", "--disable-usage-stats"):
        assert flag in config["head_start_ray_commands"][-1]
    for commands in (config["head_setup_commands"], config["worker_setup_commands"]):
        assert any("RAY_AUTH_MODE=token" in command for command in commands)
        assert any("install_dependencies.sh" in command for command in commands)
        assert not any("pip install" in command for command in commands)
    assert "0.0.0.0" not in filled
