"""Units and metrics against the published scorers, on their made-up NLL curve."""

import json

import numpy as np
import pytest

from turnnat_ray.scoring.dialog_nll import score_dialog
from turnnat_ray.scoring.settings import ScoreSettings
from turnnat_ray.summary.pairs import summarise_pairs
from turnnat_ray.timing.activity import fill
from turnnat_ray.timing.labels import NO_LABEL, native_targets, state_labels

V = {"min_utterance_s": 0.5}
D = V | {"min_unit_frames": 3, "unit_vad_rate": "model", "boundary_fallback": False}
# Frame rate, whether targets are native, and settings.
SCORERS = {
    "checkpoint_dualturn256": (12.5, False, {}),
    "checkpoint_native8": (12.5, True, {}),
    "checkpoint_vap": (50, False, {}),
    "vap": (50, False, V),
    "dualturn": (12.5, True, D),
}


def load(shared, name):
    return json.loads((shared / "golden" / f"{name}.json").read_text())


def score(scorer, activity, duration_s, clip_number=0, **options):
    hz, native, settings = SCORERS[scorer]
    n_frames = activity.shape[1] // 4 if scorer == "dualturn" else int(np.ceil(duration_s * hz))
    valid = (
        native_targets(activity, n_frames)[1]
        if native
        else state_labels(activity, hz, n_frames) != NO_LABEL
    )
    t = np.arange(n_frames) / hz
    curve = (
        2
        + np.sin(0.9 * t + clip_number)
        + 0.5 * np.cos(2.3 * t)
        + 0.02 * t
        + 0.4 * (clip_number % 3)
    )
    nll = np.where(valid, curve, np.nan).astype(np.float32)
    return score_dialog(nll, hz, activity, duration_s, ScoreSettings(**settings | options))


def unit_rows(result):
    return [
        [u.unit_type, u.utterance and u.utterance.speaker, u.start_s, u.end_s, n_frames, nll]
        for u, n_frames, nll in result.units
    ]


def assert_close(ours, expected):
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_close(ours[key], value)
    else:
        assert ours == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("scorer", SCORERS)
def test_sample_clips(shared, scorer):
    golden, labels = load(shared, f"scores_{scorer}"), np.load(shared / "golden" / "labels.npz")
    keys = ("unit_type", "speaker", "start_time", "end_time", "num_frames", "unit_nll")
    results = []
    for number, (name, segment) in enumerate(
        zip(load(shared, "clips"), golden["segment_scores"], strict=True)
    ):
        result = score(scorer, labels[f"{name}/vad_clean"].T > 0, segment["duration_s"], number)
        expected = [
            [u[key] for key in keys]
            for u in golden["units"]
            if u["segment_id"] == segment["segment_id"]
        ]
        assert unit_rows(result) == [pytest.approx(row, abs=1e-5) for row in expected]
        assert_close(
            vars(result),
            {key: segment[key] for key in ("mean_nll", "tail_nll", "dialog_nll", "tail_k")},
        )
        results.append(result)
    if "metrics_json" in golden:
        pairs = {
            f"{side}_{measure}": np.array(
                [getattr(result, measure) for result in results[first::2]]
            )
            for first, side in enumerate(("original", "edited"))
            for measure in ("mean_nll", "tail_nll", "dialog_nll")
        }
        assert_close(
            summarise_pairs(pairs, np.arange(5), []).to_json(), golden["metrics_json"]["overall"]
        )


@pytest.mark.parametrize("scorer", ["checkpoint_dualturn256", "dualturn", "vap"])
def test_edge_cases(shared, scorer):
    for name, case in load(shared, "scores_edge_cases").items():
        if name == "synthetic":
            if scorer == "vap":  # The published scorer drifts on long audio.
                continue
            activity = np.load(shared / "golden" / "labels.npz")["synthetic/vad_clean"].T > 0
        else:
            spans = [np.array(own, np.int64).reshape(-1, 2) for own in case["speech"]]
            activity = np.stack([fill(own, case["frames"]) for own in spans])
        result, expected = (
            score(scorer, activity, case["frames"] / 50, **case["options"]),
            case[scorer],
        )
        if expected["dialog_nll"] is None:
            assert result is None, name
            continue
        assert result.dialog_nll == pytest.approx(expected["dialog_nll"], abs=1e-5), name
        assert len(result.units) == expected["num_units"], name
        if scorer.startswith("checkpoint"):
            assert unit_rows(result) == [
                pytest.approx(row, abs=1e-5) for row in expected["units"]
            ], name


def test_ties_and_unscored_pairs(shared):
    golden = load(shared, "summary_ties")
    pairs = {
        key: np.array([pair[key] for pair in golden["pairs"]], float) for key in golden["pairs"][0]
    }
    assert_close(summarise_pairs(pairs, np.arange(7), []).to_json(), golden["summary"])
