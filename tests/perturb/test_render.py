"""Nothing but timing may tell a pair's two clips apart."""

import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter

from tests.support import scripted_talk
from turnnat_ray.audio.source import AudioSource, open_audio
from turnnat_ray.perturb.candidates import find_candidates
from turnnat_ray.perturb.edit import render_timing
from turnnat_ray.perturb.layout import TurnLayout
from turnnat_ray.perturb.render import render_audio
from turnnat_ray.perturb.settings import EDIT_TYPES, EditSettings, LevelSettings

RATE = 22_050
FRAME = RATE // 50
PITCHES_HZ = (300, 700)
NOISE = 0.002


def frames_of(samples):
    return samples[:, : samples.shape[1] // FRAME * FRAME].reshape(2, -1, FRAME)


def strength(samples, speaker):
    """Return the amplitude of a speaker's pitch on each channel, per frame."""
    wave = np.exp(2j * np.pi * PITCHES_HZ[speaker] * np.arange(FRAME) / RATE)
    return 2 * np.abs(frames_of(samples) @ wave) / FRAME


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    """Two humming speakers with crosstalk, rumble, a DC offset and digital padding at the start."""
    talk = scripted_talk(5, duration_s=200)
    time_s = np.arange(talk.duration_ms * RATE // 1000) / RATE
    voices = np.zeros((2, len(time_s)))
    for channel, (start, end) in zip(talk.channels, talk.spans_ms * RATE // 1000, strict=True):
        envelope = np.minimum(
            1, np.minimum(np.arange(end - start), np.arange(end - start)[::-1]) / 200
        )
        voices[channel, start:end] = (
            0.2 * envelope * np.sin(2 * np.pi * PITCHES_HZ[channel] * time_s[start:end])
        )
    rumble = lfilter([1], [1, -0.98], np.random.default_rng(0).normal(size=voices.shape))
    samples = (voices + 0.08 * voices[::-1] + NOISE * rumble / rumble.std() + 0.003).astype(
        np.float32
    )
    samples[:, : RATE * 9 // 10] = 0
    path = tmp_path_factory.mktemp("room") / "room.wav"
    soundfile.write(path, samples.T, RATE, "FLOAT")
    levels = np.sqrt((frames_of(samples) ** 2).mean(axis=2))
    layout = TurnLayout((talk.speech_ms(0), talk.speech_ms(1)), talk.duration_ms, talk, levels)
    return layout, AudioSource((str(path),)), samples


@pytest.fixture(scope="module", params=EDIT_TYPES)
def rendered(request, room):
    layout, source, _ = room
    candidates, _ = find_candidates(layout, request.param, EditSettings(), 0, 6)
    candidates = [candidate for candidate in candidates if candidate.start_ms > 1000]
    assert len(candidates) >= 3
    with open_audio(source) as audio:
        return [(c, *render_audio(c, layout, audio, LevelSettings(), 0)) for c in candidates]


def test_one_gain_and_an_untouched_natural_clip(room, rendered):
    for candidate, natural, edited, gain in rendered:
        start = candidate.start_ms * RATE // 1000
        np.testing.assert_allclose(
            natural, gain * room[2][:, start : start + natural.shape[1]], atol=1e-6
        )
        assert np.array_equal(natural[:, : 4 * RATE], edited[:, : 4 * RATE])
        assert 10 * np.log10((natural**2).mean()) == pytest.approx(-20, abs=0.01)


def test_no_digital_silence_dip_or_click(rendered):
    for _, natural, edited, _ in rendered:
        steps = [np.abs(np.diff(frames_of(clip), axis=2)) for clip in (natural, edited)]
        assert steps[1].mean(axis=2).min() > 0.8 * steps[0].mean(axis=2).min()
        # Outside speech and its leak, the largest step from sample to sample is the noise's.
        lulls = [
            np.maximum(strength(clip, 0), strength(clip, 1)).max(axis=0) < 0.004
            for clip in (natural, edited)
        ]
        lulls = [np.convolve(lull, [1, 1, 1], "same") == 3 for lull in lulls]
        assert steps[1][:, lulls[1]].max() < 1.3 * steps[0][:, lulls[0]].max()


def test_each_voice_is_heard_where_the_timing_says_and_nowhere_else(room, rendered):
    for candidate, _, edited, gain in rendered:
        activity = render_timing(candidate, room[0].annotation)[1].activity()
        for speaker in (0, 1):
            heard = strength(edited, speaker)[:, : activity.shape[1]] / gain
            assert ((heard[speaker] > 0.1) == activity[speaker]).mean() > 0.96
            if candidate.edit.edit_type == "hold_instead_of_shift":
                # Not even as a leak on the other channel.
                assert heard[:, ~activity.any(axis=0)].max() < 0.005


def test_the_peak_limit_outranks_the_target_level(room):
    layout, source, _ = room
    candidate = find_candidates(layout, "late_response", EditSettings(), 0, 1)[0][0]
    with open_audio(source) as audio:
        natural, edited, _ = render_audio(
            candidate, layout, audio, LevelSettings(target_rms_dbfs=-2), 0
        )
    assert max(abs(natural).max(), abs(edited).max()) == pytest.approx(10 ** (-1 / 20))
