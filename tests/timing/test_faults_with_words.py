"""The three things that words decide, in every form that a transcript takes."""

import re
from dataclasses import replace

import numpy as np
import pytest

from turnnat_ray.call import Call
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.corpus.transcripts import read_transcript
from turnnat_ray.scoring.analysis import Rules, analyse
from turnnat_ray.timing.segments import Segments
from turnnat_ray.vad.loading import annotated_speech, find_speech
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.speech import Speech

U, A = 0, 1
GREETING = (A, 0.5, 3, "Hello, how can I help?")
QUESTION = (U, 4, 7, "When do you open?")
ANSWER = (A, 8, 13, "We open at nine on weekdays.")
BROKEN = (A, 8, 13, "We open at nine on")
OPEN = (U, 4, 7, "I lost my card, and my number is")


def found(rows, transcript=None, greeting=GREETING):
    """Judge the timing of `rows` with the words of `transcript`, by default their own."""
    end_s = max(row[2] for row in rows) + 0.5
    speech = annotated_speech(Segments.of([greeting, *rows], end_s), VadSettings())
    words = Segments.of([greeting, *(rows if transcript is None else transcript)], end_s)
    return analyse(Call(speech, agent=A, words=words), Rules()).faults


def kinds(*args, **options):
    return [fault.kind.name for fault in found(*args, **options)]


def heard(activity, levels, words):
    call = Call(replace(Speech.of(activity), levels=levels), agent=A, words=Segments.of(words))
    return [fault.kind.name for fault in analyse(call, Rules()).faults]


def by_word(rows, late_s=0):
    for channel, start_s, end_s, text in rows:
        times_s = np.linspace(start_s, end_s, len(text.split()) + 1) + late_s
        yield from ((channel, *times_s[n : n + 2], word) for n, word in enumerate(text.split()))


def bare(rows):
    return [(*row[:3], re.sub(r"[.,?!]", "", row[3]).lower()) for row in rows]


FORMS = {
    "segments": lambda rows: rows,
    "words": by_word,
    "no punctuation": bare,
    "late words": lambda rows: by_word(bare(rows), late_s=0.35),
    "full stops": lambda rows: [(*row[:3], re.sub(r"(?<=\w)$", ".", row[3])) for row in rows],
}
CASES = {
    "a brief stop": ([QUESTION, ANSWER, (U, 10, 10.25, "Stop.")], ["talk_over"]),
    "a stop too brief to be speech": ([QUESTION, ANSWER, (U, 10, 10.05, "Wait")], ["talk_over"]),
    "a long okay": ([QUESTION, ANSWER, (U, 8.5, 12.5, "Okaaay.")], []),
    "an okay that goes on": ([QUESTION, ANSWER, (U, 10, 10.7, "Okay, wait.")], ["talk_over"]),
    "stopping for a long okay": (
        [QUESTION, BROKEN, (U, 12.6, 14, "Okay."), (A, 15, 17, "It is at nine.")],
        ["false_stop"],
    ),
    "stopping for wait": ([QUESTION, BROKEN, (U, 12.6, 12.9, "Wait."), (A, 14, 16, "Yes?")], []),
    "broken off, and the user fills the silence": (
        [QUESTION, BROKEN, (U, 12.6, 12.9, "Okay."), (U, 14.5, 16, "Are you there?")],
        ["false_stop"],
    ),
    "broken off where it could have ended, and said anew": (
        [QUESTION, (A, 8, 13, "We open at nine"), (U, 12.78, 13, "Okay."), (A, 14, 17, ANSWER[3])],
        ["false_stop"],
    ),
    "finished, and then more": (
        [
            QUESTION,
            (A, 8, 13, "At nine. Is there anything else?"),
            (U, 12.5, 12.8, "Okay."),
            (A, 14.5, 17, "We also open on Sundays."),
        ],
        [],
    ),
    "an oh, and then an I see": (
        [QUESTION, BROKEN, (U, 12.5, 12.8, "Oh,"), (U, 13.2, 13.8, "I see."), (A, 15, 17, "Nine.")],
        ["false_stop"],
    ),
    "a sentence's end is no yielding": (
        [QUESTION, ANSWER, (U, 12.5, 12.8, "Stop."), (A, 13.5, 17, "We close at five.")],
        ["talk_over"],
    ),
    "unless the next one yields": (
        [QUESTION, ANSWER, (U, 12.5, 12.8, "Stop."), (A, 13.5, 15, "Sure, go ahead.")],
        [],
    ),
    "breaking off is": (
        [QUESTION, BROKEN, (U, 12.5, 12.8, "Stop."), (A, 13.5, 15, "What do you need?")],
        [],
    ),
    "a no is answered": (
        [QUESTION, ANSWER, (U, 12.5, 12.8, "No."), (A, 13.5, 17, "Which day do you mean?")],
        [],
    ),
    "yielding, and coming back too soon": (
        [QUESTION, BROKEN, (U, 12.6, 16, "I meant Sundays."), (A, 13.6, 17, ANSWER[3])],
        ["cut_off"],
    ),
    "a breath in a sentence is no yielding": (
        [QUESTION, BROKEN, (U, 12.6, 16, "I meant Sundays."), (A, 13.4, 17, "all weekdays.")],
        ["talk_over"],
    ),
    "a late reply to an open sentence": ([OPEN, (A, 9.5, 12, "I will block it.")], ["cut_off"]),
    "a quick one": ([OPEN, (A, 7.5, 12, "I will block it.")], ["cut_off"]),
    "after an um": ([OPEN, (U, 7.6, 8, "um"), (A, 10.5, 12, "I will block it.")], ["cut_off"]),
    "after an okay": ([OPEN, (A, 7.5, 7.9, "Okay."), (A, 8.4, 12, "I will do it.")], ["cut_off"]),
    "the user then goes on": (
        [OPEN, (A, 9.5, 13, "I will block it."), (U, 9.9, 12, "five five one.")],
        ["cut_off"],
    ),
    "the user trails off": ([OPEN, (A, 13, 15, "I will block it.")], []),
    "the agent murmurs": ([OPEN, (A, 9.5, 10.3, "Mm-hm."), (U, 11.5, 13, "five five one.")], []),
    "the agent encourages": ([OPEN, (A, 9.5, 11, "Take your time."), (U, 12, 13, "Five.")], []),
    "it does more than that": ([OPEN, (A, 9.5, 12, "Sure, I'm here to help you.")], ["cut_off"]),
    "the user looks it up": ([OPEN, (U, 14, 16, "five five one.")], []),
    "a look-alike": ([(U, 4, 7, "That's what it is."), (A, 9.5, 12, ANSWER[3])], ["slow_reply"]),
    "so hands over": ([(U, 4, 7, "I lost my card, so"), (A, 7.5, 12, "I will block it.")], []),
    "and is owed a reply": ([(U, 4, 7, "Monday, or"), (A, 9.5, 12, ANSWER[3])], ["slow_reply"]),
    "giving up under the agent's voice is one fault": (
        [QUESTION, ANSWER, (U, 11, 13.1, "No, I meant the"), (A, 14.5, 17, "We close at five.")],
        ["talk_over"],
    ),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", CASES)
def test_words_decide_alike_in_every_form_of_transcript(name, form):
    rows, expected = CASES[name]
    (greeting,) = bare([GREETING]) if form in ("no punctuation", "late words") else [GREETING]
    assert kinds(rows, list(FORMS[form](rows)), greeting) == expected


@pytest.mark.parametrize(
    ("start_s", "sentence", "measure_s"),
    [
        (9.5, "0:07 agent cut caller off in mid-sentence, after a pause of 2.5 s", 2.5),
        (7, "0:07 agent cut caller off in mid-sentence, after a pause of 0.0 s", 0.02),
        (6.9, "0:06 agent cut caller off, and both spoke for 0.1 s", 0.1),
    ],
)
def test_a_cut_off_says_that_both_spoke_only_if_they_did(start_s, sentence, measure_s):
    (fault,) = found([OPEN, (A, start_s, 12, "I will block it.")])
    assert (fault.describe("agent", "caller"), fault.measure_s) == (sentence[5:], measure_s)


def test_a_longer_wait_makes_no_worse_cut_off():
    quick, late = (found([OPEN, (A, at_s, 12, "I will block it.")])[0] for at_s in (7.5, 10.5))
    assert quick.severity == late.severity == 5


REPLY = (A, 9.5, 12, "I will block it.")


@pytest.mark.parametrize(
    "transcript",
    [
        pytest.param([(U, 4, 6.2, "my number is")], id="its last words are missing"),
        pytest.param([(U, 4, 7.05, "it is for"), (U, 7.1, 7.4, "me")], id="one is timed late"),
        pytest.param([OPEN, (U, 8, 8.3, "five")], id="one was too faint to be speech"),
        pytest.param([(U, 4, 7, "My number is [REDACTED].")], id="a tag"),
        pytest.param([(U, 4, 6.8, "my number is"), (U, 6.8, 7, "####")], id="a mask"),
        pytest.param([(U, 4, 7, "Hello, I'm .")], id="a gap"),
        pytest.param([(U, 4, 7, "and")], id="a lone word"),
        pytest.param([], id="it has no text"),
    ],
)
def test_a_text_that_stops_early_is_no_open_sentence(transcript):
    assert kinds([OPEN, REPLY], [*transcript, REPLY]) == ["slow_reply"]


def test_a_segment_over_several_utterances_is_shared_out():
    rows = [QUESTION, ANSWER, (U, 9, 9.4, ""), (U, 12.7, 15, "")]
    okay, stop = ([QUESTION, ANSWER, (U, 9, 15, f"{w}. No, on Sundays.")] for w in ("Okay", "Stop"))
    assert (kinds(rows, okay), kinds(rows, stop)) == ([], ["talk_over"])


def test_a_guessed_place_in_a_segment_is_no_open_sentence():
    rows = [(U, 4, 7, ""), REPLY, (U, 13, 16, "")]
    assert kinds(rows, [(U, 4, 16, "I lost it in the town last week"), REPLY]) == ["slow_reply"]


def test_an_okay_does_not_speak_for_sound_that_has_no_words():
    rows = [QUESTION, ANSWER, (U, 9, 12, "")]
    assert kinds(rows, [QUESTION, ANSWER, (U, 9, 9.4, "Okay")]) == ["talk_over"]


@pytest.mark.parametrize(("end_ms", "expected"), [(3500, []), (7000, ["talk_over"])])
def test_a_recognisers_okay_for_seconds_of_sound_is_not_believed(end_ms, expected):
    activity = np.zeros((2, 500), bool)
    activity[U, 50 : end_ms // 20] = activity[A, 20:450] = True
    levels = np.where(activity, 0.1, 1e-4).astype(np.float32)
    assert heard(activity, levels, [(U, 1, end_ms / 1000, "Okay.")]) == expected


def test_a_misheard_murmur_is_no_cut_off():
    assert kinds([(U, 4, 10, "I would like to book."), (A, 6, 6.3, "Mom.")]) == []
    assert kinds([OPEN, (A, 7.5, 7.8, "you"), (U, 9, 11, "five five one.")]) == []
    assert kinds([QUESTION, (A, 7.5, 13, ANSWER[3]), (U, 8.1, 8.4, "Now,")]) == []


def test_the_echo_of_the_agents_wait_is_no_barge_in():
    rows = [QUESTION, (A, 8, 13, "Please wait while I look.")]
    assert kinds(rows, [*rows, (U, 9, 9.3, "wait")]) == []


@pytest.mark.parametrize(
    ("rows", "by_timing"),
    [
        ([(U, 4, 7, "Ich rufe wegen der Karte an"), (A, 9.5, 12, "Gut.")], ["slow_reply"]),
        ([(U, 4, 7, "Kiedy?"), (A, 8, 13, "Otwieramy rano."), (U, 10, 10.3, "No.")], []),
        ([(U, 4, 7, "Wann?"), (A, 8, 13, "Um neun."), (U, 10, 11.4, "Okay.")], ["talk_over"]),
        ([(U, 4, 10, "Quiero reservar."), (A, 6, 6.4, "Muy bien.")], []),
    ],
)
def test_other_languages_decide_nothing(rows, by_timing):
    assert kinds(rows, greeting=(A, 0.5, 3, "Guten Tag.")) == by_timing
    assert kinds([(*row[:3], "") for row in rows], greeting=(A, 0.5, 3, "")) == by_timing


def test_a_user_of_another_language_is_judged_apart_from_the_agent():
    german = "Guten Tag, ich habe gestern meine Karte verloren und rufe deshalb heute an"
    assert kinds([(U, 4, 7, german), REPLY]) == ["slow_reply"]


def test_real_calls_transcripts_make_no_cut_off_of_a_whole_sentence(shared, cache_dir):
    """SpokenWOZ times a last word after its sound; a Harper Valley turn ends on "are"."""
    recordings = read_recordings(str(shared / "data" / "natural.csv"), InputSettings())
    found_in = {}
    for one in (r for r in recordings if r.id in ("SNG0480", "ff0296d00e5e4184")):
        speech = find_speech(one, VadSettings(), cache_dir)
        call = Call(speech, agent=A, words=read_transcript(one, speech.activity))
        found_in[one.id] = [fault.kind.name for fault in analyse(call, Rules()).faults]
    assert found_in == {
        "SNG0480": [],
        "ff0296d00e5e4184": ["late_greeting", *["slow_reply"] * 3],
    }
