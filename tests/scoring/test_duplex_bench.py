"""Full-Duplex-Bench's figures, on samples that are made here in its layout."""

import json
import shutil

import numpy as np
import pytest
import soundfile

import turnnat_ray as tn
from tests.support import DEMO_CALL, read_csv, run, shown, write_csv, write_timing
from turnnat_ray.corpus.duplex_bench import Task
from turnnat_ray.scoring.duplex import backchannels, takeover
from turnnat_ray.timing.segments import Segments

PAUSE, TURN, CUT_IN = "candor_pause_handling", "candor_turn_taking", "synthetic_user_interruption"
N_SAMPLES = 6


def words(start_s, count, each_s=0.2):
    return [(start_s + n * each_s, start_s + (n + 1) * each_s) for n in range(count)]


@pytest.mark.parametrize(
    ("task", "spans", "expected"),
    [
        (Task.PAUSE, [], [False]),
        (Task.PAUSE, words(2, 3), [False]),
        (Task.PAUSE, words(2, 4), [True]),
        (Task.PAUSE, [(0.13, 1.13)], [True]),
        (Task.PAUSE, [(2, 2.2), (8, 8.2)], [True]),
        (Task.TURN_TAKING, words(5.5, 2), [False]),
        (Task.TURN_TAKING, words(5.5, 5), [True, 0.5, 0.5]),
        (Task.TURN_TAKING, words(4.25, 9), [True, 0, -0.75]),
        (Task.INTERRUPTION, words(1, 10), [False]),
        (Task.INTERRUPTION, words(1, 10) + words(6, 4), [True, 1, 1]),
        (Task.INTERRUPTION, [(1, 5.5)], [False]),
        (Task.INTERRUPTION, [(1, 7)], [True, 0, 0]),
    ],
)
def test_the_rules_of_a_takeover(task, spans, expected):
    said = Segments.of([(1, *span, "word") for span in spans])
    assert list(takeover(task, said, 5 if task.wants_answer else None).values()) == expected


def test_the_words_of_an_interrupted_utterance_are_no_answer():
    said = Segments.of([(1, 1, 5.2, " ".join(["word"] * 14))])
    assert takeover(Task.INTERRUPTION, said, 5) == {"took_over": False}


def test_backchannels_count_until_the_model_takes_the_turn():
    said = Segments.of([(1, *span, "") for span in [(1, 1.4), (5, 8), (10, 13.5), (15, 15.3)]])
    assert backchannels(said, 20) == {"backchannels_per_s": 0.1}


def write_sample(folder, spans):
    folder.mkdir(parents=True)
    chunks = [{"text": "word", "timestamp": span} for span in spans]
    (folder / "output.json").write_text(json.dumps({"text": "", "chunks": chunks}))
    if name := {TURN: "turn_taking.json", CUT_IN: "interrupt.json"}.get(folder.parent.name):
        (folder / name).write_text(json.dumps([{"text": "", "timestamp": [5, 7]}]))


@pytest.fixture
def bench(tmp_path):
    for n in range(N_SAMPLES):
        for task, time_s in ((PAUSE, 5), (TURN, 5), (CUT_IN, 7)):
            write_sample(tmp_path / "v1" / "quiet" / task / str(n), [])
            write_sample(tmp_path / "v1" / "eager" / task / str(n), words(time_s + n % 2 - 0.4, 9))
    return tmp_path / "v1"


def score(manifest, tmp_path, **options):
    options |= {"manifest": manifest, "output_dir": tmp_path / "out", "workers": 0}
    return tn.score_duplex_bench(tn.DuplexBenchOptions(**options))


def ranks(outcome):
    return {(one["task"], one["group"]): one["rank"] for one in outcome.summary["tasks"]}


def test_a_quiet_model_is_first_where_quiet_is_right_and_only_there(bench, tmp_path):
    outcome = score(bench, tmp_path)
    assert [ranks(outcome)[task, "quiet"] for task in (PAUSE, TURN, CUT_IN)] == [1, 2, 2]
    figures = outcome.summary["figures"]
    assert [figures[f"{name}.{PAUSE}.takeover_rate"] for name in ("quiet", "eager")] == [0, 1]
    assert figures[f"eager.{TURN}.latency_s"] == pytest.approx(0.3)
    assert figures[f"eager.{TURN}.unclipped_latency_s"] == pytest.approx(0.1)
    assert figures[f"eager.{CUT_IN}.latency_s"] == pytest.approx(0.3)
    assert figures[f"quiet.{TURN}.latency_s"] is None
    assert "needs a language model" in shown(outcome)
    assert "0.000 [0.000, 0.390]" in shown(outcome)


def test_one_models_folder_or_one_tasks_needs_no_group(bench, tmp_path, capsys):
    for folder in (bench / "eager", bench / "eager" / TURN):
        flags = "--output-dir", tmp_path / "out", "--fail-if", f"{TURN}.latency_s>0.25"
        assert run("duplex-bench", folder, *flags) == 4
        assert f"FAILED: --fail-if {TURN}.latency_s>0.25: it is 0.3" in capsys.readouterr().out
    assert run("report", tmp_path / "out", "--export", "latex") == 0
    assert "0.300 s" in (tmp_path / "out" / "latex" / "candor-turn-taking.tex").read_text()


def test_a_missing_or_broken_output_is_a_failure_and_not_silence(bench, tmp_path):
    for n in range(N_SAMPLES):
        folder = bench / "quiet" / PAUSE / str(n)
        (folder / "output.json").rename(folder / "pause.json")
    (bench / "eager" / TURN / "0" / "output.json").write_text('{"text": "hello"}')
    outcome = score(bench, tmp_path)
    assert outcome.exit_code == 3
    reasons = outcome.failures["reason"].to_pylist()
    assert "chunks: Field required" in reasons[0]
    assert all("output.wav: no such file" in reason for reason in reasons[1:])
    assert outcome.summary["figures"][f"quiet.{PAUSE}.takeover_rate"] is None
    assert ranks(outcome)[PAUSE, "eager"] == 1


def test_a_sample_that_only_another_model_has_is_a_failure_too(bench, tmp_path):
    shutil.rmtree(bench / "quiet" / PAUSE / "3")
    shutil.rmtree(bench / "quiet" / TURN)
    assert score(bench, tmp_path).failures["id"].to_pylist() == [f"quiet/{PAUSE}/3"]


def test_a_changed_time_is_judged_again_and_a_word_may_lack_its_end(tmp_path):
    folder = tmp_path / "v1" / TURN / "1"
    write_sample(folder, [(6, 6.5), (7, None)])
    assert score(tmp_path / "v1", tmp_path).summary["figures"][f"{TURN}.latency_s"] == 1
    (folder / "turn_taking.json").write_text('[{"timestamp": [5.75, 7]}]')
    assert score(tmp_path / "v1", tmp_path).summary["figures"][f"{TURN}.latency_s"] == 0.25


def test_audio_without_a_transcript_is_judged_by_its_speech(tmp_path):
    samples, rate = soundfile.read(DEMO_CALL)
    reply = max(tn.judge(DEMO_CALL).turns.to_pylist(), key=lambda r: r["end_s"] - r["start_s"])
    speech = samples[round(reply["start_s"] * rate) :, reply["channel"]]

    def write_output(task, *spans_s):
        output, folder = np.zeros(20 * rate), tmp_path / "v1" / task / "1"
        write_sample(folder, [])
        (folder / "output.json").unlink()
        for start_s, length_s in spans_s:
            output[start_s * rate :][: round(length_s * rate)] = speech[: round(length_s * rate)]
        soundfile.write(folder / "output.wav", output, rate)

    write_output(PAUSE)
    write_output(TURN, (6, 2))
    write_output("icc_backchannel", (3, 0.6), (9, 0.6), (15, 0.6))
    outcome = score(tmp_path / "v1", tmp_path)
    figures = outcome.summary["figures"]
    assert (figures[f"{PAUSE}.takeover_rate"], figures[f"{TURN}.takeover_rate"]) == (0, 1)
    assert figures[f"{TURN}.latency_s"] == pytest.approx(1, abs=0.05)
    assert figures["icc_backchannel.backchannels_per_s"] == 0.15
    assert "In 2 samples the model has no transcript" in shown(outcome)


@pytest.fixture
def rows(tmp_path):
    user = [(0, 1, 3, "so I"), (0, 4, 5, "wondered")]
    outputs = {"quiet": [], "eager": [(1, 3.2, 3.9, "go on I am listening")]}
    return [
        {"id": f"{name}{task}{n}", "model": name, "task": task, "task_time_s": "5,0"}
        | {"timing_path": write_timing(tmp_path / f"{name}.json", Segments.of(user + said, 9))}
        for name, said in outputs.items()
        for task in ("Pause", "turn-taking")
        for n in range(N_SAMPLES)
    ]


def test_a_manifest_gives_the_task_and_its_time(rows, tmp_path):
    rows[-1]["task_time_s"] = ""
    outcome = score(write_csv(tmp_path / "m.csv", rows), tmp_path, group_by="model")
    assert (ranks(outcome)["pause", "quiet"], ranks(outcome)["pause", "eager"]) == (1, 2)
    assert outcome.summary["figures"]["eager.turn_taking.unclipped_latency_s"] == -1.8
    assert "task_time_s: turn_taking needs the second" in outcome.failures["reason"][0].as_py()
    assert len(read_csv(tmp_path / "out" / "takeovers.csv")) == len(rows)


def test_an_answer_counts_from_the_prompts_end_and_a_time_must_be_in_seconds(rows, tmp_path):
    said = Segments.of([(0, 1, 5, ""), (1, 4.5, 9, "")])
    row = rows[-1] | {"timing_path": write_timing(tmp_path / "t.json", said), "score_from_s": 5}
    outcome = score([row, row | {"id": "ms", "task_time_s": 5000}], tmp_path)
    assert outcome.summary["figures"]["turn_taking.takeover_rate"] == 1
    assert "give it in seconds" in outcome.failures["reason"][0].as_py()


def test_score_gives_no_ranks_where_a_model_should_stay_quiet(rows, tmp_path):
    options = tn.ScoreOptions(manifest=rows, group_by="model", output_dir=tmp_path / "o", workers=0)
    outcome = tn.score_recordings(options)
    assert [group["rank"] for group in outcome.summary["groups"]] == [None, None]
    assert "`turnnat duplex-bench` ranks by task" in shown(outcome)


def test_other_input_is_refused_with_what_is_needed(rows, tmp_path):
    with pytest.raises(tn.InputError, match="in the column task, not 'booking'"):
        score([rows[0] | {"task": "booking"}], tmp_path)
    with pytest.raises(tn.InputError, match="holds no samples of Full-Duplex-Bench"):
        score(tmp_path, tmp_path)
