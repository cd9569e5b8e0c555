"""Faults of a recording that would otherwise pass for bad timing."""

import numpy as np
import pytest
import soundfile
from scipy.signal import fftconvolve

from tests.audio.media import RATE, source_of, speech_of, talk, write_coded, write_plain
from tests.support import drawn
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.errors import InputError
from turnnat_ray.perturb.layout import load_layout
from turnnat_ray.perturb.settings import TurnSettings
from turnnat_ray.vad.loading import find_speech, load_speech
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.speech import channel_health, channel_warnings


def heard(tmp_path, samples, rate=RATE, **fields):
    return speech_of(write_plain(tmp_path / "a.wav", samples, rate, subtype="FLOAT"), **fields)


def with_leak(samples, delay_ms, rate=RATE, gain=0.1):
    late = np.pad(samples, ((0, 0), (delay_ms * rate // 1000, 0)))[::-1, : samples.shape[1]]
    return samples + gain * late


@pytest.mark.parametrize("delay_ms", [0, 150])
def test_a_leak_is_measured_and_can_be_suppressed(tmp_path, delay_ms):
    clean = heard(tmp_path, talk(60))
    leaky = heard(tmp_path, with_leak(talk(60), delay_ms))
    mended = heard(tmp_path, with_leak(talk(60), delay_ms), suppress_leakage=True)
    assert clean.warnings == ()
    for leak in leaky.profile.leaks:
        assert leak == (pytest.approx(-20, abs=1), delay_ms)
    assert "channel 1 leaks into channel 0 at -20 dB" in leaky.warnings[0]
    assert (leaky.published_activity == clean.activity).mean() < 0.8
    assert (mended.published_activity == clean.activity).mean() >= 0.97
    assert (leaky.activity == clean.activity).mean() >= 0.97
    assert all("(suppressed)" in warning for warning in mended.warnings)


def test_an_echo_through_a_room_is_found_on_its_side_alone(tmp_path):
    samples, time_s = talk(60), np.arange(RATE // 4) / RATE
    room = np.random.default_rng(0).normal(size=len(time_s)) * 10 ** (-3 * time_s / 0.25)
    room = np.r_[np.zeros(RATE // 5), 1, room / np.linalg.norm(room) / 2]
    samples[0] += 0.1 * fftconvolve(samples[1], room)[: samples.shape[1]]
    mended = heard(tmp_path, samples, suppress_leakage=True)
    assert mended.profile.leaks == ((pytest.approx(-19, abs=3), pytest.approx(200, abs=20)), None)
    assert (mended.published_activity == heard(tmp_path, talk(60)).activity).mean() >= 0.97


@pytest.mark.parametrize("source", ["silero", "rms"])
def test_suppression_reaches_perturbs_turns_through_the_cache(tmp_path, source):
    def spoken_ms(name, samples, **fields):
        recording = Recording(name, source_of(write_plain(tmp_path / name, samples), **fields))
        settings, cache = TurnSettings(turn_source=source, threshold=0.005), str(tmp_path / "cache")
        first, again = (load_layout(recording, settings, cache).speech_ms[0] for _ in range(2))
        assert np.array_equal(first, again)
        return np.diff(first).sum()

    clean_ms, leaky = spoken_ms("a.wav", talk(30)), with_leak(talk(30), 150)
    assert spoken_ms("b.wav", leaky) > 1.3 * clean_ms
    assert spoken_ms("b.wav", leaky, suppress_leakage=True) == pytest.approx(clean_ms, rel=0.05)


@pytest.mark.slow
def test_the_real_calls_are_healthy_and_a_leak_in_them_is_undone(tmp_path, shared):
    agreements = []
    for path in sorted(shared.glob("data/calls/*/*.flac")):
        clean, (samples, rate) = speech_of(path), soundfile.read(path, dtype="float32")
        assert clean.warnings == (), path
        for delay_ms in (0, 150):
            leaky = with_leak(samples.T, delay_ms, rate)
            copy = write_plain(tmp_path / "a.wav", leaky, rate, subtype="FLOAT")
            recording = Recording("a", source_of(copy, suppress_leakage=True))
            mended = find_speech(recording, VadSettings(), None)
            assert all(mended.profile.leaks), path
            agreements.append((mended.published_activity == clean.published_activity).mean())
    assert len(agreements) == 40
    assert min(agreements) >= 0.97
    assert np.mean(agreements) >= 0.99


@pytest.mark.parametrize("how", ["copied", "quieter", "inverted", "panned", "mp3", "two codecs"])
def test_both_voices_in_both_channels_are_refused(tmp_path, how):
    mix = talk().sum(axis=0)
    gains = {"quieter": 0.5, "inverted": -1}.get(how, 1)
    samples = with_leak(talk(), 0, gain=0.7) if how == "panned" else np.stack([mix, gains * mix])
    if how == "mp3":
        paths = [write_coded(tmp_path / "a.mp3", samples, RATE, "libmp3lame")]
    elif how == "two codecs":
        paths = [
            write_coded(tmp_path / "a.mp3", mix, RATE, "libmp3lame"),
            write_coded(tmp_path / "a.opus", mix, RATE, "libopus"),
        ]
    else:
        paths = [write_plain(tmp_path / "a.wav", samples)]
    with pytest.raises(InputError, match=r"both channels carry the same sound.*--allow-mono"):
        speech_of(*paths)
    assert "all speech counts as overlap" in speech_of(*paths, allow_mono=True).warnings[-1]


@pytest.mark.parametrize("offset", [0, 8 / 32768])
def test_a_channel_that_dies_is_flagged_from_then(tmp_path, offset):
    samples = talk(60)
    samples[1, 30 * RATE :] = offset
    speech = heard(tmp_path, samples)
    assert speech.dead_from_s == (None, pytest.approx(30, abs=0.3))
    assert speech.warnings == (f"channel 1 is dead from {speech.dead_from_s[1]:.1f} s",)


def test_a_silent_channel_and_a_dropout_are_flagged(tmp_path):
    samples = talk(60) * [[1], [0]]
    assert heard(tmp_path, samples).dead_from_s == (None, 0)
    samples[1] = talk(60)[1]
    samples[1, 20 * RATE : 40 * RATE] = 0
    speech = heard(tmp_path, samples)
    assert speech.dead_from_s == (None, None)
    assert "channel 1 drops out from 20" in speech.warnings[0]


@pytest.mark.parametrize(
    ("partner", "noise", "dead_from_s"),
    [
        ("..##...###.####################.", 0, None),  # A gated line's speaker listens.
        ("..##...##..#####...#####...####.", 0, 6),
        ("..##...##..#####...#####...####.", 1e-3, None),  # The line is up, and nobody answers.
    ],
)
def test_silence_alone_does_not_make_a_channel_dead(partner, noise, dead_from_s):
    activity = drawn("##..##" + "." * 26, partner, frames_per_mark=50)
    levels = (0.1 * activity + noise) * np.random.default_rng(0).uniform(0.5, 1, activity.shape)
    assert channel_health(activity, levels, 0).dead_from_s == dead_from_s


def test_quiet_speech_and_a_noisy_room_are_reported(tmp_path):
    clean = heard(tmp_path, talk())
    samples = talk() * [[0.03], [1]]
    samples[1] += np.random.default_rng(0).normal(0, 0.02, samples.shape[1])
    speech = heard(tmp_path, samples)
    assert speech.health[0].speech_dbfs == pytest.approx(clean.health[0].speech_dbfs - 30, abs=2)
    assert speech.health[1].noise_dbfs == pytest.approx(-34, abs=1)
    quiet, noisy = speech.warnings
    assert quiet.startswith("channel 0 is very quiet")
    assert noisy.startswith("channel 1 is noisy")


@pytest.mark.parametrize("noise", [0, 0.005])
def test_what_counts_as_quiet_follows_each_channels_floor(tmp_path, noise):
    speaks = heard(tmp_path, talk()).activity.repeat(RATE // 50, axis=1)
    samples = talk() * speaks + np.random.default_rng(0).normal(0, noise, speaks.shape)
    path = write_plain(tmp_path / "a.wav", samples)
    layout = load_layout(Recording("a", source_of(path)), TurnSettings(), None)
    lull = ~speaks.any(axis=0)[:: RATE // 50]
    assert layout.quiet[:, lull].mean() > 0.75


@pytest.mark.parametrize("n_samples", [1, 500])
def test_a_moment_of_audio_has_no_speech(tmp_path, n_samples):
    source = source_of(write_plain(tmp_path / "a.wav", talk(1)[:, :n_samples]))
    layout = load_layout(Recording("a", source), TurnSettings(), None)
    assert layout.warnings == ("channel 0 has no speech", "channel 1 has no speech")


def test_nonstop_speech_is_flagged():
    health = channel_health(drawn("#" * 100, "#." * 50), None, 0)
    assert list(channel_warnings(health, 0)) == ["channel 0 never stops speaking"]


@pytest.mark.parametrize(("stated_s", "n_warnings"), [(20.5, 0), (45, 1)])
def test_the_decoded_length_outranks_the_manifests(tmp_path, stated_s, n_warnings):
    source = source_of(write_plain(tmp_path / "a.wav", talk()))
    speech = load_speech(Recording("a", source, expected_duration_s=stated_s), VadSettings(), None)
    assert (speech.duration_s, len(speech.warnings)) == (20, n_warnings)


@pytest.mark.parametrize("redacting", ["a.json", "session.json"])
def test_a_new_redaction_outdates_the_cache_and_the_results(tmp_path, redacting):
    (session := tmp_path / "session.json").write_text("{}")
    audio = write_plain(tmp_path / "a.wav", talk())
    recording = Recording("a", source_of(audio, session_json=str(session)))
    before = recording.version()
    assert load_speech(recording, VadSettings(), str(tmp_path)).activity.any()
    (tmp_path / redacting).write_text('{"redacted_segments": [{"start_sec": 0, "end_sec": 20}]}')
    assert not load_speech(recording, VadSettings(), str(tmp_path)).activity.any()
    assert recording.version() != before
