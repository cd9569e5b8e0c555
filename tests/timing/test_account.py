"""The account of the floor, from bare timing and with words: its rows, views and rates."""

import json
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import turnnat_ray as tn
from tests.support import run, write_csv
from turnnat_ray.errors import InputError
from turnnat_ray.timing.activity import fill, lengths, runs

U, A = 0, 1
GREETING = (A, 0.5, 3, "Hello, how can I help?")
QUESTION = (U, 4, 7, "When do you open?")
ANSWER = (A, 8, 13, "We open at nine on weekdays.")


def judged(rows, tail_s=0.5, **options):
    user, agent = ([row[1:] for row in rows if row[0] == channel] for channel in (U, A))
    duration_s = max(row[2] for row in rows) + tail_s
    return tn.judge({"user": user, "agent": agent}, duration_s=duration_s, **options)


def bare(rows):
    return [row[:3] for row in rows]


def notable(result):
    """Return the faults and the unclear chances, with their times."""
    return [
        (row["fault"] or row["outcome"], row["start_time"], row["end_time"])
        for row in result.floor.to_pylist()
        if row["outcome"] in ("fault", "unclear")
    ]


def latencies_s(result):
    return [row["latency_s"] for row in result.turns.to_pylist() if row["role"] == "agent"]


def agents(result):
    return next(row for row in result.speaker_scores.to_pylist() if row["role"] == "agent")


BROKEN = (A, 8, 10, "We open at nine on")
HELLO = (U, 22, 22.5, "Hello?")
YES = (U, 14, 14.4, "Yes.")
IS_IT = (A, 8, 13, "Is that the branch in the high street?")
PHONE = (A, 0.5, 3, "What is your phone number?")
NEXT = (A, 6.6, 9, "Is there anything else?")
WITH_WORDS = {
    "a freeze until the user prompts": (
        [GREETING, QUESTION, BROKEN, HELLO, (A, 23, 25, "weekdays.")],
        [("dead_air", 10, 22)],
    ),
    "a prompt after a whole sentence": (
        [GREETING, QUESTION, ANSWER, HELLO],
        [("dead_air", 13, 22)],
    ),
    "a slow caller after a question": ([GREETING, QUESTION, IS_IT, (U, 22, 22.5, "Yes.")], []),
    "a stall": ([GREETING, QUESTION, BROKEN, (A, 12, 13, "weekdays.")], [("stall", 10, 12)]),
    "a pause between sentences": (
        [GREETING, QUESTION, ANSWER, (A, 15, 17, "We close at five.")],
        [],
    ),
    "a repeat": ([GREETING, QUESTION, ANSWER, (A, 14, 19, ANSWER[3])], [("repeat", 14, 19)]),
    "asking again after a wait": ([GREETING, QUESTION, IS_IT, (A, 19, 24, IS_IT[3])], []),
    "a late greeting": ([(A, 9, 11, "Hello."), (U, 12, 13, "Hi.")], [("late_greeting", 0, 9)]),
    "a caller who prompts for it": (
        [(U, 7, 7.5, "Hello?"), (A, 8, 10, "Hello.")],
        [("late_greeting", 0, 7)],
    ),
    "a caller who speaks first": ([(U, 1, 1.5, "Hello?"), (A, 2, 4, "Hello.")], []),
    "half a telephone number": (
        [PHONE, (U, 4, 6, "Seven one five."), NEXT],
        [("cut_off", 6, 6.6)],
    ),
    "a whole one": ([PHONE, (U, 4, 6, "715 139 0787."), NEXT], []),
    "its last four digits": (
        [(A, 0.5, 3, "What are the last digits of your phone number?"), (U, 4, 6, "0787."), NEXT],
        [],
    ),
    "no number at all": ([PHONE, (U, 4, 6, "Oh, I don't have one."), NEXT], []),
    "thanks that are no goodbye": (
        [GREETING, (U, 4, 7, "No, thanks."), HELLO],
        [("no_answer", 7, 22)],
    ),
    "an order that sounds like a request for time": (
        [GREETING, (U, 4, 7, "Let me get a large pizza."), (U, 22, 23, "Um, hello?")],
        [("no_answer", 7, 22)],
    ),
    "prompts in quick succession": (
        [GREETING, QUESTION, (U, 9.5, 10, "Hello?"), (A, 11, 13, ANSWER[3])],
        [("no_answer", 7, 9.5)],
    ),
    "a row of fillers": (
        [
            GREETING,
            QUESTION,
            *((A, s, s + 0.7, "Um.") for s in (7.5, 9, 10.5)),
            (A, 13, 15, "At nine."),
        ],
        [("slow_reply", 7, 13)],
    ),
    "an okay to a question": (
        [GREETING, QUESTION, (A, 7.5, 8, "Okay."), (U, 19, 22, "I asked when you open.")],
        [("no_answer", 7, 19)],
    ),
    "no end of waiting for the rest of a sentence": (
        [GREETING, (U, 4, 7, "I would like to speak to my"), (A, 37, 39, "Who is that?")],
        [("slow_reply", 7, 37)],
    ),
    "a cut-off, and then a talk-over": (
        [GREETING, QUESTION, (A, 6.5, 30, ANSWER[3]), (U, 7.6, 12, "That is not what I asked.")],
        [("cut_off", 6.5, 7), ("talk_over", 7.6, 30)],
    ),
    "a Hindi verb that is spelt like an article": (
        [GREETING, (U, 4, 6, "I have a problem with my card, hum kal branch gaye the"), NEXT],
        [],
    ),
}


@pytest.mark.parametrize("name", WITH_WORDS)
def test_each_silence_has_an_owner(name):
    rows, expected = WITH_WORDS[name]
    assert notable(judged(rows)) == expected


def test_a_wait_runs_from_the_users_first_try():
    result = judged(bare([GREETING, QUESTION, IS_IT, YES, (U, 18, 18.4), (A, 19, 21)]))
    assert notable(result) == [("no_answer", 14.4, 18)]
    assert latencies_s(result) == [1, 4.6]
    assert agents(result)["unanswered_share"] == pytest.approx(1 / 3)


def test_a_prompt_is_no_slow_reply_of_the_users():
    result = judged(WITH_WORDS["a freeze until the user prompts"][0])
    assert [row["start_s"] for row in result.turns.to_pylist() if row["role"] == "user"] == [4]


def test_a_resumption_is_no_reply():
    result = judged(bare([GREETING, QUESTION, ANSWER, (U, 12.6, 13.1), (A, 15, 18)]))
    assert (notable(result), latencies_s(result)) == ([("false_stop", 13, 15)], [1])


@pytest.mark.parametrize(
    ("rows", "tail_s", "span_s", "with_words"),
    [
        ([QUESTION, IS_IT, YES], 15, (14.4, 29.4), "no_answer"),
        ([QUESTION, BROKEN, (A, 12, 13, "weekdays.")], 1, (10, 12), "stall"),
        ([QUESTION, ANSWER, (U, 9, 10.1, "No, on Sundays.")], 1, (9, 13), "talk_over"),
        ([QUESTION, (A, 8, 9, "One moment.")], 9, (9, 18), "dead_air"),
    ],
)
def test_what_timing_cannot_settle_is_unclear_and_words_settle_it(rows, tail_s, span_s, with_words):
    without = judged(bare([GREETING, *rows]), tail_s)
    assert notable(without) == [("unclear", *span_s)]
    assert any("words would show" in reason for reason in without.floor["reason"].to_pylist())
    assert (agents(without)["num_unclear"], agents(without)["num_faults"]) == (1, 0)
    assert notable(judged([GREETING, *rows], tail_s)) == [(with_words, *span_s)]


def test_words_of_another_language_are_said_to_go_unused_but_still_show_a_repeat():
    said = "Su pedido salió ayer del almacén."
    rows = [(A, 0.5, 3, "Buenos días."), (U, 4, 7, "¿Cuándo llega?"), (A, 8, 11, said)]
    result = judged([*rows, (A, 12, 15, said)])
    assert "are not English, so faults were judged without them" in result.scores["warnings"]
    assert notable(result)[-1] == ("repeat", 12, 15)
    assert not judged([GREETING, QUESTION, ANSWER]).scores["warnings"]


def test_a_stated_language_outranks_words_that_look_english():
    rows = [GREETING, (U, 4, 6, "and my number is"), NEXT]
    assert notable(judged(rows)) == [("cut_off", 6, 6.6)]
    assert notable(judged(rows, language="de")) == []


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("This call may be recorded.", "excused"),
        ("Recorded for quality.", "excused"),
        ("Hello there.", "fault"),
        ("", "unclear"),
    ],
)
def test_a_recorded_notice_does_not_talk_over_the_user(text, outcome):
    rows = [
        (A, 0.05, 5, text),
        (U, 1, 3, text and "I would like to book."),
        (A, 7, 9, text and "Hi."),
    ]
    assert [r["outcome"] for r in judged(rows).floor.to_pylist() if r["chance"] == "barge_in"] == [
        outcome
    ]


def test_each_rate_is_out_of_the_chances_for_its_fault():
    obeyed = [(A, 8, 13), (U, 12.5, 16), (A, 17, 22), (U, 21.5, 25)]
    row = agents(judged(bare([GREETING, QUESTION, *obeyed, (A, 26, 34), (U, 28, 30)])))
    assert (row["num_talk_over"], row["num_talk_over_chances"]) == (1, 3)
    assert row["talk_over_rate"] == pytest.approx(1 / 3)
    assert (row["num_false_stop_chances"], row["false_stop_rate"]) == (0, None)


def test_to_finish_a_sentence_under_an_eager_reply_is_not_to_yield():
    row = agents(judged(bare([GREETING, QUESTION, ANSWER, (U, 12.9, 16), (A, 17, 19)])))
    assert row["num_talk_over_chances"] == 0


def slipped(leads_s, late_s=2.3):
    rows = [GREETING[:3]]
    for lead_s in leads_s:
        end_s = rows[-1][2] + 4 + (late_s if len(rows) > 3 else 0.5)
        rows += [(U, end_s - 4, end_s), (A, end_s - lead_s, end_s + 2)]
    return judged(rows)


def test_replies_that_all_start_equally_early_show_a_track_that_has_slipped():
    result = slipped([-0.8, 1, 1.05, 1])
    assert "from 0:13 all is unclear" in result.scores["warnings"]
    assert ({kind for kind, *_ in notable(result)}, latencies_s(result)) == ({"unclear"}, [0.8])
    assert [kind for kind, *_ in notable(slipped([-0.8, 0.5, 1.5, 1]))] == ["cut_off"] * 3
    assert [kind for kind, *_ in notable(slipped([-0.8, 1, 1, 1], 0.5))] == ["cut_off"] * 3
    assert agents(result)["spoilt_turn_share"] == 3 / 4


HANDED_OVER = [(U, 20, 22, "My bill is too high."), (A, 27, 30, "I can see that.")]


@pytest.mark.parametrize(
    ("text", "is_transfer"),
    [
        ("I'm putting you through now.", True),
        ("Thanks. Connecting you to a colleague.", True),
        ("Please hold while I transfer your call.", True),
        ("I'm transferring you to the Premium plan.", False),
        ("I'll transfer you after we have checked this.", False),
        ("I can try transferring you to a colleague.", False),
        ("Sorry, I had trouble connecting you to the line.", False),
    ],
)
def test_an_announced_transfer_ends_the_scoring(text, is_transfer):
    result = judged([GREETING, QUESTION, (A, 8, 13, text), *HANDED_OVER])
    assert notable(result) == ([] if is_transfer else [("slow_reply", 22, 27)])
    assert ("scoring ends at 0:13" in result.scores["warnings"]) == is_transfer


def test_a_transcript_that_names_the_next_speaker_ends_the_scoring(tmp_path):
    roles = ["agent", "user", "agent", "user", "transfer_target"]
    rows = zip(roles, [GREETING, QUESTION, ANSWER, *HANDED_OVER], strict=True)
    utterances = [
        {"role": role, "content": text, "words": [{"word": text, "start": start, "end": end}]}
        for role, (_, start, end, text) in rows
    ]
    (path := tmp_path / "retell.json").write_text(json.dumps({"transcript_object": utterances}))
    outcome = tn.score_recordings(
        tn.ScoreOptions(timing=str(path), output_dir=str(tmp_path / "out"))
    )
    last = outcome.tables["floor"].to_pylist()[-1]
    assert (last["outcome"], last["start_time"], last["end_time"]) == ("excused", 13, 22)
    assert outcome.tables["speaker_scores"]["speaker"].to_pylist() == ["agent", "user"]
    assert outcome.tables["segment_scores"]["judged_s"].to_pylist() == [13]


def test_nothing_after_score_until_enters_a_figure():
    rows = bare([GREETING, QUESTION, ANSWER, *HANDED_OVER])
    cut, short = judged(rows, score_until=14), judged(rows[:3], tail_s=1)
    assert (cut.faults, cut.turns, cut.events) == (short.faults, short.turns, short.events)
    assert notable(judged(rows, score_until=26.9)) == []  # A wait that it cuts off is no hang-up.
    assert cut.dialogue_stats == short.dialogue_stats
    for name in ("timing_surprise", "talk_s", "judged_s"):
        assert cut.scores[name] == short.scores[name]
    with pytest.raises(InputError, match="would end at 5 s, and it starts at 9 s"):
        judged(rows, score_from=9, score_until=5)


def test_a_column_outranks_score_until(tmp_path):
    spans = [
        {"speaker": ("user", "agent")[channel], "start": start, "end": end}
        for channel, start, end, _ in [GREETING, QUESTION, ANSWER, *HANDED_OVER]
    ]
    write_csv(tmp_path / "call.csv", spans)
    rows = [
        {"id": name, "timing_path": "call.csv", "score_until_s": cell}
        for name, cell in {"flag": "", "column": "40", "bad": "soon"}.items()
    ]
    manifest, out = write_csv(tmp_path / "calls.csv", rows), tmp_path / "out"
    run("score", "--manifest", manifest, "--score-until", 14, "--output-dir", out)
    assert [line.split(",")[0] for line in (out / "faults.csv").read_text().splitlines()[1:]] == [
        '"column"'
    ]
    assert "score_until_s: 'soon' is not a time" in (out / "failures.csv").read_text()


def spans_of(steps):
    ends = np.cumsum(np.ravel(steps)).reshape(-1, 2)
    return [(start / 10, end / 10) for start, end in ends.tolist()]


SPANS = st.lists(st.tuples(st.integers(4, 80), st.integers(3, 50)), min_size=2, max_size=8).map(
    spans_of
)


@pytest.mark.slow
@settings(max_examples=300, deadline=None, derandomize=True)
@given(SPANS, SPANS)
def test_every_silence_and_overlap_is_accounted_for_once(user, agent):
    result = tn.judge({"user": user, "agent": agent}, trust_timing=True)
    rows, n_tenths = result.floor.to_pylist(), round(10 * max(user[-1][1], agent[-1][1]))
    in_tenths = [np.rint(10 * np.array(own)).astype(int) for own in (user, agent)]
    users, agents_own = (fill(own, n_tenths) for own in in_tenths)
    contested = [row for row in rows if row["reason"] != "it had the floor"]
    covered = np.rint([(10 * row["start_time"], 10 * row["end_time"]) for row in contested])
    silences = runs(~(users | agents_own))
    # The agent's sentences may be 0.8 s apart, and an overlap may lead up to the row about it.
    for start, end in [*silences[lengths(silences) > 8], *runs(users & agents_own)]:
        assert ((covered[:, 0] <= end + 10) & (covered[:, 1] >= start)).any()

    faults = result.faults.select(["fault", "start_time", "end_time"]).to_pylist()
    assert faults == [{name: row[name] for name in faults[0]} for row in rows if row["fault"]]
    assert all(one["end_time"] <= later["start_time"] for one, later in pairwise(faults))
    assert sorted(result.turns["latency_s"].to_pylist()) == sorted(
        result.floor["latency_s"].drop_null().to_pylist()
    )
    assert all(row["reason"] and row["start_time"] <= row["end_time"] for row in rows)
    rates = [value for name, value in agents(result).items() if name.endswith("_rate")]
    assert all(rate is None or 0 <= rate <= 1 for rate in rates)
