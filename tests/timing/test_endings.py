"""The model of chopped speech, on the demo's voices, whose sentences it was not trained on."""

import numpy as np
import pytest
import soundfile

from tests.support import DEMO_CALL
from tools import train_endings
from turnnat_ray.timing.activity import FRAME_MS
from turnnat_ray.timing.edges import SILENCE_DBFS
from turnnat_ray.timing.endings import chopped_probabilities


@pytest.fixture(scope="module")
def samples():
    return soundfile.read(DEMO_CALL, dtype="float32")[0].T


@pytest.fixture(scope="module")
def whole(samples):
    """Each channel's levels, activity and natural ends."""
    return [(dbfs, active, edges[:, 1]) for dbfs, active, edges in train_endings.hear(samples)]


@pytest.fixture(scope="module")
def cut(samples):
    """Each channel's levels, activity and chopped ends."""
    rng, channels = np.random.default_rng(0), zip(samples, train_endings.hear(samples), strict=True)
    cuts = [train_endings.with_cuts(own, *heard, rng) for own, heard in channels]
    heard = train_endings.hear(np.stack([own for own, _ in cuts]))
    return [
        (dbfs, active, np.array(train_endings.nearest_ends(edges, times_ms)))
        for (dbfs, active, edges), (_, times_ms) in zip(heard, cuts, strict=True)
    ]


def judged(channels, late_ms=0):
    return np.concatenate([chopped_probabilities(*own, ends + late_ms) for *own, ends in channels])


@pytest.mark.parametrize("late_ms", [-40, 0, 120])
def test_cuts_are_found_and_natural_ends_are_not_even_if_misplaced(whole, cut, late_ms):
    natural, chopped = judged(whole, late_ms), judged(cut, late_ms)
    assert min(len(natural), len(chopped)) >= 10
    assert np.mean(chopped > 0.5) >= 0.75
    assert np.mean(natural < 0.5) >= 0.85
    assert natural.max() < 0.95


@pytest.mark.parametrize("gain_db", [-20, 12])
def test_gain_does_not_matter(cut, gain_db):
    scaled = [(dbfs + gain_db, active, ends) for dbfs, active, ends in cut]
    assert judged(scaled) == pytest.approx(judged(cut), abs=1e-4)


def test_an_end_is_judged_alike_alone_and_with_activity_a_frame_shorter(cut):
    dbfs, active, ends = cut[0]
    alone = [chopped_probabilities(dbfs, active[:-1], end[None])[0] for end in ends]
    assert alone == pytest.approx(chopped_probabilities(dbfs, active, ends), abs=0.01)


def test_speech_that_the_recording_cuts_off_is_not_chopped(whole):
    dbfs, active, _ = whole[0]
    stop = dbfs.argmax() + 1
    assert chopped_probabilities(dbfs[:stop], active[:stop], np.array([FRAME_MS * stop])) < 0.5


@pytest.mark.parametrize("n_frames", [0, 1, 3, 100])
@pytest.mark.parametrize("is_active", [False, True])
@pytest.mark.parametrize("level", [SILENCE_DBFS, -20])
def test_nothing_is_chopped_in_a_channel_whose_level_never_falls(n_frames, is_active, level):
    dbfs, active = np.full(n_frames, float(level)), np.full(n_frames, is_active)
    ends_ms = np.array([0, FRAME_MS * n_frames, FRAME_MS * n_frames + 1000])
    assert (chopped_probabilities(dbfs, active, ends_ms) < 0.5).tolist() == [True] * 3
    assert chopped_probabilities(dbfs, active, ends_ms[:0]).shape == (0,)


def test_the_tool_trains_weights_that_repeat_with_the_seed(tmp_path, monkeypatch, samples):
    pytest.importorskip("torch")
    small = {"PIPER_VOICES": {}, "FLITE_VOICES": {"slt": 1}, "N_LINES": 3, "N_UPDATES": 10}
    for name, value in small.items():
        monkeypatch.setattr(train_endings, name, value)
    monkeypatch.setattr(train_endings, "speak", lambda *_: samples[0, : 4 * train_endings.RATE])
    for name in ("first", "second"):
        train_endings.train(tmp_path, tmp_path / name, seed=0)
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
