"""What a release stored must open in every later one. Never regenerate `stored/`."""

import json
import os
import shutil

import numpy as np
import pytest
import soundfile

from tests.report.pages import embedded
from tests.support import ROOT, read_csv, scripted_talk, write_timing
from tests.wordings import invented_talk
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.cli.main import main
from turnnat_ray.corpus.recording import Recording, TimingSource
from turnnat_ray.engine.record import RunRecord
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.eot.summary import EotSummary
from turnnat_ray.report.highlights import Highlights
from turnnat_ray.scoring.metrics_file import PairMetrics, RecordingMetrics
from turnnat_ray.stages.planning import method_version
from turnnat_ray.stages.train.steps import gather
from turnnat_ray.stages.train.worker import ActivityWorker
from turnnat_ray.training.caches import ActivitySource
from turnnat_ray.vad import cache
from turnnat_ray.vad.settings import VadSettings

STORED = ROOT / "tests" / "stored"


def test_a_cache_entry_is_found_and_read(tmp_path, monkeypatch):
    # The entry is of a second of speech, so this silence shows that nothing was measured anew.
    monkeypatch.chdir(tmp_path)
    soundfile.write("call.wav", np.zeros((8000, 2)), 8000)
    os.utime("call.wav", (0, 0))
    cache_dir = shutil.copytree(STORED / "cache", tmp_path / "cache")
    profile = cache.cached_profile(AudioSource(("call.wav",)), str(cache_dir))
    assert (profile.sample_rate, profile.n_samples) == (8000, 8000)
    assert profile.probabilities.max() > 0.9


def test_a_checkpoint_and_norms_give_the_scores_that_they_gave(tmp_path):
    talk = write_timing(tmp_path / "talk.json", scripted_talk(0, 60))
    stored = ["--checkpoint", STORED / "timing.safetensors", "--norms", STORED / "norms.json"]
    flags = ["--timing", talk, *stored, "--output-dir", tmp_path / "o"]
    assert main(["score", *map(str, flags)]) == 0
    (row,) = read_csv(next(tmp_path.glob("o/**/segment_scores.csv")))
    assert float(row["dialog_nll"]) == pytest.approx(2.1192, abs=1e-3)
    assert float(row["timing_surprise"]) == pytest.approx(1.7554, abs=1e-3)


def test_a_word_model_gives_the_score_that_it_gave(tmp_path):
    talk = write_timing(tmp_path / "talk.json", invented_talk(20, 20, keeps_the_rule=False))
    flags = ["--timing", talk, "--word-model", STORED / "words.safetensors"]
    assert main(["score", *map(str, flags), "--output-dir", str(tmp_path / "o")]) == 0
    (row,) = read_csv(tmp_path / "o" / "segment_scores.csv")
    assert float(row["word_surprise"]) == pytest.approx(4.8222, abs=1e-3)


def test_stored_norms_give_their_percentiles_but_not_their_padded_gaps(tmp_path):
    talk = write_timing(tmp_path / "talk.json", scripted_talk(0, 60))
    flags = ["--timing", talk, "--norms", STORED / "norms.json", "--output-dir", tmp_path / "o"]
    assert main(["score", *map(str, flags)]) == 0
    events = read_csv(tmp_path / "o" / "events.csv")
    assert sum(float(event["percentile"]) for event in events) == pytest.approx(1072.0, abs=0.01)
    figures = json.loads((tmp_path / "o" / "metrics.json").read_text())["norms"]["figures"]
    assert ("overlap_rate" in figures, "gap_p50_s" in figures) == (True, False)


def test_a_run_folder_gives_its_status_and_its_report(tmp_path, capsys):
    folder = shutil.copytree(STORED / "run", tmp_path / "run")
    assert main(["status", str(folder)]) == 0
    assert "finished" in capsys.readouterr().out
    assert main(["report", str(folder)]) == 0
    (stored,) = json.loads((folder / "highlights.json").read_text())["recordings"]
    (clip,) = embedded(folder / "report.html")["rows"][0]["clips"]
    assert [frames for _, frames in clip["lanes"]] == stored["timeline"]["speech_frames"]
    assert clip["plot"]["curves"][0]["values"] == stored["timeline"]["curve"]


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("groups_run", "v2 against v1"),
        ("pairs_run", "By version"),
        ("eot_run", "The AUC of timing is"),
    ],
)
def test_each_kind_of_run_gives_its_report(tmp_path, name, shown):
    folder = shutil.copytree(STORED / name, tmp_path / name)
    assert main(["report", str(folder), "--no-audio"]) == 0
    assert shown in (folder / "report.html").read_text()


@pytest.mark.parametrize(
    ("file", "document"),
    [
        ("run/run.json", RunRecord),
        ("run/metrics.json", RecordingMetrics),
        ("groups_run/metrics.json", RecordingMetrics),
        ("groups_run/highlights.json", Highlights),
        ("pairs_run/metrics.json", PairMetrics),
        ("pairs_run/highlights.json", Highlights),
        ("eot_run/summary.json", EotSummary),
    ],
)
def test_a_stored_file_is_read_whole(file, document):
    assert document.read(str(STORED / file)).to_json() == json.loads((STORED / file).read_text())


def test_a_damaged_summary_is_named(tmp_path, capsys):
    folder = shutil.copytree(STORED / "run", tmp_path / "run")
    (folder / "metrics.json").write_text('{"headline": 3}')
    assert main(["report", str(folder)]) == 2
    assert "metrics.json is damaged" in capsys.readouterr().err


def test_training_resumes_under_the_fingerprint_that_it_had(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.utime(write_timing(tmp_path / "talk.json", scripted_talk(0, 30)), (0, 0))
    with Run("train", "out", RunSettings(workers=0), {}) as training:
        worker = ActivityWorker(ActivitySource(VadSettings(), training.cache_dir))
        data = gather(training, "train", [Recording("talk", TimingSource("talk.json"))], worker)
    assert method_version({"seed": 1}, [data.version]) == "0ee327e40e2609e18724a8f0d010a050"
