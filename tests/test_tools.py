import numpy as np

from tests.support import read_csv, timing_corpus
from tools import no_model_baseline, switchboard_to_parquet
from turnnat_ray.cli.main import main
from turnnat_ray.corpus.annotations import read_annotation
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.settings import InputSettings


def test_alignments_become_a_corpus_without_silence_or_noise(tmp_path):
    (tmp_path / "sw0001A-ms98-a-word.text").write_text(
        "sw0001A-ms98-a-0001 0.0 1.0 [silence]\nsw0001A-ms98-a-0002\t1.0\t1.5\t[laughter-yes]\n"
    )
    (tmp_path / "sw0001B-ms98-a-word.text").write_text("sw0001B-ms98-a-0001 2.0 2.25 wh[at]-\n")
    switchboard_to_parquet.main(tmp_path, tmp_path / "all.parquet")
    (recording,) = read_recordings(str(tmp_path / "all.parquet"), InputSettings())
    assert read_annotation(recording.source).to_json() == [
        {"channel": 0, "start": 1.0, "end": 1.5, "text": "yes"},
        {"channel": 1, "start": 2.0, "end": 2.25, "text": "wh-"},
    ]


def test_the_baseline_gives_each_state_one_nll_and_beats_guessing(tmp_path):
    checkpoint = str(tmp_path / "baseline.safetensors")
    no_model_baseline.main(str(timing_corpus(tmp_path, 4)), checkpoint)
    flags = ["--checkpoint", checkpoint, "--output-dir", str(tmp_path), "--save-frame-scores"]
    assert main(["score", "--timing", str(tmp_path / "talk0.json"), *flags]) == 0
    frames = read_csv(tmp_path / "step_00000000" / "frame_scores.csv")
    nll = np.array([float(frame["nll"]) for frame in frames if frame["nll"]])
    assert len(np.unique(nll.round(4))) <= 256
    assert nll.mean() < np.log(256) - 1
