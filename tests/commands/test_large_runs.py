"""A run that writes its tables in parts gives what one with single files does."""

import json
import random

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.eot.calls import write_logged_calls
from tests.support import (
    DEMO,
    DEMO_MANIFEST,
    agent_call,
    make_large,
    read_csv,
    result_files,
    run,
    unwrapped,
    write_csv,
    write_timing,
)
from turnnat_ray.engine import parts
from turnnat_ray.engine import run as runs
from turnnat_ray.eot import metrics as point_metrics
from turnnat_ray.report import picking
from turnnat_ray.scoring.moments import Moment, across_kinds

N_CALLS = 24
LONG_TABLES = "segment_scores", "speaker_scores", "events", "faults", "floor", "turns", "units"


@pytest.fixture
def large(monkeypatch):
    make_large(monkeypatch)


def call_row(folder, number):
    latencies_s = np.random.default_rng(number).uniform(0.3, 3.5, 4)
    write_timing(folder / f"{number}.json", agent_call(latencies_s))
    return {
        "id": f"call{number:02d}",
        "timing_path": f"{number}.json",
        "version": f"v{number % 2}",
        "started_at": f"2026-03-{1 + number * 7 % 5:02d}T12:00Z",
    }


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Calls on five days, one of them lost, and their results as single files."""
    folder = tmp_path_factory.mktemp("corpus")
    write_csv(folder / "calls.csv", [call_row(folder, number) for number in range(N_CALLS)])
    (folder / "5.json").unlink()
    assert score(folder, folder / "small") == 0
    return folder


def score(corpus, output, *flags, manifest="calls.csv"):
    common = "--agent", 1, "--group-by", "version", "--max-failed", 1, "--no-report"
    return run("score", "--manifest", corpus / manifest, "--output-dir", output, *common, *flags)


def rounded(path):
    """Sums may be taken in another order, which moves their last digits."""
    return json.loads(path.read_text(), parse_float=lambda text: round(float(text), 9))


def results_in(folder):
    """`summary.md` names the folder, where a call has failed."""
    return result_files(folder) | {"summary.md": None}


def rows_of(path):
    return sorted(pq.read_table(path).to_pylist(), key=lambda row: str(next(iter(row.values()))))


def parts_in(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.iterdir()}


def test_scores_in_parts_are_those_of_single_files(corpus, large, tmp_path, capsys):
    assert score(corpus, tmp_path) == 0
    assert "each long table is a folder of Parquet files" in unwrapped(capsys.readouterr().out)
    small = corpus / "small"
    for name in LONG_TABLES:
        assert rows_of(tmp_path / f"{name}.parquet") == rows_of(small / f"{name}.parquet") != []
        assert len(parts_in(tmp_path / f"{name}.parquet")) > 4
        assert not (tmp_path / f"{name}.csv").exists()
    for name in ("metrics.json", "highlights.json"):
        assert rounded(tmp_path / name) == rounded(small / name)
    assert len(rounded(tmp_path / "highlights.json")["trends"]) == 2

    faults, n_faults = tmp_path / "faults.parquet", len(read_csv(small / "faults.csv"))
    assert len(pd.read_parquet(faults)) == n_faults
    assert duckdb.sql(f"select count(*) from '{faults}/*.parquet'").fetchall() == [(n_faults,)]


def test_other_commands_read_the_parts(corpus, large, tmp_path):
    output = tmp_path / "large"
    assert score(corpus, output) == 0
    assert run("report", output, "--export", "textgrid") == 0
    assert len(list((output / "textgrid").glob("*.TextGrid"))) == N_CALLS - 1
    for name, folder in (("a", output), ("b", corpus / "small")):
        windows = "--since", "2026-03-04", "--output-dir", tmp_path / name
        assert run("compare", folder, *windows) == 0
    assert read_csv(tmp_path / "a" / "groups.csv") == read_csv(tmp_path / "b" / "groups.csv")


@pytest.mark.ray
def test_neither_workers_nor_the_order_of_rows_change_a_byte(corpus, large, tmp_path, monkeypatch):
    assert score(corpus, tmp_path / "here", "--csv") == 0
    manifest, in_order = corpus / "calls.csv", read_csv(corpus / "calls.csv")
    write_csv(manifest, in_order[::-1])
    monkeypatch.setattr(runs, "MIN_COST_OF_TASKS_S", 0)
    try:
        assert score(corpus, tmp_path / "ray", "--csv", "--workers", 2) == 0
    finally:
        write_csv(manifest, in_order)
    assert results_in(tmp_path / "ray") == results_in(tmp_path / "here")
    faults = (read_csv(folder / "faults.csv") for folder in (tmp_path / "ray", corpus / "small"))
    assert sorted(map(str, next(faults))) == sorted(map(str, next(faults)))


def test_a_rerun_writes_only_the_parts_that_change(corpus, large, tmp_path):
    rows, table = read_csv(corpus / "calls.csv"), tmp_path / "segment_scores.parquet"

    def rewritten(*own):
        before = parts_in(table)
        write_csv(corpus / "edited.csv", own)
        assert score(corpus, tmp_path, manifest="edited.csv") == 0
        found = {
            row["segment_id"]: row["manifest_version"] for row in pq.read_table(table).to_pylist()
        }
        assert found == {row["id"]: row["version"] for row in own if row["id"] != "call05"}
        assert rounded(tmp_path / "metrics.json")["num_segments"] == pq.read_table(table).num_rows
        return len(parts_in(table).items() - before.items())

    assert score(corpus, tmp_path) == 0
    assert rewritten(*rows) == 0
    assert rewritten(*rows, call_row(corpus, 71) | {"started_at": "2026-03-09"}) == 1
    assert rewritten(*rows[:-1], rows[-1] | {"version": "v0"}) <= 2
    next(table.iterdir()).write_bytes(b"damaged")
    assert rewritten(*rows[:-1], rows[-1] | {"version": "v0"}) == 1
    rewritten(*rows[6:14])


def test_a_folder_goes_between_files_and_parts_and_keeps_a_users_file(corpus, tmp_path, capsys):
    assert score(corpus, tmp_path) == 0
    with pytest.MonkeyPatch.context() as patch:
        make_large(patch)
        assert score(corpus, tmp_path) == 0
    assert not (tmp_path / "faults.csv").exists()
    (mine := tmp_path / "faults.parquet" / "notes.txt").write_text("mine")
    assert score(corpus, tmp_path) == 2
    assert "would replace faults.parquet" in unwrapped(capsys.readouterr().err)
    mine = mine.rename(mine.with_name(".DS_Store"))
    assert score(corpus, tmp_path) == 2
    assert "holds .DS_Store; move that away" in unwrapped(capsys.readouterr().err)
    mine.unlink()
    assert score(corpus, tmp_path) == 0
    assert results_in(tmp_path) == results_in(corpus / "small")
    assert not list((tmp_path / "shards").rglob("part-*"))


def test_no_quotes_takes_the_words_out_of_every_part(large, tmp_path):
    def holds_words():
        texts = (str(pq.read_table(one).to_pylist()) for one in tmp_path.rglob("part-*.parquet"))
        return any("“" in text for text in texts)

    manifest = write_csv(
        tmp_path / "m.csv", [{"timing_path": path} for path in DEMO.glob("*.json")]
    )
    flags = "--manifest", manifest, "--output-dir", tmp_path / "out", "--slow-reply-s", 0.1
    assert run("score", *flags, "--agent", 1, "--no-report") == 0
    assert holds_words()
    assert run("score", *flags, "--agent", 1, "--no-report", "--no-quotes") == 0
    assert not holds_words()


def test_pairs_in_parts_are_those_of_single_files(corpus, tmp_path):
    pairs = [
        {"id": f"call{n // 3}__{n}", "edit_type": ("late_response", "early_entry")[n % 2]}
        | {"timing_path": corpus / f"{n}.json", "natural_timing_path": corpus / f"{n + 1}.json"}
        | {"site": "ab"[n // 10]}
        for n in range(20)
    ]
    flags = "--manifest", write_csv(tmp_path / "pairs.csv", pairs), "--group-by", "site"
    flags += "--max-failed", 2, "--no-report", "--output-dir"
    assert run("evaluate", *flags, small := tmp_path / "small") == 0
    with pytest.MonkeyPatch.context() as patch:
        make_large(patch)
        assert run("evaluate", *flags, in_parts := tmp_path / "large") == 0
    assert rows_of(in_parts / "pair_scores.parquet") == rows_of(small / "pair_scores.parquet")
    assert rounded(small / "metrics.json")["num_pairs"] == 18
    for name in ("metrics.json", "highlights.json"):
        assert rounded(in_parts / name) == rounded(small / name)


@pytest.mark.slow
@pytest.mark.parametrize("n_exact", [500_000, 45])
def test_end_of_turn_in_parts_is_that_of_single_files(tmp_path, monkeypatch, n_exact):
    monkeypatch.setattr(point_metrics, "MAX_EXACT_POINTS", n_exact)
    monkeypatch.setattr(parts, "SPAN_COST_S", 1000)
    flags = write_logged_calls(tmp_path, {"a": 1, "b": 2}, 24, lambda n: {"site": "xy"[n % 2]})
    flags = "eot", "evaluate", *flags, "--group-by", "site", "--no-report", "--output-dir"
    assert run(*flags, small := tmp_path / "small") == 0
    make_large(monkeypatch)
    monkeypatch.setattr(parts, "MEAN_ITEMS_PER_PART", 6)
    assert run(*flags, in_parts := tmp_path / "large", "--csv") == 0
    assert len(parts_in(in_parts / "points.parquet")) > 2
    assert rounded(in_parts / "summary.json") == rounded(small / "summary.json")
    for name in ("points", "predictions", "recordings", "mistakes", "tradeoff"):
        assert rows_of(in_parts / f"{name}.parquet") == rows_of(small / f"{name}.parquet")
    assert len(read_csv(in_parts / "predictions.csv")) == 240


@pytest.mark.ray
def test_detectors_timelines_are_written_by_workers(large, tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "MIN_COST_OF_TASKS_S", 0)
    detector = "--no-livekit", "--detector", "tests.eot.detectors:Quietness"
    flags = "eot", "all", "--manifest", DEMO_MANIFEST, *detector, "--output-dir"
    assert run(*flags, tmp_path / "here") == run(*flags, tmp_path / "ray", "--workers", 2) == 0
    assert result_files(tmp_path / "ray") == result_files(tmp_path / "here")
    timelines = sorted((tmp_path / "here").rglob("score-timeline.json"))
    assert len(timelines) == pq.read_table(tmp_path / "here" / "recordings.parquet").num_rows == 4
    timelines[0].unlink()
    assert run(*flags, tmp_path / "here") == 0
    assert timelines[0].exists()


def test_the_moments_that_are_dropped_early_would_not_have_been_listed(monkeypatch):
    monkeypatch.setattr(picking, "MAX_LISTED", 40)
    draw = random.Random(0)
    kinds = ["cut_off"] * 20 + ["gap"] * 8 + ["words"]
    moments = [
        Moment(
            f"call{draw.randrange(30)}", draw.choice("aab"), draw.choice(kinds), "agent",
            draw.randrange(2), float(n), n + 1.0, draw.randrange(5) / 4, "",
        )
        for n in range(400)
    ]  # fmt: skip
    kept = picking._listable(pa.Table.from_pylist([one._asdict() for one in moments]))
    assert len(kept) < 50
    assert across_kinds(picking._as_moments(kept))[:40] == across_kinds(moments)[:40]
