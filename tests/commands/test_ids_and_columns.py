"""A manifest's ids and columns never collide in the results."""

import unicodedata

import pyarrow.parquet as pq
import pytest

from tests.support import DEMO_CALL, read_csv, run, scripted_talk, write_csv, write_timing
from turnnat_ray.training import caches

# The Angstrom sign and the letter are one name on a Mac, as are the two cases.
IDS = ["A", "a", "\u212b", "\u00c5", "Alone"]
DETECTOR = "--no-livekit --detector tests.eot.detectors:Quietness --no-report"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("commands", "files", "unchanged"),
    [
        (
            "score --manifest m.csv --output-dir out; report out --export textgrid",
            "textgrid/*",
            "Alone.TextGrid",
        ),
        ("cache vad --manifest m.csv --output-dir out", "*.npz", "Alone.npz"),
        ("cache signals --manifest m.csv --output-dir out", "*.npz", "Alone.npz"),
        (f"eot all --manifest m.csv --output-dir out {DETECTOR}", "recordings/*", "Alone"),
        (
            "perturb --natural-csv m.csv --out-root out --types late_response --per-type 5",
            "*/audio/*",
            "Alone__late_response__k1.wav",
        ),
    ],
)
def test_ids_that_a_mac_folds_together_get_a_file_each(tmp_path, commands, files, unchanged):
    write_csv("m.csv", [{"id": name, "audio_path": DEMO_CALL} for name in IDS])
    assert not any(run(*command.split()) for command in commands.split(";"))
    names = [path.name for path in (tmp_path / "out").glob(files)]
    assert len({unicodedata.normalize("NFD", name).casefold() for name in names}) == len(IDS)
    assert unchanged in names


def test_training_finds_the_files_of_such_ids(tmp_path):
    rows = [{"id": name, "timing_path": f"{n}.json"} for n, name in enumerate(IDS)]
    for number in range(len(IDS)):
        write_timing(tmp_path / f"{number}.json", scripted_talk(number, 20 + 10 * number))
    write_csv("m.csv", rows)
    assert run("cache", "vad", "--manifest", "m.csv", "--output-dir", "vad") == 0
    flags = "--manifest", "m.csv", "--output-dir", "signals", "--vad-cache-dir", "vad"
    assert run("cache", "signals", *flags) == 0
    durations_s = [caches.read_activity("vad", name)[1] for name in IDS]
    assert durations_s == pytest.approx(
        [scripted_talk(n, 20 + 10 * n).duration_ms / 1000 for n in range(len(IDS))], abs=0.02
    )
    n_frames = [len(caches.read_signals("signals", name)["vad"]) for name in IDS]
    assert n_frames == sorted(set(n_frames))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "table"),
    [("score --no-report", "segment_scores"), (f"eot evaluate {DETECTOR}", "recordings")],
)
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_result_serves_as_the_manifest_again_and_again(command, table, suffix):
    row = {"audio_path": DEMO_CALL, "version": "v2", "Warnings": "mine", "manifest_warnings": "too"}
    manifest = write_csv("m.csv", [row])
    for number in range(3):
        assert run(*command.split(), "--manifest", manifest, "--output-dir", number) == 0
        manifest = f"{number}/{table}.{suffix}"
        columns = pq.read_schema(f"{number}/{table}.parquet").names
        assert len(set(map(str.lower, columns))) == len(columns)
        (found,) = read_csv(f"{number}/{table}.csv")
        assert {"v2", "mine", "too"} <= set(found.values())
        assert found["manifest_warnings"] == "too"


def test_a_runs_findings_do_not_pass_for_the_speech_of_one_call(capsys):
    manifest = write_csv("m.csv", [{"id": name, "audio_path": DEMO_CALL} for name in "ab"])
    assert run("score", "--manifest", manifest, "--output-dir", "out", "--no-report") == 0
    for table in ("events.csv", "turns.parquet", "units.csv"):
        assert run("score", "--manifest", f"out/{table}", "--output-dir", "again") == 2
        assert "lists a run's findings" in " ".join(capsys.readouterr().err.split())
