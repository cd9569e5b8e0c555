"""`judge` and `perturb_clip` give what the commands give, from whatever a program holds."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile
import torch
from pydantic import ValidationError

import turnnat_ray as tn
from tests.support import DEMO_CALL, agent_call, scripted_talk, write_timing
from turnnat_ray.models.timing import load_timing_model
from turnnat_ray.report.charts import colour

ROLES = {"speakers": "caller,agent", "slow_reply_s": 0.3, "score_from": 4, "segment_id": "call"}
TABLES = ("events", "turns", "faults", "speaker_scores", "units")


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    """A file, its samples as [n, 2], and their rate."""
    path = tmp_path_factory.mktemp("call") / "call.wav"
    soundfile.write(path, *soundfile.read(DEMO_CALL))
    return path, *soundfile.read(path, dtype="float32")


@pytest.fixture(scope="module")
def by_command(call):
    options = tn.ScoreOptions(audio=call[0], output_dir=call[0].parent / "out", **ROLES)
    return tn.score_recordings(options).tables


def assert_equal(judged, tables):
    (row,) = tables["segment_scores"].to_pylist()
    assert judged.scores == row | {"audio_path": judged.scores["audio_path"]}
    assert [judged.dialogue_stats] == tables["dialogue_stats"].to_pylist()
    assert [judged.table(name) for name in TABLES] == [tables[name] for name in TABLES]
    assert all(map(len, (judged.events, judged.turns, judged.faults)))


FORMS = {
    "samples by channels": lambda x: [x],
    "channels by samples": lambda x: [x.T.astype(np.float64)],
    "int16": lambda x: [(x * 32768).astype(np.int16)],
    "tensor": lambda x: [torch.tensor(x.T, requires_grad=True)],
    "batch of one": lambda x: [torch.tensor(x.T)[None]],
    "two arguments": lambda x: [x[:, 0], torch.tensor(x[:, 1])[None]],
    "a pair": lambda x: [(x[:, 0], x[:, 1])],
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_arrays_give_the_commands_results(call, by_command, form):
    _, samples, rate = call
    assert_equal(tn.judge(*form(samples), sample_rate=rate, **ROLES), by_command)


def test_so_do_a_path_and_what_soundfile_reads_from_it(call, by_command):
    assert_equal(tn.judge(call[0], **ROLES), by_command)
    assert_equal(tn.judge(soundfile.read(call[0]), **ROLES), by_command)


def test_spans_give_the_commands_results(tmp_path):
    stated = agent_call([0.5, 2.5, -1])
    path, duration_s = write_timing(tmp_path / "t.json", stated), stated.duration_ms / 1000
    tables = tn.score_recordings(
        tn.ScoreOptions(timing=path, output_dir=tmp_path / "o", **ROLES)
    ).tables
    arrays = [stated.spans_ms[stated.channels == channel] / 1000 for channel in (0, 1)]
    for spans in (arrays, [[(*span, "") for span in own] for own in arrays], stated.to_json()):
        assert_equal(tn.judge(spans, duration_s=duration_s, **ROLES), tables)
    assert_equal(tn.judge(path, **ROLES), tables)
    named = tn.judge(dict(zip(("user", "bot"), arrays, strict=True)))
    assert set(named.faults["speaker"].to_pylist()) == {"bot"}


def test_an_array_takes_a_transcript(call):
    transcript = DEMO_CALL.with_suffix(".json")
    judged = tn.judge(call[1], sample_rate=call[2], timing=transcript)
    assert (
        judged.scores["turn_surprise"]
        == tn.judge(call[0], timing=transcript).scores["turn_surprise"]
        > 0
    )


@pytest.mark.slow
def test_it_writes_no_file_and_imports_no_ray(call, tmp_path):
    program = f"""
import sys, soundfile, turnnat_ray as tn
judged = tn.judge(*soundfile.read({str(call[0])!r})), tn.judge({str(call[0])!r})
tn.perturb_clip({str(call[0])!r}, edit_type="late_response")
tn.compare_groups(dict(a=judged, b=judged)).to_latex()
assert not {"ray", "torch"} & sys.modules.keys()
"""
    folders = dict.fromkeys(("HOME", "TMPDIR", "TURNNAT_CACHE_DIR"), str(tmp_path))
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=folders, check=True)
    assert not list(tmp_path.iterdir())


def test_a_training_loop_is_left_alone_and_the_model_loads_once(call, by_command):
    load_timing_model.cache_clear()
    state, n_threads = torch.get_rng_state(), torch.get_num_threads()
    with torch.autocast("cpu", torch.bfloat16):
        assert_equal(tn.judge(call[1], sample_rate=call[2], **ROLES), by_command)
    tn.judge([(0, 3)], [(4, 9)], speakers="a,b")
    assert load_timing_model.cache_info().misses == 1
    assert torch.equal(torch.get_rng_state(), state)
    assert (torch.get_num_threads(), torch.is_grad_enabled()) == (n_threads, True)


@pytest.mark.parametrize(
    ("make", "rate", "message"),
    [
        (lambda x: [x], None, "needs its sample_rate"),
        (lambda x: [x[:, 0], x[:, 1]], None, "needs its sample_rate"),
        (lambda x: [x], 16, "whole number of hertz"),
        (lambda x: [x, x], 16000, "each must be mono"),
        (lambda x: [np.stack([x, x, x])], 16000, "one conversation's audio"),
        (lambda x: [x * 32768], 16000, "from -1 to 1"),
        (lambda x: [x.astype(np.int64)], 16000, "holds int64"),
        (lambda x: [x * np.nan], 16000, "NaN"),
        (lambda x: [[(0, 3), (4, 6)]], None, "for each of the two speakers"),
        (lambda x: [[(3, 1)], [(4, 6)]], None, "3.0 to 1.0 is not a span"),
        (lambda x: ["absent.wav"], None, "no such file"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, make, rate, message):
    with pytest.raises(tn.InputError, match=message):
        tn.judge(*make(call[1][:20_000]), sample_rate=rate)


def test_a_runs_options_are_refused():
    with pytest.raises(ValidationError, match="output_dir"):
        tn.judge([(0, 3)], [(4, 9)], output_dir="results")


def test_it_prints_briefly_and_draws_a_timeline_in_which_names_stay_text():
    judged = tn.judge([(0, 3), (69, 72)], [(5.5, 68)], speakers="<b>&,agent")
    assert repr(judged).splitlines()[::2] == [
        "recording: 1:12, 2 turns, 1 fault",
        "  worst: 0:03 agent replied after 2.5 s",
    ]
    page = ElementTree.fromstring(judged._repr_html_().replace("<br>", " "))
    assert "<b>&" in [one.text for one in page.findall(".//{*}text")]
    # The legend's, and the agent's turn on both its rows.
    assert len(page.findall(f".//{{*}}rect[@fill='{colour(1)}']")) == 3


@pytest.mark.parametrize("edit_type", ["late_response", "excessive_backchannel"])
def test_a_perturbed_array_is_the_commands_pair(call, tmp_path, edit_type):
    path, samples, rate = call
    choice = {"types": edit_type, "per_type": 1, "seed": 5, "split": "s", "workers": 0}
    tn.generate_pairs(tn.PerturbOptions(natural_csv=[path], out_root=tmp_path, **choice))
    before = samples.copy()
    pair = tn.perturb_clip(
        samples, sample_rate=rate, edit_type=edit_type, seed=5, segment_id="call"
    )
    for folder, clip in (("natural_audio", pair.natural), ("audio", pair.edited)):
        (written,) = (tmp_path / "s" / folder).iterdir()
        np.testing.assert_allclose(soundfile.read(written)[0].T, clip, atol=1e-4)
    (sidecar,) = (tmp_path / "s" / "json").iterdir()
    assert json.loads(sidecar.read_text())["edit_meta"] == json.loads(json.dumps(pair.edit_meta))
    assert np.array_equal(samples, before)


def test_perturbed_spans_go_straight_to_judge():
    pair = tn.perturb_clip(scripted_talk(0).to_json(), edit_type="late_response")
    natural, edited = (
        max(tn.judge(own).turns["latency_s"].to_pylist()) for own in (pair.natural, pair.edited)
    )
    assert natural < 1 < edited
    with pytest.raises(tn.InputError, match="no place for early_entry: the recording is under"):
        tn.perturb_clip([(0, 3)], [(4, 9)], edit_type="early_entry")


@pytest.mark.parametrize(
    ("sizes", "options", "message"),
    [
        ((1, 0), {}, "each group needs"),
        ((1, 2), {"paired": True}, "as many conversations"),
        ((1, 1), {"reference_group": "c"}, "there is no group 'c'"),
    ],
)
def test_groups_that_cannot_be_compared_are_refused(sizes, options, message):
    judged = tn.judge([(0, 3)], [(4, 9)])
    with pytest.raises(tn.InputError, match=message):
        tn.compare_groups({"a": [judged] * sizes[0], "b": [judged] * sizes[1]}, **options)
