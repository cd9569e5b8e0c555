"""Mono audio without labels: the speakers are found by pyannote's model and by their voices."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import turnnat_ray as tn
from tests.audio.media import RATE
from tests.support import read_csv, result_files, run, turnnat, unwrapped
from tests.voices.calls import (
    AGENT,
    CORI,
    JOHN,
    LJ,
    USER,
    Line,
    exchanges,
    greeted,
    latencies_s,
    phrases,
    spliced,
)
from tools import judge_diarisation
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.voices import segmentation
from turnnat_ray.voices.settings import MonoSettings

pytestmark = pytest.mark.large_model
LATENCIES_S = [0.5, 2.6, 0.9, 1.4]
NAMES = "agent,caller"


def judged(tmp_path, lines, **options):
    return tn.judge(spliced(lines).write(tmp_path / "call.wav", True), speakers=NAMES, **options)


@pytest.fixture(scope="module")
def model_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    (folder / "onnx").mkdir()
    shutil.copy(segmentation.model_path(MonoSettings()), folder / "onnx")
    return folder


@pytest.mark.parametrize(("user", "agent"), [(JOHN, LJ), (LJ, CORI), (CORI, JOHN)])
def test_mono_gives_the_latencies_and_says_who_speaks_first(tmp_path, user, agent):
    found = judged(tmp_path, greeted(LATENCIES_S, user, agent))
    assert latencies_s(found) == pytest.approx(LATENCIES_S, abs=0.12)
    assert found.faults["fault"].to_pylist() == ["slow_reply"]
    assert "first speak: agent at 0:00, caller at 0:0" in found.scores["warnings"]
    assert (found.scores["judged_from"], found.scores["dialog_nll"]) == ("mono audio", None)


def test_the_same_sound_in_both_channels_is_mono(tmp_path):
    mixed = spliced(greeted(LATENCIES_S)).samples.sum(axis=0) / 2
    found = tn.judge(np.stack([mixed, mixed]), sample_rate=RATE, speakers=NAMES)
    assert latencies_s(found) == pytest.approx(LATENCIES_S, abs=0.12)


@pytest.mark.parametrize("voice", [LJ, JOHN, CORI])
def test_one_voice_is_withheld(tmp_path, voice):
    found = judged(tmp_path, greeted(LATENCIES_S, voice, voice))
    assert "has one voice, or two that cannot be told apart" in found.scores["unscored_reason"]
    assert not len(found.turns)


@pytest.mark.parametrize("n_samples", [1, 500, 8000, 5 * RATE])
@pytest.mark.parametrize("gain", [0, 1])
def test_silence_or_a_moment_of_speech_is_withheld(n_samples, gain):
    samples = gain * spliced([Line(USER, JOHN, 0), Line(USER, JOHN)]).samples[0, :n_samples]
    samples = np.pad(samples, (0, 40))
    assert "one voice" in tn.judge(samples, sample_rate=RATE).scores["unscored_reason"]


def test_a_notice_is_no_first_turn(tmp_path):
    notice = [Line(AGENT, CORI, 0.1), Line(AGENT, CORI, 0.3)]
    found = judged(tmp_path, [*notice, *greeted(LATENCIES_S)])
    assert latencies_s(found) == pytest.approx(LATENCIES_S, abs=0.12)
    assert "a notice in another voice" in found.floor["reason"][0].as_py()


@pytest.mark.parametrize(("user", "agent"), [(JOHN, LJ), (LJ, JOHN)])
def test_a_third_persons_word_does_not_decide_the_order(tmp_path, user, agent):
    call = spliced([Line(AGENT, agent, 2), *exchanges(LATENCIES_S, user, agent)])
    call.samples[USER, RATE // 2 : RATE] += 0.5 * phrases(CORI)[0][: RATE // 2]
    found = tn.judge(call.write(tmp_path / "call.wav", True), speakers=NAMES)
    assert latencies_s(found)[-4:] == pytest.approx(LATENCIES_S, abs=0.12)


def test_whoever_takes_over_for_longer_is_not_the_agent(tmp_path):
    found = judged(tmp_path, [*greeted([0.5, 0.9, 0.7]), *exchanges([3] * 7, agent=CORI)])
    assert latencies_s(found) == pytest.approx([0.5, 0.9, 0.7], abs=0.12)
    assert not len(found.faults)
    assert "another voice follows the agent's" in found.scores["warnings"]
    assert found.floor["outcome"][-1].as_py() == "unclear"


def test_both_speaking_at_once_is_unclear_and_never_fine(tmp_path):
    lines = greeted([0.5, 0.8, -1.5, 0.6])
    at_s = spliced(lines).spans_s[6][0]
    rows = judged(tmp_path, lines).floor.to_pylist()
    (row,) = (one for one in rows if abs(one["start_time"] - at_s) < 0.5)
    assert (row["outcome"], row["speaker"]) == ("unclear", "agent")


def test_a_transcript_without_speakers_adds_its_words(tmp_path):
    spans_s = spliced(lines := greeted(LATENCIES_S)).spans_s
    segments = [{"start": a, "end": b, "text": f"line {n}."} for n, (a, b) in enumerate(spans_s)]
    (tmp_path / "call.json").write_text(json.dumps({"segments": segments}))
    (fault,) = judged(tmp_path, lines).faults.to_pylist()
    assert (fault["user_said"], fault["agent_said"]) == ("line 3.", "line 4.")


def test_labels_outrank_the_model_and_need_none(tmp_path):
    lines = greeted(LATENCIES_S, LJ, LJ)
    each = zip(lines, spliced(lines).spans_s, strict=True)
    names = {USER: "caller", AGENT: "agent"}
    segments = [{"start": a, "end": b, "speaker": names[line.channel]} for line, (a, b) in each]
    (tmp_path / "call.json").write_text(json.dumps({"segments": segments}))
    found = judged(tmp_path, lines, speaker_model=str(tmp_path / "nowhere"))
    assert latencies_s(found) == pytest.approx(LATENCIES_S, abs=0.12)


def test_a_folder_of_ones_own_serves_and_must_hold_that_model(tmp_path, model_folder):
    assert len(latencies_s(judged(tmp_path, greeted(LATENCIES_S), speaker_model=model_folder))) == 4
    (tmp_path / "onnx").mkdir()
    (tmp_path / "onnx" / "model.onnx").write_bytes(b"something else")
    with pytest.raises(tn.InputError, match="is damaged, or is not the onnx/model"):
        judged(tmp_path, greeted(LATENCIES_S), speaker_model=tmp_path)


@pytest.mark.slow
def test_the_model_is_downloaded_once_with_a_notice_and_only_if_allowed(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    call = spliced(greeted(LATENCIES_S)).write(tmp_path / "call.wav", True)
    words = "score", call, "--cache-dir", tmp_path / "cache", "--output-dir", tmp_path / "out"
    refused = turnnat(*words, "--local-files-only")
    assert refused.returncode == 2
    assert "`turnnat fetch` downloads" in unwrapped(refused.stderr)
    first = turnnat(*words)
    assert (first.returncode, first.stderr.count("Downloading onnx-community/pyannote")) == (0, 1)

    shutil.rmtree(tmp_path / "hub")  # The cache now has the labels.
    shutil.rmtree(tmp_path / "out")
    assert turnnat(*words, "--local-files-only").returncode == 0
    assert "model.onnx" in turnnat("fetch").stdout.replace("\n", "")
    assert list((tmp_path / "hub").rglob("model.onnx"))


def test_commands_that_need_two_channels_refuse_mono_without_the_model(tmp_path, cache_dir):
    spliced(greeted([0.5, 0.7]), seed=5).write(tmp_path / "call.wav", True)
    flags = "--manifest", tmp_path, "--cache-dir", tmp_path / "cache"
    assert run("norms", *flags, "--output-dir", tmp_path / "norms") == 1
    assert "each voice on a channel" in read_csv(tmp_path / "norms" / "failures.csv")[0]["reason"]
    assert not (tmp_path / "cache" / "speakers").exists()


def test_check_says_who_speaks_first(tmp_path):
    call = spliced(greeted(LATENCIES_S)).write(tmp_path / "call.wav", True)
    assert run("check", call, "--speakers", NAMES, "--output-dir", tmp_path / "out") == 0
    (row,) = read_csv(tmp_path / "out" / "health.csv")
    assert (row["status"], row["has_transcript"]) == ("warning", "false")
    assert "first speak: agent at 0:00" in row["problems"]


@pytest.mark.ray
def test_ray_gives_what_one_process_does(tmp_path):
    (calls := tmp_path / "calls").mkdir()
    for seed in range(3):
        spliced(greeted(LATENCIES_S), seed).write(calls / f"{seed}.wav", True)
    for workers in (0, 2):
        flags = "--cache-dir", tmp_path / f"cache{workers}", "--workers", workers, "--no-report"
        words = "--manifest", calls, "--speakers", NAMES, "--output-dir", tmp_path / str(workers)
        assert run("score", *words, *flags) == 0
    assert result_files(tmp_path / "0") == result_files(tmp_path / "2")
    assert len(list((tmp_path / "cache2" / "speakers").glob("*/*.json"))) == 3


def test_the_tool_counts_a_right_call_as_right(tmp_path):
    path = Path(spliced(greeted(LATENCIES_S)).write(tmp_path / "call.wav"))
    (recording,) = read_recordings(str(path.parent), InputSettings(speakers="caller,agent"))
    counts = judge_diarisation.judge(recording, tmp_path)
    assert (counts["replies"], counts["replies right"], counts["one voice withheld"]) == (8, 8, 1)
