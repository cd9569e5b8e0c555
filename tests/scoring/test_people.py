"""What ranks conversations must follow people's ratings, and no crude edit may win by it."""

import numpy as np
import pytest
from scipy.stats import spearmanr

import turnnat_ray as tn
from tests.support import SHARED, read_csv, run
from tools.judge_ratings import figures_of
from tools.judge_reference_ranks import EDITS, UNEDITED, ranks

RATINGS = SHARED / "data" / "ratings"


def talk(offsets_s, turn_s=3):
    spans, start_s = ([], []), 0
    for number, offset_s in enumerate([*offsets_s, 0]):
        spans[number % 2].append((start_s, start_s + turn_s))
        start_s += turn_s + offset_s
    return [np.array(own) for own in spans]


def offset_of(offsets_s):
    scores = tn.judge(talk(offsets_s), trust_timing=True).scores
    return scores["offset_total_s"] / scores["num_offsets"]


def test_the_offset_credits_a_brief_overlap_and_charges_a_long_one():
    assert offset_of([0.4, -0.3]) == pytest.approx(0.05)
    assert offset_of([0.4, -1.7]) == pytest.approx((0.4 - 0.5 + 2 * 1.0) / 2)
    assert offset_of([0.4, 9]) == pytest.approx(2.2)


def test_a_turn_that_gets_no_answer_counts_as_the_latest_reply():
    spans = [np.array([(0, 3), (7, 10)]), np.array([(10.4, 13)])]
    scores = tn.judge(spans).scores
    assert (scores["offset_total_s"], scores["num_offsets"]) == (pytest.approx(4.4), 2)


@pytest.mark.slow
def test_neither_doubled_overlaps_nor_closed_gaps_score_best():
    rng = np.random.default_rng(0)
    talks = [[(1000 * own).astype(int) for own in talk(rng.normal(0.2, 0.6, 60))] for _ in range(8)]
    groups = {
        name: [tn.judge([own / 1000 for own in edit(one)], trust_timing=True) for one in talks]
        for name, edit in EDITS.items()
    }
    assert ranks(tn.compare_groups(groups))[UNEDITED][0] == 1
    for name in ("offset_total_s", "timing_surprise"):
        means = {edit: np.mean([one.scores[name] for one in own]) for edit, own in groups.items()}
        assert min(means, key=means.get) == UNEDITED


@pytest.mark.slow
@pytest.mark.skipif(not RATINGS.exists(), reason="needs people's ratings in ../shared")
def test_the_scores_do_not_run_against_ratings_of_flow(tmp_path):
    flags = "--output-dir", tmp_path, "--no-report"
    assert run("score", "--manifest", RATINGS / "conversations.parquet", *flags) == 0
    rows = read_csv(RATINGS / "flow.csv")
    found = {
        name: spearmanr(values, [float(row["flow"]) for row in rows]).statistic
        for name, values in figures_of(str(tmp_path), [row["conversation"] for row in rows]).items()
    }
    assert found["clipped_offset_s"] <= -0.28
    assert found["timing_surprise"] <= -0.25
    assert found["dialog_nll"] <= 0.05
