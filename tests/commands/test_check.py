"""A corpus with every kind of fault, through the commands."""

import tarfile
from collections import Counter

import numpy as np
import pytest

from tests.audio.media import RATE, talk, write_coded, write_plain
from tests.support import read_csv, run, write_csv
from turnnat_ray.io.tables import read_parquet

# Ids that are no file names, or that a spreadsheet would change.
FINE, TARRED, LEAKY, DEAD = "007", "通话1", "=1+1", "../../a/b"


def by_id(path, key="id"):
    return {row[key]: row for row in read_parquet(str(path)).to_pylist()}


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    folder, samples = tmp_path_factory.mktemp("faults"), talk(45)
    write_coded(folder / "fine.m4a", samples, RATE, "aac")
    with tarfile.open(folder / "calls.tar", "w") as archive:
        archive.add(write_plain(folder / "call.flac", samples), "call.flac")
    write_plain(folder / "leaky.wav", samples + 0.1 * samples[::-1])
    write_plain(folder / "mono.wav", samples[0])
    write_plain(folder / "short.wav", samples[:, : 3 * RATE])
    write_plain(folder / "silent.wav", 0 * samples)
    samples[1, 25 * RATE :] = 0
    write_plain(folder / "dead.wav", samples)
    files = {FINE: "fine.m4a", LEAKY: "leaky.wav", DEAD: "dead.wav"}
    files |= {name: f"{name}.wav" for name in ("mono", "short", "silent", "missing")}
    blank = dict.fromkeys(("audio_path", "source_type", "tar_path", "member_flac"), "")
    rows = [blank | {"id": key, "audio_path": name} for key, name in files.items()]
    tarred = {"source_type": "tar", "tar_path": "calls.tar", "member_flac": "call.flac"}
    return write_csv(folder / "m.csv", [*rows, blank | tarred | {"id": TARRED}])


@pytest.mark.slow
def test_check_gives_every_recording_a_row_and_scores_carry_its_warnings(manifest, tmp_path):
    assert run("check", "--manifest", manifest, "--output-dir", tmp_path / "check") == 3
    health = by_id(tmp_path / "check" / "health.parquet")
    assert Counter(row["status"] for row in health.values()) == {
        "ok": 2,
        "warning": 4,
        "unusable": 2,
    }
    assert (health[FINE]["format"], health[TARRED]["format"]) == ("mp4 aac", "flac pcm_16")
    assert (health[TARRED]["duration_s"], health[TARRED]["sample_rate"]) == (45, RATE)
    assert 0.2 < health[FINE]["channel_0_speech_share"] < 0.6
    assert health[LEAKY]["channel_0_leak_db"] == pytest.approx(-20, abs=1)
    assert health[DEAD]["channel_1_dead_from_s"] == pytest.approx(25, abs=0.3)
    assert "is mono and has one voice" in health["mono"]["problems"]
    assert "no such file" in health["missing"]["problems"]
    assert "'=1+1" in [row["id"] for row in read_csv(tmp_path / "check" / "health.csv")]

    assert run("score", "--manifest", manifest, "--output-dir", tmp_path / "score") == 3
    scores = by_id(tmp_path / "score" / "segment_scores.parquet", "segment_id")
    for key, row in scores.items():
        said = "; ".join(filter(None, [row["unscored_reason"], row["warnings"]]))
        assert health[key]["problems"] in said
    assert "too short" in scores["short"]["unscored_reason"]
    assert "no speech" in scores["silent"]["unscored_reason"]

    flags = ("--output-dir", tmp_path / "score", "--suppress-leakage")
    assert run("score", "--manifest", manifest, *flags) == 3
    mended = by_id(tmp_path / "score" / "segment_scores.parquet", "segment_id")[LEAKY]
    assert mended["dialog_nll"] == pytest.approx(scores[TARRED]["dialog_nll"], abs=0.15)
    assert scores[LEAKY]["dialog_nll"] != pytest.approx(scores[TARRED]["dialog_nll"], abs=0.15)


def test_no_id_leaves_the_output_folder(manifest, tmp_path):
    output = tmp_path / "deep" / "down" / "out"
    assert run("cache", "vad", "--manifest", manifest, "--output-dir", output / "vad") == 3
    flags = ("--output-dir", output / "pairs", "--types", "late_response", "--suppress-leakage")
    assert run("perturb", "--manifest", manifest, *flags, "--split", "test") == 3
    assert all(output in path.parents for path in tmp_path.rglob("*") if path.is_file())
    files = [row["file"] for row in by_id(output / "vad" / "recordings.parquet").values()]
    assert len(set(files)) == 6
    assert all(np.load(output / "vad" / name)["frame_hz"] == 50 for name in files)
    pairs = read_parquet(str(output / "pairs" / "manifests" / "test.parquet"))
    assert {FINE, TARRED, LEAKY} <= set(pairs["source_natural_stem"].to_pylist())


def test_one_file_is_checked_and_an_error_is_one_line(manifest, tmp_path, capsys):
    assert run("check", manifest.with_name("leaky.wav"), "--output-dir", tmp_path) == 0
    assert "channel 1 leaks into channel 0" in capsys.readouterr().out
    assert run("check", "--manifest", manifest.with_name("leaky.wav")) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "leaky.wav is audio, not a manifest" in line
