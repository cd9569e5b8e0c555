from dataclasses import replace

import numpy as np
import pytest

from tests.support import drawn, scripted_talk
from turnnat_ray.models.loading import describe_model
from turnnat_ray.models.settings import ModelSettings
from turnnat_ray.models.timing import load_timing_model
from turnnat_ray.scoring.dialog_nll import score_dialog, utterances
from turnnat_ray.scoring.frames import frame_nlls
from turnnat_ray.scoring.settings import ScoreSettings
from turnnat_ray.summary.pairs import discrimination

SETTINGS = ScoreSettings()


def test_a_pause_joins_an_utterance_unless_the_partner_fills_it():
    activity = drawn(
        "####.####.####...####",
        ".........#...........",
        frames_per_mark=25,
    )
    found = [(one.speaker, one.start_s, one.end_s) for one in utterances(activity, 50, SETTINGS)]
    assert found == [(0, 0, 4.5), (0, 5, 7), (0, 8.5, 10.5), (1, 4.5, 5)]


def test_dialog_nll_is_half_the_mean_and_half_the_worst_quarter():
    activity = drawn("......##........", "..........##....", frames_per_mark=50)
    nll = np.repeat(np.float32([9, 9, 1, 2, 3, 6, 9, 9]), 100)
    score = score_dialog(nll, 50, activity, 16, SETTINGS)
    assert [unit.nll for unit in score.units] == [1, 2, 3, 6]
    assert (score.mean_nll, score.tail_nll, score.dialog_nll) == (3, 6, 4.5)


def test_c_index_equals_counting_all_pairs():
    natural, edited = np.random.default_rng(0).integers(20, size=(2, 200)).astype(float)
    differences = edited[:, None] - natural
    result = discrimination(natural, edited, np.arange(200))
    assert result.c_index_concordant == (differences > 0).sum()
    assert result.c_index_wrong == (differences < 0).sum()
    assert result.c_index_ci95_low < result.c_index < result.c_index_ci95_high


def test_copies_of_a_recording_do_not_narrow_the_interval():
    natural, edited = np.random.default_rng(1).normal(size=(2, 20))

    def width(n_copies, sources):
        result = discrimination(natural.repeat(n_copies), edited.repeat(n_copies), sources)
        return result.pairwise_accuracy_ci95_high - result.pairwise_accuracy_ci95_low

    assert width(10, np.arange(20).repeat(10)) == pytest.approx(width(1, np.arange(20)))
    assert width(10, np.arange(200)) < width(1, np.arange(20)) / 2


def test_a_few_agreeing_pairs_do_not_claim_certainty():
    result = discrimination(np.zeros(4), np.ones(4), np.arange(4))
    assert result.pairwise_accuracy == 1
    assert result.pairwise_accuracy_ci95_low == pytest.approx(0.51, abs=0.01)


def test_windows_neither_drift_nor_lose_frames():
    info = describe_model(ModelSettings())
    activity = scripted_talk(0, duration_s=250).activity()
    whole = frame_nlls(load_timing_model(info), [activity], SETTINGS)[0].joint
    short = load_timing_model(replace(info, window_s=60))
    windowed = frame_nlls(short, [activity], SETTINGS)[0].joint
    assert np.array_equal(np.isnan(whole), np.isnan(windowed))
    assert np.nanmean(np.abs(whole - windowed)) < 0.05
