"""Roles, an agent's tables and figures, and its ranks, through `score`."""

import json

import numpy as np
import pytest
from markdown_it import MarkdownIt
from praatio import textgrid

from tests.support import agent_call, read_csv, run, scripted_talk, shown, write_csv, write_timing
from turnnat_ray.commands.options.judging import ScoreOptions
from turnnat_ray.commands.score import score_recordings
from turnnat_ray.report.blocks import Table
from turnnat_ray.report.markdown import escaped
from turnnat_ray.timing.segments import Segments

KINDS = ("slow_reply", "no_answer", "dead_air", "cut_off", "talk_over", "false_stop")


@pytest.fixture
def score(tmp_path):
    def score(annotation, **options):
        timing = write_timing(tmp_path / "call.json", annotation)
        return score_recordings(ScoreOptions(timing=timing, output_dir=tmp_path / "out", **options))

    return score


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"speakers": "caller,agent"}, '0 is the user ("caller"), channel 1 is the agent.'),
        ({"speakers": "user,Assistant"}, '0 is the user, channel 1 is the agent ("Assistant")'),
        ({"speakers": "me,bot"}, 'channel 1 is the agent ("bot")'),
        ({"speakers": "Kim,Ava", "agent": "ava"}, 'channel 1 is the agent ("Ava")'),
        ({"agent": 1}, "channel 0 is the user, channel 1 is the agent."),
        ({"speakers": "bot,Ava", "agent": "1"}, 'channel 0 is the user ("bot")'),
    ],
)
def test_the_agent_is_found_named_and_has_its_figures(score, options, said):
    outcome = score(agent_call([0.8, 2.5, 3]), **options)
    assert said in shown(outcome)
    figures = outcome.summary["figures"]
    assert (figures["agent.num_slow_reply"], figures["agent.gap_p50_s"]) == (2, 2.5)


def test_without_an_agent_there_are_findings_and_no_faults(score):
    outcome = score(agent_call([0.8, 2.5, 3]), speakers="Kim,Ava")
    assert "neither is an agent" in shown(outcome)
    assert "Ava replied after 3.0 s, slower than" in shown(outcome)
    assert len(outcome.tables["faults"]) == 0
    assert not any("fault" in name for name in outcome.summary["figures"])


def test_an_annotations_own_names_give_the_roles(tmp_path):
    rows = [("Bot", 0, 2), ("Kim", 3, 5), ("Bot", 8, 10)]
    call = write_csv(
        tmp_path / "c.csv", [dict(zip(("speaker", "start", "end"), r, strict=True)) for r in rows]
    )
    for options in ({}, {"speakers": "caller,agent"}):
        outcome = score_recordings(ScoreOptions(timing=call, output_dir=tmp_path / "o", **options))
        assert outcome.summary["figures"]["agent.gap_max_s"] == 3
        names = ["caller", "agent"] if options else ["Kim", "Bot"]
        assert outcome.tables["turns"]["speaker"].to_pylist() == names


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--speakers", "Kim,Ava", "--agent", "Eve"], "the speakers are Kim and Ava"),
        (["--agent", "2"], "or 0 or 1"),
        (["--speakers", "agent,Ava", "--agent", "Ava"], "the other speaker is named agent"),
        (["--slow-reply-s", "0"], "greater than 0"),
    ],
)
def test_an_unclear_agent_or_limit_is_an_error(tmp_path, capsys, flags, message):
    call = write_timing(tmp_path / "call.json", agent_call([1]))
    assert run("score", "--timing", call, "--output-dir", tmp_path / "o", *flags) == 2
    assert message in capsys.readouterr().err


def test_no_fault_is_a_zero(score):
    outcome = score(agent_call([1, 1.2]), agent=1, fail_if="agent.faults_per_min>0")
    names = [name for kind in (*KINDS, "faults") for name in (f"num_{kind}", f"{kind}_per_min")]
    assert {outcome.summary["figures"][f"agent.{name}"] for name in names} == {0}
    assert outcome.exit_code == 0
    assert "made no faults in 6 chances, but it is slower than people." in shown(outcome)


def test_latency_from_an_annotation_is_exact(score):
    latencies_s = [0.613, 1.237, 2.501, 0.9, -0.15]
    outcome = score(agent_call(latencies_s), speakers="caller,agent")
    turns = [row for row in outcome.tables["turns"].to_pylist() if row["speaker"] == "agent"]
    assert [row["latency_s"] for row in turns] == latencies_s
    assert [row["start_s"] - row["prompt_end_s"] for row in turns] == pytest.approx(latencies_s)
    expected = {"num_replies": 5, "slow_reply_share": 0.2, "gap_max_s": 2.501} | {
        f"gap_p{rank}_s": np.percentile(latencies_s[:4], rank) for rank in (50, 90, 95)
    }
    figures = outcome.summary["figures"]
    assert {name: figures[f"agent.{name}"] for name in expected} == pytest.approx(expected)


def test_a_slow_reply_to_an_eager_yes_crosses_its_limit(shared, tmp_path):
    call, limit = shared / "cases" / "eager_yes" / "call.csv", "agent.gap_p90_s>1.2"
    flags = ["--speakers", "caller,agent", "--fail-if", limit, "--output-dir", tmp_path]
    assert run("score", "--timing", call, *flags) == 4
    assert json.loads((tmp_path / "metrics.json").read_text())["figures"]["agent.gap_p90_s"] == 2.5


def test_a_talk_over_is_the_agents_and_is_quoted_everywhere(score, tmp_path):
    rows = [
        (1, 0, 2, "Hello."),
        (0, 3, 5, "When do you open?"),
        (1, 6, 12, "We open at nine."),
        (0, 8, 14, "No, on Sundays."),
        (1, 15, 17, "At ten."),
    ]
    outcome = score(Segments.of(rows, 18), speakers="caller,agent")
    (fault,) = read_csv(tmp_path / "out" / "faults.csv")
    sentence = "0:08 agent talked on for 4.0 s after caller barged in"
    expected = {"segment_id": "call", "fault": "talk_over", "start_time": "8", "end_time": "12"}
    expected |= {"measure_s": "4", "sentence": sentence, "user_said": "No, on Sundays."}
    assert expected.items() <= fault.items()
    assert outcome.summary["figures"]["agent.talk_over_per_min"] == pytest.approx(60 / 14)
    assert not any(outcome.tables["events"]["finding"].to_pylist())
    for name in ("summary.md", "report.html", "segment_scores.csv"):
        assert sentence in (tmp_path / "out" / name).read_text()
    assert run("report", tmp_path / "out", "--export", "textgrid") == 0
    grid = textgrid.openTextgrid(tmp_path / "out" / "textgrid" / "call.TextGrid", False)
    assert [tuple(one) for one in grid.getTier("faults").entries] == [(8, 12, sentence)]


def test_many_slow_replies_do_not_bury_a_cut_off(score):
    outcome = score(agent_call([9] * 20 + [-0.5]), agent=1)
    assert "the agent cut the user off" in shown(outcome)
    assert shown(outcome).count("replied after") == 4  # The worst moment, and three examples.


def test_the_roles_change_no_published_score(score):
    without, with_agent = (
        score(scripted_talk(0, 40), agent=a).summary["figures"] for a in (None, 0)
    )
    for name in ("dialog_nll", "timing_surprise", "gap_p50_s"):
        assert without[name] == with_agent[name] is not None


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    """The best agent has the slowest callers, and is on the other channel."""
    folder, rows = tmp_path_factory.mktemp("versions"), []
    habits = {"1.9": (1.0, 6), "1.10": (1.3, 0.3), "*new* | <b>": (2.4, 0.3)}
    for version, (latency_s, caller_s) in habits.items():
        for n in range(5):
            call = agent_call([latency_s] * (3 + n), caller_s, agent=int(version != "1.9"))
            path = write_timing(folder / f"{len(rows)}.json", call)
            speakers = "bot,caller" if version == "1.9" else "caller,agent"
            rows.append({"timing_path": path, "version": version, "speakers": speakers})
    manifest = write_csv(folder / "m.csv", rows)
    return score_recordings(
        ScoreOptions(manifest=manifest, output_dir=folder / "out", group_by="version", workers=0)
    )


def test_groups_rank_and_show_by_the_agents_own_figures(versions):
    assert [group["name"] for group in versions.summary["groups"]][:2] == ["1.9", "1.10"]
    (table,) = (one for one in versions.display if "By version" in str(one))
    column = [cell.text for cell in table.header].index("Reply gap p50")
    assert [row[column].text for row in table.rows] == ["1.00 s", "1.30 s", "2.40 s"]


def score_many(folder, calls, **options):
    """Take (annotation, its manifest's cells) pairs."""
    rows = [
        {"timing_path": write_timing(folder / f"{n}.json", call), **cells}
        for n, (call, cells) in enumerate(calls)
    ]
    manifest = write_csv(folder / "m.csv", rows)
    return score_recordings(
        ScoreOptions(manifest=manifest, output_dir=folder / "out", workers=0, **options)
    )


def test_a_baseline_of_people_leaves_the_agents_their_own_ranks(tmp_path):
    calls = [
        (agent_call([0.6] * 3, 6), {"system": "good", "speakers": "caller,agent"}),
        (agent_call([0.6, 0.6, -1], 0.3), {"system": "cuts", "speakers": "caller,agent"}),
        (agent_call([0.3] * 3, 0.3), {"system": "human", "speakers": "caller,desk"}),
    ]
    outcome = score_many(tmp_path, calls * 5, group_by="system")
    ranks = [(group["name"], group["rank"]) for group in outcome.summary["groups"]]
    assert ranks == [("good", 1), ("cuts", 2), ("human", None)]
    assert "human (no agent: both speakers)" in shown(outcome)


def test_an_agent_that_changes_channel_has_a_column_of_its_own(tmp_path):
    for name, agent in (("ann", "bot"), ("zoe", "assistant")):
        rows = [
            {"speaker": agent, "start": 0, "end": 2},
            {"speaker": agent, "start": 6.5, "end": 9},
        ]
        write_csv(tmp_path / f"{name}.csv", [*rows, {"speaker": name, "start": 2.5, "end": 5}])
    manifest = write_csv(tmp_path / "m.csv", [{"timing_path": f"{n}.csv"} for n in ("ann", "zoe")])
    outcome = score_recordings(
        ScoreOptions(manifest=manifest, output_dir=tmp_path / "o", workers=0)
    )
    (table,) = (one for one in outcome.display if isinstance(one, Table))
    assert (table.header[1].text, table.rows[0][1].text) == ("the agent", "1.50 s")


def test_one_agent_among_many_calls_decides_nothing(tmp_path):
    calls = [
        (agent_call([latency_s] * 3), {"v": v, "speakers": "a,b" if v == "new" and n else "a,bot"})
        for v, latency_s in {"old": 1, "new": 3}.items()
        for n in range(6)
    ]
    summary = score_many(tmp_path, calls, group_by="v").summary
    assert not summary["differences"][0]["enough_recordings"]
    assert summary["figures"]["new-old.agent.faults_per_min"] > 0
    assert summary["figures"]["new-old.agent.faults_per_min.ci95_low"] is None


def test_differences_go_both_ways_and_versions_sort_as_numbers(versions):
    assert "1.10 - 1.9" in [one["name"] for one in versions.summary["differences"]]
    figures = versions.summary["figures"]
    assert figures["1.10-1.9.agent.gap_p50_s"] == pytest.approx(0.3)
    assert figures["1.9-1.10.agent.gap_p50_s"] == pytest.approx(-0.3)
    forward, back = (f"{one}.agent.talk_share" for one in ("1.10-1.9", "1.9-1.10"))
    assert figures[f"{back}.ci95_low"] == -figures[f"{forward}.ci95_high"]
    assert figures[f"{back}.ci95_low"] < figures[f"{back}.ci95_high"]


def test_the_summary_keeps_users_text_as_text(versions):
    with open(f"{versions.output_dir}/summary.md", encoding="utf-8") as file:
        page = MarkdownIt().enable("table").render(file.read())
    assert "<td>*new* | &lt;b&gt;</td>" in page
    for text in ("[a](b)", "# a", "1. a", "- a", "`a`", "_a_", "![a](b)", "a\\", "&amp;", "~~a~~"):
        (_, inline, _) = MarkdownIt().enable("strikethrough").parse(escaped(text))
        assert [(token.type, token.content) for token in inline.children] == [("text", text)]
