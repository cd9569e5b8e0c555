"""The commands with the real Whisper, on the first seconds of a synthetic call."""

import json
import shutil
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
import pytest
import soundfile

import turnnat_ray as tn
from tests.commands.test_quotes import holding
from tests.support import DEMO, read_csv, run, write_csv
from turnnat_ray.audio.resample import resample
from turnnat_ray.corpus.manifest import audio_recording
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.models.whisper.settings import WhisperSettings
from turnnat_ray.models.whisper.transcriber import Transcriber
from turnnat_ray.timing.words import words
from turnnat_ray.vad.loading import find_speech
from turnnat_ray.vad.settings import VadSettings

pytestmark = pytest.mark.large_model

TINY = ["--whisper-model", "tiny"]
CUT_S, WAIT_AT_S, WAIT_S = 16, 8.22, 3
"""The agent, on channel 0, is made to wait before "Let me bring up your booking"."""


@pytest.fixture(scope="module")
def script():
    segments = json.loads((DEMO / "synthetic_train.json").read_text())["segments"]
    return [
        one | {key: one[key] + WAIT_S * (one["start"] > WAIT_AT_S) for key in ("start", "end")}
        for one in segments
        if one["end"] < 14
    ]


@pytest.fixture(scope="module")
def call(tmp_path_factory, script):
    """At 8 kHz, and without a transcript."""
    samples, rate = soundfile.read(DEMO / "synthetic_train.ogg", dtype="float32")
    samples = resample(samples[: CUT_S * rate].T, rate, 8000).T
    samples[round(13.6 * 8000) :] = 0
    samples = np.insert(samples, [round(WAIT_AT_S * 8000)] * WAIT_S * 8000, 0, axis=0)
    soundfile.write(path := tmp_path_factory.mktemp("call") / "call.wav", samples, 8000)
    return path


def score(audio, folder, *flags):
    assert run("score", audio, "--output-dir", folder, *TINY, *flags) == 0
    return read_csv(folder / "segment_scores.csv")[0]


def entries(cache_dir):
    return {path: path.stat().st_mtime_ns for path in Path(cache_dir).glob("transcripts/*/*")}


def assert_follows(script, rows):
    """Each utterance's words are heard, on its own channel and at its own time."""
    for said in script:
        heard = [
            row["text"]
            for row in rows
            if row["channel"] == said["channel"]
            and said["start"] - 0.2 < (row["start"] + row["end"]) / 2 < said["end"] + 0.2
        ]
        if len(expected := words(said["text"])) > 1:
            assert SequenceMatcher(None, expected, words(" ".join(heard))).ratio() > 0.7, heard
            assert words(heard[-1].replace("7", "seven")) == expected[-1:]


@pytest.mark.ray
def test_the_stage_fills_the_cache_that_scoring_reads(call, script, tmp_path):
    soundfile.write(
        tmp_path / "silent.wav", np.random.default_rng(0).normal(0, 1e-3, (40_000, 2)), 8000
    )
    rows = [
        {"id": "call", "audio_path": call, "language": ""},
        {"id": "silent", "audio_path": "silent.wav", "language": ""},
        {"id": "unknown", "audio_path": call, "language": "Klingon"},
    ]
    cache = tmp_path / "cache"
    cached = tn.cache_transcripts(
        tn.CacheTranscriptsOptions(
            manifest=write_csv(tmp_path / "m.csv", rows),
            output_dir=tmp_path / "text",
            whisper_model="tiny",
            speakers="agent,caller",
            cache_dir=cache,
            workers=1,
        )
    )
    assert "knows no language 'klingon'" in cached.failures["reason"][0].as_py()
    listed = cached.tables["recordings"].to_pylist()
    assert [(one["language"], one["n_words"] > 0) for one in listed] == [
        ("en", True),
        (None, False),
    ]
    heard = cached.tables["words"].to_pylist()
    assert_follows(script, heard)
    assert all(" " not in row["text"] for row in heard)
    first = read_csv(tmp_path / "text" / "utterances.csv")[0]
    assert (first["speaker"], first["text"]) == ("agent", script[0]["text"])

    stored = entries(cache)
    scores = score(call, tmp_path / "scores", "--transcribe", "--cache-dir", cache)
    assert (scores["words_from"], scores["words_language"]) == ("whisper", "en")
    assert len(stored) == 1
    assert entries(cache) == stored
    again = ["--manifest", tmp_path / "text" / "words.parquet", "--output-dir", tmp_path / "again"]
    assert run("score", *again) == 0


def test_words_are_quoted_change_no_timing_and_keep_faults_from_being_compared(
    call, tmp_path, capsys
):
    plain = score(call, tmp_path / "plain", "--agent", "0")
    heard = score(call, tmp_path / "heard", "--agent", "0", "--transcribe")
    assert "afternoon.”" in capsys.readouterr().out
    assert (plain["words_from"], heard["words_from"]) == ("", "whisper")
    for name in ("dialog_nll", "timing_surprise", "num_events"):
        assert plain[name] == heard[name] != ""
    record = json.loads((tmp_path / "heard" / "run.json").read_text())
    assert record["models"]["whisper"]["version"].startswith("openai/whisper-tiny@")
    compared = tn.compare_runs(
        tn.CompareOptions(old=tmp_path / "plain", new=tmp_path / "heard", output_dir=tmp_path / "c")
    )
    assert (
        "the recogniser (none in the old run, tiny@" in compared.summary["withheld"]["num_faults"]
    )

    assert holding(tmp_path / "heard", "afternoon")
    score(call, tmp_path / "heard", "--agent", "0", "--transcribe", "--no-quotes")
    assert not holding(tmp_path / "heard", "afternoon")


@pytest.mark.parametrize(
    ("flags", "table", "columns"),
    [
        (["--agent", "0"], "faults", ("user_said", "agent_said")),
        ([], "events", ("said_before", "said_after")),
    ],
)
def test_findings_hears_only_what_it_quotes(call, tmp_path, flags, table, columns):
    cache, out = tmp_path / "cache", tmp_path / "out"
    scores = score(
        call, out, "--transcribe", "findings", "--language", "en-GB", "--cache-dir", cache, *flags
    )
    assert (scores["words_from"], scores["judged_from"]) == ("whisper excerpts", "audio")
    (row,) = [row for row in read_csv(out / f"{table}.csv") if row[columns[0]]]
    assert words(row[columns[0]])[-1] == "afternoon"
    assert row[columns[1]].lower().startswith("let me")
    (entry,) = entries(cache)
    assert "calling" not in entry.read_text()


def test_a_transcript_outranks_whisper_unless_it_is_told_always(call, script, tmp_path):
    audio = shutil.copy(call, tmp_path / "call.wav")
    audio.with_suffix(".json").write_text(
        json.dumps([one | {"text": "own text"} for one in script])
    )
    assert score(audio, tmp_path / "out", "--transcribe")["words_from"] == "transcript"
    assert not holding(tmp_path / "out", "afternoon")
    assert score(audio, tmp_path / "out", "--transcribe", "always")["words_from"] == "whisper"
    assert "afternoon" in (tmp_path / "out" / "events.csv").read_text()

    pair = ["--natural-audio", call, "--perturbed-audio", audio, "--output-dir", tmp_path / "pair"]
    assert run("score-pair", *pair, "--transcribe", *TINY) == 0
    sources = [row["words_from"] for row in read_csv(tmp_path / "pair" / "segment_scores.csv")]
    assert sources == ["whisper", "whisper"]


def test_mono_gets_each_speakers_words_by_its_labels_or_else_a_reason(call, script, tmp_path):
    for name in ("labelled", "bare"):
        soundfile.write(tmp_path / f"{name}.wav", soundfile.read(call)[0].sum(axis=1), 8000)
    turns = [one for one in script if " " in one["text"]]
    (tmp_path / "labelled.json").write_text(json.dumps([one | {"text": ""} for one in turns]))
    manifest = write_csv(tmp_path / "m.csv", [{"audio_path": "labelled.wav"}])
    options = {"output_dir": tmp_path / "text", "whisper_model": "tiny", "workers": 0}
    cached = tn.cache_transcripts(tn.CacheTranscriptsOptions(manifest=manifest, **options))
    assert_follows(turns[:-1], cached.tables["words"].to_pylist())
    scores = score(tmp_path / "bare.wav", tmp_path / "out", "--allow-mono", "--transcribe")
    assert scores["words_from"] == ""
    assert "not transcribed, as it is mono, and no labels" in scores["warnings"]


def test_an_untrusted_recording_gets_a_reason_instead_of_words(call):
    recording = audio_recording("call", str(call), InputSettings())
    speech = replace(
        find_speech(recording, VadSettings(), None), clock_doubts=("the tracks drift",)
    )
    with pytest.raises(tn.InputError, match="cannot be transcribed, as its timing cannot be"):
        Transcriber.of(WhisperSettings(whisper_model="tiny")).transcribe(recording, speech)


def test_a_job_prices_and_fetches_whisper_only_if_it_transcribes(call, tmp_path):
    job = tmp_path / "job.yaml"
    job.write_text(f"stages:\n  - score: {{audio: {call}, whisper_model: tiny}}\n")
    assert tn.fetch_weights(tn.FetchOptions(job=job)).summary["files"] == []
    without = tn.run_job(tn.JobOptions(job=job, dry_run=True)).summary["cpu_hours"]
    job.write_text(job.read_text().replace("tiny", "tiny, transcribe: true"))
    (folder,) = tn.fetch_weights(tn.FetchOptions(job=job)).summary["files"]
    assert (Path(folder) / "model.bin").exists()
    assert tn.run_job(tn.JobOptions(job=job, dry_run=True)).summary["cpu_hours"] > 10 * without
