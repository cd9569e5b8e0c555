"""Lists and tables in place of a manifest's file."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pydantic import ValidationError

import turnnat_ray as tn
from tests.support import DEMO_CALL, run, timing_corpus
from turnnat_ray.corpus.manifest import named_recordings

COLUMNS = {"timing_path": ["talk0.json", "talk1.json"], "System": ["a", None]}


def as_data_frame():
    pandas = pytest.importorskip("pandas", reason="pandas is no dependency of the project")
    return pandas.DataFrame(
        COLUMNS | {"timing_path": [*map(Path, COLUMNS["timing_path"])], "tags": [np.arange(2)] * 2}
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: COLUMNS,
        lambda: pa.table(COLUMNS),
        lambda: pa.table(COLUMNS).to_pylist(),
        as_data_frame,
    ],
)
def test_a_table_gives_its_rows_from_the_working_directory(make, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = named_recordings(tn.ScoreOptions(manifest=make()))
    assert [(one.id, one.paths, one.columns["system"]) for one in found] == [
        ("talk0", (str(tmp_path / "talk0.json"),), "a"),
        ("talk1", (str(tmp_path / "talk1.json"),), ""),
    ]


def test_files_of_one_name_are_told_apart_by_their_folders():
    paths = pa.array(["/data/run1/out.wav", "/data/run10/out.wav", "/data/run1/b.TextGrid"])
    found = named_recordings(tn.ScoreOptions(manifest=paths))
    assert [(one.id, one.has_audio) for one in found] == [
        ("run1/b", False),
        ("run1/out", True),
        ("run10/out", True),
    ]


def test_a_list_scores_as_its_manifest_does_and_its_run_opens_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manifest = timing_corpus(tmp_path / "calls", 2, 20)
    listed, stored = (
        tn.score_recordings(tn.ScoreOptions(manifest=one, workers=0))
        for one in (Path("calls").glob("*.json"), manifest)
    )
    assert listed.tables["segment_scores"] == stored.tables["segment_scores"]
    assert run("report", listed.output_dir) == 0


def test_the_other_stages_take_lists_too(tmp_path):
    shared = {"manifest": [DEMO_CALL], "workers": 0}
    assert tn.check_recordings(tn.CheckOptions(output_dir=tmp_path / "c", **shared)).exit_code == 0
    assert tn.cache_vad(tn.CacheVadOptions(output_dir=tmp_path / "v", **shared)).exit_code == 0
    timing_corpus(tmp_path, 1, 20)
    pair = dict.fromkeys(("timing_path", "natural_timing_path"), tmp_path / "talk0.json")
    shared["manifest"] = [pair | {"edit_type": "late_response"}]
    judged = tn.evaluate_pairs(tn.EvaluateOptions(output_dir=tmp_path / "e", **shared))
    assert judged.tables["pair_scores"]["delta_nll"].to_pylist() == [0]


@pytest.mark.parametrize(
    ("manifest", "error", "message"),
    [
        ([], tn.InputError, "has no rows"),
        ([{"file": "a.wav"}], tn.InputError, "the manifest, row 1: needs audio_path"),
        ([[0.1, 0.2]], ValidationError, "judge takes arrays"),
        ({"audio_path": "a.wav"}, ValidationError, "each column needs a list"),
    ],
)
def test_what_is_no_manifest_is_refused(manifest, error, message):
    with pytest.raises(error, match=message):
        named_recordings(tn.ScoreOptions(manifest=manifest))


def test_a_job_file_names_its_manifest(tmp_path, capsys):
    (job := tmp_path / "job.yaml").write_text("stages:\n- score: {manifest: [a.wav, b.wav]}\n")
    assert run("run", job) == 2
    assert "manifest: Input should be a valid string" in capsys.readouterr().err
