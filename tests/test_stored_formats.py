"""What version 0.1.0 stored must open in every later one. Never regenerate `stored/`."""

import os
import shutil

import numpy as np
import pytest
import soundfile

from tests.support import ROOT, read_csv, scripted_talk, write_timing
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.cli.main import main
from turnnat_ray.vad import cache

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


def test_a_run_folder_gives_its_status_and_its_report(tmp_path, capsys):
    folder = shutil.copytree(STORED / "run", tmp_path / "run")
    assert main(["status", str(folder)]) == 0
    assert "finished" in capsys.readouterr().out
    assert main(["report", str(folder)]) == 0
    assert "replied after 0.7 s" in (folder / "report.html").read_text()
