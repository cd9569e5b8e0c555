"""Perturbing and scoring end to end, with the real models."""

import json
import shutil
import signal
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile

from tests.support import (
    DEMO,
    DEMO_CALL,
    DEMO_MANIFEST,
    TURNNAT,
    read_csv,
    result_files,
    run,
    timing_corpus,
    wait_until,
    write_csv,
)
from turnnat_ray.commands.cache import cache_vad
from turnnat_ray.commands.options.judging import EvaluateOptions
from turnnat_ray.commands.options.perturbing import PerturbOptions
from turnnat_ray.commands.options.running import CacheVadOptions
from turnnat_ray.commands.perturb import generate_pairs
from turnnat_ray.commands.score import evaluate_pairs
from turnnat_ray.perturb.settings import EDIT_TYPES


def perturb(folder, manifest=DEMO_MANIFEST, **options):
    options = {"split": "test", "per_type": 3, "workers": 0} | options
    return generate_pairs(PerturbOptions(natural_csv=manifest, out_root=folder, **options))


def evaluate(pairs, folder, **options):
    manifest = pairs / "manifests" / "test.csv"
    return evaluate_pairs(
        EvaluateOptions(manifest=manifest, output_dir=folder, **{"workers": 0} | options)
    )


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    assert perturb(folder).exit_code == 0
    return folder


@pytest.mark.ray
def test_workers_and_row_order_change_nothing(pairs, tmp_path):
    rows = [row | {"audio_path": DEMO / row["audio_path"]} for row in read_csv(DEMO_MANIFEST)]
    perturb(tmp_path / "again", write_csv(tmp_path / "reversed.csv", rows[::-1]), workers=2)
    assert result_files(tmp_path / "again") == result_files(pairs)
    kinds = Counter(row["edit_type"] for row in read_csv(pairs / "manifests" / "test.csv"))
    assert kinds == dict.fromkeys(EDIT_TYPES, 3)

    for workers in (0, 1, 2):
        evaluate(pairs, tmp_path / f"scores{workers}", workers=workers)
        assert result_files(tmp_path / f"scores{workers}") == result_files(tmp_path / "scores0")
    assert len(read_csv(tmp_path / "scores1" / "pair_scores.csv")) == 15


@pytest.mark.slow
def test_parts_are_disjoint_and_make_up_the_whole(pairs, tmp_path):
    empty = perturb(tmp_path, num_shards=16, shard_index=15)
    assert empty.exit_code == 0
    assert empty.display[0].startswith("Of 15 planned pairs in 16 shards, shard 15 has none.")
    first = perturb(tmp_path, num_shards=3, shard_index=0).display[0]
    assert "shard 0 has 5. " in first
    assert first.endswith("the folder holds 5 of the 15 pairs that were asked for.")
    assert len(list((tmp_path / "test" / "audio").iterdir())) == 5
    with ThreadPoolExecutor(2) as at_once:
        list(at_once.map(lambda k: perturb(tmp_path, num_shards=3, shard_index=k), (1, 2)))
    assert result_files(tmp_path) == result_files(pairs)


@pytest.mark.ray
def test_a_run_killed_while_rendering_resumes_to_the_same_result(pairs, tmp_path):
    flags = ["--natural-csv", DEMO_MANIFEST, "--out-root", tmp_path, "--split", "test"]
    with subprocess.Popen(
        [*TURNNAT, "perturb", *flags, "--per-type", "3", "--workers", "1"]
    ) as run:
        wait_until(lambda: any(tmp_path.glob("shards/render-test/*.parquet")))
        run.send_signal(signal.SIGKILL)
    assert not (tmp_path / "manifests").exists()
    perturb(tmp_path)
    assert json.loads((tmp_path / "run.json").read_text())["steps"]["render-test"]["kept"] > 0
    assert result_files(tmp_path) == result_files(pairs)


@pytest.mark.slow
def test_a_new_plan_removes_only_its_own_stale_files(pairs, tmp_path):
    shutil.copytree(pairs, tmp_path, dirs_exist_ok=True)
    perturb(tmp_path, seed=1, per_type=4)
    (mine := tmp_path / "test" / "audio" / "mine.wav").write_text("keep me")
    perturb(tmp_path)
    mine.unlink()
    assert result_files(tmp_path) == result_files(pairs)


@pytest.mark.slow
def test_a_corrupt_file_costs_one_failure_row(tmp_path):
    (tmp_path / "bad.wav").write_bytes(b"RIFF but nothing more")
    rows = [{"id": "good", "audio_path": DEMO_CALL}, {"id": "bad", "audio_path": "bad.wav"}]
    manifest = write_csv(tmp_path / "m.csv", rows)
    outcome = perturb(tmp_path / "pairs", manifest, per_type=1)
    assert outcome.exit_code == 3
    assert outcome.failures["id"].to_pylist() == ["bad"]
    score = ["score", "--manifest", str(manifest), "--output-dir", str(tmp_path / "scores")]
    assert (run(*score), run(*score, "--max-failed", 1)) == (3, 0)
    assert [row["segment_id"] for row in read_csv(tmp_path / "scores" / "segment_scores.csv")] == [
        "good"
    ]


def test_audio_needs_no_transcript_and_may_come_one_file_per_speaker(tmp_path):
    samples, rate = soundfile.read(DEMO_CALL)
    for channel in (0, 1):
        soundfile.write(tmp_path / f"{channel}.flac", samples[:, channel], rate)
    row = {"id": "a/b", "participant1_relpath_abs": "0.flac", "participant2_relpath_abs": "1.flac"}
    outcome = perturb(tmp_path / "out", write_csv(tmp_path / "m.csv", [row]), per_type=1)
    assert sorted(outcome.tables["test"]["edit_type"].to_pylist()) == sorted(EDIT_TYPES)
    assert len(list((tmp_path / "out" / "test" / "audio").glob("*.wav"))) == 5


def test_a_shortfall_is_explained_and_no_pairs_is_a_fault(tmp_path):
    outcome = perturb(
        tmp_path / "few", per_type=500, types="excessive_backchannel", max_per_recording=1
    )
    assert outcome.exit_code == 0
    assert outcome.summary["by_type"]["excessive_backchannel"]["shortfall"] >= 496
    assert any("--max-per-recording" in str(line) for line in outcome.display)
    assert perturb(tmp_path / "none", timing_corpus(tmp_path, 2, duration_s=5)).exit_code == 1
    assert "under 20 s" in read_csv(tmp_path / "none" / "test_failures.csv")[0]["reason"]


@pytest.mark.slow
def test_timing_only_pairs_are_told_apart(tmp_path):
    perturb(tmp_path / "pairs", timing_corpus(tmp_path, 10), per_type=20)
    assert not (tmp_path / "pairs" / "test" / "audio").exists()
    by_type = evaluate(tmp_path / "pairs", tmp_path / "scores").summary["by_type"]
    assert [by_type[kind]["n"] for kind in EDIT_TYPES] == [20] * 5
    assert by_type["late_response"]["pairwise_accuracy"] >= 0.8
    assert by_type["early_entry"]["pairwise_accuracy"] >= 0.8


def test_thresholds_change_without_decoding_again(tmp_path, monkeypatch):
    audio = tmp_path / "call.ogg"
    shutil.copy2(DEMO_CALL, audio)
    manifest = write_csv(tmp_path / "m.csv", [{"id": "call", "audio_path": audio}])

    def activity(**options):
        assert (
            cache_vad(
                CacheVadOptions(
                    workers=0, manifest=manifest, output_dir=tmp_path / "vad", **options
                )
            ).exit_code
            == 0
        )
        return np.load(tmp_path / "vad" / "call.npz")["vad_50hz"]

    usual = activity()
    assert (usual.dtype, len(usual)) == (np.int8, 2)
    monkeypatch.setattr("turnnat_ray.vad.profile.open_audio", None)
    assert activity(silero_threshold=0.99).sum() < usual.sum()
    assert np.array_equal(activity(), usual)


@pytest.mark.slow
def test_real_calls_give_pairs_of_every_type(shared, tmp_path):
    outcome = perturb(tmp_path, shared / "data" / "natural.csv", per_type=10)
    counts = Counter(outcome.tables["test"]["edit_type"].to_pylist())
    assert min(counts[kind] for kind in EDIT_TYPES) >= 5
    assert counts.total() >= 40


@pytest.mark.slow
def test_tables_have_the_reference_columns(shared, tmp_path):
    golden = json.loads((shared / "golden" / "scores_checkpoint_dualturn256.json").read_text())
    outcome = evaluate_pairs(
        EvaluateOptions(workers=0, manifest=shared / "data" / "pairs.csv", output_dir=tmp_path)
    )
    for name in ("units", "segment_scores", "pair_scores", "metrics"):
        assert set(golden.get(name, golden["metrics_csv"])[0]) <= set(
            read_csv(tmp_path / f"{name}.csv")[0]
        )
    assert list(outcome.summary["by_type"]) == list(golden["metrics_json"]["by_type"])

    def units(rows):
        return sorted(
            (r["segment_id"], r["start_time"], r["unit_type"], r["num_frames"]) for r in rows
        )

    assert units(outcome.tables["units"].to_pylist()) == units(golden["units"])
