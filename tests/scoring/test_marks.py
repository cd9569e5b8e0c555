"""Marks on faults: what a wrong one takes with it, and what a mark may never excuse."""

import json
import unicodedata

import pytest

import turnnat_ray as tn
from tests.report.pages import embedded
from tests.support import (
    agent_call,
    make_large,
    read_csv,
    run,
    unwrapped,
    write_csv,
    write_timing,
)
from turnnat_ray.timing.segments import Segments

CALLS = {"a": [0.5, 6, 0.5, 3], "b": [0.5, 0.5], "=é": [4, 0.5]}


@pytest.fixture
def score(tmp_path, capsys):
    def score(*flags, calls=CALLS, out="out"):
        paths = {name: tmp_path / f"{name} {waits_s}.json" for name, waits_s in calls.items()}
        for name in (name for name, path in paths.items() if not path.exists()):
            write_timing(paths[name], agent_call(calls[name]))
        rows = [{"id": name, "timing_path": path} for name, path in paths.items()]
        manifest = write_csv(tmp_path / "calls.csv", rows)
        flags = ["--speakers", "caller,agent", "--output-dir", tmp_path / out, *flags]
        capsys.readouterr()
        code = run("score", "--manifest", manifest, *flags)
        return code, unwrapped("".join(capsys.readouterr()))

    return score


def ids_in(folder):
    return [row["fault_id"].lstrip("'") for row in read_csv(folder / "faults.csv")]


def marks_file(folder, marks):
    rows = [{"fault_id": name, "mark": mark, "note": ""} for name, mark in marks.items()]
    return write_csv(folder / "marks.csv", rows)


def metrics_in(folder):
    return json.loads((folder / "metrics.json").read_text())


def test_a_wrong_fault_leaves_every_count_gate_and_list(score, tmp_path):
    limits = "--fail-if", "agent.gap_max_s>5", "agent.num_slow_reply>2"
    assert score(*limits)[0] == 4
    accented, worst, other = ids_in(out := tmp_path / "out")
    assert worst == "a@13.50-19.50:slow_reply"
    before = metrics_in(out)["figures"]

    marks = marks_file(tmp_path, {worst: "Wrong", other: "right", accented: ""})
    code, printed = score(*limits, "--marks", marks)
    assert code == 0
    assert "Your marks took 1 wrong fault out of every count and list." in printed
    assert "Slow replies 1 1 50% [9, 91]" in printed
    assert "after 6.0 s" not in printed
    assert json.loads((out / "run.json").read_text())["steps"]["score"]["kept"] == 2
    assert ids_in(out) == [accented, other]
    assert [
        one["start_s"] for one in embedded(out / "report.html")["moments"] if one["id"] == "a"
    ] == [33]
    (row,) = (row for row in read_csv(out / "floor.csv") if "marked wrong" in row["reason"])
    assert (row["start_time"], row["outcome"], row["latency_s"]) == ("13.5", "fine", "")
    after = metrics_in(out)["figures"]
    for name, change in {"faults": -1, "long_waits": -1, "fault_chances": 0, "replies": 0}.items():
        assert after[f"agent.num_{name}"] == before[f"agent.num_{name}"] + change, name
    assert after["agent.cost_per_turn"] < before["agent.cost_per_turn"]
    assert after["agent.completed_replies"] == before["agent.completed_replies"]
    assert (after["agent.num_marked_wrong"], after["agent.gap_max_s"]) == (1, 4)

    assert score(*limits)[0] == 4
    assert metrics_in(out)["figures"] == before


def test_a_mark_follows_a_fault_that_moves_a_little_but_excuses_no_worse_one(score, tmp_path):
    marks = marks_file(tmp_path, {"a@13.50-19.50:slow_reply": "wrong", "gone@1-4:stall": "right"})
    _, printed = score("--marks", marks, calls={"a": [0.6, 6.1]})
    assert "took 1 wrong fault" in printed
    assert "Not used: 1 mark on recordings that were not scored here" in printed
    code, printed = score(
        "--marks", marks, "--fail-if", "agent.num_faults>0", calls={"a": [0.5, 7]}
    )
    assert code == 4
    assert "took 0 wrong faults out of every count and list, and 1 mark matched no fault" in printed
    assert metrics_in(tmp_path / "out")["marks"]["unmatched"] == ["a@13.50-19.50:slow_reply"]


def test_a_missing_answer_that_is_wrong_no_longer_lengthens_the_reply_after_it(tmp_path):
    said = [(1, 0.5, 3, ""), (0, 3.5, 6, ""), (0, 10, 13, ""), (0, 17, 20, ""), (1, 21, 24, "")]
    call, roles = Segments.of(said).to_json(), {"speakers": "caller,agent"}
    first, second = tn.judge(call, **roles).faults["fault_id"].to_pylist()

    def longest_s(*wrong):
        marks = marks_file(tmp_path, dict.fromkeys(wrong, "wrong"))
        return tn.judge(call, marks=marks, **roles)["agent.gap_max_s"]

    assert [longest_s(second), longest_s(first), longest_s(first, second)] == [15, 8, 1]
    assert longest_s(second, first) == 1


def test_a_mark_makes_no_figure_worse_and_no_slow_reply_better_than_a_quick_one(tmp_path):
    said = [(1, 0.5, 3, ""), (0, 3.5, 9, ""), (1, 6, 12, ""), (0, 12.5, 15, ""), (1, 19, 28, "")]
    said += [(0, 21, 26, ""), (0, 29, 31, ""), (0, 35, 37, ""), (1, 37.5, 40, "")]
    call, roles = Segments.of(said).to_json(), {"speakers": "caller,agent"}
    before = tn.judge(call, **roles)
    ids = dict(zip(*before.faults.select(["fault", "fault_id"]).to_pydict().values(), strict=True))
    assert ids.keys() == {"cut_off", "slow_reply", "talk_over", "no_answer"}
    rates = [
        n
        for n in before.figures
        if n.startswith("agent.") and n.endswith(("_rate", "_share", "_turn"))
    ]
    after = {}
    for kind, name in ids.items():
        after[kind] = tn.judge(call, marks=marks_file(tmp_path, {name: "wrong"}), **roles)
        assert [n for n in rates if (after[kind][n] or 0) > (before[n] or 0)] == [], kind
    assert before["agent.interruption_rate"] > after["cut_off"]["agent.interruption_rate"] == 0
    assert (before["agent.yield_p50_s"], after["talk_over"]["agent.yield_p50_s"]) == (7, None)

    marks = marks_file(tmp_path, {"recording@6.50-9.50:slow_reply": "wrong"})
    quick, marked = (tn.judge(agent_call([s]).to_json(), marks=marks, **roles) for s in (1.9, 3))
    assert marked["agent.num_faults"] == 0
    assert marked["agent.cost_per_turn"] > quick["agent.cost_per_turn"]


def test_a_file_as_a_spreadsheet_saves_it_gives_the_same(score, tmp_path):
    score()
    accented, worst, _ = ids_in(tmp_path / "out")
    decomposed = unicodedata.normalize("NFD", accented)
    text = f"Who;Mark;Fault ID\r\nann; WRONG ;'{decomposed}\r\nbob;wrong;{worst}\r\n;;\r\n"
    (marks := tmp_path / "marks.csv").write_bytes(text.encode("utf-8-sig"))
    assert "took 2 wrong faults" in score("--marks", marks)[1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("fault_id,mark\na@1-2:stall,no\n", "row 2: its mark must be right, wrong or blank"),
        ("fault_id,mark\na,wrong\n", "row 2: its fault_id must be one from faults.csv"),
        ("fault_id,mark\na@1-2:gap,wrong\n", "row 2: its fault_id must be one from faults.csv"),
        ("id,verdict\na,wrong\n", "needs the columns fault_id and mark"),
        (
            "fault_id,mark\na@1-2:stall,right\na@1.0-2:stall,wrong\n",
            "row 3: row 2 marks this fault",
        ),
        (None, "no such file"),
    ],
)
def test_a_bad_file_is_refused_before_any_work(score, tmp_path, text, cause):
    if text:
        (tmp_path / "marks.csv").write_text(text)
    code, printed = score("--marks", tmp_path / "marks.csv")
    assert (code, cause in printed, (tmp_path / "out").exists()) == (2, True, False)


def test_a_large_run_takes_marks_and_compare_counts_them(score, tmp_path, monkeypatch, capsys):
    make_large(monkeypatch)
    calls = {f"c{n}": [0.5, 3 + n] for n in range(8)}
    score(calls=calls, out="old")
    marks = marks_file(tmp_path, {f"c{n}@13.50-{16.5 + n}:slow_reply": "wrong" for n in (1, 6)})
    assert "took 2 wrong faults" in score("--marks", marks, calls=calls, out="new")[1]
    assert (
        run("compare", tmp_path / "old", tmp_path / "new", "--output-dir", tmp_path / "both") == 0
    )
    printed = unwrapped(capsys.readouterr().out)
    assert "Marks took 0 wrong faults out of the old calls, and 2 out of the new." in printed
