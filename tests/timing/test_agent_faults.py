"""Each fault, and the sound behaviour that resembles it, from bare timing and with words."""

import pytest

from turnnat_ray.call import Call
from turnnat_ray.scoring.analysis import Rules, analyse
from turnnat_ray.timing.floor.chances import FaultLimits
from turnnat_ray.timing.segments import Segments
from turnnat_ray.vad.loading import annotated_speech
from turnnat_ray.vad.settings import VadSettings

U, A = 0, 1
GREETING = (A, 0.5, 3, "Hello, how can I help?")


def faults(rows, hang_up_after_s=0.5, score_from_s=0, **limits):
    """Return the faults of a call that the agent opens. Rows with text make a transcript."""
    has_words = any(len(row) == 4 for row in rows)
    rows = [(*row, "")[:4] for row in (GREETING[: 3 + has_words], *rows)]
    annotation = Segments.of(rows, max(row[2] for row in rows) + hang_up_after_s)
    conversation = Call(
        annotated_speech(annotation, VadSettings()),
        score_from_s=score_from_s,
        agent=A,
        words=annotation if has_words else None,
    )
    found = analyse(conversation, Rules(limits=FaultLimits(**limits))).faults
    return [(one.kind.name, one.start_ms / 1000, one.end_ms / 1000) for one in found]


ASKED = [(U, 4, 7), (A, 8, 13)]
FAULTY = {
    "a slow reply": ([(U, 4, 7), (A, 9.5, 12)], ("slow_reply", 7, 9.5)),
    "a slow reply to an eager yes": ([(U, 2.9, 3.3), (A, 5.8, 9)], ("slow_reply", 3.3, 5.8)),
    "a very late reply is still one": ([(U, 4, 7), (A, 15, 18)], ("slow_reply", 7, 15)),
    "an um hides no wait": ([(U, 4, 7), (A, 7.4, 7.7), (A, 11.5, 14)], ("slow_reply", 7, 11.5)),
    "nor does an mm-hm": ([(U, 4, 7), (A, 6.8, 7.2), (A, 11, 14)], ("slow_reply", 7, 11)),
    "the user asks again": ([(U, 4, 7), (U, 13, 15), (A, 16, 18)], ("no_answer", 7, 13)),
    "one moment": ([(U, 4, 7), (A, 8, 9), (A, 16, 20)], ("dead_air", 9, 16)),
    "coming in and talking on": ([(U, 4, 9), (A, 6, 12)], ("cut_off", 6, 9)),
    "coming in and giving up": ([(U, 4, 9), (A, 6, 6.8), (A, 10, 12)], ("cut_off", 6, 6.8)),
    "coming in on a pause": ([(U, 4, 6), (A, 6.5, 10), (U, 6.9, 9)], ("cut_off", 6.9, 9)),
    "the user insists": ([*ASKED, (U, 10, 15), (A, 16, 18)], ("talk_over", 10, 13)),
    "the user gives up": ([*ASKED, (U, 10, 11.5)], ("talk_over", 10, 13)),
    "on into the next sentence": (
        [*ASKED, (U, 12.5, 15), (A, 13.45, 17)],
        ("talk_over", 12.5, 17),
    ),
    "a restart": ([*ASKED, (U, 12.5, 12.8), (A, 14.5, 18)], ("false_stop", 13, 14.5)),
    "staying silent": (
        [*ASKED, (U, 12.5, 12.8), (U, 20, 22), (A, 23, 25)],
        ("false_stop", 13, 20),
    ),
}
SOUND = {
    "a reply at the limit": [(U, 4, 7), (A, 9, 12)],
    "a slow caller": [(U, 11, 14), (A, 15, 18)],
    "a pause in the user's sentence": [(U, 4, 6), (U, 8.5, 11), (A, 12, 15)],
    "waiting, then prompting": [*ASKED, (A, 20, 21.2), (U, 22, 24), (A, 25, 27)],
    "waiting, then asking at length": [(U, 4, 7), (A, 8, 10), (A, 17, 22), (U, 23, 25)],
    "a brief word, a breath, and the answer": [(U, 4, 7), (A, 8, 8.5), (A, 9.5, 12)],
    "prompting after the greeting": [(A, 10, 14), (U, 15, 17), (A, 18, 20)],
    "a reply over the last 0.2 s": [(U, 4, 7), (A, 6.8, 10)],
    "the agent's mm-hm": [(U, 4, 10), (A, 6, 6.4), (A, 11, 14)],
    "the user's backchannel": [*ASKED, (U, 10, 10.4)],
    "a barge-in that is obeyed": [*ASKED, (U, 12.7, 16), (A, 17, 20)],
    "a short barge-in that is obeyed": [*ASKED, (U, 12.7, 13.45), (A, 14.5, 17)],
    "a yes at the sentence's end": [*ASKED, (U, 12.85, 13.2), (A, 14.2, 17)],
    "a murmur, and then the user's reply": [*ASKED, (U, 12.4, 12.6), (U, 14.3, 17), (A, 18, 20)],
    "both open the call": [(U, 0.55, 1.55), (U, 4, 7), (A, 8, 10)],
}


@pytest.mark.parametrize("name", FAULTY)
def test_one_stretch_is_one_fault(name):
    rows, fault = FAULTY[name]
    assert faults(rows) == [fault]


@pytest.mark.parametrize("name", SOUND)
def test_sound_behaviour_is_no_fault(name):
    assert faults(SOUND[name]) == []


def test_who_is_first_by_a_blink_makes_no_fault():
    assert faults([(U, 0.45, 1.8), (U, 4, 7), (A, 8, 10)]) == []
    assert faults([(U, 0.1, 1.8), (U, 4, 7), (A, 8, 10)]) == [("cut_off", 0.5, 1.8)]


def test_a_hang_up_is_no_answer_but_a_goodbye_is_not():
    assert faults([(U, 4, 8)], hang_up_after_s=6) == [("no_answer", 8, 14)]
    assert faults([*ASKED, (U, 14, 15)], hang_up_after_s=9) == []


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("a slow reply", {"slow_reply_s": 2.6}),
        ("the user asks again", {"no_answer_s": 6.5}),
        ("one moment", {"dead_air_s": 7.5}),
        ("the user gives up", {"talk_over_s": 3.5}),
    ],
)
def test_users_set_the_limits(name, limit):
    assert faults(FAULTY[name][0], **limit) == []


@pytest.mark.parametrize("hang_up_after_s", [0.5, 6])
def test_a_last_reply_that_starts_in_overlap_is_no_missing_answer(hang_up_after_s):
    assert faults([(U, 4, 9), (A, 6, 20)], hang_up_after_s) == [("cut_off", 6, 9)]


def test_a_prompt_holds_no_faults():
    rows = [(U, 4, 9), (A, 6, 12), (U, 13, 15), (A, 18, 20)]
    assert faults(rows, score_from_s=15) == [("slow_reply", 15, 18)]


QUESTION = (U, 4, 7, "When do you open?")
ANSWER = (A, 8, 13, "We open at nine on weekdays.")
BROKEN = (A, 8, 13, "We open at nine on")
AGAIN = (A, 20, 24, "We open at nine.")


@pytest.mark.parametrize(
    ("rows", "kinds"),
    [
        ([QUESTION, ANSWER, (U, 10, 10.4, "Stop.")], ["talk_over"]),
        ([QUESTION, ANSWER, (U, 10, 11.4, "Yeah, okay, right.")], []),
        ([QUESTION, BROKEN, (U, 12.6, 12.9, "Okay."), (A, 14, 17, "At nine.")], ["false_stop"]),
        ([QUESTION, ANSWER, (U, 12.6, 12.9, "Okay."), (A, 14, 17, "Anything else?")], []),
        ([QUESTION, BROKEN, (U, 12.6, 12.9, "Wait."), (A, 14, 17, "Yes, go ahead.")], []),
        ([QUESTION, (A, 8, 13, "I hear you, so let me check the hours."), AGAIN], ["dead_air"]),
        ([QUESTION, (A, 8, 9, "Which branch?"), AGAIN], []),
        ([(U, 4, 7, "My number is, um"), (U, 14, 18, "five five one."), (A, 19, 21, "Yes.")], []),
        ([(U, 4, 10, "I would like to book."), (A, 6, 6.5, "Your name")], ["cut_off"]),
        ([(U, 4, 10, "I would like to book."), (A, 6, 6.9, "Mm-hm, okay.")], []),
        ([(U, 4, 6, "Five five"), (A, 6.5, 9, "Thank you, so."), (U, 7, 7.6, "one.")], ["cut_off"]),
        ([QUESTION, ANSWER, (U, 10, 10.6, "No problem.")], []),
        ([QUESTION, ANSWER, (U, 10, 10.9, "Okay, thank you.")], []),
        ([QUESTION, (A, 8, 16, "Is Monday good?"), (U, 15.3, 15.6, "Yes."), AGAIN], ["slow_reply"]),
        ([QUESTION, (A, 8, 9, "One moment."), (U, 9.4, 9.8, "Okay."), AGAIN], ["dead_air"]),
        ([QUESTION, (A, 8, 12, "I booked a second visit."), AGAIN], []),
        ([QUESTION, (A, 8, 12, "Let me check. Please tell me your town."), AGAIN], []),
        ([(U, 4, 7, "Hang on."), (A, 8, 9.5, "Sure, take a moment."), AGAIN], []),
    ],
)
def test_words_decide_where_timing_cannot(rows, kinds):
    assert [kind for kind, *_ in faults(rows)] == kinds


@pytest.mark.parametrize(
    "text",
    [
        "I need a second appointment.",
        "I want to take care of my bill.",
        "Can you have a nice room ready?",
        "I will go with plan A.",
        "Let me think. Monday, please.",
    ],
)
def test_a_listed_phrase_in_another_sense_excuses_nothing(text):
    rows = [(U, 4, 7, text), (U, 17, 19, "Hello?"), AGAIN]
    assert faults(rows) == [("no_answer", 7, 17)]


def test_words_tell_a_long_goodbye_from_a_short_question():
    goodbye = (U, 14, 17, "That is all I needed, have a good day.")
    assert faults([QUESTION, ANSWER, goodbye], hang_up_after_s=8) == []
    asked = faults([QUESTION, ANSWER, (U, 14, 15, "And Sundays?")], hang_up_after_s=8)
    assert asked == [("no_answer", 15, 23)]
