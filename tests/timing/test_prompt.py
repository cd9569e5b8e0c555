"""What counts as the model's when a recording starts with a prompt."""

import pytest

import turnnat_ray as tn
from tools.judge_reference_ranks import read_talks
from turnnat_ray.corpus.settings import InputSettings

END_S = 30
DIALOGUE = [(1, 8), (15, 21.5)], [(8.4, 14.5)]


def after_prompt(first, second, **options):
    return tn.judge(first, second, score_from=END_S, duration_s=45, **options)


def starts_s(judged):
    """Return when each reply, event and fault starts; a gap is dated by its reply."""
    events = judged.events.to_pylist()
    return (
        judged.turns["start_s"].to_pylist(),
        [one["end_time" if one["kind"] == "gap" else "start_time"] for one in events],
        judged.faults["end_time"].to_pylist(),
    )


@pytest.mark.parametrize("speakers", ["a,b", "caller,agent", "agent,caller"])
@pytest.mark.parametrize("reply_s", [22, 24, 29.8, 20])
def test_a_reply_that_a_person_began_in_the_prompt_is_not_the_models(speakers, reply_s):
    first, second = [*DIALOGUE[0], (36.5, 44)], [*DIALOGUE[1], (reply_s, 36)]
    judged = after_prompt(first, second, speakers=speakers)
    assert starts_s(judged) == ([36.5], [36.48], [])


@pytest.mark.parametrize(("wait_s", "faults"), [(0.2, []), (9, ["0:30 agent replied after 9.0 s"])])
def test_a_silence_that_people_began_counts_from_the_prompts_end(wait_s, faults):
    agent = [*DIALOGUE[1], (END_S + wait_s, 44)]
    judged = after_prompt(DIALOGUE[0], agent, speakers="caller,agent")
    assert judged.turns["latency_s"].to_pylist() == [wait_s]
    assert judged.events["measure_s"].to_pylist() == [pytest.approx(wait_s - 0.02)]
    assert judged.faults["sentence"].to_pylist() == faults


@pytest.mark.parametrize("stop_s", [25, 29.8])
def test_a_model_that_stalls_in_mid_turn_is_found_out(stop_s):
    judged = after_prompt([(1, 8), (15, stop_s), (40, 44)], DIALOGUE[1])
    assert "paused for 10.0 s" in judged.scores["worst_moment"]


def test_the_reply_to_a_turn_that_ends_with_the_prompt_counts_in_turns_and_events_alike():
    first, second = [(1, 8), (15, 29.8)], [*DIALOGUE[1], (30.005, 44)]
    assert starts_s(after_prompt(first, second)) == ([30.005], [29.98], [])


@pytest.mark.parametrize("greeting", [[], [(0.5, 3)]])
@pytest.mark.parametrize(
    ("question_end_s", "answer_s", "faults"),
    [(29.9, 27, ["cut_off"]), (29.4, 29.6, []), (28, 30.5, ["slow_reply"])],
)
def test_the_answer_to_a_question_counts_however_early_or_late(
    greeting, question_end_s, answer_s, faults
):
    agent = [*greeting, (answer_s, 44)]
    judged = after_prompt([(20, question_end_s)], agent, speakers="caller,agent")
    assert judged.turns["latency_s"].to_pylist() == [pytest.approx(answer_s - question_end_s)]
    assert judged.faults["fault"].to_pylist() == faults


def test_a_long_pause_within_the_question_is_not_added_to_the_wait():
    judged = after_prompt([(20, 22), (26, 29.9)], [(30.5, 44)], speakers="caller,agent")
    assert (judged.turns["latency_s"].to_pylist(), len(judged.faults)) == ([0.6], 0)


def test_a_listener_who_was_heard_in_the_prompt_is_one_of_its_speakers():
    assert starts_s(after_prompt([(1, 29.9)], [(10, 10.4), (29.7, 44)])) == ([], [], [])


def test_a_persons_turn_in_the_prompt_does_not_cover_for_a_model_that_takes_none():
    judged = after_prompt([(1, 8), (15, 34), (35, 40)], DIALOGUE[1])
    assert judged.scores["breakdown"] == "channel 1 never takes a turn"


def test_people_in_the_prompt_do_not_water_down_a_model_that_talks_over_every_turn():
    judged = after_prompt([*DIALOGUE[0], (33, 38)], [*DIALOGUE[1], (32, 43)])
    assert "channel 1: nonstop speech" in judged.scores["breakdown"]


@pytest.mark.slow
def test_nothing_of_switchboards_first_half_minute_counts(shared):
    corpus = str(shared / "data" / "timing" / "switchboard.parquet")
    for talk in read_talks(corpus, InputSettings(limit=40)):
        clip = [own[own[:, 1] < 60_000] / 1000 for own in talk]
        judged = tn.judge(clip, score_from=END_S)
        turns_s, events_s, _ = starts_s(judged)
        assert min([END_S, *turns_s]) == END_S
        assert min([END_S, *events_s]) > END_S - 0.05  # Events have the activity's padding.
