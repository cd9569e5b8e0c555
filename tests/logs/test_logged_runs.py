"""Logs in whole runs: finding them, the figures, the answer, the advice and `compare`."""

import json
import shutil

import numpy as np
import pytest

from tests.logs import calls
from tests.logs.calls import exchanges, saved, spans
from tests.support import read_csv, run, shown, unwrapped, write_csv, write_timing
from turnnat_ray import CompareOptions, ScoreOptions, compare_runs, judge, score_recordings
from turnnat_ray.commands.demo import DEMO_MANIFEST, write_calls
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.perturb.splicing.call import voices_of
from turnnat_ray.timing.segments import Segments


def corpus(folder, write=calls.session_report, n_logs=6, version="v", **script):
    folder.mkdir()
    rows = []
    for seed in range(6):
        own = exchanges(seed, **script)
        heard = [(c, *span, "") for c, side in enumerate(spans(own)) for span in side]
        write_timing(timing := folder / f"call{seed}.json", Segments.of(heard))
        log = saved(folder, write(own), f"log{seed}") if seed < n_logs else ""
        rows.append({"id": f"{version}{seed}", "timing_path": timing, "log_path": log})
        rows[-1] |= {"speakers": "caller,agent", "version": version}
    write_csv(folder / "calls.csv", rows)
    return folder / "calls.csv"


def scored(manifest, **options):
    folder = manifest.parent / "out"
    return score_recordings(
        ScoreOptions(manifest=manifest, output_dir=folder, workers=0, **options)
    )


def test_the_answer_names_the_cause_and_the_advice_the_setting(tmp_path):
    outcome = scored(corpus(tmp_path / "a", llm_s=(1.5, 1.7), tool_at={2}))
    assert (
        "Of the usual 2.4 s, the language model takes 1.6 s and endpointing 0.5 s."
        in outcome.answer
    )
    apart = "With a tool call (6 waits), a reply takes 5.4 s on average, and without one 2.4 s."
    assert apart in outcome.answer
    text = shown(outcome)
    assert "The longest part is the language model in 42 and a tool in 6." in text
    assert "By its log, preemptive_generation.enabled is False (try True)." in text
    assert "Replies matched with the log: 48 of 48" in text

    figures, turns = outcome.summary["figures"], outcome.tables["turns"].to_pylist()
    turns = [row for row in turns if row["role"] == "agent"]
    for name in (*calls.COLUMNS, "logged_latency_s"):
        assert figures[f"agent.{name}"] == pytest.approx(np.mean([row[name] for row in turns]))
    assert (figures["agent.tool_p50_s"], figures["agent.tool_p90_s"]) == (0, 3)
    page = (tmp_path / "a/out/report.html").read_text()
    assert "The mean wait for a reply" in page
    assert '["Language model",' in page


def test_the_answer_says_when_only_some_calls_have_a_log(tmp_path):
    outcome = scored(corpus(tmp_path / "a", calls.table, n_logs=2))
    assert any(" s in the 16 waits that a log explains, " in one for one in outcome.answer)


@pytest.mark.parametrize(
    ("write", "n_logs", "limit", "code"),
    [
        (calls.table, 6, "agent.llm_p90_s>1", 4),
        (calls.table, 6, "agent.llm_s>2", 0),
        (calls.table, 6, "agent.stt_s>2", 4),
        (calls.table, 2, "agent.llm_s>2", 4),
        (calls.table, 0, "agent.llm_s>2", 4),
    ],
)
def test_a_limit_on_a_stage_fails_if_it_is_crossed_or_not_logged(
    tmp_path, write, n_logs, limit, code
):
    assert scored(corpus(tmp_path / "a", write, n_logs), fail_if=[limit]).exit_code == code


def test_empty_logs_vouch_for_no_stage(tmp_path):
    manifest = corpus(tmp_path / "a")
    for seed in range(1, 6):
        saved(tmp_path / "a", {"chat_history": {"items": []}}, f"log{seed}")
    outcome = scored(manifest, fail_if=["agent.llm_s>9"])
    assert (outcome.exit_code, " in the 8 waits that a log" in shown(outcome)) == (4, True)


def test_compare_and_groups_say_which_stage_grew(tmp_path):
    old = corpus(tmp_path / "old", version="old", llm_s=(0.4, 0.6))
    new = corpus(tmp_path / "new", version="new", llm_s=(1.4, 1.6))
    folders = [scored(manifest).output_dir for manifest in (old, new)]

    def compared(old, new):
        return compare_runs(CompareOptions(old=old, new=new, output_dir=tmp_path / "compared"))

    outcome = compared(*folders)
    assert "grew most is the language model: from 0.5" in outcome.answer[1]
    assert outcome.summary["figures"]["new-old.agent.llm_s"] == pytest.approx(1)
    assert "shrank most is the language model" in compared(*folders[::-1]).answer[1]
    same = scored(corpus(tmp_path / "same", llm_s=(0.4, 0.6))).output_dir
    assert len(compared(folders[0], same).answer) == 1

    write_csv(both := tmp_path / "both.csv", read_csv(old) + read_csv(new))
    assert any(
        "most is the language model" in one for one in scored(both, group_by="version").answer
    )


def test_a_changed_log_is_read_again(tmp_path):
    manifest = corpus(tmp_path / "a")
    assert scored(manifest).summary["figures"]["agent.num_logs"] == 6
    shutil.copy(tmp_path / "a/log1.json", tmp_path / "a/log0.json")
    assert scored(manifest).summary["figures"]["agent.num_logs"] == 5
    (failure,) = read_csv(tmp_path / "a/out/failures.csv")
    assert (failure["id"], "the log of another call" in failure["reason"]) == ("v0", True)


def test_a_vapi_call_is_its_own_log(tmp_path):
    path = saved(tmp_path, calls.vapi(script := exchanges()))
    outcome = score_recordings(ScoreOptions(timing=path, output_dir=tmp_path / "out"))
    mean_s = np.mean([one.llm_s for one in script])
    assert outcome.summary["figures"]["agent.llm_s"] == pytest.approx(mean_s)


def test_a_transcript_that_only_shares_a_key_with_logs_is_none(tmp_path):
    log = {"artifact": {"messages": calls.vapi(exchanges())["artifact"]["messages"]}, "e2e": {}}
    result = judge(saved(tmp_path, log))
    assert "log" not in result.scores["warnings"]
    assert result.turns["llm_s"].null_count == len(result.turns)


def test_one_log_is_not_for_a_manifest(tmp_path, capsys):
    assert run("score", "--manifest", tmp_path, "--log", "log.csv") == 2
    assert "fill a log_path column" in unwrapped(capsys.readouterr().err)


@pytest.fixture(scope="module")
def demo_calls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    recordings = read_recordings(DEMO_MANIFEST, InputSettings())
    voices = [voice for one in recordings for voice in voices_of(one, str(folder / "cache"))]
    write_calls(str(folder), voices, has_faults=True)
    return folder


def scored_beside(demo_calls, folder, name, content, **options):
    shutil.copy(demo_calls / "call_1.wav", folder / "call.wav")
    (folder / name).write_text(content)
    return score_recordings(
        ScoreOptions(audio=folder / "call.wav", output_dir=folder / "o", **options)
    )


def report_of(demo_calls):
    rows = read_csv(demo_calls / "logs/call_1.csv")
    stops_s, _, sentences_s = ([float(r["start"]) for r in rows[n::3]] for n in range(3))
    each = zip(stops_s, sentences_s, strict=True)
    script = [calls.Exchange(a - 1, a, 0.3, b - a - 0.3, 0, 0.1, 1) for a, b in each]
    return json.dumps(calls.session_report(script))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["call.log.csv", "call.json", "call.log.json"])
def test_a_log_beside_the_audio_needs_no_flag(demo_calls, tmp_path, name):
    log = (demo_calls / "logs/call_1.csv").read_text() if "csv" in name else report_of(demo_calls)
    outcome = scored_beside(
        demo_calls, tmp_path, name, log, fail_if=["agent.endpointing_p50_s>0.4"]
    )
    assert (outcome.exit_code, outcome.tables["segment_scores"]["warnings"].to_pylist()) == (
        0,
        [""],
    )
    assert "channel 1 is the agent" in shown(outcome)


@pytest.mark.slow
def test_a_log_beside_the_audio_never_overrules_the_user(demo_calls, tmp_path):
    log = report_of(demo_calls)
    outcome = scored_beside(demo_calls, tmp_path, "call.json", log, speakers="agent,caller")
    assert "channel 0 is the agent" in shown(outcome)
    assert "the log call.json was not used: it is the log of the speaker on channel 1" in shown(
        outcome
    )
    assert outcome.summary["figures"]["agent.llm_s"] is None


@pytest.mark.slow
def test_a_redacted_call_takes_no_words_from_its_log(demo_calls, tmp_path):
    log = report_of(demo_calls)
    assert "Is it open" in shown(scored_beside(demo_calls, tmp_path, "call.log.json", log))
    (tmp_path / "call.json").write_text('{"redacted_segments": [{"start_sec": 1, "end_sec": 2}]}')
    outcome = scored_beside(demo_calls, tmp_path, "call.log.json", log)
    assert "Is it open" not in shown(outcome) + (tmp_path / "o/report.html").read_text()
    assert outcome.summary["figures"]["agent.num_matched_replies"]
