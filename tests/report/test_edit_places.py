"""Where a report marks a pair's edit, in each of its clips."""

import json

import pytest

from tests.report.pages import STALL_S, embedded
from tests.support import DEMO_CALL, DEMO_MANIFEST, read_csv, run


def marked(folder):
    rows = embedded(folder / "report.html")["rows"]
    return {row["id"]: [clip["focus_s"] for clip in row["clips"]] for row in rows}


def test_the_natural_clip_is_marked_only_where_time_was_put_in(pairs, stalled):
    at_s = pytest.approx(stalled[1], abs=0.001)
    assert marked(pairs)["p"] == [[at_s, at_s], [at_s, pytest.approx(stalled[1] + STALL_S)]]


def test_without_a_description_the_first_sample_that_differs_marks_it(stalled, tmp_path):
    clips = ["--natural-audio", DEMO_CALL, "--perturbed-audio", stalled[0]]
    assert run("score-pair", *clips, "--output-dir", tmp_path) == 0
    ((start_s, end_s), edited) = marked(tmp_path)["stalled"]
    assert stalled[1] <= start_s == end_s == edited[0] < stalled[1] + 1


@pytest.mark.slow
def test_our_late_response_marks_the_gap_that_each_clip_has(tmp_path):
    flags = ["--natural-csv", DEMO_MANIFEST, "--split", "s", "--per-type", 1]
    assert run("perturb", *flags, "--types", "late_response", "--out-root", tmp_path) == 0
    (row,) = read_csv(manifest := tmp_path / "manifests/s.csv")
    assert run("evaluate", "--manifest", manifest, "--output-dir", tmp_path / "out") == 0
    ((natural, edited),) = marked(tmp_path / "out").values()
    (edit,) = json.loads((manifest.parent / row["json_path"]).read_text())["edit_meta"]["edits"]
    gap_s = edit["pre_response_gap_ms"] / 1000
    assert natural[1] - natural[0] == pytest.approx(max(0, gap_s))
    assert edited[1] - edited[0] == pytest.approx(gap_s + edit["delay_ms"] / 1000)


def test_the_published_pairs_are_marked_by_their_sidecars(shared, tmp_path):
    assert run("evaluate", "--manifest", shared / "data/pairs.csv", "--output-dir", tmp_path) == 0
    rows = embedded(tmp_path / "report.html")["rows"]
    spans = {
        row["group"]: [round(s, 1) for c in row["clips"] for s in c["focus_s"]] for row in rows
    }
    assert spans == {
        "early_entry": [7.4, 10.0, 7.4, 8.6],
        "late_response": [9.2, 9.7, 9.2, 11.3],
        "shift_instead_of_hold": [14.7, 14.7, 14.7, 18.2],
        "hold_instead_of_shift": [12.8, 14.3, 12.8, 14.3],
        "excessive_backchannel": [11.4, 15.9, 11.4, 15.9],
    }
