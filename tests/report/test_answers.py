"""The sentences that output opens with, on inputs whose truth is known."""

import json
import shutil
from dataclasses import replace

import pytest
import soundfile

import turnnat_ray as tn
from tests.eot.calls import write_logged_calls
from tests.scoring.test_duplex_bench import CUT_IN, PAUSE, TURN, words, write_sample
from tests.support import (
    DEMO_CALL,
    ROOT,
    agent_call,
    run,
    scripted_talk,
    unwrapped,
    write_csv,
    write_timing,
)
from turnnat_ray.audio.source import write_wav
from turnnat_ray.eot.summary import EotSummary
from turnnat_ray.report.highlights import Highlights
from turnnat_ray.report.pages.duplex import duplex_answer
from turnnat_ray.report.pages.eot import settings_table
from turnnat_ray.report.pages.eot_reading import eot_answer
from turnnat_ray.report.pages.groups import differences_table
from turnnat_ray.report.pages.pairs import by_type, pairs_answer, pairs_tables
from turnnat_ray.report.pages.recordings import recordings_answer
from turnnat_ray.summary.duplex import DuplexMetrics
from turnnat_ray.summary.metrics import PairMetrics, RecordingMetrics
from turnnat_ray.timing.segments import Segments

STORED = ROOT / "tests" / "stored"


def stored(kind, folder):
    return kind.read(str(folder / "metrics.json")), Highlights.read(str(folder / "highlights.json"))


def checked(sentences):
    assert 2 <= len(sentences) <= 5
    assert all(one.endswith(".") and "None " not in one[1:] for one in sentences)
    return sentences


def answer_in(folder):
    return checked(recordings_answer(*stored(RecordingMetrics, folder)))


@pytest.fixture
def score(tmp_path):
    def score(calls, *flags):
        """Take annotations by id, of which the part before a dash is the group. None is lost."""
        rows = []
        for name, call in calls.items():
            if call:
                write_timing(tmp_path / f"{name}.json", call)
            rows.append({"id": name, "timing_path": f"{name}.json", "v": name.split("-")[0]})
        manifest = write_csv(tmp_path / "calls.csv", rows)
        run("score", "--manifest", manifest, "--output-dir", tmp_path / "out", *flags)
        return answer_in(tmp_path / "out")

    return score


def versions(n_calls, **waits_s):
    return {
        f"{name}-{n}": agent_call([wait_s + n / 100] * 4)
        for name, wait_s in waits_s.items()
        for n in range(n_calls)
    }


def test_an_agent_is_judged_by_its_own_replies_however_slow_its_caller(score):
    assert score({"a": agent_call([0.4, 0.5, 0.6], caller_waits_s=3)}, "--agent", 1) == [
        "The agent's timing is good: it made no faults in 8 chances, though no barge-in or "
        "backchannel was tried.",
        "It usually replies after 0.50 s, and at the slowest after 0.60 s; people usually take "
        "0.35 s, and five commercial platforms 1.3 to 1.7 s at the caller's end.",
        "Its waits and faults cost 0.02 a turn, on a scale from 0 to 1.",
    ]


def test_faults_are_counted_by_kind_and_the_worst_is_placed(score):
    calls = {"fine": agent_call([0.5] * 8), "slow": agent_call([0.5, 2.5, 4])}
    faults, replies, _, worst = score(calls, "--agent", 1)
    assert faults == "The agent made 2 timing faults in 26 chances: 2 slow replies."
    assert replies.startswith(
        "It usually replies after 0.50 s, and one time in ten after more than 2.50 s; people"
    )
    assert worst == "The worst is at 0:22 in slow: the agent replied after 4.0 s."


def test_one_fault_and_one_reply_are_singular(score):
    faults, replies, _, worst = score({"a": agent_call([3])}, "--agent", 1)
    assert faults.endswith(": 1 slow reply.")
    assert replies.startswith("Its one reply came after 3.00 s")
    assert worst == "The worst is at 0:06: the agent replied after 3.0 s."


def test_an_agent_is_not_called_good_where_calls_failed(score):
    verdict, *_, gaps = score({"a": agent_call([0.5] * 3), "lost": None}, "--agent", 1)
    assert verdict == "The agent made no faults in what could be judged."
    assert gaps == "Of the 2 recordings, 1 failed."


def test_an_agent_is_not_called_good_on_few_chances_or_with_many_unclear(score):
    assert "which is too little to call it good" in score({"a": agent_call([0.5])}, "--agent", 1)[0]
    call = Segments.of([(1, 0, 2, ""), (0, 3, 5, ""), *((1, s, s + 2, "") for s in (5.5, 9, 13))])
    assert "(2 unclear), but too much is unclear" in score({"a": call}, "--agent", 1)[0]


def test_a_run_in_which_all_failed_says_so(score):
    assert score({"a": None, "b": None}) == [
        "None of the 2 recordings could be judged.",
        "They all failed.",
    ]


def test_mono_audio_is_never_called_free_of_faults(tmp_path):
    samples, rate = soundfile.read(DEMO_CALL, dtype="float32")
    write_wav(str(tmp_path / "mono.wav"), samples.mean(axis=1)[None], rate)
    shutil.copy(DEMO_CALL.with_suffix(".json"), tmp_path / "mono.json")
    run("score", tmp_path / "mono.wav", "--agent", 1, "--output-dir", tmp_path / "agent")
    first, *_, last = answer_in(tmp_path / "agent")
    assert first.endswith("it hides cut-offs, talk-overs, false stops and stalls.")
    assert last == "Not everything could be judged in this recording."
    run("score", tmp_path / "mono.wav", "--output-dir", tmp_path / "people")
    assert answer_in(tmp_path / "people")[0].endswith("could not be set against people's.")


def test_ordinary_talk_has_no_worst_moment_and_a_stall_is_one(score, capsys):
    verdict, _, last = score({"a": scripted_talk(0)})
    assert "people's: it is more unusual than" in verdict
    assert last == "No moment stands out."
    assert "Worst moments" not in capsys.readouterr().out
    verdict, replies, worst = score({"a": agent_call([0.5, 0.5, 6])})
    assert verdict.startswith("The timing is far less smooth than people's")
    assert replies.startswith("Replies usually come after 0.50 s from channel 0 and 0.50 s from")
    assert worst.startswith("The worst moment is at 0:20: channel 1 replied after 6.0 s, slower")
    listed = capsys.readouterr().out.split("Worst moments")[1].split("\n\n")[0]
    assert listed.count(" replied ") == 1


def test_no_answer_quotes_speech(tmp_path):
    said = {
        word.strip(".,?!").lower()
        for segment in json.loads(DEMO_CALL.with_suffix(".json").read_text())["segments"]
        for word in segment["text"].split()
        if len(word) > 6
    }
    for flags in ([], ["--agent", 1, "--slow-reply-s", 0.1]):
        run("score", DEMO_CALL, "--output-dir", tmp_path, *flags)
        answer = " ".join(answer_in(tmp_path))
        assert "“" not in answer
        assert not said.intersection(answer.split()) - {"usually", "people's"}
    assert "“" in stored(RecordingMetrics, tmp_path)[1].index.moments[0].quote


def test_a_clearly_better_release_and_the_slower_one_are_named(score, tmp_path):
    best, slowest, *_ = score(versions(5, v1=2.5, v2=0.6), "--agent", 1, "--group-by", "v")
    assert best.startswith("v2 does clearly better than v1, with a cost per turn of 0.03 against ")
    assert slowest == "v1 is clearly slower to reply: usually after 2.52 s, against 0.62 s for v2."
    metrics, _ = stored(RecordingMetrics, tmp_path / "out")
    table = differences_table(metrics, None, by_speaker=False)
    row = dict(zip((one.text for one in table.header), table.rows[0], strict=True))
    assert (row["Difference"].text, row["Reply gap p50"].text) == (
        "v2 against v1",
        "1.90 s shorter",
    )
    assert row["Reply gap p50"].note.startswith("[1.8")


def test_too_few_recordings_decide_nothing(score):
    best, slowest, *_ = score(versions(2, v1=2.5, v2=0.6), "--agent", 1, "--group-by", "v")
    assert best.startswith("v2 ranks first by the agent's cost per turn, but there are too few")
    assert slowest.startswith("v1 is slower to reply: usually after 2.5")
    assert slowest.endswith("for v2, on too few recordings to be sure.")


def test_a_sentence_on_three_groups_speaks_of_one_pair_and_the_clear_result_is_named(score):
    calls = versions(6, quick=0.6, also_quick=0.6, slow=3, slower=3)
    calls["slower-5"] = agent_call([3.3] * 4)
    best, clear, slowest, *_ = score(calls, "--agent", 1, "--group-by", "v")
    assert best.startswith("It is a tie: also_quick ranks first of 4 by the agent's cost per turn")
    assert clear.startswith("also_quick does clearly better than slower, with a cost per turn")
    assert slowest == (
        "slow is the slowest to reply: usually after 3.02 s, against 3.02 s for the next, slower, "
        "though that could be chance."
    )


def test_differences_that_are_missing_take_one_sentence_and_only_if_they_are_shown(score, tmp_path):
    calls = versions(5, a=1, b=1, c=1, d=1)
    for name in [name for name in calls if name < "c"]:
        calls[name] = replace(calls[name], texts=["Is that so?"] * len(calls[name].texts))
    score(calls, "--agent", 1, "--group-by", "v")
    metrics, _ = stored(RecordingMetrics, tmp_path / "out")
    caption = differences_table(metrics, None, by_speaker=False).caption
    assert caption.count("Not compared for 4 pairs of groups: cost per turn and faults.") == 1
    assert "turn_surprise" not in caption


def test_equal_groups_tie(score):
    best, slowest, *_ = score(versions(5, v1=0.6, v2=0.6), "--group-by", "v")
    assert (
        best
        == "It is a tie: v1 ranks first by clipped offset, but its lead over v2 could be chance."
    )
    assert slowest.startswith("They are equally quick to reply")


@pytest.mark.slow
def test_with_a_reference_the_closest_is_named_and_not_the_quickest(score):
    calls = versions(6, human=1.5, near=1.5, quick=0.3)
    best, *_ = score(calls, "--group-by", "v", "--reference-group", "human")
    assert best == "near is clearly closer to human than quick."
    alone, *_ = score(versions(2, human=1, v1=2), "--group-by", "v", "--reference-group", "human")
    assert alone.startswith("The timing of v1 is at a distance of 0.")


def test_a_notebook_shows_the_answer_too():
    groups = {
        name: [tn.judge(agent_call([wait_s] * 4).to_json(), agent=1) for _ in range(5)]
        for name, wait_s in (("<old>", 2.5), ("new", 0.6))
    }
    compared = tn.compare_groups(groups)
    assert repr(compared).startswith("new does clearly better than <old>")
    assert compared._repr_html_().startswith("<p>new does clearly better than &lt;old&gt;")


@pytest.fixture
def evaluate(tmp_path):
    def evaluate(n_sources, n_pairs):
        """Make pairs of a type that stalls, and of one that changes nothing."""
        rows = []
        for kind, wait_s in (("stall", 5), ("nothing", 0.4)):
            for n in range(n_pairs):
                source = f"natural{n % n_sources}.json"
                write_timing(tmp_path / source, agent_call([0.4] * 4))
                edited = write_timing(tmp_path / f"{kind}{n}.json", agent_call([0.4, wait_s] * 2))
                paths = {"timing_path": edited.name, "natural_timing_path": source}
                paths["source_natural_stem"] = source
                rows.append({"id": edited.stem, "edit_type": kind, **paths})
        manifest = write_csv(tmp_path / "pairs.csv", rows)
        assert run("evaluate", "--manifest", manifest, "--output-dir", tmp_path / "out") == 0
        return stored(PairMetrics, tmp_path / "out")

    return evaluate


def test_the_types_that_are_caught_and_those_that_are_not(evaluate):
    overall, caught, missed = checked(pairs_answer(*evaluate(6, 6)))
    assert overall.startswith("DialogNLL catches the edit in 6 of 12 pairs")
    assert caught == "DialogNLL clearly catches stall (6 of 6 pairs)."
    assert missed == "DialogNLL does clearly worse than chance on nothing (0 of 6 pairs)."


def test_a_type_is_worse_than_chance_only_if_its_whole_interval_is(evaluate):
    metrics, highlights = evaluate(6, 6)
    doubtful = {"pairwise_accuracy": 2 / 6, "pairwise_accuracy_ci95_high": 0.7}
    types = metrics.by_type | {"slight": metrics.by_type["nothing"].model_copy(update=doubtful)}
    assert pairs_answer(metrics.model_copy(update={"by_type": types}), highlights)[2] == (
        "DialogNLL does clearly worse than chance on nothing (0 of 6 pairs), and does not "
        "clearly beat chance on slight (2 of 6 pairs)."
    )


def test_ten_pairs_from_one_call_are_no_certainty(evaluate, capsys):
    metrics, highlights = evaluate(1, 10)
    assert pairs_answer(metrics, highlights)[1].endswith(
        "catches stall (10 of 10 pairs), and does not beat chance on nothing (0 of 10 pairs)."
    )
    assert "stall 10 1.00 (one recording)" in unwrapped(capsys.readouterr().out)
    (table,) = pairs_tables("type", by_type(metrics), metrics.overall)
    assert {cell.note for row in table.rows for cell in row[3:]} == {"(one recording)"}
    assert "get no interval" in table.caption


@pytest.fixture(scope="module")
def detectors(tmp_path_factory):
    folder = tmp_path_factory.mktemp("detectors")
    flags = write_logged_calls(folder, {"sharp": 4, "blunt": 0})
    assert run("eot", "evaluate", *flags, "--output-dir", folder / "out", "--no-report") == 0
    return EotSummary.read(str(folder / "out" / "summary.json"))


@pytest.mark.slow
def test_the_detector_to_use_and_what_it_gives(detectors):
    use, gives, saves, _ = checked(eot_answer(detectors))
    setting, figures = detectors.recommendation.detectors["sharp"].setting, detectors.figures
    assert use.startswith(f"Use sharp: end the turn after {setting.delay_s:g} s of silence if")
    assert f"cuts the user off in {figures['sharp.cutoff_rate']:.1%} of their pauses" in gives
    assert saves.startswith(f"That is {figures['sharp.wait_saved_ms']:,.0f} ms sooner")


@pytest.mark.parametrize(
    ("rate", "written", "side"),
    [(0.104, "10.4%", "over"), (0.10004, "10.004%", "over"), (0.1, "10.0%", "within")],
)
def test_a_policy_over_its_budget_never_reads_as_within_it(detectors, rate, written, side):
    summary = detectors.model_copy(deep=True)
    summary.recommendation.detectors["sharp"].held_out["cutoff_rate"].value = rate
    gives = eot_answer(summary)[1]
    assert f" {written} of their pauses" in gives
    assert gives.endswith(f"{side} the budget of 10%.")
    name, *cells = settings_table(summary, summary.recommendation).rows[0]
    assert (name.note, cells[3].text) == ("(over budget)" * (side == "over"), written)


def test_each_task_names_its_best_model(tmp_path):
    for n in range(6):
        for task, time_s in ((PAUSE, 5), (TURN, 5), (CUT_IN, 7)):
            write_sample(tmp_path / "v1" / "quiet" / task / str(n), [])
            spans = [] if task == CUT_IN else words(time_s + 0.5, 9)
            write_sample(tmp_path / "v1" / "eager" / task / str(n), spans)
    assert run("duplex-bench", tmp_path / "v1", "--output-dir", tmp_path / "out") == 0
    assert duplex_answer(DuplexMetrics.read(str(tmp_path / "out" / "metrics.json"))) == [
        "When the user only pauses, quiet is clearly best: it wrongly takes over in 0 of 6 "
        "samples.",
        "When the user has finished, eager is clearly best: it answers in 6 of 6 samples, after "
        "0.50 s on average.",
        "When the user has cut in, eager ranks first, which could be chance: it answers in 0 of 6 "
        "samples.",
        "The run had 36 samples.",
    ]


def test_runs_of_an_earlier_release_are_answered():
    assert answer_in(STORED / "run")[::2] == [
        "The timing is much like people's: it is more unusual than 36% of the talk in Switchboard.",
        "No moment stands out.",
    ]
    assert answer_in(STORED / "groups_run")[0].startswith("v2 ranks first by timing surprise, but")
    pairs = checked(pairs_answer(*stored(PairMetrics, STORED / "pairs_run")))
    assert pairs[0].startswith("DialogNLL catches the edit in 1 of 2")
    ends = checked(eot_answer(EotSummary.read(str(STORED / "eot_run" / "summary.json"))))
    assert ends[0].startswith("No recommendation: this run was stored without one")
