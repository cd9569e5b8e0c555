"""Comparing systems, limits and own norms, through the commands."""

import json

import numpy as np
import pytest

from tests.support import (
    make_large,
    read_csv,
    run,
    timing_corpus,
    unwrapped,
    write_csv,
    write_timing,
)
from turnnat_ray.commands.options.judging import ScoreOptions
from turnnat_ray.commands.score import score_recordings
from turnnat_ray.summary import groups as score_groups
from turnnat_ray.timing.segments import Segments

N_PROMPTS, PROMPT_END_S = 8, 8.0


def exchange(system, prompt):
    """A prompt with an awkward pause, and one system's answer. Some prompts slow all systems."""
    rows = [(0, 0.5, 2.5, ""), (0, 6.0, PROMPT_END_S, "")]
    start_s = PROMPT_END_S + 0.2 * (prompt + 1)
    rows += {
        "prompt": [(1, start_s, start_s + 4, "")],
        "slower": [(1, start_s + 0.1, start_s + 4.1, "")],
        "mute": [],
        "gives up": [(1, 3.0, 3.4, "")],
        "nonstop": [(1, 0, 20, "")],
        "breathless": [(1, at_s, at_s + 2.7, "") for at_s in np.arange(0, 17, 3.0)],
        "patchy": [(1, 8.1, 12, "")] if prompt % 2 else [],
    }[system]
    return Segments.of(rows, 20)


SYSTEMS = ("prompt", "slower", "mute", "gives up", "nonstop", "breathless", "patchy")


@pytest.fixture(scope="module")
def compare(tmp_path_factory):
    folder = tmp_path_factory.mktemp("systems")
    rows = [
        {
            "id": f"{system}{n}",
            "timing_path": write_timing(folder / f"{system}{n}.json", exchange(system, n)),
            "system": system,
            "question": f"q{n}",
            "speakers": "caller, agent",
        }
        for system in SYSTEMS
        for n in range(N_PROMPTS)
    ]
    manifest = write_csv(folder / "m.csv", rows)

    def compare(**options):
        options = {"group_by": "system", "score_from": PROMPT_END_S + 0.1} | options
        return score_recordings(
            ScoreOptions(workers=0, manifest=manifest, output_dir=folder / "out", **options)
        )

    return compare


@pytest.mark.slow
@pytest.mark.parametrize("score_from", [0, PROMPT_END_S + 0.1])
def test_mute_and_nonstop_systems_never_rank_first(compare, score_from):
    summary = compare(score_from=score_from, pair_by="question").summary
    groups = {group["name"]: group for group in summary["groups"]}
    assert (groups["prompt"]["rank"], groups["slower"]["rank"]) == (1, 2)
    unscored = {name: group["figures"]["unscored_share"]["value"] for name, group in groups.items()}
    assert [unscored[name] for name in ("prompt", "patchy", "mute", "nonstop")] == [0, 0.5, 1, 1]
    assert (
        groups["mute"]["rank"] is groups["nonstop"]["rank"] is groups["breathless"]["rank"] is None
    )


@pytest.mark.slow
def test_a_system_that_leaves_the_prompt_hanging_shows_as_unanswered(compare):
    figures = compare().summary["figures"]
    assert figures["gives_up.agent.unanswered_share"] == 1
    assert figures["prompt.agent.unanswered_share"] == 0


@pytest.mark.slow
def test_pairing_on_prompts_finds_a_difference_that_the_prompts_would_hide(compare):
    name = "slower-prompt.agent.gap_p50_s"
    apart, paired = (compare(pair_by=one).summary["figures"] for one in (None, "question"))
    assert apart[name] == paired[name] == pytest.approx(0.1)
    assert apart[f"{name}.ci95_low"] < 0 < paired[f"{name}.ci95_low"]


@pytest.mark.slow
def test_dealing_recordings_into_blocks_changes_no_figure(compare, monkeypatch):
    def values():
        figures = compare(pair_by="question").summary["figures"]
        return {name: value for name, value in figures.items() if "ci95" not in name}

    one_each = values()
    monkeypatch.setattr(score_groups, "MAX_BLOCKS", 3)
    assert values() == pytest.approx(one_each)


@pytest.mark.slow
def test_groups_merged_from_shards_give_the_figures_of_one_pass(compare, monkeypatch):
    whole = compare(pair_by="question").summary
    make_large(monkeypatch)
    merged = compare(pair_by="question").summary
    assert merged["figures"] == pytest.approx(whole["figures"])
    assert len(whole["figures"]) > 1000


@pytest.mark.slow
def test_the_prompt_is_out_of_the_units_too(compare):
    tables = compare().tables
    assert min(tables["units"]["end_time"].to_pylist()) > PROMPT_END_S
    assert min(tables["events"]["end_time"].to_pylist()) > PROMPT_END_S


@pytest.mark.slow
def test_pooled_quantiles_equal_those_of_the_turns(compare):
    outcome = compare()
    turns = outcome.tables["turns"].to_pylist()
    gaps = [one["latency_s"] for one in turns if one["role"] == "agent" and one["latency_s"] >= 0]
    for name, share in {"p50": 0.5, "p90": 0.9, "p95": 0.95, "max": 1}.items():
        figure = outcome.summary["figures"][f"agent.gap_{name}_s"]
        assert figure == pytest.approx(np.quantile(gaps, share))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limit", "exit_code"),
    [
        ("slower.agent.gap_p90_s>1.2", 4),
        ("slower.agent.gap_p90_s>2", 0),
        ("mute.agent.gap_p90_s>2", 4),
    ],
)
def test_limits_set_the_exit_code(compare, limit, exit_code):
    assert compare(fail_if=limit, score_from=PROMPT_END_S, report=False).exit_code == exit_code


def test_a_bad_cell_costs_its_row_and_counts_as_unscored(tmp_path):
    timing = write_timing(tmp_path / "t.json", exchange("prompt", 0))
    cells = [("a,b", "8"), ("alone", ""), ("", "soon"), ("", "")]
    rows = [
        {"id": n, "timing_path": timing, "speakers": speakers, "score_from_s": from_s}
        for n, (speakers, from_s) in enumerate(cells)
    ]
    manifest = write_csv(tmp_path / "m.csv", rows)
    outcome = score_recordings(
        ScoreOptions(workers=0, manifest=manifest, output_dir=tmp_path / "out")
    )
    assert [one.split(":")[0] for one in outcome.failures["reason"].to_pylist()] == [
        "speakers",
        "score_from_s",
    ]
    assert outcome.summary["figures"]["unscored_share"] == 0.5
    assert outcome.tables["segment_scores"]["judged_s"].to_pylist() == [12, 20]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--group-by", "version"], "no column 'version'"),
        (["--pair-by", "id"], "needs --group-by"),
        (["--group-by", "id", "--pair-by", "id"], "in every group"),
        (["--speakers", "agent"], "two different names"),
        (["--norms", "talk0.json"], "not a norms.json"),
    ],
)
def test_bad_options_stop_the_run_before_it_starts(flags, message, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run("score", "--manifest", timing_corpus(tmp_path, 2, 10), *flags) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "results").exists()


def test_own_norms_from_the_human_channel(tmp_path, capsys):
    """The human takes 1.5-2.5 s to reply and the machine 6 s."""
    rng, rows, time_s = np.random.default_rng(0), [], 0.0
    for _ in range(150):
        reply_s = time_s + 2 + rng.uniform(1.5, 2.5)
        rows += [(1, time_s, time_s + 2, ""), (0, reply_s, reply_s + 2, "")]
        time_s = reply_s + 8
    timing = write_timing(tmp_path / "long.json", Segments.of(rows))
    manifest = write_csv(tmp_path / "desk.csv", [{"id": "long", "timing_path": timing}])
    assert (
        run("norms", "--manifest", manifest, "--output-dir", tmp_path / "n", "--human-channel", 0)
        == 0
    )
    norms = json.loads((tmp_path / "n" / "norms.json").read_text())
    assert [one["corpus"] for one in norms["distributions"]] == ["desk", *["Switchboard"] * 5]
    gaps_s = [reply[1] - prompt[2] for prompt, reply in zip(rows[::2], rows[1::2], strict=True)]
    assert norms["figures"]["gap_p50_s"] == pytest.approx(np.median(gaps_s), abs=0.001)

    def findings(*flags):
        assert run("score", "--timing", timing, "--output-dir", tmp_path / "s", *flags) == 0
        return [int(row["num_findings"]) for row in read_csv(tmp_path / "s" / "speaker_scores.csv")]

    assert findings() == [150, 149]
    human, machine = findings("--norms", tmp_path / "n" / "norms.json")
    assert (human < 12, machine) == (True, 149)
    assert "of replies in desk" in capsys.readouterr().out


def test_too_little_talk_gives_no_norms(tmp_path, capsys):
    assert (
        run("norms", "--manifest", timing_corpus(tmp_path, 1, 30), "--output-dir", tmp_path / "n")
        == 2
    )
    assert "too small for norms" in capsys.readouterr().err


@pytest.mark.slow
def test_harper_valleys_slow_replies_show(shared, tmp_path):
    manifest = shared / "data" / "natural.csv"
    summary = score_recordings(
        ScoreOptions(workers=0, manifest=manifest, output_dir=tmp_path, group_by="corpus")
    ).summary
    assert summary["groups"][-1]["name"] == "harper_valley"
    assert summary["figures"]["spokenwoz-harper_valley.gap_p50_s.ci95_high"] < 0


def named(folder, groups, **columns):
    """Write a manifest with a recording, or a pair, in each group. Its files need not exist."""
    cells = {"timing_path": "a.json", "natural_timing_path": "b.json", "edit_type": "early_entry"}
    rows = [{"id": n, "system": name, **cells} for n, name in enumerate(groups)]
    for column, values in columns.items():
        rows = [row | {column: value} for row, value in zip(rows, values, strict=True)]
    return write_csv(folder / "m.csv", rows)


@pytest.mark.parametrize(
    ("command", "groups", "columns", "clash"),
    [
        ("score", ["agent", "agent_v2"], {}, "the speaker 'agent' and of the group 'agent'"),
        ("score", ["v 1", "v_1"], {}, "the group 'v 1' and of the group 'v_1'"),
        ("score", ["bot", "v2"], {"speakers": ["", "user,bot"]}, "the speaker 'bot' and"),
        ("score", ["v1", "v2"], {"speakers": ["a b,c", "a_b,c"]}, "'a b' and of the speaker 'a_b'"),
        ("score", ["v1", "v1.agent"], {}, "'agent' in the group 'v1' and of the group 'v1.agent'"),
        ("score", ["a", "b", "b-a"], {}, "the group 'b-a' and of the difference 'b' - 'a'"),
        ("evaluate", ["early_entry", "v2"], {}, "the type 'early_entry' and of the group"),
        ("evaluate", ["v1", "v2"], {"edit_type": ["a b", "a_b"]}, "'a b' and of the type 'a_b'"),
    ],
)
def test_figures_that_would_share_a_name_stop_the_run_before_it_starts(
    tmp_path, capsys, command, groups, columns, clash
):
    flags = "--group-by", "system", "--speakers", "caller,agent", "--output-dir", tmp_path / "out"
    assert run(command, "--manifest", named(tmp_path, groups, **columns), *flags) == 2
    assert clash in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.fixture
def late_and_unscored(tmp_path):
    """A manifest of one type's pairs: two that are told apart, and one too short to score."""
    for name, delay_s in (("natural", 0), ("late", 1.5), ("later", 3)):
        turns = [(0, 1, 6, ""), (1, 6.3 + delay_s, 12, ""), (0, 12.3, 18, "")]
        write_timing(tmp_path / f"{name}.json", Segments.of(turns, 21))
    write_timing(tmp_path / "short.json", Segments.of([(0, 0, 1, ""), (1, 1, 2, "")]))
    shared = {"natural_timing_path": "natural.json", "edit_type": "late_response"}
    rows = [{"id": n, "timing_path": f"{n}.json"} | shared for n in ("short", "late", "later")]
    return write_csv(tmp_path / "pairs.csv", rows)


def test_an_unscored_pair_is_shown_only_for_want_of_others(late_and_unscored, tmp_path):
    def roles(*flags):
        run("evaluate", "--manifest", late_and_unscored, "--output-dir", tmp_path / "out", *flags)
        pairs = json.loads((tmp_path / "out" / "highlights.json").read_text())["pairs"]
        return {pair["id"]: pair["role"] for pair in pairs}

    assert roles() == {"later": "clearest", "late": "least clear"}
    assert roles("--limit", 1) == {"short": "not scored"}


def test_one_pair_has_no_interval_for_a_limit_to_pass(late_and_unscored, tmp_path, capsys):
    flags = "--manifest", late_and_unscored, "--output-dir", tmp_path / "out", "--limit", 2
    assert run("evaluate", *flags, "--fail-if", "delta_nll_ci95_low<=0", "delta_nll_mean<=0") == 4
    shown = capsys.readouterr().out
    assert "FAILED: --fail-if delta_nll_ci95_low<=0: it could not be measured" in shown
    assert "from 1 of 2 recordings, which is too few" in unwrapped(shown)
