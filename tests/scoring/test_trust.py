"""FigureValues that are withheld: of times that cannot be trusted, and of mono audio."""

import json

import numpy as np
import pytest

from tests.audio.media import RATE, talk, write_plain
from tests.support import DEMO_CALL, agent_call, read_csv, run, shown, write_csv, write_timing
from turnnat_ray import CompareOptions, InputError, ScoreOptions, compare_runs, score_recordings
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.vad.loading import find_speech
from turnnat_ray.vad.settings import VadSettings

PADDED = agent_call([0] * 6, caller_waits_s=0)
BOTH_VOICES = ("overlap_rate", "interruption_rate", "backchannels_per_min", "yield_p50_s")


@pytest.fixture
def score(tmp_path):
    def score(folder="out", **options):
        options = {"speakers": "caller,agent", "report": False, "workers": 0} | options
        return score_recordings(ScoreOptions(output_dir=tmp_path / folder, **options))

    return score


def segment(outcome):
    return outcome.tables["segment_scores"].to_pylist()[0]


def test_an_untrusted_recording_has_no_figure_and_fails_a_limit(tmp_path, score):
    timing = write_timing(tmp_path / "call.json", PADDED)
    outcome = score(timing=timing, fail_if="agent.gap_p90_s>1.2", report=True)
    figures = outcome.summary["figures"]
    assert (outcome.exit_code, score(timing=timing).exit_code) == (4, 1)
    assert {name for name, value in figures.items() if value is not None} == {
        "unscored_share",
        "num_scored",
    }
    assert [len(outcome.tables[name]) for name in ("events", "turns", "faults", "units")] == [0] * 4
    assert "too coarse for latency (padded segments): 12 of 12" in shown(outcome)
    assert "give word times, or the audio with it (--trust-timing" in shown(outcome)


def test_taken_on_trust_touching_segments_are_no_overlap(tmp_path, score):
    outcome = score(timing=write_timing(tmp_path / "call.json", PADDED), trust_timing=True)
    figures = outcome.summary["figures"]
    assert (figures["gap_max_s"], figures["overlap_rate"], figures["yield_p50_s"]) == (0, 0, None)
    assert set(outcome.tables["events"]["kind"].to_pylist()) == {"gap"}
    assert segment(outcome)["warnings"].startswith("taken on trust, though its times are too")


def test_the_least_true_overlap_still_counts(tmp_path, score):
    timing = write_timing(tmp_path / "call.json", agent_call([-0.02, 0, 0.02, 0.5]))
    assert score(timing=timing).summary["figures"]["agent.overlap_rate"] == 0.25


@pytest.mark.parametrize(("apart_s", "is_trusted"), [(0.08, False), (0.5, True)])
def test_captions_that_run_into_each_other_are_withheld(tmp_path, score, apart_s, is_trusted):
    names = ("user", "bot")
    cues = (
        f"00:{one['start']:06.3f} --> 00:{one['end']:06.3f}\n<v {names[one['channel']]}>Hi"
        for one in agent_call([apart_s] * 5, apart_s).to_json()
    )
    (tmp_path / "call.vtt").write_text("\n\n".join(["WEBVTT", *cues]))
    outcome = score(timing=tmp_path / "call.vtt")
    assert outcome.summary["figures"]["agent.gap_p50_s"] == (apart_s if is_trusted else None)
    assert ("are approximate" if is_trusted else "coarse for latency (captions)") in shown(outcome)


def test_an_untrusted_recording_stays_out_of_pooled_figures_and_counts_as_unscored(tmp_path, score):
    calls = {"slow": agent_call([2.5] * 6), "padded": PADDED, "also padded": PADDED}
    rows = [
        {"timing_path": write_timing(tmp_path / f"{name}.json", call), "v": "ab"[n > 1]}
        for n, (name, call) in enumerate(calls.items())
    ]
    summary = score(manifest=write_csv(tmp_path / "m.csv", rows), group_by="v").summary
    figures = summary["figures"]
    assert (figures["agent.gap_p50_s"], figures["agent.slow_reply_share"]) == (2.5, 1)
    assert (figures["a.unscored_share"], figures["b.unscored_share"]) == (0.5, 1)
    assert {group["name"]: group["rank"] for group in summary["groups"]} == {"a": 1, "b": None}


@pytest.mark.parametrize(
    "command",
    [
        ("norms", "--manifest", "{}", "--output-dir"),
        ("cache", "vad", "--manifest", "{}", "--output-dir"),
        ("perturb", "--natural-csv", "{}", "--out-root"),
        ("check", "--manifest", "{}", "--output-dir"),
    ],
    ids=lambda command: command[0],
)
def test_no_other_command_takes_it_either(tmp_path, capsys, command):
    rows = [{"timing_path": write_timing(tmp_path / "call.json", PADDED)}]
    words = [word.format(write_csv(tmp_path / "m.csv", rows)) for word in command]
    assert run(*words, tmp_path / "out") in (1, 3)
    assert "timing cannot be trusted" in "".join(capsys.readouterr())
    run(*words, tmp_path / "out", "--trust-timing")
    assert "timing cannot be trusted" not in "".join(capsys.readouterr())


@pytest.mark.parametrize("cell", ["soon", "-4"])
def test_a_duration_that_cannot_be_read_is_reported(tmp_path, capsys, cell):
    rows = [
        {"timing_path": write_timing(tmp_path / "a.json", agent_call([1])), "duration_sec": cell}
    ]
    manifest = write_csv(tmp_path / "m.csv", rows)
    assert run("score", "--manifest", manifest, "--output-dir", tmp_path / "o", "--no-report") == 0
    assert "m.csv, row 2: duration_sec" in capsys.readouterr().err
    assert "duration_sec" in read_csv(tmp_path / "o" / "segment_scores.csv")[0]["warnings"]


@pytest.mark.parametrize("where", ["option", "column"])
def test_a_stated_offset_moves_a_track_and_its_words(tmp_path, score, where):
    samples = np.pad(talk(40), ((0, 0), (2 * RATE, 0)))
    expected = score(audio=write_plain(tmp_path / "clean.wav", samples)).summary["figures"]
    samples[1] = np.roll(samples[1], -2 * RATE)
    row = {"audio_path": write_plain(tmp_path / "a.wav", samples)}
    stated = {"track_offset_s": 2}
    manifest = write_csv(tmp_path / "m.csv", [row | stated if where == "column" else row])
    figures = score(manifest=manifest, **stated if where == "option" else {}).summary["figures"]
    for name in ("agent.gap_p50_s", "caller.gap_p90_s"):
        assert figures[name] == pytest.approx(expected[name], abs=0.02)
    with pytest.raises(InputError, match="a track offset moves audio"):
        score(timing=write_timing(tmp_path / "a.json", PADDED), **stated)


def labels(late_s=0, padded=False):
    """Return the demo call's first minute as RTTM."""
    said = json.loads(DEMO_CALL.with_suffix(".json").read_text())["segments"]
    said = [one for one in said if one["start"] < 60]
    if padded:
        said = [one for one in said if one["end"] - one["start"] > 1]
        said = [
            a | {"end": b["start"]} for a, b in zip(said, [*said[1:], {"start": 60}], strict=True)
        ]
    return "".join(
        f"SPEAKER call 1 {one['start'] + late_s} {one['end'] - one['start']} <NA> <NA> "
        f"{('user', 'bot')[one['channel']]} <NA> <NA>\n"
        for one in said
    )


@pytest.fixture
def mono(tmp_path):
    (tmp_path / "mono.rttm").write_text(labels())
    return write_plain(tmp_path / "mono.wav", talk(60).mean(axis=0))


@pytest.fixture
def stereo(tmp_path):
    return write_plain(tmp_path / "stereo.wav", talk(60))


@pytest.mark.parametrize(
    ("late_s", "padded", "n_channels"),
    [(0, False, 1), (0, False, 2), (2, False, 1), (0.6, True, 1)],
)
def test_mono_with_labels_gives_the_gaps_of_two_channels(
    tmp_path, score, stereo, late_s, padded, n_channels
):
    expected = score(audio=stereo).summary["figures"]
    audio = write_plain(tmp_path / "a.wav", np.tile(talk(60).mean(axis=0), (n_channels, 1)))
    (tmp_path / "b.rttm").write_text(labels(late_s, padded))
    outcome = score(audio=audio, timing=tmp_path / "b.rttm")
    for name in ("caller.gap_p50_s", "agent.gap_p50_s"):
        assert outcome.summary["figures"][name] == pytest.approx(expected[name], abs=0.1)
    assert (outcome.exit_code, bool(segment(outcome)["warnings"])) == (0, bool(late_s))


def test_mono_withholds_what_needs_both_voices_and_plays_in_the_report(tmp_path, score, mono):
    outcome = score(audio=mono, slow_reply_s=0.2, fail_if="agent.overlap_rate>0.5", report=True)
    figures = outcome.summary["figures"]
    for name in (*BOTH_VOICES, "num_cut_off", "num_faults", "faults_per_min", "timing_surprise"):
        assert figures[f"agent.{name}"] is None, name
    assert (figures["dialog_nll"], figures["unscored_share"], outcome.exit_code) == (None, 0, 4)
    assert figures["agent.num_slow_reply"] == len(outcome.tables["faults"]) > 0
    assert "Withheld: mono: it is mono, so figures that need both voices" in shown(outcome)
    assert '"mulaw":' in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.slow
def test_mono_beside_two_channels_waters_no_rate_down_and_gets_no_rank(
    tmp_path, score, mono, stereo
):
    alone = score(audio=stereo, slow_reply_s=0.2).summary["figures"]
    rows = [{"audio_path": path, "kind": path.stem} for path in (mono, stereo)]
    manifest = write_csv(tmp_path / "m.csv", rows)
    summary = score(manifest=manifest, group_by="kind", slow_reply_s=0.2).summary
    for name in ("agent.faults_per_min", "backchannels_per_min", "findings_per_min"):
        assert summary["figures"][name] == pytest.approx(alone[name])
    assert alone["agent.faults_per_min"] > 0
    assert [(one["name"], one["rank"]) for one in summary["groups"]] == [
        ("stereo", 1),
        ("mono", None),
    ]
    score("a", audio=mono), score("b", audio=mono)
    options = CompareOptions(old=tmp_path / "a", new=tmp_path / "b", output_dir=tmp_path / "c")
    figures = compare_runs(options).summary["figures"]
    assert (figures["new-old.agent.gap_p50_s"], figures["new-old.agent.num_faults"]) == (0, None)


def test_labels_of_another_call_are_not_trusted(score, mono):
    write_timing(mono.with_suffix(".json"), agent_call([0.7] * 8))
    assert (
        "check that the transcript is this call's" in segment(score(audio=mono))["unscored_reason"]
    )


@pytest.mark.parametrize("figure", [*BOTH_VOICES, "gap_p90_s", "num_faults"])
def test_doubled_mono_keeps_dialog_nll_and_passes_no_other_limit(score, mono, figure):
    mono.with_suffix(".rttm").unlink()
    outcome = score(audio=mono, allow_mono=True, fail_if=f"agent.{figure}>1000")
    assert outcome.exit_code == 4
    assert segment(outcome)["dialog_nll"] > 0


def test_perturb_refuses_mono_even_with_labels(tmp_path, mono):
    manifest = write_csv(tmp_path / "m.csv", [{"audio_path": mono}])
    assert run("perturb", "--natural-csv", manifest, "--out-root", tmp_path / "o") == 1
    assert "each voice on a channel of its own" in (tmp_path / "o" / "failures.csv").read_text()


@pytest.mark.slow
def test_no_real_recording_is_distrusted(shared, cache_dir):
    folders = [f"data/{name}" for name in ("calls", "agents", "samples")]
    corpora = [f"data/timing/{name}.parquet" for name in ("maptask", "primock57", "clinic_agent")]
    recordings = [
        r for c in folders + corpora for r in read_recordings(str(shared / c), InputSettings())
    ]
    switchboard = str(shared / "data/timing/switchboard.parquet")
    recordings += read_recordings(switchboard, InputSettings(limit=100))
    assert len(recordings) > 350
    assert not [r.id for r in recordings if find_speech(r, VadSettings(), cache_dir).doubts]
