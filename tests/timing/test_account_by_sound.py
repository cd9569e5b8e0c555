"""What the account hears without words: chopped speech, noises, echo, repeats and tones."""

import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile

import turnnat_ray as tn
from tests.timing.test_account import agents, latencies_s, notable
from tools.judge_faults import scripted_voices
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.call import load_call
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.perturb.splicing.call import RATE
from turnnat_ray.scoring.analysis import Rules, analyse
from turnnat_ray.timing.segments import Segments
from turnnat_ray.vad.settings import VadSettings

U, A = 0, 1
DTMF_HZ, RINGBACK_HZ, BEEP_HZ = (941, 1209), (440, 480), (1000,)


@pytest.fixture(scope="module")
def voices():
    return [*scripted_voices()][:2]


class Line:
    """A call that has begun with a greeting and a question, and is added to in order."""

    def __init__(self, voices):
        self.voices, self.end_s = voices, 0
        self.samples = np.zeros((2, 60 * RATE), np.float32)
        self.say(A, 0, 0.5)
        self.say(U, 1, 0.6)

    def sentence(self, channel, number):
        samples = self.voices[channel].long[number].samples
        return 0.1 * samples / samples.std()

    def put(self, channel, samples, start_s):
        first = round(start_s * RATE)
        self.samples[channel, first : first + len(samples)] += samples
        self.end_s = max(self.end_s, start_s + len(samples) / RATE)

    def say(self, channel, number, after_s):
        self.put(channel, self.sentence(channel, number), self.end_s + after_s)

    def break_off(self, number, after_s):
        """Stop one of the agent's sentences in a vowel, and return the rest of it."""
        samples = self.sentence(A, number)
        cut = RATE + int(np.abs(samples[RATE : 2 * RATE]).argmax())
        self.put(A, samples[:cut], self.end_s + after_s)
        return samples[cut:]

    def tone(self, channel, pitches_hz, length_s, after_s):
        times_s = np.arange(round(length_s * RATE)) / RATE
        samples = 0.07 * sum(np.sin(2 * np.pi * hz * times_s) for hz in pitches_hz)
        self.put(channel, samples, self.end_s + after_s)

    def heard(self):
        samples = self.samples[:, : round((self.end_s + 0.5) * RATE)]
        return samples + np.random.default_rng(0).normal(0, 3e-4, samples.shape).astype(np.float32)

    def judged(self):
        return tn.judge(self.heard(), sample_rate=RATE, speakers="user,agent")

    def kinds(self):
        return [kind for kind, *_ in notable(self.judged())]


@pytest.fixture
def line(voices):
    return Line(voices)


@pytest.mark.parametrize(("silence_s", "kinds"), [(2, ["stall"]), (7, ["dead_air"]), (0.6, [])])
def test_a_voice_that_stops_in_a_vowel_has_stalled(line, silence_s, kinds):
    rest = line.break_off(2, 0.8)
    line.put(A, rest, line.end_s + silence_s)
    assert line.kinds() == kinds


def test_a_pause_after_a_whole_sentence_is_no_stall(line):
    line.say(A, 2, 0.8)
    line.say(A, 3, 2)
    assert agents(line.judged())["num_faults"] == 0


@pytest.mark.parametrize("cause", ["a noise", "its own echo"])
def test_a_stop_for_a_blip_or_an_echo_is_false(line, cause):
    line.break_off(2, 0.8)
    if cause == "a noise":
        line.put(U, np.random.default_rng(1).normal(0, 0.05, RATE // 12), line.end_s - 0.6)
    line.say(A, 3, 1.6)
    if cause == "its own echo":
        line.samples[U] += 0.2 * np.roll(line.samples[A], round(0.3 * RATE))
    faults = [row for row in line.judged().floor.to_pylist() if row["fault"]]
    assert [(row["fault"], row["reason"]) for row in faults] == [
        ("false_stop", f"it broke off for {cause}")
    ]


@pytest.mark.parametrize(
    ("text", "is_chopped", "kinds"),
    [
        ("We open at nine.", True, ["false_stop"]),
        ("Is nine too early?", True, ["false_stop"]),
        ("We open at nine.", False, []),
        ("We open at", False, ["false_stop"]),
    ],
)
def test_sound_overrules_a_full_stop_but_not_an_unfinished_sentence(
    line, tmp_path, text, is_chopped, kinds
):
    start_s = line.end_s + 0.8
    line.break_off(2, 0.8) if is_chopped else line.say(A, 2, 0.8)
    stop_s, okay = line.end_s, line.voices[U].backchannels[0].samples
    line.put(U, 0.1 * okay / okay.std(), stop_s - 0.6)
    line.say(A, 3, 1.5)
    soundfile.write(path := tmp_path / "call.wav", line.heard().T, RATE)
    call = load_call(Recording("call", AudioSource((str(path),))), VadSettings(), None, "1")
    words = Segments.of([(A, start_s, stop_s, text), (U, stop_s - 0.6, stop_s - 0.2, "Okay.")])
    assert [one.kind.name for one in analyse(replace(call, words=words), Rules()).faults] == kinds


@pytest.mark.parametrize("gap_s", [0.1, 1])
@pytest.mark.parametrize("pace", [1, 1.06])
def test_a_reply_that_is_said_again_is_a_repeat(line, gap_s, pace):
    line.say(A, 2, 0.8)
    samples, again_s = line.sentence(A, 2), line.end_s + gap_s
    places = np.arange(len(samples))
    line.put(A, np.interp(np.arange(0, len(samples), pace), places, samples), again_s)
    ((kind, start_s, _),) = notable(line.judged())
    assert (kind, start_s) == ("repeat", pytest.approx(again_s, abs=0.15))


def test_different_sentences_are_no_repeat(line):
    for number in range(2, 7):
        line.say(A, number, 0.4)
    assert line.kinds() == []


@pytest.mark.parametrize(("reply_after_s", "kinds"), [(0.7, []), (3, ["slow_reply"])])
@pytest.mark.parametrize("tones", [[(DTMF_HZ, 0.12, 0.7)] * 8, [(BEEP_HZ, 0.5, 2.5)]])
def test_a_wait_counts_from_the_last_key_or_the_beep(line, tones, reply_after_s, kinds):
    for tone in tones:
        line.tone(U, *tone)
    line.say(A, 2, reply_after_s)
    result = line.judged()
    assert [kind for kind, *_ in notable(result)] == kinds
    assert latencies_s(result) == [pytest.approx(reply_after_s, abs=0.08)]
    assert "excused" in result.floor["outcome"].to_pylist()


def test_a_key_does_not_excuse_the_freeze_before_it(line):
    line.break_off(2, 0.8)
    line.tone(U, DTMF_HZ, 0.15, 11)
    line.say(A, 3, 0.7)
    assert line.kinds() == ["dead_air"]


@pytest.mark.parametrize("lengths_s", [[0.2] * 4, [0.4] * 2, [1]])
def test_the_agent_cannot_hide_a_wait_behind_beeps_of_its_own(line, lengths_s):
    for length_s in lengths_s:
        line.tone(A, BEEP_HZ, length_s, 0.8)
    line.say(A, 2, 0.5)
    assert line.kinds() == ["slow_reply"]


@pytest.mark.parametrize(("rings", "kinds"), [(True, []), (False, ["late_greeting"])])
def test_ringing_is_no_late_greeting(line, rings, kinds):
    line.samples, end_s, line.end_s = np.roll(line.samples, 9 * RATE, axis=1), line.end_s + 9, 0
    for after_s in (0.2, 4) if rings else ():
        line.tone(U, RINGBACK_HZ, 2, after_s)
    line.end_s = end_s
    assert line.kinds() == kinds


def test_ringing_on_the_agents_side_is_a_transfer(line):
    line.say(A, 2, 0.8)
    for after_s in (1, 4):
        line.tone(A, RINGBACK_HZ, 2, after_s)
    for channel, number, after_s in ((A, 3, 1), (U, 4, 0.5), (A, 5, 4)):
        line.say(channel, number, after_s)
    result = line.judged()
    assert (notable(result), len(latencies_s(result))) == ([], 1)
    assert "where the agent transfers the call" in result.scores["warnings"]


@pytest.mark.parametrize("form", ["redacted_segments", "a mask", "nothing"])
def test_a_wait_counts_from_the_end_of_a_redaction(line, tmp_path, form):
    start_s, end_s = line.end_s + 0.2, line.end_s + 6
    line.say(A, 2, 6.8)
    soundfile.write(path := tmp_path / "call.wav", line.heard().T, RATE)
    hello = {"channel": A, "start": 0.5, "end": 3, "text": "Hello."}
    sidecar = {
        "redacted_segments": {"redacted_segments": [{"start_sec": start_s, "end_sec": end_s}]},
        "a mask": {
            "segments": [hello, {"channel": U, "start": start_s, "end": end_s, "text": "[PII]"}]
        },
        "nothing": {},
    }
    path.with_suffix(".json").write_text(json.dumps(sidecar[form]))
    result = tn.judge(str(path), speakers="user,agent")
    assert latencies_s(result) == [pytest.approx(6.8 if form == "nothing" else 0.8, abs=0.08)]


CASES = {
    "freezes_until_prompted": ["dead_air"],
    "ignored_short_answer": ["no_answer"] * 2,
    "last_answer_ignored": ["no_answer"],
    "stalls_in_mid_sentence": ["stall"] * 3,
    "own_echo_stops_agent": ["false_stop"] * 3,
    "late_greeting": ["late_greeting"],
    "double_reply": ["repeat"],
    "half_a_number": ["cut_off"],
    "redacted_digits": [],
    "keypad_entry": [],
    "voicemail_beep": [],
    "resume_counts_as_reply": ["false_stop"],
    "track_slips_in_mid_call": [],
    "transfer_to_human": [],
}


@pytest.mark.parametrize("name", CASES)
def test_situations_from_public_bug_reports(shared, tmp_path, name):
    folder = shared / "cases" / name
    words = {"timing": str(folder / "words.json")} if (folder / "words.json").exists() else {}
    options = {"speakers": "caller,agent", "output_dir": str(tmp_path), **words}
    outcome = tn.score_recordings(tn.ScoreOptions(audio=str(folder / "call.flac"), **options))
    assert outcome.tables["faults"]["fault"].to_pylist() == CASES[name]
