"""The report's file: what it holds, what it leaves out, and its bounds."""

import re
import shutil

import numpy as np
import pytest
import soundfile
from praatio import textgrid

from tests.report.pages import SECRET, STALL_S, embedded, heard, score_calls
from tests.support import read_csv, run, scripted_talk, unwrapped, write_csv, write_timing
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.recording import AudioReference
from turnnat_ray.report.html import excerpts
from turnnat_ray.report.html.rendering import Sharing, shared, write_page
from turnnat_ray.report.page import Explorer, ExplorerRow, Page, TimelineView
from turnnat_ray.scoring.moments import Moment, across_kinds, describe_entry
from turnnat_ray.scoring.timeline import Caption, captions
from turnnat_ray.timing.segments import Segments


def test_one_file_with_no_flags_and_then_without_its_audio(stalled, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run("score", shutil.copy(stalled[0], "call.wav")) == 0
    shown, report = capsys.readouterr().out, tmp_path / "results" / "call" / "report.html"
    assert re.search(r"worst moment is at 0:1\d: channel \d replied after 4\.", unwrapped(shown))
    assert "Reply gap p90" in shown
    assert "American English" in shown
    assert shown.endswith(f"Report: {report}\n")

    (excerpt,) = embedded(report)["rows"][0]["clips"][0]["excerpts"]
    samples, rate = heard(excerpt)
    stall = samples[int((stalled[1] + 0.1) * rate) : int((stalled[1] + STALL_S - 0.1) * rate)]
    assert np.abs(stall).max() < 0.01 < samples.std()

    first = report.read_bytes()
    (tmp_path / "call.wav").unlink()
    assert run("report", "results") == 0
    assert report.read_bytes() == first
    assert run("report", report.parent, "--no-audio", "--output", "quiet.html") == 0
    assert embedded(tmp_path / "quiet.html")["rows"][0]["clips"][0]["excerpts"] == []
    shutil.rmtree(report.parent / "excerpts")
    assert run("report", report.parent) == 0
    assert "has changed or gone" in report.read_text("utf-8")


def test_other_excerpts_still_play_once_the_audio_is_gone(stalled, tmp_path):
    call, out = shutil.copy(stalled[0], tmp_path / "call.wav"), tmp_path / "out"
    assert run("score", call, "--output-dir", out) == 0
    (stored,) = (out / "excerpts").iterdir()
    samples, rate = soundfile.read(stored)
    old = stored.with_name(f"{stored.name[:32]}-10-30.wav")
    soundfile.write(old, samples[10 * rate : 30 * rate], rate, "ULAW")
    stored.unlink()
    call.unlink()
    assert run("report", out) == 0
    (excerpt,) = embedded(out / "report.html")["rows"][0]["clips"][0]["excerpts"]
    assert (excerpt["span_s"], old.exists()) == ([10, 30], True)
    assert np.corrcoef(heard(excerpt)[0], samples[10 * rate : 30 * rate])[0, 1] > 0.99


def test_a_copy_to_share_drops_voices_and_then_words(releases, tmp_path, capsys):
    copy = tmp_path / "copy.html"
    assert run("report", releases, "--no-audio", "--output", copy) == 0
    assert "it quotes what was said" in capsys.readouterr().out
    assert SECRET in copy.read_text()
    with_words = embedded(copy)
    assert run("report", releases, "--no-quotes", "--output", copy) == 0
    assert SECRET not in copy.read_text()
    assert embedded(copy)["moments"] == [one | {"quote": ""} for one in with_words["moments"]]


def test_without_quotes_no_sentence_holds_words_and_no_audio_is_left(scored, tmp_path):
    moment = Moment("a", "", "words", "agent", 1, 7, 8, 4, describe_entry("agent"), SECRET)
    page = Page("", [], explorer=Explorer(moments=[moment]))
    assert SECRET not in repr(shared(page, Sharing(quotes=False)))
    assert run("report", scored, "--no-quotes", "--output", tmp_path / "copy.html") == 0
    rows = embedded(tmp_path / "copy.html")["rows"]
    assert [clip["excerpts"] for row in rows for clip in row["clips"]] == [[]] * 3


def test_words_are_joined_into_lines_by_speaker():
    said = [(0, 1, 1.3, "my"), (0, 1.4, 2, "name"), (1, 1.5, 1.8, "mm"), (0, 2.1, 2.4, "is")]
    words = Segments.of([*said, (0, 3.5, 4, "Ann\n"), (1, 5, 6, ""), (1, 70, 71, "late")])
    assert captions(words, 0, 60) == [
        (0, 1, 2.4, "my name is"),
        (1, 1.5, 1.8, "mm"),
        (0, 3.5, 4, "Ann"),
    ]


def planned(n_recordings, spans_s, groups=("",)):
    audio = [AudioReference(source=AudioSource(()), version=str(n)) for n in range(n_recordings)]
    clips = [TimelineView("", "", (0, 7200), one, [], [], {}, "") for one in audio]
    rows = [ExplorerRow(str(n), g, [], [clip]) for g in groups for n, clip in enumerate(clips)]
    moments = [Moment(*row[:2], "gap", "", 0, *span_s, 1, "") for row in rows for span_s in spans_s]
    return list(excerpts.plan(excerpts.wishes(Explorer(rows=rows, moments=moments))).values())


def test_a_moment_gets_all_its_audio_or_none_and_every_recording_its_worst():
    starts_s = range(3000, 0, -100)
    each = planned(20, [(start_s, start_s + 40) for start_s in starts_s])
    spans = [span for own in each for span in own]
    assert excerpts.BUDGET_S - 45 < sum(end - start for start, end in spans) <= excerpts.BUDGET_S
    assert set(spans) <= {(start_s - 3, start_s + 42) for start_s in starts_s}
    assert all((2997, 3042) in own for own in each)


def test_audio_that_moments_or_detectors_share_is_paid_for_once():
    spans_s = [(start_s, start_s + 5) for start_s in range(excerpts.BUDGET_S - 6)]
    assert planned(1, spans_s, groups=("one", "other")) == [[(0, excerpts.BUDGET_S)]]


@pytest.mark.slow
def test_the_file_stays_under_20_mb_with_all_its_audio_and_endless_text(tmp_path):
    noise, text = tmp_path / "noise.wav", "語<" * 300
    samples = np.random.default_rng(0).uniform(-0.9, 0.9, 8000 * excerpts.BUDGET_S)
    soundfile.write(noise, np.column_stack([samples, samples]) / 2, 8000)
    audio = AudioReference.of(AudioSource((str(noise),)))
    clip = TimelineView(
        text, text, (0, excerpts.BUDGET_S), audio, [], [Caption(0, 1, 2, text)] * 40, {}, ""
    )
    rows = [
        ExplorerRow(f"{n}{text}", "", [(text, text)] * 4, [clip] * (n < 60)) for n in range(5000)
    ]
    moments = [Moment(row.id, "", "gap", text, 0, 5, 6, 1, text, text) for row in rows]
    page = Page("", [], explorer=Explorer(rows=rows, n_rows=5000, moments=moments))
    write_page(page, str(tmp_path), str(report := tmp_path / "report.html"), Sharing())
    assert 15e6 < report.stat().st_size < 20e6
    data = embedded(report)
    assert sum(one["n"] for one in data["counts"]) == 5000 > len(data["moments"]) > 100


def test_examples_are_drawn_across_kinds_and_groups():
    slow = [Moment(f"s{n}", "v2", "slow_reply", "agent", 1, 0, 1, 9 - n, "") for n in range(5)]
    mild = slow[0]._replace(id="mild", group="v1", severity=1)
    cut = slow[0]._replace(id="cut", kind="cut_off", severity=2)
    users = slow[0]._replace(id="user", kind="gap", severity=20)
    listed = [one.id for one in across_kinds([users, *slow, mild, cut])]
    assert listed == ["s0", "cut", "user", "mild", "s1", "s2", "s3", "s4"]


@pytest.mark.slow
def test_a_rare_kind_gets_a_timeline_among_many_worse_recordings(tmp_path):
    calls = {f"slow{n}": ([5, 6], {}) for n in range(65)} | {"rare": ([0.5], {"caller_waits_s": 2})}
    data = embedded(score_calls(tmp_path, calls) / "report.html")
    drawn = [row["id"] for row in data["rows"] if row["clips"]]
    assert (len(data["rows"]), len(drawn), drawn[-1]) == (66, 60, "rare")


@pytest.mark.slow
def test_the_worst_of_many_recordings_comes_first_and_many_names_go_by_channel(tmp_path):
    usual = write_timing(tmp_path / "usual.json", scripted_talk(0, 10))
    late = write_timing(tmp_path / "late.json", Segments.of([(0, 0, 3, ""), (1, 8, 11, "")]))
    rows = [
        {"id": f"{n:03}", "timing_path": late if n >= 70 else usual, "speakers": f"a{n},b{n}"}
        for n in range(80)
    ]
    manifest = write_csv(tmp_path / "m.csv", rows)
    assert run("score", "--manifest", manifest, "--workers", 0, "--output-dir", tmp_path / "o") == 0
    data = embedded(tmp_path / "o" / "report.html")
    assert (len(data["rows"]), data["rows"][0]["id"]) == (80, "070")
    assert data["counts"] == [{"kind": "gap", "speaker": "channel 1", "group": "", "n": 10}]
    assert {one["speaker"] for one in data["moments"]} == {"channel 1"}


def test_textgrids_hold_the_findings(scored):
    assert run("report", scored, "--export", "textgrid") == 0
    grids = [textgrid.openTextgrid(str(path), False) for path in (scored / "textgrid").iterdir()]
    found = [tuple(entry) for grid in grids for tier in grid.tiers for entry in tier.entries]
    events = [row for row in read_csv(scored / "events.csv") if row["finding"]]
    assert (len(grids), len(found) >= 2) == (3, True)
    assert sorted(found) == sorted(
        (float(e["start_time"]), float(e["end_time"]), e["finding"]) for e in events
    )


def test_a_folder_without_results_is_refused(tmp_path, capsys):
    assert run("report", tmp_path) == 2
    assert "holds no results" in capsys.readouterr().err
