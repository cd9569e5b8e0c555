"""Under default settings no result is stale or lost, no file ends a run, and no words leak."""

import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import (
    DEMO_CALL,
    agent_call,
    read_csv,
    result_files,
    run,
    turnnat,
    write_csv,
    write_timing,
)
from turnnat_ray.engine.settings import cache_location
from turnnat_ray.errors import InputError
from turnnat_ray.io import cache_folder, storage

SCORE = "score", "--manifest", "m.csv", "--agent", 1, "--output-dir", "out"


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [{"timing_path": write_timing(Path(f"{n}.json"), agent_call([2.5]))} for n in range(3)]
    write_csv("m.csv", rows)
    return rows


@pytest.mark.slow
def test_inputs_of_one_name_get_a_default_folder_each():
    for version, latency_s in (("v1", 1), ("v2", 3), ("v1", 1.5), ("v2", 3)):
        (folder := Path(version, "calls")).mkdir(parents=True, exist_ok=True)
        write_timing(folder / "a.json", agent_call([latency_s]))
        assert run("score", "--manifest", folder, "--agent", 1) == 0
    found = {
        folder.name: json.loads((folder / "metrics.json").read_text())["figures"]["agent.gap_p50_s"]
        for folder in Path("results").iterdir()
    }
    assert found == {"calls": 1.5, "calls-2": 3}


def test_an_input_replaced_with_its_size_and_time_kept_is_scored_again():
    limit = "--fail-if", "agent.gap_max_s>3"
    assert run(*SCORE, *limit) == 0
    before = os.stat("0.json")
    Path("0.json").write_text(Path("0.json").read_text().replace('"start": 9.0', '"start": 9.9'))
    os.utime("0.json", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert os.stat("0.json").st_size == before.st_size
    assert run(*SCORE, *limit) == 4
    assert json.loads(Path("out/run.json").read_text())["steps"]["score"]["kept"] == 2


def test_an_edit_of_equal_length_is_not_overwritten(capsys):
    assert run(*SCORE) == 0
    edited = Path("out/faults.csv").read_text().replace("slow_reply", "SLOW_REPLY")
    Path("out/faults.csv").write_text(edited)
    assert run(*SCORE) == 2
    assert "would replace faults.csv" in capsys.readouterr().err
    assert Path("out/faults.csv").read_text() == edited


def test_half_an_emoji_is_replaced():
    text = Path("0.json").read_text().replace('"text": ""', '"text": "so \\ud83d \\ud83d\\ude00"')
    Path("0.json").write_text(text)
    assert run(*SCORE) == 0
    assert "so \ufffd \U0001f600" in read_csv("out/faults.csv")[0]["agent_said"]


@pytest.mark.slow
def test_an_ascii_terminal_changes_no_exit_code():
    Path("0.json").write_text(Path("0.json").read_text().replace('"text": ""', '"text": "é"'))
    done = turnnat(*SCORE, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, "Traceback" in done.stderr) == (0, False)
    assert "user: ???" in done.stdout.replace("channel 0", "user")


@pytest.mark.ray
def test_a_file_that_crashes_this_process_costs_only_itself():
    Path("sitecustomize.py").write_text(
        "import ctypes, sys\n"
        "def crash(event, about):\n"
        "    if event == 'open' and str(about[0]).endswith('/1.json'):\n"
        "        ctypes.string_at(0)\n"
        "sys.addaudithook(crash)\n"
    )
    environment = os.environ | {"PYTHONPATH": f"{Path.cwd()}:{os.environ['PYTHONPATH']}"}
    line = [sys.executable, "-m", "turnnat_ray", *map(str, SCORE)]
    done = subprocess.run(line, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 3, done.stderr
    assert "crashed on a file" in done.stderr
    assert [row["id"] for row in read_csv("out/failures.csv")] == ["1"]
    assert len(read_csv("out/segment_scores.csv")) == 2


@pytest.fixture
def own_cache(monkeypatch):
    monkeypatch.delenv("TURNNAT_CACHE_DIR")
    monkeypatch.setattr(cache_folder, "user_cache_dir", lambda name: f".cache/{name}")
    return Path(cache_location(None))


@pytest.mark.parametrize("is_there", [False, True])
def test_only_its_owner_can_open_the_default_cache(own_cache, is_there):
    if is_there:
        own_cache.mkdir(0o755, parents=True)
    assert run("score", DEMO_CALL) == 0
    assert stat.S_IMODE(own_cache.stat().st_mode) == 0o700
    assert list(own_cache.glob("profiles/*/*"))


def test_a_run_goes_on_without_a_cache_that_it_cannot_write(own_cache, monkeypatch):
    def refuse(location, *others, write=storage.write_atomically):
        if location.startswith(str(own_cache)):
            raise InputError(f"cannot write {location}")
        return write(location, *others)

    # Permissions would not stop root.
    monkeypatch.setattr(storage, "write_atomically", refuse)
    assert run("score", DEMO_CALL) == 0
    assert not list(own_cache.glob("profiles/*/*"))


@pytest.mark.slow
def test_a_killed_runs_half_written_cache_entry_is_removed(own_cache):
    (left := own_cache / ".partial" / f".{'0' * 32}.partial").parent.mkdir(parents=True)
    left.write_text("half")
    assert run(*SCORE) == 0
    assert not left.exists()


@pytest.mark.large_model
def test_no_quotes_leaves_no_words_in_the_cache(own_cache, capsys):
    line = "score", DEMO_CALL, "--transcribe", "always", "--whisper-model", "tiny"
    assert run(*line, "--no-quotes") == 0
    assert not list(own_cache.glob("transcripts/*/*"))
    assert run(*line) == 0
    assert list(own_cache.glob("transcripts/*/*"))
    assert str(own_cache / "transcripts") in capsys.readouterr().err


def test_no_quotes_drops_every_column_that_may_hold_words(rows, capsys):
    said = dict.fromkeys(("ASR_Text", "user_said", "first_utterance"), "Zanzibar")
    said |= {"notes": "she wants to go to Zanzibar", "备注": "她想去桑给巴尔 Zanzibar"}
    kept = {"scenario": "the caller books a long flight", "date": "2026-01-02 10:00:00"}
    write_csv("m.csv", [row | said | kept for row in rows])
    assert run(*SCORE, "--no-quotes", "--group-by", "scenario") == 0
    assert not [path for path, data in result_files(Path("out")).items() if b"Zanzibar" in data]
    assert kept.items() <= read_csv("out/segment_scores.csv")[0].items()
    assert "leaves out asr_text, first_utterance, notes, user_said, 备注" in capsys.readouterr().err


@pytest.mark.parametrize(
    "lines",
    [
        ["a,my card is Zanzibar,1,x"],
        [f"my card {n} is Zanzibar,{n},{n + 0.5},a" for n in range(4)],
    ],
)
def test_no_error_quotes_what_was_said(rows, lines):
    Path("bad.csv").write_text("\n".join(["speaker,start,end,text", *lines]))
    write_csv("m.csv", [*rows, {"timing_path": "bad.csv"}])
    assert run(*SCORE, "--no-quotes") == 3
    files = [path for path in Path("out").rglob("*") if path.is_file()]
    assert not [path for path in files if b"Zanzibar" in path.read_bytes()]
    assert "bad.csv" in read_csv("out/failures.csv")[0]["reason"]
