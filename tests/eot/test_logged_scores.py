import json

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.eot.calls import write_logged_calls
from tests.support import DEMO_CALL, DEMO_MANIFEST, read_csv, run, write_csv
from turnnat_ray.eot.detectors.logged import logged_detectors
from turnnat_ray.errors import InputError

QUIETNESS = "tests.eot.detectors:Quietness"


def evaluate(output_dir, *flags):
    return run("eot", "evaluate", *flags, "--output-dir", output_dir, "--no-report")


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())


def read(tmp_path, text):
    (path := tmp_path / "log.csv").write_text(text, "utf-8")
    return logged_detectors(str(path), {"a"})


@pytest.mark.slow
def test_a_runs_own_scores_are_judged_as_it_was_and_gaps_are_counted(tmp_path, capsys):
    flags = "--manifest", DEMO_MANIFEST, "--limit", 2, "--no-livekit", "--detector", QUIETNESS
    assert evaluate(tmp_path / "first", *flags) == 0
    rows = read_csv(tmp_path / "first" / "predictions.csv")
    log = [
        {"id": row["id"], "time_s": float(row["time_s"]) + 0.07, "Copy": row["p_eot"]}
        | {"gappy": row["p_eot"] if number % 3 else "NA"}
        for number, row in enumerate(rows)
    ]
    assert evaluate(tmp_path / "out", *flags, "--scores", write_csv(tmp_path / "l.csv", log)) == 0
    summary = summary_of(tmp_path / "out")
    own, copy, gappy = summary["detectors"].values()
    assert copy == own | {"column": "p_eot_Copy"}
    assert summary["sweep"]["Copy"] == summary["sweep"][QUIETNESS]
    assert gappy["n_eot_unscored"] + gappy["n_hold_unscored"] == len(rows[::3])
    assert {one["value"] for one in summary["differences"]} == {0}
    assert f"gappy has no score at {len(rows[::3])} of the {len(rows)}" in capsys.readouterr().out
    scored = [row["p_eot_gappy"] for row in read_csv(tmp_path / "out" / "predictions.csv")]
    assert [bool(cell) for cell in scored] == [n % 3 > 0 for n in range(len(rows))]


def test_eot_benchs_file_lacks_the_silences_that_the_first_detector_does(tmp_path):
    flags = write_logged_calls(tmp_path, {"mine": 1}, n_calls=1)
    rows = read_csv(tmp_path / "log.csv")
    rows[3]["mine"] = ""
    write_csv(tmp_path / "log.csv", rows)
    assert evaluate(tmp_path / "out", *flags) == 0
    spans = pq.read_table(tmp_path / "out" / "predictions.parquet").to_pylist()
    at_point = {row["span_index"]: row["p_eot"] for row in spans if row["silence_dur"] == 0.2}
    assert at_point == {n: float(row["mine"]) for n, row in enumerate(rows) if n != 3}
    assert {row["span_index"] for row in spans} == at_point.keys()


@pytest.mark.parametrize("fire_on", ["score-point", "first-above"])
def test_a_policy_cannot_act_before_a_score_was_logged(tmp_path, fire_on):
    flags = *write_logged_calls(tmp_path, {"mine": 20}, n_calls=1), "--fire-on", fire_on
    rows = read_csv(tmp_path / "log.csv")
    for row in rows:
        start_s = float(row["silence_start_s"])
        row |= {"time_s": start_s + 0.65, "silence_end_s": start_s + 0.9}
    write_csv(tmp_path / "log.csv", rows)
    assert evaluate(tmp_path / "out", *flags) == 0
    assert summary_of(tmp_path / "out")["figures"]["mine.latency_at_10pct"] == 0.65


def test_a_log_of_a_few_points_gives_no_verdict_and_claims_no_check(tmp_path, capsys):
    flags = *write_logged_calls(tmp_path, {"mine": 4}), "--checks", "sample"
    rows = read_csv(tmp_path / "log.csv")
    write_csv(tmp_path / "log.csv", [*rows[:20], *(row | {"mine": ""} for row in rows[20:])])
    assert evaluate(tmp_path / "out", *flags) == 0
    summary, shown = summary_of(tmp_path / "out"), capsys.readouterr().out
    assert (summary["recommendation"]["choice"], summary["n_points_checked"]) == (None, None)
    assert ("No recommendation" in shown, "checks were made" in shown) == (True, False)


def test_the_last_score_by_a_time_stands_for_it_or_else_the_next(tmp_path):
    (spec,) = read(tmp_path, "id,time_s,x\na,1.0,0.1\nb,1.1,0.9\na,1.1,0.2\na,3,0.3\na,3,0.3\n")
    times_us = [700_000, 850_000, 1_090_000, 1_099_600, 1_290_000, 1_310_000, 3_000_000]
    np.testing.assert_equal(
        spec.scores_at("a", times_us, times_us), [np.nan, 0.1, 0.1, 0.2, 0.2, np.nan, 0.3]
    )
    assert np.isnan(
        [*spec.scores_at("b", [1_100_000], []), *spec.scores_at("a", [850_000], [])]
    ).all()


def test_a_spreadsheets_log_is_the_plain_one(tmp_path):
    (spec,) = read(tmp_path, "\ufeff;ID;Time S;My model\r\n0;a;1,5;0,25\r\n1;a;2,5;\r\n")
    assert (spec.name, spec.rows["a"].tolist()) == ("My model", [[1_500_000], [0.25]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,time,x\na,1,0.5\n", "needs the columns id and time_s; it lacks time_s"),
        ("id,time_s,x\na,1,85\n", "row 2: x must be a score from 0 to 1, not '85'"),
        ("id,time_s,x,team\na,1,0.5,red\n", "team must be a number.*each column but id and time_s"),
        ("id,time_s,x\na,1,0.5\na,1.0,0.6\n", "x of a has different scores at 1.0 s"),
        ("id,time_s,x\nb,1,0.5\n", "no score for the chosen recordings; it has other ids.*'b'"),
        ("id,time_s\na,1\n", "has no score"),
    ],
)
def test_a_wrong_log_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"time_s": 1200, "x": 0.5}, "no score within 0.2 s of any decision point, such as 1.2 s"),
        ({"time_s": 1.2, "silence": 0.5}, "the baseline and of the column 'silence' of --scores"),
    ],
)
def test_a_log_that_cannot_be_judged_stops_the_run_before_any_detector(
    tmp_path, capsys, row, message
):
    flags = *write_logged_calls(tmp_path, {}, n_calls=1), "--detector", QUIETNESS
    log = write_csv(tmp_path / "other.csv", [{"id": "call0"} | row])
    assert evaluate(tmp_path / "out", *flags, "--scores", log) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("out/shards/detector-*"))


@pytest.mark.slow
def test_the_speakers_column_says_who_the_user_is(tmp_path):
    def judged(name, rows, *flags):
        manifest = write_csv(tmp_path / f"{name}.csv", rows)
        flags += "--manifest", manifest, "--no-livekit", "--detector", QUIETNESS
        assert evaluate(tmp_path / "out", *flags) == 0
        points = read_csv(tmp_path / "out" / "predictions.csv")
        return [(one["time_s"], one["label"], one["p_eot"]) for one in points]

    call = {"id": "a", "audio_path": DEMO_CALL}
    left, right = (judged("plain", [call], "--user-channel", n) for n in (0, 1))
    assert left != right
    assert judged("flag", [call], "--speakers", "Bot,Ann") == right
    sides = {"a": "agent,caller", "b": "caller,Ann"}
    assert (
        judged("mixed", [call | {"id": n, "speakers": s} for n, s in sides.items()]) == right + left
    )
    assert [row["user_channel"] for row in read_csv(tmp_path / "out" / "recordings.csv")] == [
        "1",
        "0",
    ]
    assert summary_of(tmp_path / "out")["user_channel"] is None
