"""`turnnat figures`, and the check of `--fail-if` names before the work."""

import json
import os
import re
import shutil

import pytest
import yaml

from tests.support import (
    DEMO_CALL,
    DEMO_MANIFEST,
    ROOT,
    agent_call,
    run,
    write_csv,
    write_timing,
)
from turnnat_ray import FiguresOptions, InputError, list_figures
from turnnat_ray.commands import costs
from turnnat_ray.commands.command import all_commands
from turnnat_ray.commands.planning import is_no_pipe
from turnnat_ray.figures import LimitSettings
from turnnat_ray.report.pages.figures import FIGURE_HELP

CALLS = {"manifest": "calls.csv"}
GROUPS = CALLS | {"group_by": "version"}
NAMED = {"speakers": "caller,agent"}
EOT = {"manifest": "audio.csv", "livekit": False, "detector": "timing", "checks": "sample"}
RUNS = {
    "channels": ("score", CALLS),
    "groups": ("score", GROUPS | NAMED),
    "a reference": ("score", GROUPS | {"reference_group": "v 1.0", "agent": "1"}),
    "a transcript's names": ("score", {"timing": "named.json"}),
    "given and own names": ("score", {"timing": "named.json", "speakers": "Dr. Ann,them"}),
    "names beside audio": ("score", {"audio": "call.ogg"}),
    "many names": ("score", {"manifest": "people.csv"}),
    "two runs": ("compare", {"old": "groups", "new": "a transcript's names"}),
    "a pair": ("score-pair", {"natural_audio": "call.ogg", "perturbed_audio": "call.ogg"}),
    "pairs": ("evaluate", {"manifest": "pairs.csv", "group_by": "version"}),
    "new pairs": ("perturb-and-score", {"natural_csv": str(DEMO_MANIFEST), "limit": 1}),
    "tasks": ("duplex-bench", GROUPS),
    "detectors": ("eot evaluate", EOT | {"threshold": "0.7", "max_wait_ms": 600}),
    "logged": ("eot evaluate", EOT | {"scores": "detectors/predictions.csv"}),
}


def write_named(path, names):
    segments = agent_call([1, 3]).to_json()
    named = [one | {"speaker": names[one["channel"]]} for one in segments]
    path.write_text(json.dumps({"segments": named}))


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    write_timing(folder / "call.timing.json", agent_call([1, 3]))
    row = {"timing_path": "call.timing.json", "task": "turn_taking", "task_time_s": 6.5}
    rows = [row | {"id": f"c{n}", "version": f"v {n % 3 + 1}.0"} for n in range(9)]
    write_csv(folder / "calls.csv", rows)
    write_csv(folder / "people.csv", [one | {"speakers": f"{one['id']},bot"} for one in rows])
    pair = {"natural_timing_path": "call.timing.json", "edit_type": "late_response"}
    write_csv(folder / "pairs.csv", [one | pair for one in rows])
    write_named(folder / "named.json", ["Dr. Ann", "Assistant"])
    shutil.copy(DEMO_CALL, folder / "call.ogg")
    write_named(folder / "call.json", ["Bo", "bot"])
    write_csv(folder / "audio.csv", [{"audio_path": DEMO_CALL}])
    return folder


@pytest.fixture(autouse=True)
def _in_inputs(inputs, monkeypatch):
    monkeypatch.chdir(inputs)


def options_of(name, values):
    kind = all_commands()[name].options
    quick = {"workers": 0, "report": False}
    return kind(**values, **{key: one for key, one in quick.items() if key in kind.model_fields})


@pytest.fixture(scope="module")
def figures(inputs):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(inputs)
        return {
            key: all_commands()[name]
            .run(options_of(name, own | {"output_dir": key}))
            .summary["figures"]
            for key, (name, own) in RUNS.items()
        }


def foreseen(key, limits, can_read=is_no_pipe):
    name, values = RUNS[key]
    options = options_of(name, values | {"output_dir": key, "fail_if": limits})
    return all_commands()[name].spec_of(options).figures(can_read)


def test_each_command_with_limits_has_a_legend_and_a_run_here():
    takers = {
        name for name, one in all_commands().items() if issubclass(one.options, LimitSettings)
    }
    assert takers == FIGURE_HELP.keys()
    assert takers - {"eot all"} == {name for name, _ in RUNS.values()}


@pytest.mark.slow
@pytest.mark.parametrize("key", RUNS)
def test_every_figure_of_a_run_was_foreseen(key, figures):
    limits = [f"{name}>0" for name in figures[key]]
    assert limits
    informed, blind = foreseen(key, limits), foreseen(key, limits, lambda _: False)
    assert informed.lacking(limits) == []
    assert [name for name in blind.lacking(limits) if not blind.figures.may_have(name)] == []
    assert blind.lacking(["gap_p91_s>0"])
    assert not blind.figures.may_have("gap_p91_s")


@pytest.mark.slow
@pytest.mark.parametrize("key", ["groups", "a reference", "two runs", "tasks", "detectors"])
def test_every_measure_of_a_run_is_explained(key, figures):
    explained = list_figures(FiguresOptions(run_dir=RUNS[key][0])).tables["figures"]["name"]
    stems = {re.sub(r"@.*|\.ci95_\w+", "", name).rpartition(".")[2] for name in figures[key]}
    assert stems <= set(explained.to_pylist())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "wrong", "advice"),
    [
        ("channels", "gap_p90", "the nearest are gap_p90_s"),
        ("channels", "agent.gap_p90_s", "--agent or --speakers caller,agent names one"),
        ("channels", "talk_share", ".talk_share"),
        ("groups", "agnet.gap_p90_s", "the nearest are agent.gap_p90_s"),
        ("groups", "caller.num_cut_off", "agent.num_cut_off"),
        ("groups", "v_4.0.agent.gap_p90_s", "Its groups: v_1.0, v_2.0, v_3.0."),
        ("groups", "v_2.0-v_1.0.nll.ci95_low", "v_2.0-v_1.0.agent.nll.ci95_low"),
        ("groups", "v_2.0.reference_distance", "lists the names"),
        ("a reference", "v_3.0-v_2.0.gap_p50_s", "v_3.0-v_1.0.gap_p50_s"),
        ("a transcript's names", "Dr._Anne.talk_share", "the nearest are Dr._Ann.talk_share"),
        ("names beside audio", "Bob.talk_share", "the nearest are Bo.talk_share"),
        ("two runs", "new-odl.gap_p90_s", "the nearest are new-old.gap_p90_s"),
        ("a pair", "accuracy", "pairwise_accuracy"),
        ("pairs", "late_reponse.c_index", "the nearest are late_response.c_index"),
        ("new pairs", "early_entry.c_index", "Its types: late_response."),
        ("tasks", "v_1.0.pause.takeover_rate", "v_1.0.turn_taking.takeover_rate"),
        ("detectors", "timng.auc", "the nearest are timing.auc"),
        ("detectors", "missed_end_rate@0.75", "missed_end_rate@0.7"),
        ("logged", "p_eott.auc", "the nearest are p_eot.auc"),
    ],
)
def test_a_wrong_name_is_refused_before_any_work(key, wrong, advice, figures, tmp_path):
    name, values = RUNS[key]
    options = options_of(name, values | {"output_dir": tmp_path / "out", "fail_if": f"{wrong}>1"})
    with pytest.raises(InputError, match="can have no figure") as refusal:
        all_commands()[name].run(options)
    assert advice in str(refusal.value)
    assert wrong not in figures[key]
    assert not (tmp_path / "out").exists()


def test_a_name_may_be_spelt_in_any_case(tmp_path):
    line = "score", "--timing", "named.json", "--output-dir", tmp_path, "--fail-if"
    assert run(*line, "assistant.gap_max_s>9", "DR._ANN.talk_share>0.9") == 0


def test_a_speaker_that_unread_files_may_name_is_left_to_the_run(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(costs, "SAMPLED_RECORDINGS", 2)
    line = "score", "--manifest", "calls.csv", "--output-dir", tmp_path, "--fail-if"
    assert run(*line, "Cy.talk_shar>1") == 2
    assert run(*line, "Cy.talk_share>1") == 4
    assert "only the run can show whether it has Cy.talk_share" in capsys.readouterr().err


def test_the_check_waits_for_no_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "stuck.json")
    options = options_of("score", {"manifest": [pipe], "fail_if": "Cy.nll>1"})
    assert all_commands()["score"].spec_of(options).figures(is_no_pipe).figures.may_have("Cy.nll")


def job(folder, *stages):
    (folder / "job.yaml").write_text(yaml.safe_dump({"stages": list(stages)}))
    return folder / "job.yaml"


@pytest.mark.parametrize(
    ("name", "values", "complaint"),
    [
        ("score", GROUPS | {"fail_if": "v_4.0.gap_p90_s>1"}, "no figure v_4.0.gap_p90_s"),
        ("score", CALLS | {"group_by": "verson"}, "--group-by: there is no column 'verson'"),
        ("score", GROUPS | {"pair_by": "promt"}, "--pair-by: there is no column 'promt'"),
        ("score", GROUPS | {"reference_group": "v1"}, "there is no group 'v1'"),
        ("evaluate", {"manifest": "pairs.csv", "group_by": "verson"}, "no column 'verson'"),
        ("eot all", EOT | {"group_by": "verson"}, "no column 'verson'"),
        ("duplex-bench", CALLS | {"group_by": "verson"}, "no column 'verson'"),
        ("compare", {"old": "first", "new": "first", "fail_if": "new.gap>1"}, "no figure new.gap"),
    ],
)
@pytest.mark.parametrize("flags", [(), ("--dry-run",)], ids=["run", "dry run"])
def test_a_later_stages_mistake_stops_a_job_at_once(
    name, values, complaint, flags, tmp_path, capsys
):
    stages = {"score": CALLS | {"output_dir": "first"}}, {name: values | {"output_dir": "second"}}
    assert run("run", job(tmp_path, *stages), *flags) == 2
    assert re.search(f"stage 2 \\({name}\\): .*{complaint}", capsys.readouterr().err)
    assert not os.path.exists("first")


def test_a_job_is_not_refused_for_what_an_earlier_stage_will_make(tmp_path):
    scores = str(tmp_path / "scores")
    gate = {"old": scores, "new": f"{scores}2", "fail_if": "new.Assistant.gap_p50_s>9"}
    stages = (
        {"score": {"timing": "named.json", "output_dir": f"{scores}2"}},
        {"score": {"timing": "named.json", "output_dir": scores}},
        {"compare": gate | {"output_dir": str(tmp_path / "compared")}},
    )
    assert run("run", job(tmp_path, *stages)) == 0


def test_submit_checks_the_measures_without_reaching_a_cluster(tmp_path, capsys):
    stage = {"score": {"manifest": "/on/the/cluster.csv", "fail_if": "agent.gap_p91_s>1"}}
    assert run("submit", job(tmp_path, stage), "--address", "http://127.0.0.1:1") == 2
    assert "the nearest are agent.gap_p9" in capsys.readouterr().err


def test_the_list_gives_meanings_units_and_directions_in_80_columns(capsys):
    assert run("figures") == 0
    shown = capsys.readouterr().out
    assert max(map(len, shown.splitlines())) <= 80
    assert all(name in shown for name in FIGURE_HELP)
    assert re.search(r"gap_p90_s [^(]+\(seconds; lower is better\)", " ".join(shown.split()))
    assert run("figures", "eot") == 0
    assert "gap_p90_s  " not in capsys.readouterr().out


@pytest.mark.slow
def test_a_runs_list_is_short_until_a_word_opens_it(figures, capsys):
    assert run("figures", "groups") == 0
    shown = capsys.readouterr().out
    assert len(shown.splitlines()) < 60 < len(figures["groups"]) / 10
    assert "v_2.0-v_1.0." in shown
    assert run("figures", "groups", "--match", "V_2.0-v_1.0", "agent.gap_p50") == 0
    assert "  v_2.0-v_1.0.agent.gap_p50_s  0 [0, 0]\n" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("key", ["groups", "two runs", "pairs", "tasks", "detectors"])
def test_a_runs_table_has_all_its_figures(key, figures):
    table = list_figures(FiguresOptions(run_dir=key)).tables["figures"]
    assert dict(zip(*table.to_pydict().values(), strict=True)) == figures[key]


@pytest.mark.parametrize("name", ["run", "groups_run", "pairs_run", "eot_run"])
def test_stored_runs_are_listed(name):
    assert len(list_figures(FiguresOptions(run_dir=ROOT / "tests/stored" / name)).display) > 5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["new pairs"], "give one of its folders: generated, scores"),
        (["groups", "--match", "jitter"], "has jitter"),
        (["--match", "nothing"], "no figure has such a name"),
    ],
)
def test_nothing_to_list_is_an_error(words, complaint, figures, capsys):
    assert run("figures", *words) == 2
    assert complaint in capsys.readouterr().err
