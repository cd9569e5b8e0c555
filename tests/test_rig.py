"""The rig: its truth on drawn records, its scripts, and one real call with each framework."""

import contextlib
import csv
import inspect
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import soundfile

import turnnat_ray
from tools.judge_logs import true_parts_s
from tools.rig import saving
from tools.rig.experiments import EXPERIMENTS, QUIET
from tools.rig.script import draw_settings, write_script
from tools.rig.speech import RATE, SENTENCES, TAKES, read_speech, read_voices, voice_path
from tools.rig.truth import Record, Run, Utterance, judge

ROOT = Path(__file__).parents[1]
DEMO = ROOT / "turnnat_ray" / "assets" / "demo"
GREETING = Run(0.5, 2)
TURN = Utterance(2.5, 4, "turn", turn=1)


def reply(start_s, end_s, number=1, **place):
    return Run(start_s, end_s, reply=number, **place)


def judged(caller, runs, stops_s=(), end_s=None, has_echo=False):
    """Judge a call that opens with a greeting and a turn that ends at 4 s."""
    end_s = end_s or max(sound.end_s for sound in (TURN, *caller, *runs)) + 0.5
    return judge(Record([TURN, *caller], [GREETING, *runs], list(stops_s), end_s, has_echo))


def faults(*args, **options):
    return [(f.kind, f.start_s, f.end_s, f.by_sound) for f in judged(*args, **options)[0]]


@pytest.mark.parametrize(
    ("start_s", "n_faults", "n_borderline"), [(5.8, 0, 0), (5.9, 0, 1), (6.1, 0, 1), (6.2, 1, 0)]
)
def test_only_a_wait_near_its_limit_is_borderline(start_s, n_faults, n_borderline):
    found, borderline = judged([], [reply(start_s, 9)])
    assert [fault.kind for fault in found] == ["slow_reply"] * n_faults
    assert len(borderline) == n_borderline


def test_a_wait_that_the_caller_ends_or_hangs_up_on_is_no_answer():
    assert faults([Utterance(8, 9, "retry")], [], end_s=13) == [
        ("no_answer", 4, 8, True),
        ("no_answer", 9, 13, True),
    ]


def test_a_goodbye_needs_no_answer():
    assert faults([Utterance(7.5, 8, "goodbye")], [reply(5, 7)], end_s=14) == []


def test_a_reply_in_a_pause_is_one_cut_off_although_it_then_stops():
    # caller  ======     ========
    # agent           =====          ======
    runs = [reply(4.8, 5.9, left_s=2), reply(8, 11)]
    assert faults([Utterance(5.2, 7, "continuation")], runs, [5.9]) == [("cut_off", 4, 5.9, True)]


def test_a_cut_off_is_inaudible_if_the_caller_goes_on_much_later():
    runs = [reply(4.3, 4.9), reply(8, 9, 2)]
    assert faults([Utterance(5.6, 7, "continuation")], runs) == [("cut_off", 4, 4.9, False)]


def test_a_pause_that_the_agent_waits_through_is_no_fault():
    assert faults([Utterance(5.6, 7, "continuation")], [reply(8, 11)]) == []


@pytest.mark.parametrize(("stop_s", "expected"), [(6.5, []), (7.5, [("talk_over", 6, 7.5, True)])])
def test_the_agent_has_a_second_to_yield(stop_s, expected):
    runs = [reply(5, stop_s, left_s=2), reply(10, 12, 2)]
    assert faults([Utterance(6, 9, "barge_in")], runs, [stop_s]) == expected


def test_a_wait_counts_from_when_the_agent_at_last_yields():
    runs = [reply(5, 8.5, left_s=2), reply(11, 12, 2)]
    assert faults([Utterance(6, 8, "barge_in")], runs, [8.5]) == [
        ("talk_over", 6, 8.5, True),
        ("slow_reply", 8.5, 11, True),
    ]


@pytest.mark.parametrize(("resumes_s", "by_sound"), [(6.7, False), (8.5, True)])
def test_a_stop_for_a_murmur_is_false(resumes_s, by_sound):
    runs = [reply(5, 6.5, left_s=2), reply(resumes_s, 10, offset_s=1.5)]
    found = faults([Utterance(6, 6.4, "murmur")], runs, [6.5])
    assert found == [("false_stop", 6.5, resumes_s, by_sound)]


def test_a_false_stop_between_sentences_is_inaudible():
    runs = [reply(5, 6.3, is_last_sentence=False), reply(8.5, 10, sentence=1)]
    assert faults([Utterance(6, 6.2, "noise")], runs, [6.5]) == [("false_stop", 6.3, 8.5, False)]


@pytest.mark.parametrize(
    ("stops_s", "has_echo", "kind"),
    [([], True, "stall"), ([6.5], False, "stall"), ([6.5], True, "false_stop")],
)
def test_a_silence_in_a_sentence_is_named_by_its_cause(stops_s, has_echo, kind):
    runs = [reply(5, 6.5, left_s=2), reply(8, 10, offset_s=1.5)]
    assert faults([], runs, stops_s, has_echo=has_echo) == [(kind, 6.5, 8, True)]


def test_dead_air_comes_sooner_if_the_caller_prompts_or_hangs_up():
    hold = reply(5, 6, is_last_sentence=False)
    assert faults([], [hold, reply(10, 12, sentence=1)]) == []
    assert faults([], [hold, reply(12, 14, sentence=1)]) == [("dead_air", 6, 12, True)]
    prompted = faults([Utterance(10, 10.5, "prompt")], [hold, reply(12, 14, sentence=1)])
    assert prompted == faults([], [hold], end_s=10) == [("dead_air", 6, 10, True)]


def test_a_stop_for_the_late_transcript_of_a_finished_turn_is_a_stall():
    late = Utterance(4.2, 4.6, "continuation", finals_s=[6.5])
    runs = [reply(5.5, 6.5, left_s=2), reply(8, 11)]
    assert faults([late], runs, [6.5], has_echo=True) == [("stall", 6.5, 8, True)]


def test_a_reply_said_twice_is_a_repeat_unless_the_caller_took_a_turn():
    runs = [reply(5, 7), reply(9, 11)]
    assert faults([Utterance(6, 6.4, "murmur")], runs) == [("repeat", 9, 11, True)]
    assert faults([Utterance(7.5, 8, "answer")], runs) == []


def test_a_greeting_is_late_whoever_ends_the_silence():
    found, _ = judge(Record([Utterance(6, 6.5, "prompt")], [Run(7.5, 9)], end_s=10))
    assert [(fault.kind, fault.start_s, fault.end_s) for fault in found] == [
        ("late_greeting", 0, 6)
    ]


@pytest.fixture(scope="module")
def voices(tmp_path_factory):
    """Let one short phrase that the project ships stand for every sentence."""
    folder, shipped = tmp_path_factory.mktemp("voices"), ROOT / "tools" / "scripted_voices"
    start, stop = json.loads((shipped / "bounds.json").read_text())["en_US-john-medium"][7:9]
    samples = soundfile.read(shipped / "en_US-john-medium.ogg")[0][start:stop]
    for text in (text for texts in SENTENCES.values() for text in texts):
        for take in range(len(TAKES)):
            soundfile.write(voice_path(folder, "john", text, take), samples, RATE)
    return folder


@pytest.mark.slow
def test_a_changed_setting_leaves_the_rest_of_the_script_as_it_was(voices):
    speech, takes = read_speech(DEMO), read_voices(voices)
    for seed in range(5):
        before, after = (
            write_script("pipecat", seed, speech, takes, {"min_words": n}) for n in (0, 9)
        )
        assert before.settings | {"min_words": 9} == after.settings
        assert before.replies == after.replies
        assert [t.pause_s for t in before.turns] == [t.pause_s for t in after.turns]


def test_the_experiments_name_real_settings_and_others_are_refused():
    for _, framework, setting, before, _, held in EXPERIMENTS:
        assert draw_settings(framework, 0, QUIET | held | {setting: before})[setting] == before
    with pytest.raises(ValueError, match="livekit has no setting min_words"):
        draw_settings("livekit", 0, {"min_words": 2})


GUARD = """
import os, socket, sys

def guard(event, args):
    is_lookup = event in ("socket.getaddrinfo", "socket.gethostbyname")
    is_contact = event in ("socket.connect", "socket.sendto") and args[0].family != socket.AF_UNIX
    if is_lookup or is_contact:
        with open(os.environ["CONTACTS"], "a") as file:
            print(event, args, file=file)
        raise OSError("The rig may contact no host.")

sys.addaudithook(guard)
open(os.environ["CONTACTS"], "a").close()
"""


def run_guarded(command, folder):
    """Run a command, and return the contacts that its Python or its native code tried."""
    (folder / "sitecustomize.py").write_text(GUARD)
    environment = os.environ | {"PYTHONPATH": str(folder), "CONTACTS": str(folder / "contacts")}
    sockets = set()
    with subprocess.Popen(command, cwd=ROOT, env=environment) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                for child in psutil.Process(process.pid).children(recursive=True):
                    sockets.update(child.net_connections("inet"))
            time.sleep(0.2)
    assert process.returncode == 0
    return [*sockets, *(folder / "contacts").read_text().splitlines()]


def assert_stages_are_those_set(audio, log, truth):
    """A busy machine makes every stage late, so the truth is the rig's own watch."""
    turns = turnnat_ray.judge(audio, log=log).turns.to_pylist()
    found = [row for row in turns if (row["role"], row["channel"]) == ("agent", 1)][-1]
    last = truth["replies"][-1]
    true_s = true_parts_s(truth, last["prompt_end_s"], last["start_s"])
    assert true_s["endpointing"] > 0.15 < true_s["tts"] + true_s["llm"]
    found_s = {stage: found[f"{stage}_s"] for stage in true_s}
    for parts_s in (found_s, true_s):  # Which of the two held a turn up is a matter of 50 ms.
        parts_s["endpointing"] += parts_s.pop("stt")
    assert found_s == pytest.approx(true_s, abs=0.15 + 2 * truth["clock_lag_s"])


def assert_its_own_recording_agrees(audio, truth):
    """On a busy machine a framework's recorder adds silence, so its wait is not the true one."""
    turns = turnnat_ray.judge(audio).turns.to_pylist()
    heard_s = [row["latency_s"] for row in turns if row["channel"] == 1][-1]
    last = truth["replies"][-1]
    added_s = heard_s - (last["start_s"] - last["prompt_end_s"])
    assert added_s > -0.15
    if added_s < 0.1:
        assert_stages_are_those_set(audio, None, truth)


@pytest.mark.slow
@pytest.mark.large_model
def test_each_framework_holds_a_call_that_agrees_with_its_truth(voices, tmp_path):
    out = tmp_path / "calls"
    settings = QUIET | {"length_s": 0, "greeting_s": 4.8, "tts_s": 0.35, "noise_db": None}
    command = [sys.executable, "-m", "tools.rig", "calls", out, "--seeds", "1:3"]
    command += ["--voices", voices, "--speech", DEMO]
    command += [f"--set={name}={json.dumps(value)}" for name, value in settings.items()]
    assert run_guarded(command, tmp_path) == []

    rows = list(csv.DictReader((out / "calls.csv").read_text().splitlines()))
    assert [(row["framework"], row["split"]) for row in rows] == [
        ("livekit", "test"),
        ("pipecat", "tune"),
    ]
    for row in rows:
        truth = json.loads((out / "truth" / f"{row['id']}.json").read_text())
        audio, rate = soundfile.read(out / row["audio_path"])
        assert (rate, audio.shape) == (RATE, (round(truth["end_s"] * RATE), 2))
        for channel, side in zip(audio.T, ("caller", "agent"), strict=True):
            is_claimed = np.zeros(len(channel), bool)
            for sound in truth[side]:
                is_claimed[round(sound["start_s"] * RATE) : round(sound["end_s"] * RATE)] = True
            assert channel[is_claimed].std() > 0.01
            assert np.abs(channel[~is_claimed]).max() < 1e-3
        assert truth["faults"][0]["kind"] == "late_greeting"
        farewell = truth["agent"][-1]["text"]
        assert farewell in SENTENCES["farewell"]

        saved = out / "logs" / row["id"]
        recording, log = {"livekit": (".ogg", ".trace.json"), "pipecat": (".wav", ".json")}[
            row["framework"]
        ]
        assert_stages_are_those_set(out / row["audio_path"], f"{saved}{log}", truth)
        assert_its_own_recording_agrees(f"{saved}{recording}", truth)


def test_the_guide_shows_the_lines_that_the_rig_runs():
    guide = (ROOT / "docs/guides/first-calls.md").read_text()
    for function in (saving.save_livekit_call, saving.save_audio, saving.save_spans):
        assert inspect.getsource(function) in guide
