"""`report --export clips`."""

import shutil

import numpy as np
import soundfile

from tests.report.pages import STALL_S
from tests.support import read_csv, run, write_csv
from turnnat_ray.report import exports, picking


def score_copies(folder, audio, names):
    rows = [
        {"id": name, "audio_path": shutil.copy(audio, folder / f"{n}.wav")}
        for n, name in enumerate(names)
    ]
    manifest, out = write_csv(folder / "m.csv", rows), folder / "out"
    # Whoever stalls is the agent.
    for speakers in ("caller,agent", "agent,caller"):
        flags = ["--speakers", speakers, "--workers", 0, "--output-dir", out]
        assert run("score", "--manifest", manifest, *flags) == 0
        if any(float(row["measure_s"]) > STALL_S for row in read_csv(out / "faults.csv")):
            return out
    raise AssertionError("the stall was not found")


def test_each_fault_is_cut_from_its_recording_sample_for_sample(stalled, tmp_path, monkeypatch):
    monkeypatch.setattr(picking, "SHOWN_RECORDINGS", 1)  # A timeline is not needed.
    out = score_copies(tmp_path, stalled[0], ["../up", "=SUM(A1)"])
    assert run("report", out, "--export", "clips") == 0
    listed, faults = read_csv(out / "clips" / "clips.csv"), read_csv(out / "faults.csv")
    assert sorted((row["id"], row["sentence"]) for row in listed) == sorted(
        (row["segment_id"], row["sentence"]) for row in faults
    )
    assert {path.name for path in (out / "clips").iterdir()} == {
        "clips.csv",
        *(r["file"] for r in listed),
    }
    whole, rate = soundfile.read(stalled[0], dtype="int16")
    for row in listed:
        first = round((float(row["start_time"]) - float(row["start_in_clip_s"])) * rate)
        last = round((float(row["end_time"]) + 2) * rate)
        cut, own_rate = soundfile.read(out / "clips" / row["file"], dtype="int16")
        assert own_rate == rate
        np.testing.assert_array_equal(cut, whole[first:last])


def test_what_cannot_be_cut_is_named_and_earlier_clips_stay(stalled, tmp_path, capsys, monkeypatch):
    out = score_copies(tmp_path, stalled[0], ["one", "two"])
    assert run("report", out, "--export", "clips") == 0
    before = set((out / "clips").iterdir())
    (tmp_path / "1.wav").rename(tmp_path / "moved.wav")
    capsys.readouterr()
    assert run("report", out, "--export", "clips") == 0
    assert "1.wav has changed or gone" in " ".join(capsys.readouterr().out.split())
    assert set((out / "clips").iterdir()) == before

    (tmp_path / "moved.wav").rename(tmp_path / "1.wav")
    assert run("report", out, "--export", "clips") == 0
    assert len(read_csv(out / "clips" / "clips.csv")) == len(before) - 1

    monkeypatch.setattr(exports, "MAX_CLIPS", 1)
    assert run("report", out, "--export", "clips") == 0
    assert f"the worst 1 of {len(before) - 1}" in capsys.readouterr().out
    assert run("report", out, "--export", "clips", "--no-quotes") == 2


def test_a_pairs_clips_say_which_side_they_are_from(pairs):
    assert run("report", pairs, "--export", "clips") == 0
    worst = read_csv(pairs / "clips" / "clips.csv")[0]
    assert worst["file"].startswith("001_gap_p_edited_0-1")


def test_bare_timing_has_nothing_to_cut(releases, capsys):
    assert run("report", releases, "--export", "clips") == 0
    assert "12 have no audio" in capsys.readouterr().out
    assert not (releases / "clips").exists()
