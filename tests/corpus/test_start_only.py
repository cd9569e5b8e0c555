"""Transcripts with only a start for each line, beside the audio that gives their ends."""

import csv
import json

import pytest
import soundfile

import turnnat_ray as tn
from tests.support import DEMO_CALL
from turnnat_ray.measure import clock

SEGMENTS = json.loads(DEMO_CALL.with_suffix(".json").read_text())["segments"]
NAMES = ("caller", "agent")


def lines(shift=lambda one: one["start"]):
    return [{"at": shift(s), "speaker": NAMES[s["channel"]], "text": s["text"]} for s in SEGMENTS]


def as_csv(path):
    with path.open("w", newline="") as file:
        rows = ([one["speaker"], round(1000 * one["at"]), one["text"]] for one in lines())
        csv.writer(file).writerows([["Speaker", "Time (ms)", "Text"], *rows])


def as_text(path):
    said = (f"[{clock(one['at']):0>5}] {one['speaker']}: {one['text']}" for one in lines())
    path.write_text("\n".join(["Call 17", "=======", *said]))


FORMS = {
    "list.json": lambda path: path.write_text(json.dumps(lines())),
    "turns.json": lambda path: path.write_text(json.dumps({"id": 7, "turns": lines()})),
    "lines.jsonl": lambda path: path.write_text("\n".join(map(json.dumps, lines()))),
    "table.csv": as_csv,
    "commas.csv": lambda path: path.write_text(
        "at;speaker;text\n"
        + "".join(
            f"{one['at']:.2f};".replace(".", ",") + f'{one["speaker"]};"{one["text"]}"\n'
            for one in lines()
        )
    ),
    "whole_seconds.txt": as_text,
}


def captions(judged):
    return [
        (one["channel"], one["start_s"], one["end_s"], one["text"])
        for one in judged.rows["timelines"][0]["phrases"]
    ]


@pytest.fixture(scope="module")
def with_ends():
    return tn.judge(DEMO_CALL, speakers="caller,agent", slow_reply_s=0.3)


@pytest.mark.parametrize("form", FORMS)
def test_the_words_land_where_a_transcript_with_ends_puts_them(form, tmp_path, with_ends):
    FORMS[form](path := tmp_path / form)
    judged = tn.judge(DEMO_CALL, timing=path, slow_reply_s=0.3)
    assert judged.speaker_scores["role"].to_pylist() == ["user", "agent"]
    assert judged.faults["fault_id"] == with_ends.faults["fault_id"]
    assert len(judged.faults) > 2
    for channel in (0, 1):
        stated = [one for one in SEGMENTS if one["channel"] == channel]
        found = [one for one in captions(judged) if one[0] == channel]
        assert " ".join(one[3] for one in found) == " ".join(one["text"] for one in stated)
        for _, start_s, end_s, _ in found:
            assert min(abs(start_s - one["start"]) for one in stated) < 0.35
            assert min(abs(end_s - one["end"]) for one in stated) < 0.35


def test_one_is_found_beside_the_audio(tmp_path):
    soundfile.write(tmp_path / "call.wav", *soundfile.read(DEMO_CALL))
    FORMS["list.json"](tmp_path / "call.json")
    assert tn.judge(tmp_path / "call.wav").scores["judged_from"] == "audio and words"


@pytest.mark.parametrize(
    "shift", [lambda one: 37 * one["start"] % 60, lambda one: one["end"] + 1.5]
)
def test_times_that_are_no_starts_cost_only_the_words(tmp_path, shift, with_ends):
    (path := tmp_path / "lines.json").write_text(json.dumps(lines(shift)))
    judged = tn.judge(DEMO_CALL, timing=path, speakers="caller,agent", slow_reply_s=0.3)
    assert "lines of its transcript start where their speaker" in judged.scores["warnings"]
    assert (captions(judged), judged["agent.gap_p50_s"]) == ([], with_ends["agent.gap_p50_s"])


@pytest.mark.parametrize("time", [1_790_000_000.5, "2026-03-31T10:00:00Z"])
def test_times_of_day_are_refused(tmp_path, time):
    (path := tmp_path / "lines.json").write_text(json.dumps(lines(lambda _: time)))
    with pytest.raises(tn.InputError, match="must be seconds from the start"):
        tn.judge(DEMO_CALL, timing=path)


def test_spans_with_ends_outrank_lines_and_notes_are_no_transcript(tmp_path):
    (path := tmp_path / "both.json").write_text(
        json.dumps({"transcript": lines(), "segments": SEGMENTS})
    )
    assert tn.judge(path).scores["judged_from"] == "timing and words"
    soundfile.write(tmp_path / "call.wav", *soundfile.read(DEMO_CALL))
    (tmp_path / "call.json").write_text(json.dumps([{"time": 1.0, "text": "She sounds annoyed"}]))
    scores = tn.judge(tmp_path / "call.wav").scores
    assert (scores["judged_from"], scores["warnings"]) == ("audio", "")


def test_without_audio_it_is_refused(tmp_path):
    FORMS["list.json"](path := tmp_path / "lines.json")
    with pytest.raises(tn.InputError, match="only a start for each line"):
        tn.judge(path)
