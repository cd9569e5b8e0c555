"""A file's own speaker names, those that a user gives, and files that hold more than one pair."""

import json
import unicodedata

import pytest

from tests.audio.media import talk, write_plain
from tests.support import DEMO_CALL, agent_call, read_csv, run, scripted_talk, write_csv
from turnnat_ray import InputError, ScoreOptions, score_recordings

SLOW_AGENT = agent_call([1.5] * 6).to_json()


def rows_of(user, agent, channels=None, segments=SLOW_AGENT, **cells):
    return [
        {"speaker": (user, agent)[one["channel"]], "start": one["start"], "end": one["end"]}
        | ({"channel": channels[one["channel"]]} if channels else {})
        | cells
        for one in segments
    ]


@pytest.fixture
def score(tmp_path):
    def score(rows=None, **options):
        if rows:
            options["timing"] = write_csv(tmp_path / "call.csv", rows)
        folder = tmp_path / "out"
        return score_recordings(ScoreOptions(output_dir=folder, workers=0, report=False, **options))

    return score


def gaps(outcome):
    return {
        row["speaker"]: row["gap_p50_s"] for row in outcome.tables["speaker_scores"].to_pylist()
    }


def warnings(outcome):
    return outcome.tables["segment_scores"]["warnings"][0].as_py()


@pytest.mark.parametrize(
    ("own", "channels", "options"),
    [
        (("user", "assistant"), None, {}),
        (("CUSTOMER", "AGENT"), None, {}),
        (("Zoe", "Bot"), None, {}),
        (("patient", "Ava"), None, {}),
        (("caller", "agent"), (2, 1), {}),
        (("caller", "agent"), (0, 0), {}),
        (("Kim", "Ava"), (0, 1), {}),
        (("B", "A"), None, {"agent": "a"}),
        (("B", "A"), None, {"speakers": "caller=b,agent=A"}),
        (("B", "A"), (1, 0), {"speakers": "agent=A,caller=B"}),
    ],
)
def test_given_names_follow_the_files_word(score, own, channels, options):
    limit = {"speakers": "caller,agent", "fail_if": "agent.gap_p90_s>1.2"}
    outcome = score(rows_of(*own, channels), **limit | options)
    assert (gaps(outcome), outcome.exit_code) == ({"caller": 0.5, "agent": 1.5}, 4)


@pytest.mark.parametrize(
    ("own", "speakers"),
    [
        (("SPEAKER_01", "SPEAKER_00"), "caller,agent"),
        (("Kim", "Ava"), "caller,agent"),
        (("user", "agent"), "bot,agent"),
    ],
)
def test_a_match_that_is_not_certain_is_asked_for(score, own, speakers):
    with pytest.raises(InputError, match=r"which of \w+ and \w+ is agent\? Say --speakers '"):
        score(rows_of(*own), speakers=speakers)


def test_own_names_are_kept_in_any_case_and_form_and_channels_keep_their_figures(score):
    composed, decomposed = "Zoë", unicodedata.normalize("NFD", "ZOË")
    rows = rows_of(composed, "Ava")
    rows[3]["speaker"] = decomposed
    outcome = score(rows, fail_if=[f"{decomposed}.gap_p50_s>0.6", "channel_0.gap_p50_s<1.4"])
    assert (gaps(outcome), outcome.exit_code) == ({"Ava": 1.5, "Zoë": 0.5}, 0)
    assert set(outcome.tables["events"]["speaker"].to_pylist()) == {"Ava", "Zoë"}
    assert gaps(score(rows, speakers=f"{decomposed},ava")) == {decomposed: 0.5, "ava": 1.5}


@pytest.mark.parametrize(("n_users", "shown"), [(2, "AGENT"), (12, "channel 0")])
def test_a_corpus_pools_one_spelling_or_with_many_names_each_channel(
    tmp_path, score, n_users, shown
):
    agents = ["AGENT", "agent"] * 6
    rows = [r for n in range(n_users) for r in rows_of(f"p{n}", agents[n], call_id=f"c{n:02}")]
    summary = score(rows).summary
    assert summary["headline"]["speakers"][shown]["num_replies"]["value"] == 6 * n_users
    assert summary["figures"]["channel_0.num_replies"] == 6 * n_users


def test_two_of_several_are_picked_and_a_thirds_turn_is_nobodys_wait(score):
    end_s = SLOW_AGENT[-1]["end"]
    turns = [("caller", 0.5, 3), ("boss", 3.5, 20), ("agent", 20.5, 23)]
    rows = rows_of("caller", "agent")
    rows += [{"speaker": who, "start": end_s + a, "end": end_s + b} for who, a, b in turns]
    with pytest.raises(InputError, match=r"3 speaker\(s\) \(agent, boss, caller\).*--speakers"):
        score(rows)
    outcome = score(rows, speakers="Caller,Agent")
    figures = outcome.summary["figures"]
    assert (figures["agent.gap_max_s"], figures["agent.num_faults"]) == (1.5, 0)
    assert warnings(outcome) == "16.5 s of speech by boss were left out"


@pytest.mark.parametrize(("name", "said"), [("SPEAKER_02", "by SPEAKER_02"), ("", "no speaker")])
def test_a_sliver_is_a_warning_and_hides_no_wait(score, name, said):
    outcome = score([*rows_of("caller", "agent"), {"speaker": name, "start": 7, "end": 7.2}])
    assert outcome.summary["figures"]["agent.num_replies"] == 6
    assert said in warnings(outcome)


def test_an_agent_that_never_speaks_is_judged_once_it_is_named(score):
    rows = [row for row in rows_of("caller", "agent") if row["speaker"] == "caller"]
    (row,) = score(rows, speakers="caller,agent").tables["segment_scores"].to_pylist()
    assert row["breakdown"] == "agent never speaks"


@pytest.mark.parametrize("option", ["timing", "manifest"])
@pytest.mark.parametrize("suffix", [".csv", ".rttm"])
def test_a_file_of_several_recordings_is_a_corpus(tmp_path, score, option, suffix):
    quick = agent_call([0.7] * 6).to_json()
    rows = rows_of("caller", "agent", call_id="a")
    rows += rows_of("caller", "agent", segments=quick, call_id="b")
    path = write_csv(tmp_path / f"calls{suffix}", rows)
    if suffix == ".rttm":
        line = "SPEAKER {call_id} 1 {start} {length:.3f} <NA> <NA> {speaker} <NA> <NA>\n"
        path.write_text("".join(line.format(**r, length=r["end"] - r["start"]) for r in rows))

    def agents(**options):
        rows = score(**options).tables["speaker_scores"].to_pylist()
        return {row["segment_id"]: row["gap_p50_s"] for row in rows if row["role"] == "agent"}

    assert agents(**{option: path}) == {"a": 1.5, "b": 0.7}
    assert agents(timing=path, segment_id="b") == {"b": 0.7}
    listed = [{"id": name, "timing_path": path} for name in "bc"]
    assert agents(manifest=write_csv(tmp_path / "m.csv", listed)) == {"b": 0.7}
    (failure,) = read_csv(tmp_path / "out" / "failures.csv")
    assert "holds 2 recordings (a, b), and none is named 'c'" in failure["reason"]


def test_perturbed_clips_keep_who_is_who(tmp_path):
    talk = scripted_talk(0).to_json()
    path = write_csv(tmp_path / "call.csv", rows_of("user", "assistant", segments=talk))
    common = ["--per-type", 1, "--perturbation-type", "late_response", "--no-report"]
    command = ["perturb-and-score", "--natural-csv", path, "--speakers", "caller,agent", *common]
    assert run(*command, "--output-dir", tmp_path / "a") == 0
    rows = read_csv(tmp_path / "a" / "scores" / "speaker_scores.csv")
    assert {(row["speaker"], row["own_name"]) for row in rows} == {
        ("caller", "user"),
        ("agent", "assistant"),
    }
    write_csv(path, rows_of("B", "A", segments=talk))
    assert run(*command, "--output-dir", tmp_path / "b") == 1
    assert "which of A and B" in (tmp_path / "b" / "generated" / "failures.csv").read_text()


def test_norms_refuse_an_agent_as_the_human(tmp_path):
    path = write_csv(tmp_path / "call.csv", rows_of("caller", "agent"))
    assert run("norms", "--manifest", path, "--human-channel", 0, "--output-dir", tmp_path / "o")
    assert "--human-channel 0 is 'agent'" in (tmp_path / "o" / "failures.csv").read_text()


def test_a_file_per_speaker_is_named_after_its_file(tmp_path, score):
    stereo = gaps(score(audio=write_plain(tmp_path / "both.wav", talk(40)), speakers="user,bot"))
    user, bot = (
        write_plain(tmp_path / f"call-7_{name}.wav", own)
        for name, own in zip(("user", "bot"), talk(40), strict=True)
    )
    assert run("score", user, bot, "--output-dir", tmp_path / "two", "--no-report") == 0
    rows = read_csv(tmp_path / "two" / "speaker_scores.csv")
    assert {row["speaker"]: float(row["gap_p50_s"]) for row in rows} == stereo
    assert [row["role"] for row in rows] == ["user", "agent"]
    assert gaps(score(audio=bot, second_audio=user, speakers="user,bot")) == stereo
    assert run("check", user, bot, "--output-dir", tmp_path / "check") == 0


def test_two_whole_calls_are_not_taken_for_two_speakers(tmp_path, score):
    other = write_plain(tmp_path / "b.wav", talk(40)[::-1])
    outcome = score(audio=write_plain(tmp_path / "a.wav", talk(40)), second_audio=other)
    assert "a.wav has two voices" in outcome.tables["segment_scores"]["unscored_reason"][0].as_py()


def demo_words(tmp_path, names, name="call.json", **cells):
    segments = json.loads(DEMO_CALL.with_suffix(".json").read_text())["segments"]
    rows = [one | {"speaker": names[one.pop("channel")]} | cells for one in segments]
    if name.endswith(".json"):
        (tmp_path / name).write_text(json.dumps({"segments": rows}))
    else:
        line = "call 1 {speaker} {start} {end} {text}\n"
        (tmp_path / name).write_text("".join(line.format(**row) for row in rows))
    return write_plain(tmp_path / "call.wav", talk(60))


@pytest.mark.parametrize(("name", "cells"), [("call.json", {"channel": 0}), ("call.stm", {})])
def test_a_transcript_beside_audio_names_the_channels_by_who_is_heard(tmp_path, score, name, cells):
    outcome = score(audio=demo_words(tmp_path, ("assistant", "user"), name, **cells))
    rows = outcome.tables["speaker_scores"].to_pylist()
    assert [(row["speaker"], row["role"]) for row in rows] == [
        ("assistant", "agent"),
        ("user", "user"),
    ]
    assert outcome.tables["segment_scores"]["judged_from"][0].as_py() == "audio and words"
    assert [*gaps(score(audio=tmp_path / "call.wav", speakers="caller,agent"))] == [
        "agent",
        "caller",
    ]


def test_a_transcript_in_no_known_format_is_never_passed_over_in_silence(tmp_path, score):
    audio = write_plain(tmp_path / "call.wav", talk())
    (tmp_path / "call.json").write_text(json.dumps({"turns": [{"beginsAt": 1}] * 5}))
    assert "no known format of annotations or transcripts. These are" in warnings(
        score(audio=audio)
    )
    with pytest.raises(InputError, match="These are read: RTTM"):
        score(audio=audio, timing=tmp_path / "call.json")
