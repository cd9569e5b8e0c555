"""Whatever is wrong with one path costs one row, and a file of the wrong size one message."""

import builtins
import errno
import json
import os
import shutil
import socket
import tarfile
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import DEMO_CALL, ROOT, read_csv, run, scripted_talk, write_timing
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.engine.run import Run

REASONS = {
    "loop": "Too many levels of symbolic links",
    "long": "File name too long",
    "closed": "Permission denied",
    "folder": "is a folder",
    "nul": "no path can hold such a character",
    "socket": "is a socket",
    "device": "is a device",
    "scheme": "s4",
    "undecoded": "no such file",
}
COMMANDS = {
    "score": "score --manifest m.jsonl --output-dir out",
    "check": "check --manifest m.jsonl --output-dir out",
    "norms": "norms --manifest m.jsonl --output-dir out",
    "vad": "cache vad --manifest m.jsonl --output-dir out",
    "signals": "cache signals --manifest m.jsonl --output-dir out",
    "perturb": "perturb --natural-csv m.jsonl --out-root out --per-type 1",
    "eot": "eot evaluate --manifest m.jsonl --output-dir out --no-livekit "
    "--detector tests.eot.detectors:Quietness",
}


def refuse(monkeypatch, owner, function, part, number=errno.EACCES):
    """Tests may run as root, whom permissions do not stop."""
    real = getattr(owner, function)

    def refusing(path=".", *arguments, **options):
        if part in str(path):
            raise OSError(number, os.strerror(number), path)
        return real(path, *arguments, **options)

    monkeypatch.setattr(owner, function, refusing)


@pytest.fixture
def bad(tmp_path, monkeypatch):
    """Paths from the working directory, by what is wrong with them."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(DEMO_CALL, "good.ogg")
    Path("loop.x").symlink_to("loop.x")
    Path("folder.x").mkdir()
    Path("device.x").symlink_to("/dev/zero")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket.x")
    refuse(monkeypatch, os, "stat", "/shut/")
    special = {"long": "n" * 300, "nul": "a\0b.x", "closed": "shut/a.x", "scheme": "s4://b/a.x"}
    special["undecoded"] = "\udcff.x"
    return {kind: special.get(kind, f"{kind}.x") for kind in REASONS}


def write_rows(rows, name="m.jsonl"):
    Path(name).write_text("\n".join(map(json.dumps, rows)))


def assert_each_failed(kinds=REASONS):
    failed = {row["id"]: row["reason"] for row in read_csv("out/failures.csv")}
    assert failed.keys() == set(kinds)
    for kind, reason in failed.items():
        assert REASONS[kind] in reason
        assert "Error" not in reason


@pytest.mark.parametrize("command", COMMANDS)
def test_a_bad_audio_path_costs_one_row_in_every_command(bad, command):
    paths = bad | {f"good{n}": "good.ogg" for n in range(8 if command == "norms" else 1)}
    write_rows({"id": kind, "audio_path": path} for kind, path in paths.items())
    assert run(*COMMANDS[command].split()) == 3
    assert_each_failed()


@pytest.mark.parametrize("column", ["timing_path", "json_path", "tar_path", "second speaker"])
def test_so_does_a_bad_path_in_any_other_column(bad, column):
    def cells(path):
        if column == "second speaker":
            return {"participant1_relpath_abs": "good.ogg", "participant2_relpath_abs": path}
        return {column: path, "member_flac": "a.flac"}

    rows = [{"id": kind, **cells(path)} for kind, path in bad.items()]
    write_rows([*rows, {"id": "good", "audio_path": "good.ogg"}])
    assert run(*COMMANDS["score"].split()) == 3
    assert_each_failed()


def test_so_does_a_bad_natural_clip(bad):
    pair = {"audio_path": "good.ogg", "edit_type": "late_response"}
    paths = bad | {"good": "good.ogg"}
    write_rows({"id": kind, "natural_audio_path": path, **pair} for kind, path in paths.items())
    assert run("evaluate", "--manifest", "m.jsonl", "--output-dir", "out") == 3
    assert_each_failed()


def test_so_does_a_bad_transcript_path(bad):
    paths = bad | {"good": ""}
    write_rows({"id": k, "audio_path": "good.ogg", "timing_path": p} for k, p in paths.items())
    assert run(*COMMANDS["score"].split()) == 3
    assert_each_failed()


def test_a_sidecar_that_cannot_be_read_may_hold_redactions_and_so_fails_its_row(bad):
    shutil.copy("good.ogg", "loop.ogg")
    Path("loop.json").symlink_to("loop.json")
    # This name leaves no room for the longer suffixes of a transcript.
    longest = shutil.copy("good.ogg", "n" * 251 + ".ogg")
    write_rows([{"audio_path": "loop.ogg"}, {"audio_path": longest}])
    assert run(*COMMANDS["score"].split()) == 3
    assert_each_failed(["loop"])


def test_a_closed_folder_in_a_corpus_is_one_row(bad, monkeypatch):
    Path("calls/lost+found").mkdir(parents=True)
    shutil.copy("good.ogg", "calls")
    refuse(monkeypatch, os, "listdir", "lost+found")
    assert run("score", "--manifest", "calls", "--output-dir", "out") == 3
    assert [row["id"] for row in read_csv("out/failures.csv")] == ["lost+found/"]


@pytest.mark.parametrize("command", ["score", "check", "score --timing", "score --manifest"])
def test_a_single_bad_path_is_a_clear_error(bad, command, capsys):
    for kind in REASONS.keys() - {"undecoded", "folder" if "manifest" in command else ""}:
        assert run(*command.split(), bad[kind], "--output-dir", "out") == 2, kind
        assert REASONS[kind] in capsys.readouterr().err.replace("\n", " ")


@pytest.mark.parametrize("command", COMMANDS)
def test_planning_opens_no_recording(bad, command, monkeypatch):
    write_timing(Path("good.json"), scripted_talk(0, 30))
    with tarfile.open("good.tar", "w") as archive:
        archive.add("good.ogg")
    write_rows(
        [
            {"id": "a", "audio_path": "good.ogg"},
            {"id": "b", "timing_path": "good.json"},
            {"id": "c", "tar_path": "good.tar", "member_flac": "good.ogg"},
        ]
    )
    opened, real = [], builtins.open

    def stop(*_):
        raise SystemExit(opened.append("planned"))

    monkeypatch.setattr(builtins, "open", lambda f, *a, **k: opened.append(f) or real(f, *a, **k))
    monkeypatch.setattr(Run, "_execute", stop)
    with suppress(SystemExit):
        run(*COMMANDS[command].split())
    assert "planned" in opened
    assert not [path for path in opened if "good." in str(path)]


def test_a_pipe_where_planning_reads_json_is_not_waited_for(bad):
    os.mkfifo("pipe.json")
    write_rows([{"audio_path": "good.ogg", "json_path": "pipe.json"}, {"json_path": "pipe.json"}])
    assert len(read_recordings("m.jsonl", InputSettings())) == 2


def test_an_estimate_counts_bad_paths_and_waits_for_no_pipe(bad, capsys):
    os.mkfifo("pipe.wav")
    paths = [bad["loop"], bad["closed"], bad["long"], "pipe.wav", "good.ogg"]
    write_rows({"id": number, "audio_path": path} for number, path in enumerate(paths))
    job = ROOT / "jobs" / "score_corpus.yaml"
    assert run("run", job, "--set", "manifest=m.jsonl", "--dry-run") == 0
    assert "4 missing" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("flag", ["--norms", "--word-model"])
def test_a_huge_file_is_refused_unread(bad, flag, capsys):
    with open("huge", "wb") as file:
        file.truncate(5 * 10**9)
    assert run("score", "good.ogg", flag, "huge", "--output-dir", "out") == 2
    assert "5,000.0 MB, over the limit" in capsys.readouterr().err


def test_a_refused_write_gives_the_remedy(tmp_path, monkeypatch, capsys):
    folder = shutil.copytree(ROOT / "tests" / "stored" / "run", tmp_path / "run")
    refuse(monkeypatch, builtins, "open", ".partial", errno.EROFS)
    assert run("report", folder) == 2
    message = " ".join(capsys.readouterr().err.split())
    assert ": Read-only file system; make its folder writable" in message


def test_a_read_only_run_gives_its_report_elsewhere(tmp_path, monkeypatch):
    folder = shutil.copytree(ROOT / "tests" / "stored" / "run", tmp_path / "run")
    refuse(monkeypatch, builtins, "open", f"{folder}/.", errno.EROFS)
    assert run("report", folder) == 2
    assert run("report", folder, "--output", tmp_path / "mine.html") == 0
    assert "<html" in (tmp_path / "mine.html").read_text()


def span_corpus(**changed):
    spans = scripted_talk(0, 30).to_json()
    rows = [span | {"conversation": name} for name in "ab" for span in spans]
    columns = pa.Table.from_pylist(rows).to_pydict()
    columns |= {name: change(columns[name]) for name, change in changed.items()}
    pq.write_table(pa.table(columns), "spans.parquet")
    return run("score", "--manifest", "spans.parquet", "--output-dir", "out")


@pytest.mark.parametrize("end_s", [float("inf"), float("nan"), 1e300])
def test_an_impossible_end_costs_its_conversation(bad, end_s):
    assert span_corpus(end=lambda ends: [end_s, *ends[1:]]) == 3
    (failure,) = read_csv("out/failures.csv")
    assert (failure["id"], "Error" in failure["reason"]) == ("a", False)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"end": lambda ends: [*map(str, ends)]}, "the column end holds string"),
        ({"conversation": lambda names: [None, *names[1:]]}, "name no conversation"),
        ({"conversation": lambda names: [[name] for name in names]}, "as a corpus of spans"),
    ],
)
def test_a_corpus_of_the_wrong_shape_is_refused(bad, capsys, changed, message):
    assert span_corpus(**changed) == 2
    assert message in " ".join(capsys.readouterr().err.split())
