import json
import shutil

import numpy as np
import pytest
import soundfile

from tests.support import DEMO_CALL, read_csv, run, unwrapped, write_csv
from turnnat_ray.eot.context import Heard
from turnnat_ray.eot.detectors.words import WordsDetector
from turnnat_ray.eot.words import SpokenWords
from turnnat_ray.models.words.model import read_word_model
from turnnat_ray.models.words.tokens import TokenTimeline
from turnnat_ray.timing.events import EventBoundaries
from turnnat_ray.timing.segments import Segments

SPY = "tests.eot.detectors:Spy"
SEGMENTS = json.loads(DEMO_CALL.with_suffix(".json").read_text())["segments"]


def spoken(rows, speech=None):
    activity = Segments.of([(*span, "") for span in speech] if speech else rows, 30).activity()
    return SpokenWords(Segments.of(rows, 30), activity, 0, "en")


def texts(words, time_s, with_partner=False):
    return [word.text for word in words.until(round(1e6 * time_s), with_partner)]


def evaluate(folder, *flags, command="evaluate", **columns):
    manifest = write_csv(folder / "m.csv", [{"id": "call", "audio_path": "call.wav"} | columns])
    flags = "--manifest", manifest, "--output-dir", folder / "out", "--no-livekit", *flags
    assert run("eot", command, *flags) == 0
    return read_csv(folder / "out" / "predictions.csv"), read_csv(
        folder / "out" / "recordings.csv"
    )[0]


@pytest.fixture
def call(tmp_path):
    soundfile.write(tmp_path / "call.wav", *soundfile.read(DEMO_CALL, frames=30 * 16000))
    shutil.copy(DEMO_CALL.with_suffix(".json"), tmp_path / "call.json")
    return tmp_path


@pytest.fixture
def notes(call, monkeypatch):
    monkeypatch.setenv("SPY_NOTES", str(path := call / "notes.jsonl"))

    def take():
        lines = path.read_text().splitlines()
        path.unlink()
        return [*map(json.loads, lines)]

    return take


def test_a_word_is_given_once_it_has_ended_and_a_reply_only_on_request():
    rows = [(1, 0, 1, "name"), (0, 2, 2.4, "it's"), (0, 2.4, 3, "me"), (1, 2.9, 3.1, "ah")]
    words = spoken([*rows, (0, 5, 6, "again")])
    assert [texts(words, time_s) for time_s in (1.5, 2.9, 3.2, 6)] == [
        [],
        ["name", "it's"],
        ["name", "it's", "me"],
        ["name", "it's", "me", "ah", "again"],
    ]
    assert texts(words, 3.2, with_partner=True) == ["name", "it's", "me", "ah"]


def test_a_word_that_is_timed_late_counts_but_the_rest_of_an_utterance_does_not():
    late = spoken([(0, 1, 1.8, "thank"), (0, 1.8, 2.35, "you")], speech=[(0, 1, 2)])
    assert (texts(late, 2.24), late.are_current(2_240_000)) == (["thank", "you"], True)

    speech = [(0, 1, 2), (0, 3, 4), (0, 4.5, 5), (0, 7, 8)]
    words = spoken([(0, 1, 2, "well"), (0, 3, 5, "four five six")], speech)
    assert texts(words, 4.24) == ["well"]
    # Before any word, after one, within an utterance, after it, and after untranscribed speech.
    known = [words.are_current(round(1e6 * time_s)) for time_s in (0.5, 2.24, 4.24, 5.24, 8.24)]
    assert known == [False, True, False, True, False]


def test_the_words_detector_reads_what_the_model_does_in_the_whole_call():
    parts = [(0, "so i went there and um"), (1, "mhm"), (0, "it was closed"), (1, "oh no really")]
    rows, time_s, ends = [], 1.0, []
    for channel, text in 6 * parts:
        for word in text.split():
            rows.append((channel, time_s, time_s := time_s + 0.26, word))
        ends += [time_s] * (channel == 0)
        time_s += 0.3
    said, model = Segments.of(rows, 60), read_word_model(None)
    words, user = SpokenWords(said, said.activity(), 0, "en"), np.zeros(len(ends), int)
    ends_ms = (1000 * np.array(ends) + 40).round().astype(int)
    script = TokenTimeline(said.activity(), said, "en")
    expected = model.entry_chance(script, EventBoundaries(user, ends_ms, user, ends_ms))
    found = [
        WordsDetector(model).score(Heard(None, None, 8000, words=words.until(1000 * t, False)))
        for t in ends_ms + 200
    ]
    assert found == pytest.approx(expected, abs=1e-6)
    assert found[0] < 0.3 < found[1]


def test_an_own_detector_gets_the_id_the_time_and_no_later_word(call, notes, capsys):
    points, _ = evaluate(call, "--detector", SPY, "--no-report", command="all")
    told = notes()
    assert {note["id"] for note in told} == {"call"}
    assert {float(point["time_s"]) for point in points} <= {note["time_s"] for note in told}
    for note in told:
        given = [text for text, _, _, is_user in note["words"] if is_user]
        surely, maybe = (
            [
                s["text"]
                for s in SEGMENTS
                if s["channel"] == 0 and s["end"] <= note["time_s"] + slack
            ]
            for slack in (0, 0.4)
        )
        assert given in (surely, maybe)
        assert all(end_s <= note["time_s"] for _, _, end_s, _ in note["words"])
    assert len(told[-1]["words"]) > 3
    assert "better than a live recogniser's" in unwrapped(capsys.readouterr().out)


@pytest.mark.slow
def test_a_changed_or_broken_transcript_is_noticed_and_costs_only_the_words(call, notes):
    flags = "--detector", SPY, "--no-report"
    evaluate(call, *flags)
    assert notes()[-1]["words"]
    (call / "call.json").unlink()
    assert evaluate(call, *flags)[1]["warnings"] == ""
    assert "live recogniser" not in (call / "out" / "reading.md").read_text()
    assert {note["words"] for note in notes()} == {None}
    (call / "call.json").write_text('{"segments": [{"start": 2, "end": "x", "text": "hi"}]}')
    assert "got no words, as" in evaluate(call, *flags)[1]["warnings"]
    assert {note["words"] for note in notes()} == {None}


@pytest.mark.slow
def test_words_scores_only_where_it_can_read_and_says_why(call):
    points, recording = evaluate(call, "--detector", "words", command="all")
    assert recording["warnings"] == ""
    assert all(0 < float(point["p_eot"]) < 1 for point in points if point["label"] == "eot")
    timeline = json.loads((call / "out" / recording["timeline"]).read_text())
    assert timeline["p_eot"]["words"][0] is None

    points, recording = evaluate(call, "--detector", "words", language="de")
    assert {point["p_eot"] for point in points} == {""}
    assert "the language is de, and the word model's is en" in recording["warnings"]
    (call / "call.json").unlink()
    assert "no transcript; --transcribe" in evaluate(call, "--detector", "words")[1]["warnings"]


def write_user_alone(call, segments):
    samples, rate = soundfile.read(call / "call.wav")
    soundfile.write(call / "call.wav", samples[:, 0], rate)
    (call / "call.json").write_text(json.dumps({"segments": segments}))
    point = {"id": "call", "time_s": SEGMENTS[0]["end"] + 0.3, "label": "eot"}
    return "--points", write_csv(call / "points.csv", [point]), "--detector", SPY, "--no-report"


def test_a_mono_files_transcript_is_the_users_unless_it_has_two_speakers(call, notes):
    flags = write_user_alone(call, [one for one in SEGMENTS if one["channel"] == 0])
    evaluate(call, *flags, "--user-channel", 1)
    assert [word[0::3] for word in notes()[0]["words"]] == [[SEGMENTS[0]["text"], True]]
    (call / "call.json").write_text(json.dumps({"segments": SEGMENTS}))
    assert "others' words beside the user's" in evaluate(call, *flags)[1]["warnings"]


@pytest.mark.large_model
def test_whisper_gives_words_where_there_is_no_transcript(call, notes):
    flags = write_user_alone(call, [])
    evaluate(call, *flags, "--transcribe", "--whisper-model", "tiny")
    words = notes()[0]["words"]
    assert [text for text, *_ in words][:3] == SEGMENTS[0]["text"].split()[:3]
    assert len(words) == len(SEGMENTS[0]["text"].split())
