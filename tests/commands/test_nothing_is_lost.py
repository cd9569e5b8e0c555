"""Users' files, names and redactions survive every way through the commands."""

import json
import shutil

import numpy as np
import pytest
import soundfile

from tests.support import (
    DEMO_CALL,
    read_csv,
    result_files,
    run,
    scripted_talk,
    timing_corpus,
    write_csv,
)
from turnnat_ray.audio.source import open_audio
from turnnat_ray.commands.job_file import read_job
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.eot.detectors.catalog import chosen_detectors
from turnnat_ray.eot.settings import DetectorSettings
from turnnat_ray.models.settings import ModelSettings
from turnnat_ray.models.timing import BUILT_IN_WEIGHTS
from turnnat_ray.vad.settings import VadSettings


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_line(line):
    return run(*line.split())


def named_spans(path):
    """The agent, whose name sorts first, waits 2.5 s; the caller 0.3 s."""
    turns = [("caller", 0, 2), ("agent", 4.5, 6.7)]
    rows = [
        {"speaker": s, "start": 7 * n + a, "end": 7 * n + b} for n in range(5) for s, a, b in turns
    ]
    return write_csv(path, rows)


@pytest.mark.parametrize("names", ["caller,agent", "agent,caller", "customer,Agent"])
def test_an_annotations_names_outrank_the_order_of_speakers(tmp_path, names):
    named_spans(tmp_path / "call.csv")
    assert run_line(f"score --timing call.csv --speakers {names}") == 0
    rows = read_csv(tmp_path / "results/call/speaker_scores.csv")
    (agent,) = (row for row in rows if row["speaker"].lower() == "agent")
    assert float(agent["gap_p50_s"]) > 2


def test_results_replace_neither_inputs_nor_other_files(tmp_path, capsys):
    before = named_spans(tmp_path / "events.csv").read_bytes()
    assert run_line("score --timing events.csv --output-dir .") == 2
    assert "would replace" in capsys.readouterr().err
    (tmp_path / "events.csv").rename("call.csv")
    (tmp_path / "groups.parquet").write_text("mine")
    assert run_line("score --timing call.csv --output-dir .") == 2
    (tmp_path / "groups.parquet").unlink()
    assert run_line("score --timing call.csv --output-dir .") == 0
    (tmp_path / "events.csv").write_bytes(before)
    assert run_line("score --timing events.csv --output-dir .") == 2
    assert (tmp_path / "events.csv").read_bytes() == before


def test_clips_outlive_a_rerun_without_their_sources(tmp_path):
    timing_corpus(tmp_path, 2)
    perturb = "perturb --natural-csv corpus.csv --out-root pairs --per-type 2 --split s"
    assert run_line(perturb) == 0
    clips, manifests = (result_files(tmp_path / "pairs" / name) for name in ("s", "manifests"))
    for number in (0, 1):
        (tmp_path / f"talk{number}.json").rename(f"away{number}")
    assert run_line(perturb) == 1
    assert result_files(tmp_path / "pairs/manifests") == manifests
    (tmp_path / "away0").rename("talk0.json")
    assert run_line(perturb) == 3
    assert clips.items() <= result_files(tmp_path / "pairs/s").items()


def test_a_sources_columns_do_not_spoil_its_pairs(tmp_path):
    rows = read_csv(timing_corpus(tmp_path, 1))
    write_csv("m.csv", [rows[0] | {"Language": "th", "Split": "x", "score_from_s": "30,5"}])
    assert run_line("score --manifest m.csv") == 0
    judged_s = float(read_csv("results/m/segment_scores.csv")[0]["judged_s"])
    assert judged_s == pytest.approx(scripted_talk(0).duration_ms / 1000 - 30.5, abs=0.1)
    assert run_line("perturb-and-score --natural-csv m.csv --output-dir out") == 0
    assert read_csv("out/scores/pair_scores.csv")[0]["language"] == "th"


def test_a_block_of_bad_files_does_not_end_a_good_run(tmp_path):
    timing_corpus(tmp_path, 1, duration_s=8)
    rows = [
        {"id": f"{n:03d}", "timing_path": "talk0.json" if n >= 60 else "gone"} for n in range(480)
    ]
    write_csv("m.csv", [row | {"duration_sec": 8} for row in rows])
    assert run_line("cache vad --manifest m.csv --output-dir out") == 3
    assert len(read_csv("out/recordings.csv")) == 420


def test_a_sessions_redactions_reach_the_speakers_files(tmp_path):
    for name in "ab":
        soundfile.write(f"{name}.wav", np.full(24000, 0.5), 8000)
    session = {"participant1_abs": "a.wav", "participant2_abs": "b.wav"}
    redacted = {"redacted_segments": [{"start_sec": 1, "end_sec": 2}]}
    (tmp_path / "session.json").write_text(json.dumps(session | redacted))
    write_csv("m.csv", [{"id": "s", "json_path": "session.json"}])
    with open_audio(read_recordings("m.csv", InputSettings())[0].source) as audio:
        assert audio.read(0, 24000)[:, 4000::8000].tolist() == [[0.5, 0, 0.5]] * 2


def test_a_folders_results_are_named_after_it_and_a_list_leaves_the_file_alone(tmp_path):
    (tmp_path / "v1").mkdir()
    shutil.copy(DEMO_CALL, "v1/call.ogg")
    assert run_line("score --manifest v1/") == run_line("score --speakers a,b v1/call.ogg") == 0
    assert sorted(path.name for path in (tmp_path / "results").iterdir()) == ["call", "v1"]


def test_a_checkpoint_is_judged_beside_the_built_in_model():
    settings = DetectorSettings(livekit=False, detector=("timing",))
    specs = chosen_detectors(settings, ModelSettings(checkpoint=BUILT_IN_WEIGHTS), VadSettings())
    assert [spec.name for spec in specs] == ["timing-checkpoint", "timing"]


def test_job_keys_may_be_spelled_as_flags(tmp_path):
    (tmp_path / "job.yaml").write_text(
        "defaults: {cache-dir: c}\nstages: [score: {manifest: m, output-dir: a}]"
    )
    ((_, options),) = read_job("job.yaml", {}, ["output_dir=b"])
    assert (options.cache_dir, options.output_dir) == ("c", "b")
