"""What reruns and other commands do to a folder: users' files stay, and stale ones go."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.engine.test_engine import Squarer, items
from tests.support import DEMO_CALL, TURNNAT, read_csv, run, timing_corpus, write_csv
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.errors import InputError

SCORE = "score --manifest m.csv --output-dir out"
EOT = "eot all --output-dir out --no-livekit --detector tests.eot.detectors:Quietness --no-report"


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plain = read_csv(timing_corpus(tmp_path, 4, duration_s=30))
    write_csv("m.csv", rows := [row | {"team": "ab"[n % 2]} for n, row in enumerate(plain)])
    return rows


def run_line(line):
    return run(*line.split())


def record():
    return json.loads(Path("out/run.json").read_text())


def stored_ids(step="score"):
    shards = Path("out/shards", step).glob("*.parquet")
    return sorted(one for shard in shards for one in pq.read_table(shard)["id"].to_pylist())


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir() if not path.name.startswith("."))


def test_the_record_names_just_the_files_that_were_written():
    assert run_line(f"{SCORE} --group-by team") == run_line(f"{SCORE} --no-report") == 0
    assert record()["files"] == [n for n in names_in("out") if n not in ("run.json", "shards")]
    assert "groups.csv" not in record()["files"]


@pytest.mark.parametrize(
    ("name", "rerun"),
    [
        ("groups.csv", f"{SCORE} --group-by team"),
        ("pair_scores.parquet", SCORE),
        ("report.html", SCORE),
        ("report.html", "report out"),
        ("segment_scores.csv", SCORE),
    ],
)
def test_a_file_that_the_user_added_or_changed_is_kept(name, rerun, capsys):
    assert run_line(f"{SCORE} --no-report") == 0
    Path("out", name).write_text("mine")
    for _ in range(2):
        assert run_line(rerun) == 2
        assert f"would replace {name}" in capsys.readouterr().err
    assert Path("out", name).read_text() == "mine"
    Path("out", name).unlink()
    assert run_line(rerun) == 0


def test_a_copied_folder_and_a_rewritten_report_are_still_ours():
    assert run_line(SCORE) == 0
    Path("out").rename("first")
    shutil.copytree("first", "out", copy_function=shutil.copyfile)
    assert run_line("report out --no-audio") == run_line(f"{SCORE} --group-by team") == 0


def test_a_file_that_is_added_during_a_step_is_kept():
    class Meddler(Squarer):
        def process(self, number):
            assert "squares.csv" not in record()["files"]
            Path("out/squares.csv").write_text("mine")
            return super().process(number)

    with (
        pytest.raises(InputError, match=r"would replace squares\.csv"),
        Run("test", "out", RunSettings(workers=0), {}, ["squares.csv"]) as one,
    ):
        one.map("square", items([1]), Meddler())
    assert stored_ids("square") == ["n001"]


@pytest.mark.slow
def test_a_run_that_was_killed_among_its_tables_resumes():
    kill_at_the_summary = (
        "import os, sys; from turnnat_ray.commands import scoring_run;"
        "from turnnat_ray.cli import main;"
        "scoring_run._write_config = lambda *_: os._exit(9); main.main(sys.argv[1:])"
    )
    command = TURNNAT[0], "-c", kill_at_the_summary, *SCORE.split(), "--workers", "0"
    assert subprocess.run(command).returncode == 9
    (half_written := Path(f"out/.{'0' * 32}.partial")).write_text("half")
    assert run_line(SCORE) == 0
    assert not half_written.exists()


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("cache vad --manifest m.csv --output-dir out", "talk1.npz"),
        ("cache signals --manifest m.csv --output-dir out", "talk1.npz"),
        ("perturb --natural-csv m.csv --out-root out --split s --per-type 1", "s/**/*.json"),
        (f"{EOT} --manifest call.csv", "recordings/*/*.json"),
    ],
)
def test_files_that_are_named_after_recordings_are_not_taken_for_ours(command, name):
    write_csv("call.csv", [{"id": "call", "audio_path": DEMO_CALL}])
    assert run_line(command) == 0
    for step in [path for path in Path("out/shards").iterdir() if path.is_dir()]:
        shutil.rmtree(step)
    assert run_line(command) == 0
    mine = min(Path("out").glob(name))
    shutil.rmtree("out")
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    assert run_line(command) == run_line(command) == 2
    assert mine.read_text() == "mine"


@pytest.mark.parametrize("other", ["check", "norms"])
def test_another_command_in_the_folder_leaves_the_scores_their_report(rows, other):
    write_csv("m.csv", [*rows, {"id": "lost", "timing_path": "gone.json", "team": "a"}])
    assert run_line(SCORE) == 3
    report = Path("out/report.html").read_bytes()
    write_csv("one.csv", rows[:1])
    for _ in range(2):
        run_line(f"{other} --manifest one.csv --output-dir out")
    assert record()["command"] == other
    Path("out/report.html").unlink()
    shutil.copytree("out", "copy")
    assert run_line("report out") == run_line("compare out copy --output-dir both") == 0
    assert Path("out/report.html").read_bytes() == report
    assert b"gone.json" in report
    assert run_line(SCORE) == 3
    assert [name for name in names_in("out") if "failures" in name] == ["failures.csv"]


@pytest.mark.slow
def test_a_rerun_keeps_only_the_rows_that_it_uses(rows):
    # By way of a link, the file can be away for a while without being changed.
    Path("talk0.json").symlink_to(Path("talk0.json").rename("behind.json"))
    assert run_line(SCORE) == run_line(f"{SCORE} --context-s 2") == 0
    assert stored_ids() == ["talk0", "talk1", "talk2", "talk3"]
    assert run_line(f"{SCORE} --context-s 2 --limit 1") == 0
    assert len(stored_ids()) == 4
    Path("talk0.json").rename("away")
    write_csv("m.csv", rows[:3])
    assert run_line(f"{SCORE} --context-s 2") == 3
    assert stored_ids() == ["talk0", "talk1", "talk2"]
    Path("away").rename("talk0.json")
    assert run_line(f"{SCORE} --context-s 2") == 0
    assert record()["steps"]["score"]["kept"] == 3


def test_a_shard_loses_just_its_unused_rows():
    for numbers in (range(40), range(1, 40, 2), range(1, 40, 2)):
        with Run("test", "out", RunSettings(workers=0), {}) as one:
            one.map("square", items(numbers), Squarer())
    assert stored_ids("square") == [f"n{number:03d}" for number in range(1, 40, 2)]
    assert record()["steps"]["square"]["kept"] == 20


def test_stale_textgrids_go_and_edited_ones_stay(rows, capsys):
    export = "report out --export textgrid"
    assert run_line(SCORE) == run_line(export) == 0
    for number in (0, 3):
        Path(f"out/textgrid/talk{number}.TextGrid").write_text("my corrections")
    write_csv("m.csv", rows[:2])
    assert run_line(SCORE) == 0
    assert names_in("out/textgrid") == ["talk0.TextGrid", "talk3.TextGrid"]
    assert run_line(export) == 0
    assert "such as talk0.TextGrid, may hold your edits" in capsys.readouterr().out
    assert names_in("out/textgrid") == [f"talk{number}.TextGrid" for number in (0, 1, 3)]
    assert Path("out/textgrid/talk0.TextGrid").read_text() == "my corrections"


@pytest.mark.slow
def test_stale_timelines_go():
    for name in "ab":
        write_csv("call.csv", [{"id": name, "audio_path": DEMO_CALL}])
        assert run_line(f"{EOT} --manifest call.csv") == 0
    assert [path.parent.name for path in Path("out/recordings").glob("*/*")] == ["b"]


@pytest.mark.parametrize("flag", ["--no-report-audio", "--no-report"])
def test_no_voice_stays_once_the_report_has_none(flag):
    assert run("score", DEMO_CALL, "--output-dir", "out") == 0
    assert names_in("out/excerpts")
    assert run("score", DEMO_CALL, "--output-dir", "out", flag) == 0
    assert not names_in("out/excerpts")


def test_an_empty_record_comes_with_a_remedy_that_works(capsys):
    assert run_line(SCORE) == 0
    Path("out/run.json").write_text("")
    assert run_line(SCORE) == 2
    assert "Delete it and the results beside it, but keep shards/" in capsys.readouterr().err
    for name in {*names_in("out")} - {"shards"}:
        os.remove(f"out/{name}")
    assert run_line(SCORE) == 0
    assert record()["steps"]["score"]["kept"] == 4


def test_check_exits_with_3_for_one_unusable_file():
    Path("noise.wav").write_text("no audio")
    assert run_line("check noise.wav") == 3
