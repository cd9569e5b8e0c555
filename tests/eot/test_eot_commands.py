import hashlib
import json
import os
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
import soundfile

from tests.eot.calls import write_logged_calls
from tests.eot.detectors import killed_once
from tests.support import DEMO_CALL, DEMO_MANIFEST, read_csv, result_files, run, write_csv

QUIETNESS = "tests.eot.detectors:Quietness"
CHEAP = ("--no-livekit", "--detector", QUIETNESS)


def eot(command, manifest, output_dir, *flags):
    folders = "--manifest", manifest, "--output-dir", output_dir
    return run("eot", command, *folders, *flags, "--no-report")


def read_json(path):
    return json.loads(path.read_text())


def clip(path, duration_s, channels=(0, 1)):
    samples, rate = soundfile.read(DEMO_CALL, dtype="int16")
    soundfile.write(path, samples[: duration_s * rate, channels], rate)
    return {"id": path.stem, "audio_path": path.name}


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calls")
    return write_csv(folder / "calls.csv", [clip(folder / "call.wav", 20) | {"agent": "v2"}])


@pytest.mark.large_model
def test_all_compares_livekit_and_the_timing_model_on_derived_points(manifest, tmp_path):
    assert eot("all", manifest, tmp_path, "--detector", "timing") == 0
    summary, rows = read_json(tmp_path / "summary.json"), read_csv(tmp_path / "predictions.csv")
    assert list(rows[0])[:5] == ["id", "time_s", "label", "p_eot", "p_eot_timing"]
    assert {row["label"] for row in rows} == {"eot", "hold"}
    assert (summary["labels"], summary["thresholds"]) == ("rule-derived", [0.355, 0.5])
    for results in summary["detectors"].values():
        holds = [float(row[results["column"]]) for row in rows if row["label"] == "hold"]
        for at in results["at_threshold"]:
            assert at["false_takeover"] == sum(score >= at["threshold"] for score in holds)
    assert {d["verdict"] for d in summary["differences"]} == {"too few points to decide"}
    assert "too few points to decide" in (tmp_path / "reading.md").read_text()
    assert {row["detector"] for row in read_csv(tmp_path / "tradeoff.csv")} == {
        "livekit",
        "timing",
        "silence",
    }

    (recording,) = read_csv(tmp_path / "recordings.csv")
    audio = manifest.with_name("call.wav").read_bytes()
    assert (recording["sha256"], recording["agent"]) == (hashlib.sha256(audio).hexdigest(), "v2")
    livekit = summary["provenance"]["detectors"]["livekit"]
    assert livekit["actors"][0]["native_binary_sha256"] == livekit["native_binary_sha256"]

    timeline = read_json(tmp_path / recording["timeline"])
    at_points = {float(row["time_s"]): float(row["p_eot"]) for row in rows}
    assert timeline["time_s"] == sorted({*(n / 5 for n in range(1, 101)), *at_points})
    scores = dict(zip(timeline["time_s"], timeline["p_eot"]["livekit"], strict=True))
    assert at_points.items() <= scores.items()

    spans = pq.read_table(tmp_path / "predictions.parquet")
    assert " ".join(spans.column_names[:7]) == (
        "id language span_index timestamp silence_dur p_eot label"
    )
    for index, row in enumerate(rows):
        own = {s["silence_dur"]: s["p_eot"] for s in spans.to_pylist() if s["span_index"] == index}
        assert own[0.2] == float(row["p_eot"])
        assert max(own) == pytest.approx(
            float(row["silence_end_s"]) - float(row["silence_start_s"])
        )


@pytest.mark.ray
def test_killing_an_actor_changes_no_output(tmp_path, monkeypatch):
    calls = write_csv(tmp_path / "calls.csv", [clip(tmp_path / "call.wav", 11)])
    marker = tmp_path / "kill"
    (tmp_path / "mortal.py").write_text(killed_once(marker))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    flags = "--no-livekit", "--detector", "mortal:Detector"
    assert eot("all", calls, tmp_path / "calm", *flags) == 0
    marker.touch()
    assert eot("all", calls, tmp_path / "killed", *flags, "--workers", 2) == 0
    assert not marker.exists()
    assert result_files(tmp_path / "killed") == result_files(tmp_path / "calm")
    assert "recordings/call/score-timeline.json" in result_files(tmp_path / "killed")


@pytest.mark.parametrize(
    ("fault", "message"), [("NativeError", "native model failed"), ("Fallback", "fallback score")]
)
@pytest.mark.large_model
def test_a_native_error_or_a_fallback_fails_the_run(manifest, tmp_path, capsys, fault, message):
    flags = "--no-livekit", "--detector", f"tests.eot.detectors:{fault}"
    assert eot("evaluate", manifest, tmp_path, *flags) == 1
    assert message in capsys.readouterr().err
    assert read_json(tmp_path / "run.json")["state"] == "stopped"
    assert not (tmp_path / "predictions.csv").exists()


@pytest.mark.slow
def test_derived_labels_can_be_corrected_and_are_then_safe(manifest, tmp_path, capsys):
    assert eot("evaluate", manifest, tmp_path, *CHEAP) == 0
    derived, before = tmp_path / "derived-points.csv", read_json(tmp_path / "summary.json")
    rows = read_csv(derived)
    next(row for row in rows if row["label"] == "hold")["label"] = "eot"
    corrected = write_csv(derived, rows).read_bytes()

    assert eot("evaluate", manifest, tmp_path, *CHEAP) == 2
    assert "was edited; use it with --points" in capsys.readouterr().err
    assert (
        eot("evaluate", manifest, tmp_path, *CHEAP, "--points", tmp_path / "predictions.csv") == 2
    )
    limit = "--fail-if", f"n_eot>{before['n_eot']}"
    assert eot("evaluate", manifest, tmp_path, *CHEAP, "--points", derived, *limit) == 4
    assert derived.read_bytes() == corrected

    after = read_json(tmp_path / "summary.json")
    assert after["provenance"]["points_sha256"] == hashlib.sha256(corrected).hexdigest()
    assert (after["agreement"]["n_compared"], after["agreement"]["n_agreed"]) == (
        before["n_points"],
        before["n_points"] - 1,
    )
    step = list(read_json(tmp_path / "run.json")["steps"].values())[-1]
    assert step["kept"] == step["planned"] > 0


def test_a_mono_file_is_the_user_and_a_bad_recording_costs_only_itself(tmp_path):
    calls = [
        clip(tmp_path / "mono.wav", 12, (0,)),
        clip(tmp_path / "right.wav", 12, (1, 0)),
        clip(tmp_path / "short.wav", 3),
        {"id": "absent", "audio_path": "absent.wav"},
    ]
    manifest = write_csv(tmp_path / "calls.csv", calls)
    times_s = ["2.0005", "4.3", "12"]
    rows = [{"id": c["id"], "time_s": t, "label": "eot"} for c in calls for t in times_s]
    flags = *CHEAP, "--user-channel", 1, "--fire-on", "first-above"
    points = write_csv(tmp_path / "points.csv", rows)
    assert eot("evaluate", manifest, tmp_path / "given", *flags, "--points", points) == 3
    failures = {row["id"]: row["reason"] for row in read_csv(tmp_path / "given" / "failures.csv")}
    assert failures.keys() == {"absent", "short"}
    assert "4.3 s lies after the recording's end" in failures["short"]
    scored = read_csv(tmp_path / "given" / "predictions.csv")
    assert [row["time_s"] for row in scored] == 2 * times_s
    assert [row["p_eot"] for row in scored[:3]] == [row["p_eot"] for row in scored[3:]]
    assert not any(row["rule_label"] for row in scored[:3])

    assert eot("evaluate", manifest, tmp_path / "derived", *CHEAP, "--limit", 1) == 1
    assert "give --points" in read_csv(tmp_path / "derived" / "failures.csv")[0]["reason"]
    assert eot("all", manifest, tmp_path / "timeline", *CHEAP, "--limit", 1) == 0
    timeline = read_json(tmp_path / "timeline" / "recordings" / "mono" / "score-timeline.json")
    assert len(timeline["p_eot"][QUIETNESS]) == 60


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux pins processes")
def test_processes_get_distinct_cores_until_none_is_free():
    # A prefix of its own keeps the test apart from real runs on this machine.
    script = f"""
import os, sys
from turnnat_ray.engine import executors
executors.CLAIM_PREFIX = "turnnat-test-{os.getpid()}-"
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
claim = executors.pin_to_free_core()
print(bool(claim), *os.sched_getaffinity(0), flush=True)
sys.stdin.read()
"""
    cores, processes = sorted(map(str, sorted(os.sched_getaffinity(0))[:2])), []

    def start():
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        processes.append(subprocess.Popen([sys.executable, "-c", script], **pipes))
        return processes[-1].stdout.readline().split()

    try:
        claims = [start() for _ in cores]
        assert sorted(claims) == [["True", core] for core in cores]
        assert start()[0] == "False"
        processes[0].kill()
        processes[0].wait()
        assert start() == claims[0]
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def test_eot_benchs_file_has_only_silences_that_are_scored_at_its_point(manifest, tmp_path):
    assert eot("evaluate", manifest, tmp_path / "derived", *CHEAP) == 0
    start_s = float(read_csv(tmp_path / "derived" / "predictions.csv")[-1]["silence_start_s"])
    # One is marked in mid-speech, and the other a moment before its silence.
    points = [
        {"id": "call", "time_s": start_s - early_s, "label": "eot"} for early_s in (0.7, 0.02)
    ]
    flags = "--points", write_csv(tmp_path / "points.csv", points)
    assert eot("evaluate", manifest, tmp_path / "out", *CHEAP, *flags) == 0
    scored = read_csv(tmp_path / "out" / "predictions.csv")
    assert [bool(row["silence_start_s"]) for row in scored] == [False, True]
    spans = pq.read_table(tmp_path / "out" / "predictions.parquet").to_pydict()
    assert (spans["span_index"], spans["silence_dur"][0]) == ([1, 1], 0.2)


@pytest.mark.slow
def test_sampled_checks_cost_about_one_request_a_point_and_change_no_figure(tmp_path, monkeypatch):
    monkeypatch.setenv("SPY_NOTES", str(notes := tmp_path / "notes"))
    flags = *write_logged_calls(tmp_path, {"logged": 1}, n_calls=20), "--no-report"
    flags += "--detector", f"{QUIETNESS},tests.eot.detectors:Spy"
    summaries, n_requests = {}, {}
    for checks in ("all", "sample"):
        out = tmp_path / checks
        assert run("eot", "evaluate", *flags, "--checks", checks, "--output-dir", out) == 0
        summaries[checks] = read_json(out / "summary.json")
        n_requests[checks] = len(notes.read_text().splitlines())
        notes.unlink()
    full, sampled = summaries.values()
    assert (full["checks"], full["n_points_checked"], sampled["checks"]) == ("all", 200, "sample")
    assert 0 < sampled["n_points_checked"] < 10
    assert n_requests["sample"] == 200 + sampled["n_points_checked"]
    assert n_requests["all"] > 550
    assert f"2% of points: {sampled['n_points_checked']} of 200" in " ".join(sampled["reading"])
    for key in ("detectors", "sweep", "recommendation", "figures"):
        assert sampled[key] == full[key]
    spans = [
        pq.read_table(tmp_path / checks / "predictions.parquet").to_pydict() for checks in summaries
    ]
    assert spans[0]["silence_dur"] == spans[1]["silence_dur"]
    pairs = zip(spans[1]["silence_dur"], spans[1]["p_eot"], strict=True)
    assert all(score is not None for silence_s, score in pairs if silence_s == 0.2)


@pytest.mark.large_model
def test_a_language_column_picks_each_recordings_threshold(tmp_path, capsys):
    languages = {"nl-BE": 0.2, "it": 0.23, "": 0.355}
    calls = [
        clip(tmp_path / f"call{number}.wav", 20) | {"language": language}
        for number, language in enumerate(languages)
    ]
    points = [{"id": c["id"], "time_s": t + 0.6, "label": "eot"} for c in calls for t in range(9)]
    manifest = write_csv(tmp_path / "m.csv", calls)
    flags = "--checks", "sample", "--points", write_csv(tmp_path / "points.csv", points)
    assert eot("evaluate", manifest, tmp_path / "out", *flags, "--detector", "smart-turn") == 0
    assert "--language was not given, so 1 recording(s) count as zh" in capsys.readouterr().out
    summary = read_json(tmp_path / "out" / "summary.json")
    own = {f"call{number}": threshold for number, threshold in enumerate(languages.values())}
    rows = read_csv(tmp_path / "out" / "predictions.csv")
    n_ended = sum(float(row["p_eot"]) >= own[row["id"]] for row in rows)
    assert n_ended != sum(float(row["p_eot"]) >= 0.355 for row in rows)
    first = summary["detectors"]["livekit"]["at_threshold"][0]
    assert (first["threshold"], first["true_end"] + first["false_takeover"]) == (None, n_ended)
    assert [at["threshold"] for at in summary["detectors"]["smart-turn"]["at_threshold"]] == [0.5]
    spans = pq.read_table(tmp_path / "out" / "predictions.parquet")
    assert spans["language"].unique().to_pylist() == ["nl", "it", "zh"]

    assert eot("evaluate", manifest, tmp_path / "out", *flags, "--language", "zh") == 0
    assert "--language was not given" not in capsys.readouterr().out
    assert run("report", tmp_path / "out", "--no-audio") == 0
    assert "by language" in (tmp_path / "out" / "report.html").read_text()


def test_turn_lengths_slice_the_points(tmp_path):
    assert eot("evaluate", DEMO_MANIFEST, tmp_path, *CHEAP, "--limit", 2) == 0
    summary = read_json(tmp_path / "summary.json")
    assert {"1 to 3 s", "over 3 s"} <= {one["name"] for one in summary["slices"]}
    for key in ("n_eot", "n_hold"):
        assert sum(one["detectors"][QUIETNESS][key] for one in summary["slices"]) == summary[key]
