"""Calls' times, windows of them, and what a scheduled run leaves for Prometheus."""

import json
import os
import shutil
import subprocess
import time
from datetime import UTC, datetime, timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.eot.calls import write_logged_calls
from tests.logs import calls as logs
from tests.support import agent_call, read_csv, run, unwrapped, write_csv, write_timing
from turnnat_ray import ScoreOptions, score_recordings

HOUR_S = 3600


def arrive(folder, name, hours_ago, latency_s=0.8):
    folder.mkdir(exist_ok=True)
    path = write_timing(folder / f"{name}.json", agent_call([latency_s, latency_s + 0.1] * 2))
    os.utime(path, (time.time() - hours_ago * HOUR_S,) * 2)
    return path


def score(calls, output, *flags):
    flags = "--output-dir", output, "--agent", 1, "--no-report", *flags
    return run("score", "--manifest", calls, *flags)


def scored(output):
    return [row["segment_id"] for row in read_csv(output / "segment_scores.csv")]


def samples(output, name, label):
    families = text_string_to_metric_families((output / "metrics.prom").read_text())
    found = (one for family in families for one in family.samples if one.name == f"turnnat_{name}")
    return {tuple(one.labels.get(key, "") for key in label.split()): one.value for one in found}


def test_a_calls_time_is_its_cell_or_else_its_logs_or_else_its_files(tmp_path):
    script, start = logs.exchanges(), datetime.fromtimestamp(logs.EPOCH_S, UTC)
    report = logs.session_report(script) | {"audio_recording_started_at": logs.EPOCH_S}
    conversation = logs.elevenlabs(script) | {"metadata": {"start_time_unix_secs": logs.EPOCH_S}}
    stated = {
        "livekit": report,
        "vapi": logs.vapi(script) | {"startedAt": f"{start:%Y-%m-%dT%H:%M:%S}.000Z"},
        "retell": logs.retell(script) | {"start_timestamp": 1000 * logs.EPOCH_S},
        "elevenlabs": conversation,
        "table": logs.table(script, origin_s=logs.EPOCH_S),
        "table_without_clock": logs.table(script),
    }
    os.utime(call := arrive(tmp_path, "call", 0), (1_700_000_000,) * 2)
    rows = [
        {"id": name, "timing_path": call, "started_at": ""}
        | {"log_path": logs.saved(tmp_path, log, name)}
        for name, log in stated.items()
    ]
    cells = "2026-03-31T16:00+02:00", "2026-03-31 14:00:00 UTC", "1774965600", "1774965600000"
    rows += [rows[0] | {"id": cell, "started_at": cell} for cell in cells]
    score(write_csv(tmp_path / "calls.csv", rows), tmp_path / "out")
    found = {
        row["segment_id"]: (row["source"], datetime.fromisoformat(row["started_at"]).timestamp())
        for row in read_csv(tmp_path / "out" / "call_times.csv")
    }
    assert found.pop("table_without_clock") == ("file", 1_700_000_000)
    assert {found.pop(cell) for cell in cells} == {("column", 1_774_965_600)}
    assert found == dict.fromkeys(list(stated)[:-1], ("log", pytest.approx(logs.EPOCH_S, abs=15)))


def test_a_window_has_its_start_and_not_its_end_and_comes_before_a_sample(tmp_path, capsys):
    call = arrive(tmp_path, "call", 1)
    rows = [
        {"id": f"day{day}", "timing_path": call, "Started at": f"2026-03-0{day}"}
        for day in range(1, 10)
    ]
    calls, output = write_csv(tmp_path / "calls.csv", rows), tmp_path / "out"
    assert score(calls, output, "--since", "2026-03-02", "--until", "2026-03-04") == 0
    assert scored(output) == ["day2", "day3"]
    assert "This is 2 calls since 2026-03-02 00:00" in unwrapped(capsys.readouterr().out)
    assert score(calls, output, "--since", "2026-03-07", "--sample", 2) == 0
    assert len({"day7", "day8", "day9"}.intersection(scored(output))) == 2
    options = {"manifest": calls, "output_dir": output, "workers": 0, "report": False}
    found = score_recordings(
        ScoreOptions(**options, until=datetime(2026, 3, 2), since=timedelta(9999))
    )
    assert found.tables["call_times"]["segment_id"].to_pylist() == ["day1"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--since", "yesterday"], "not a time like 2026-03-31T14:00Z, or a length of time"),
        (["--since", "1h", "--until", "2h"], "--since 1h must be earlier than --until 2h"),
        (["--since", "24h"], "the started_at of 'a' is not a time"),
    ],
)
def test_a_time_that_cannot_be_read_is_refused(tmp_path, capsys, flags, message):
    row = {"id": "a", "timing_path": arrive(tmp_path, "a", 1), "started_at": "03/04/2026"}
    assert score(calls := write_csv(tmp_path / "calls.csv", [row]), tmp_path / "out", *flags) == 2
    assert message in unwrapped(capsys.readouterr().err)
    assert score(calls, tmp_path / "out") == 0


def test_a_file_that_is_being_written_waits_for_the_next_run(tmp_path, capsys):
    calls, output = tmp_path / "calls", tmp_path / "out"
    arrive(calls, "done", 1)
    (calls / "growing.json").write_text('{"segments": [{"sta')
    assert score(calls, output, "--since", "24h") == 0
    assert scored(output) == ["done"]
    assert "Left for the next run: 1 call" in unwrapped(capsys.readouterr().out)
    assert samples(output, "items", "state") == {("judged",): 1, ("failed",): 0, ("waiting",): 1}
    assert score(calls, output, "--since", "24h", "--settle-s", 0) == 3
    arrive(calls, "growing", 0.1)
    assert score(calls, output, "--since", "24h") == 0
    assert scored(output) == ["done", "growing"]


def test_an_hour_without_calls_is_no_error_and_shows_no_earlier_results(tmp_path, capsys):
    (calls := tmp_path / "calls").mkdir()
    output, limit = tmp_path / "out", ("--fail-if", "agent.gap_p90_s>2")
    assert score(calls, output, "--since", "1h", *limit) == 0
    arrive(calls, "earlier", 5)
    assert score(calls, output, "--since", "24h", "--report", *limit) == 0
    (output / "samples.csv").write_text("A file of the user's.")
    capsys.readouterr()
    assert score(calls, output, "--since", "1h", *limit) == 0
    printed = unwrapped(capsys.readouterr().out)
    assert "There are no calls to judge since" in printed
    assert "No limit was tested." in printed
    left = {path.name for path in output.iterdir() if path.is_file() and path.name[0] != "."}
    assert left == {"run.json", "failures.csv", "summary.md", "metrics.prom", "samples.csv"}
    assert samples(output, "items", "state")["judged",] == 0
    assert not samples(output, "figure", "figure")
    assert run("compare", output, "--since", "1h", "--output-dir", tmp_path / "c") == 0
    assert run("report", output) == 0
    assert run("figures", output) == 2
    assert score(calls, output, "--since", "24h") == 0
    assert json.loads((output / "run.json").read_text())["steps"]["score"]["kept"] == 1
    assert score(calls, output, "--since", "1h", "--no-quotes") == 0
    assert not list(output.glob("shards/score/*.parquet"))
    assert score(calls, output, "--since", "1h", "--fail-if", "agent.nonsense>1") == 2
    assert score(calls, output, "--since", "1h", "--group-by", "nothing") == 2


@pytest.fixture
def a_week(tmp_path):
    """A slow month, a good week and a slow day."""
    for number in range(8):
        arrive(tmp_path / "calls", f"month{number}", 300 + number, 3)
        arrive(tmp_path / "calls", f"week{number}", 30 + 20 * number, 0.6 + number / 50)
        arrive(tmp_path / "calls", f"day{number}", 2 + number, 2.5 + number / 50)
    return tmp_path / "calls"


def compare(output, *flags):
    flags = "--fail-if", "worse", "--output-dir", output.parent / "compared", *flags
    return run("compare", output, *flags)


def test_the_last_day_is_set_against_the_week_before(a_week, tmp_path, capsys):
    assert score(a_week, output := tmp_path / "out") == 0
    capsys.readouterr()
    assert compare(output, "--since", "24h") == 4
    printed = unwrapped(capsys.readouterr().out)
    assert "The new agent is worse" in printed
    assert "Compared 8 old recordings with 8 new recordings. The old calls are those" in printed
    assert samples(tmp_path / "compared", "limit_failed", "limit") == {("worse",): 1}
    change = samples(tmp_path / "compared", "figure", "group speaker figure")
    assert change["new-old", "agent", "gap_p50_s"] == pytest.approx(1.9, abs=0.03)
    assert change["new-old", "agent", "gap_p50_s.ci95_low"] > 1

    assert compare(output, "--since", "8d", "--until", "24h", "--baseline", "4w") == 0
    assert "The new agent is better" in capsys.readouterr().out
    assert compare(output, "--since", "1h") == 0
    assert "There are no calls to judge since" in capsys.readouterr().out
    assert not (tmp_path / "compared" / "comparison.json").exists()
    assert compare(output, "--since", "24h", "--baseline", "1h") == 2
    assert "scored no recording since" in unwrapped(capsys.readouterr().err)
    assert samples(tmp_path / "compared", "exit_code", "") == {(): 2}


def test_compare_speaks_only_of_the_time_that_was_scored(a_week, tmp_path, capsys):
    output = tmp_path / "out"
    assert score(a_week, output, "--since", "8d") == 0
    assert compare(output, "--since", "24h", "--baseline", "4w") == 4
    old = json.loads((tmp_path / "compared" / "comparison.json").read_text())["old"]
    assert old["window"].startswith(f"since {datetime.now() - timedelta(8):%Y-%m-%d}")
    assert score(a_week, output, "--until", "2d") == 0
    assert compare(output, "--since", "24h") == 2
    assert "so it cannot tell of those since" in unwrapped(capsys.readouterr().err)
    assert score(a_week, output, "--since", "1h") == 0
    assert compare(output, "--since", "24h") == 2


def test_unix_times_give_a_trend(tmp_path):
    call = arrive(tmp_path, "call", 1)
    rows = [
        {"id": n, "timing_path": call, "started_at": 1_774_965_600 + 86_400 * n} for n in (0, 1)
    ]
    assert score(write_csv(tmp_path / "calls.csv", rows), tmp_path / "out") == 0
    (trend,) = json.loads((tmp_path / "out" / "highlights.json").read_text())["trends"]
    assert (trend["step"], len(trend["points"])) == ("day", 2)


def test_calls_that_are_lost_count_in_their_own_window(a_week, tmp_path, capsys):
    for number in range(8):
        arrive(a_week, f"day{number}", 2, 0.6)
        (lost := a_week / f"lost{number}.json").write_text("{")
        os.utime(lost, (time.time() - 2 * HOUR_S,) * 2)
    output = tmp_path / "out"
    assert score(a_week, output, "--since", "8d") == 3
    assert compare(output, "--since", "24h") == 4
    printed = unwrapped(capsys.readouterr().out)
    assert "cannot be judged" in printed
    assert "Compared 8 old recordings with 16 new recordings (8 failed" in printed


@pytest.mark.slow
def test_detectors_are_judged_on_a_window(tmp_path):
    days = lambda number: {"started_at": f"2026-03-0{1 + number // 2}"}  # noqa: E731
    flags = "eot", "all", *write_logged_calls(tmp_path, {"mine": 1}, 5, days)
    flags += "--output-dir", tmp_path / "out", "--no-report", "--settle-s", 0, "--since"
    assert run(*flags, "2026-03-02") == 0
    assert len(read_csv(tmp_path / "out" / "recordings.csv")) == 3
    assert len(list(tmp_path.rglob("score-timeline.json"))) == 3
    assert run(*flags, "2026-04-01") == 0
    assert not list(tmp_path.rglob("score-timeline.json"))
    assert not (tmp_path / "out" / "recordings.csv").exists()


def test_prometheus_gets_every_figure_under_any_names(tmp_path):
    odd = 'say "hi"\\\nnow'
    rows = [
        {"id": number, "timing_path": arrive(tmp_path, "call", 1), "version": version}
        for number, version in enumerate([odd, "v2"])
    ]
    flags = "--group-by", "version", "--fail-if", "agent.gap_p50_s>0.1", "agent.num_cut_off>0"
    output = tmp_path / "out"
    assert score(write_csv(tmp_path / "calls.csv", rows), output, *flags) == 4
    figures = json.loads((output / "metrics.json").read_text())["figures"]
    found = samples(output, "figure", "group speaker figure")
    assert len(found) == len(figures)
    assert found[odd, "agent", "gap_p50_s"] == figures["v2.agent.gap_p50_s"] > 0
    assert samples(output, "exit_code", "command") == {("score",): 4}
    assert list(samples(output, "limit_failed", "limit").values()) == [1, 0]
    if not shutil.which("promtool"):
        pytest.skip("needs promtool, from Prometheus")
    with open(output / "metrics.prom") as file:
        checked = subprocess.run(["promtool", "check", "metrics"], stdin=file, capture_output=True)
    assert (checked.returncode, checked.stderr) == (0, b"")
