"""What a release stored must open in every later one. Never regenerate `stored/`."""

import json
import os
import shutil

import numpy as np
import pytest
import soundfile

from tests.report.pages import embedded
from tests.support import (
    DEMO_CALL,
    ROOT,
    read_csv,
    run,
    scripted_talk,
    timing_corpus,
    write_csv,
    write_timing,
)
from tests.wordings import invented_talk
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.cli.main import main
from turnnat_ray.commands.options.judging import ScoreOptions
from turnnat_ray.commands.planning import method_version
from turnnat_ray.commands.score import score_recordings
from turnnat_ray.commands.train import gather
from turnnat_ray.corpus.recording import Recording, TimingSource
from turnnat_ray.engine.record import RunRecord
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.eot.summary import EotSummary
from turnnat_ray.report.highlights import Highlights
from turnnat_ray.scoring.moments import Moment
from turnnat_ray.summary.metrics import PairMetrics, RecordingMetrics
from turnnat_ray.timing.norms import read_norms
from turnnat_ray.training.caches import ActivitySource
from turnnat_ray.training.gathering import ActivityWorker
from turnnat_ray.vad import cache
from turnnat_ray.vad.settings import VadSettings

STORED = ROOT / "tests" / "stored"
REWRITTEN = {
    "groups_run/metrics.json": {"rank"},
    "groups_run/highlights.json": {"worst_moments"},
    "pairs_run/highlights.json": {"worst_moments", "findings"},
    "agents_run/highlights.json": {"worst_moments", "findings", "word_findings", "moments"}
    | {"worst_faults", "worst_quotes", "worst_event"},
}
"""By file, the keys whose values a migration moves or rewords. Other tests check those."""


def leaves(value, path=()):
    """Yield each plain value in a JSON document, with the keys and places that lead to it."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, (*path, key))
    else:
        yield path, value


def test_a_cache_entry_is_found_and_read(tmp_path, monkeypatch):
    # The entry is of a second of speech, so this silence shows that nothing was measured anew.
    monkeypatch.chdir(tmp_path)
    soundfile.write("call.wav", np.zeros((8000, 2)), 8000)
    os.utime("call.wav", (0, 0))
    cache_dir = shutil.copytree(STORED / "cache", tmp_path / "cache")
    profile = cache.cached_profile(AudioSource(("call.wav",)), str(cache_dir))
    assert (profile.sample_rate, profile.n_samples) == (8000, 8000)
    assert profile.probabilities.max() > 0.9


def test_an_entry_that_is_keyed_by_content_is_found_under_any_name(tmp_path):
    cache_dir = shutil.copytree(STORED / "content_cache", tmp_path / "cache")
    renamed = shutil.copy(DEMO_CALL, tmp_path / "renamed.ogg")
    profile = cache.cached_profile(AudioSource((str(renamed),)), str(cache_dir))
    (entry,) = cache_dir.glob("profiles/*/*")
    # It gains voice prints, and all that it held stays as it was.
    released = np.load(STORED / "content_cache" / entry.relative_to(cache_dir))
    for name in ("probabilities", "levels"):
        assert np.array_equal(np.load(entry)[name], released[name])
    fresh = cache.cached_profile(AudioSource((str(renamed),)), None)
    assert np.allclose(profile.prints, fresh.prints, atol=0.1)
    assert cache.PROFILE.from_bytes(entry.read_bytes()).prints.any()
    assert profile.n_samples / profile.sample_rate == pytest.approx(67.883, abs=1e-3)


@pytest.mark.large_model
def test_a_cached_transcript_is_found_and_read(tmp_path):
    # The mark shows that the words come from the entry, and that Whisper did not run again.
    cache_dir = shutil.copytree(STORED / "content_cache", tmp_path / "cache")
    (entry,) = cache_dir.glob("transcripts/*/*")
    entry.write_text(entry.read_text().replace("tomatoes", "marked"))
    manifest = write_csv(tmp_path / "m.csv", [{"id": "garden", "audio_path": DEMO_CALL}])
    flags = ["--whisper-model", "tiny", "--language", "en", "--cache-dir", cache_dir]
    run("cache", "transcripts", "--manifest", manifest, *flags, "--output-dir", tmp_path / "o")
    assert "marked" in (tmp_path / "o" / "words.csv").read_text()


def test_a_checkpoint_gives_the_score_that_it_gave_and_norms_are_rescaled(tmp_path):
    talk = write_timing(tmp_path / "talk.json", scripted_talk(0, 60))
    stored = ["--checkpoint", STORED / "timing.safetensors", "--norms", STORED / "norms.json"]
    flags = ["--timing", talk, *stored, "--output-dir", tmp_path / "o"]
    assert main(["score", *map(str, flags)]) == 0
    (row,) = read_csv(next(tmp_path.glob("o/**/segment_scores.csv")))
    assert float(row["dialog_nll"]) == pytest.approx(2.1192, abs=1e-3)
    assert float(row["timing_surprise"]) == pytest.approx(1.8615, abs=1e-3)
    stored, now = json.loads(stored[3].read_text()), read_norms(str(stored[3]))
    for length, then in stored["score_percentiles"].items():
        assert 1.5 < now.score_percentiles[int(length)][0] != then[0]


def test_a_word_model_still_gives_its_score(tmp_path):
    talk = write_timing(tmp_path / "talk.json", invented_talk(20, 20, keeps_the_rule=False))
    flags = ["--timing", talk, "--word-model", STORED / "words.safetensors"]
    assert main(["score", *map(str, flags), "--output-dir", str(tmp_path / "o")]) == 0
    (row,) = read_csv(tmp_path / "o" / "segment_scores.csv")
    assert float(row["word_surprise"]) == pytest.approx(4.7493, abs=1e-3)


def test_stored_norms_give_their_percentiles_but_not_their_padded_gaps(tmp_path):
    talk = write_timing(tmp_path / "talk.json", scripted_talk(0, 60))
    flags = ["--timing", talk, "--norms", STORED / "norms.json", "--output-dir", tmp_path / "o"]
    assert main(["score", *map(str, flags)]) == 0
    events = read_csv(tmp_path / "o" / "events.csv")
    assert sum(float(event["percentile"]) for event in events) == pytest.approx(1072.0, abs=0.01)
    figures = json.loads((tmp_path / "o" / "metrics.json").read_text())["norms"]["figures"]
    assert ("overlap_rate" in figures, "gap_p50_s" in figures) == (True, False)
    assert "yield_p50_s" not in figures


def test_a_run_folder_gives_its_status_and_its_report(tmp_path, capsys):
    folder = shutil.copytree(STORED / "run", tmp_path / "run")
    assert main(["status", str(folder)]) == 0
    assert "finished" in capsys.readouterr().out
    assert main(["report", str(folder)]) == 0
    (stored,) = json.loads((folder / "highlights.json").read_text())["recordings"]
    (clip,) = embedded(folder / "report.html")["rows"][0]["clips"]
    assert [frames for _, frames in clip["lanes"]] == stored["timeline"]["speech_frames"]
    assert clip["plot"]["curves"][0]["values"] == stored["timeline"]["curve"]


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("groups_run", "v2 against v1"),
        ("pairs_run", "By version"),
        ("eot_run", "The AUC of timing is"),
        ("agents_run", "v2 against v1"),
        ("recommending_run", "too few points"),
    ],
)
def test_each_kind_of_run_gives_its_report(tmp_path, name, shown):
    folder = shutil.copytree(STORED / name, tmp_path / name)
    assert main(["report", str(folder), "--no-audio"]) == 0
    assert shown in (folder / "report.html").read_text()


@pytest.mark.parametrize("quotes", [True, False])
def test_words_in_a_stored_finding_are_shown_only_as_a_quote(tmp_path, quotes):
    folder = shutil.copytree(STORED / "agents_run", tmp_path / "run")
    assert main(["report", str(folder), "--no-audio", "--quotes" if quotes else "--no-quotes"]) == 0
    page = (folder / "report.html").read_text()
    assert "after words that seldom end a turn" in page
    assert ("thinking of going to the" in page) == quotes


def test_a_stored_run_is_compared_with_one_of_today(tmp_path):
    manifest = timing_corpus(tmp_path, 4, 30)
    today = ScoreOptions(
        manifest=manifest, speakers="caller,agent", output_dir=tmp_path / "o", workers=0
    )
    score_recordings(today)
    stored = shutil.copytree(STORED / "agents_run", tmp_path / "run")
    assert main(["compare", str(stored), str(tmp_path / "o")]) == 0


@pytest.mark.parametrize(
    ("file", "document"),
    [
        ("run/run.json", RunRecord),
        ("run/metrics.json", RecordingMetrics),
        ("groups_run/metrics.json", RecordingMetrics),
        ("groups_run/highlights.json", Highlights),
        ("pairs_run/metrics.json", PairMetrics),
        ("pairs_run/highlights.json", Highlights),
        ("eot_run/summary.json", EotSummary),
        ("agents_run/run.json", RunRecord),
        ("agents_run/metrics.json", RecordingMetrics),
        ("agents_run/highlights.json", Highlights),
        ("recommending_run/summary.json", EotSummary),
    ],
)
def test_a_stored_file_is_read_whole(file, document):
    stored = dict(leaves(json.loads((STORED / file).read_text())))
    read = dict(leaves(document.read(str(STORED / file)).to_json()))
    changed = {path for path, value in stored.items() if read.get(path) != value}
    assert {path for path in changed if not set(path) & REWRITTEN.get(file, set())} == set()


@pytest.mark.parametrize("name", ["run", "groups_run", "pairs_run", "agents_run"])
def test_every_stored_finding_becomes_a_moment(name):
    def clips(highlights):
        pairs = highlights["pairs"]
        return [*highlights["recordings"], *(clip for pair in pairs for clip in pair["clips"])]

    location = STORED / name / "highlights.json"
    stored, read = json.loads(location.read_text()), Highlights.read(str(location)).to_json()
    for old, new in zip(clips(stored), clips(read), strict=True):
        moments = [Moment(*one) for one in new["moments"]]
        for finding in [*old["findings"], *old.get("word_findings", [])]:
            place = finding["channel"], finding["start_time"], finding["end_time"]
            quotes = [
                one.quote for one in moments if (one.channel, one.start_s, one.end_s) == place
            ]
            assert any(all(text in one for _, text in finding["quotes"]) for one in quotes)


def test_a_damaged_summary_is_named(tmp_path, capsys):
    folder = shutil.copytree(STORED / "run", tmp_path / "run")
    (folder / "metrics.json").write_text('{"headline": 3}')
    assert main(["report", str(folder)]) == 2
    assert "metrics.json is damaged" in capsys.readouterr().err


def test_training_resumes_under_the_fingerprint_that_it_had(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.utime(write_timing(tmp_path / "talk.json", scripted_talk(0, 30)), (0, 0))
    with Run("train", "out", RunSettings(workers=0), {}) as training:
        worker = ActivityWorker(ActivitySource(VadSettings(), training.cache_dir))
        data = gather(training, "train", [Recording("talk", TimingSource("talk.json"))], worker)
    assert method_version({"seed": 1}, [data.version]) == "0ee327e40e2609e18724a8f0d010a050"
