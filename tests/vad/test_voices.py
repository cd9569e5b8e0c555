"""Background sound, echo and offsets give the clean call's timing, or a doubt."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import turnnat_ray as tn
from tests.audio.media import RATE, source_of, talk, write_plain
from tests.support import drawn, read_csv, run, write_csv
from tools import judge_lines, line_sounds
from turnnat_ray.audio.resample import resample
from turnnat_ray.call import Call
from turnnat_ray.corpus.recording import Reading, Recording
from turnnat_ray.io.documents import npz_bytes, parse_npz
from turnnat_ray.scoring.analysis import Rules, analyse
from turnnat_ray.vad import cache, profile
from turnnat_ray.vad.background import ChannelLevels
from turnnat_ray.vad.loading import find_speech
from turnnat_ray.vad.own_voice import doubtful_sounds
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.speech import Speech, channel_health

DURATION_S = 60
SPEECH_RMS = line_sounds.sounding_rms(talk(DURATION_S)[1], RATE)


@pytest.fixture
def heard(tmp_path):
    def own(samples, cache_dir=None, **fields):
        source = source_of(write_plain(tmp_path / "a.wav", samples), **fields)
        return judge_lines.heard(source, cache_dir)[0]

    return own


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    path = write_plain(tmp_path_factory.mktemp("clean") / "a.wav", talk(DURATION_S))
    return judge_lines.heard(source_of(path), None)[0]


def latencies_ms(voices):
    return [one.latency_ms for one in judge_lines.replies(voices)]


def scaled(sound, under_db):
    return sound * SPEECH_RMS / line_sounds.sounding_rms(sound, RATE) * 10 ** (-under_db / 20)


def background(kind, n_samples, under_db):
    rng = np.random.default_rng(0)
    if kind == "talk":
        others = [talk(DURATION_S).sum(axis=0)[::-1]]
        return scaled(line_sounds.talk(n_samples, RATE, rng, others), under_db)
    return scaled(getattr(line_sounds, kind)(n_samples, RATE, rng), under_db)


def with_wait(clean, sound):
    """Return the call with `sound` put in channel 1 just before a reply, and the true latencies."""
    replies, samples = judge_lines.replies(clean), talk(DURATION_S)
    number = next(n for n, one in enumerate(replies) if one.channel and one.latency_ms > 300)
    at = (replies[number].start_ms - 100) * RATE // 1000
    wait = np.random.default_rng(0).normal(0, samples[:, at - 800 : at].std(), (2, len(sound)))
    wait[1] += sound
    expected = latencies_ms(clean)
    expected[number] += 1000 * len(sound) // RATE
    return np.concatenate([samples[:, :at], wait, samples[:, at:]], axis=1), expected


def with_echo(delays_s, under_db, channels=(0,), is_in_room=False):
    samples, dry = talk(DURATION_S), talk(DURATION_S)
    for channel in channels:
        echo = line_sounds.late(dry[1 - channel], RATE, delays_s) * 10 ** (-under_db / 20)
        rng = np.random.default_rng(0)
        samples[channel] += line_sounds.in_room(echo, RATE, rng) if is_in_room else echo
    return samples


def test_a_clean_call_keeps_its_activity(tmp_path):
    source = source_of(write_plain(tmp_path / "a.wav", talk(DURATION_S)))
    own, published = judge_lines.heard(source, None)
    assert (own.warnings, own.doubts) == ((), ())
    assert np.array_equal(own.activity, published.activity)
    assert latencies_ms(own) == latencies_ms(published)


@pytest.mark.parametrize(("kind", "under_db"), [("music", 12), ("office", 20)])
def test_background_does_not_end_a_wait(heard, clean, kind, under_db):
    samples, expected_ms = with_wait(clean, background(kind, 4 * RATE, under_db))
    own = heard(samples)
    assert own.doubts == ()
    assert latencies_ms(own) == pytest.approx(expected_ms, abs=100)


def test_talk_that_ignores_the_turns_does_not_end_a_wait(heard, clean):
    samples, expected_ms = with_wait(clean, np.zeros(4 * RATE))
    samples[1] += background("talk", samples.shape[1], 20)
    assert latencies_ms(heard(samples)) == pytest.approx(expected_ms, abs=100)


def test_a_blip_does_not_end_the_wait_for_an_agent(heard, clean):
    spoken = talk(DURATION_S)[1].reshape(-1, RATE // 5)
    blip = scaled(spoken[spoken.std(axis=1).argmax()], 12)
    samples, expected_ms = with_wait(clean, np.pad(blip, (RATE // 5, 3 * RATE)))
    own = heard(samples)
    assert (own.warnings, own.doubts) == ((), ())
    replies = analyse(Call(replace(own, doubtful=None), agent=1), Rules()).account.replies
    assert [one.latency_ms for one in replies] == pytest.approx(expected_ms, abs=40)


def test_talk_throughout_is_no_interruption_and_leaves_the_line_alive(heard, clean):
    samples = talk(DURATION_S)
    samples[1] += background("talk", samples.shape[1], 25)
    own = heard(samples)
    assert judge_lines.outcome(own, clean) == "right"
    assert own.warnings[0].startswith("channel 1 has background sound about 2")
    health = channel_health(own.activity, own.levels, 1)
    assert (health.dead_from_s, health.dropouts_s) == (None, ())


@pytest.mark.parametrize(("kind", "reason"), [("talk", "other talk"), ("office", "music or noise")])
def test_background_near_the_speakers_level_is_doubted(heard, kind, reason):
    samples = talk(DURATION_S)
    samples[1] += background(kind, samples.shape[1], 6)
    (doubt,) = heard(samples).doubts
    assert doubt.startswith(reason)
    assert "--timing" in doubt


@pytest.mark.parametrize("gain", [0.25, 0.08])
def test_a_speaker_who_turns_softer_is_kept_whole(tmp_path, gain):
    samples = talk(DURATION_S)
    samples[1, 30 * RATE :] *= gain
    own, published = judge_lines.heard(source_of(write_plain(tmp_path / "a.wav", samples)), None)
    assert (own.warnings, own.doubts) == ((), ())
    assert np.array_equal(own.activity, published.activity)


def test_padding_moves_no_edge(heard, clean):
    padded = heard(np.pad(talk(DURATION_S), ((0, 0), (0, 90 * RATE))))
    assert latencies_ms(padded) == latencies_ms(clean)


def test_a_soft_backchannel_is_kept(heard, clean):
    samples, replies = talk(DURATION_S), judge_lines.replies(clean)
    start = next(one for one in replies if one.channel).start_ms * RATE // 1000
    turn = max((one for one in replies if not one.channel), key=lambda t: t.end_ms - t.start_ms)
    at = (turn.start_ms + 1000) * RATE // 1000
    samples[1, at : at + RATE // 2] += 0.1 * samples[1, start : start + RATE // 2]
    frame = (turn.start_ms + 1200) // 20
    assert heard(samples).activity[1, frame] > clean.activity[1, frame]


@pytest.mark.parametrize(
    ("delays_s", "channels", "is_in_room", "late"),
    [
        ([0.15], (0, 1), False, "-20 dB, 150 ms late (left out, but DialogNLL"),
        ([2.0], (0,), False, "-20 dB, 2000 ms late"),
        ([0.8, 1.2], (0, 1), True, " ms late"),
    ],
)
def test_an_echo_is_left_out_unasked(heard, clean, delays_s, channels, is_in_room, late):
    own = heard(with_echo(delays_s, 20, channels, is_in_room))
    assert judge_lines.outcome(own, clean) == "right"
    assert own.warnings[0].startswith("channel 1 leaks into channel 0 at ")
    assert late in own.warnings[0]
    assert len(own.warnings) == len(channels)


def test_only_the_flag_takes_a_stepping_echo_out_of_the_published_activity(tmp_path, clean):
    path = write_plain(tmp_path / "a.wav", with_echo([0.7, 1.5], 20, is_in_room=True))
    (own, published), (flagged, suppressed) = (
        judge_lines.heard(source_of(path, suppress_leakage=flag), str(tmp_path))
        for flag in (False, True)
    )
    assert (published.activity == clean.activity).mean() < 0.9
    assert (suppressed.activity == clean.activity).mean() > 0.97
    assert np.array_equal(own.activity, flagged.activity)
    assert flagged.warnings[0].endswith("(suppressed)")


def test_an_echo_as_loud_as_the_speaker_is_doubted(heard):
    assert "echo" in heard(with_echo([1.0], 2)).doubts[0]


@pytest.mark.parametrize("offsets", [(0.002, 0), (0.3, -0.3)])
def test_an_offset_changes_nothing_of_our_own(heard, clean, offsets):
    own = heard(talk(DURATION_S) + np.array(offsets)[:, None])
    assert (own.warnings, own.doubts) == ((), ())
    assert latencies_ms(own) == pytest.approx(latencies_ms(clean), abs=20)
    for channel in (0, 1):
        found, true = (channel_health(one.activity, one.levels, channel) for one in (own, clean))
        assert found[:3] == pytest.approx(true[:3], abs=0.2)


def test_padding_gains_no_offset(heard):
    own = heard(np.pad(talk(10) + 0.1, ((0, 0), (0, 2 * RATE))))
    assert not own.levels[:, -90:].any()


def as_released(entry):
    stored = parse_npz(entry.read_bytes(), ("facts", "levels", "probabilities"))
    facts = json.loads(stored.pop("facts").tobytes()) | {"leaks": [None, None]}
    for name in ("doubts", "leak_steps", "has_offset", "is_centred", "prints_edition"):
        del facts[name]
    entry.write_bytes(npz_bytes(facts=np.frombuffer(json.dumps(facts).encode(), "u1"), **stored))


@pytest.mark.parametrize(
    ("kind", "n_cold", "n_renewed"), [("clean", 1, 1), ("echo", 2, 2), ("offset", 2, 2)]
)
def test_audio_is_decoded_only_as_often_as_needed(tmp_path, monkeypatch, kind, n_cold, n_renewed):
    samples = with_echo([1.0], 20) if kind == "echo" else talk(30) + 0.05 * (kind == "offset")
    source, opened = source_of(write_plain(tmp_path / "a.wav", samples)), []
    monkeypatch.setattr(
        profile, "open_audio", lambda s, real=profile.open_audio: opened.append(s) or real(s)
    )
    first, _ = (judge_lines.heard(source, str(tmp_path))[0] for _ in range(2))
    assert len(opened) == n_cold

    entry = Path(cache.entry_path(source, str(tmp_path)))
    for other in set(tmp_path.glob("profiles/*/*")) - {entry}:
        other.unlink()
    as_released(entry)
    renewed, _ = (judge_lines.heard(source, str(tmp_path))[0] for _ in range(2))
    assert len(opened) == n_cold + n_renewed
    assert np.array_equal(renewed.activity, first.activity)
    assert renewed.warnings == first.warnings


def test_a_released_entry_with_a_misread_clock_is_measured_again(tmp_path):
    source = source_of(write_plain(tmp_path / "a.wav", talk(10)))
    true = cache.cached_profile(source, str(tmp_path))
    entry, warnings = (
        Path(cache.entry_path(source, str(tmp_path))),
        ("the audio's clock starts at",),
    )
    entry.write_bytes(cache.PROFILE.to_bytes(replace(true, warnings=warnings, n_samples=1)))
    assert cache.cached_profile(source, str(tmp_path)).n_samples == 1
    as_released(entry)
    assert cache.cached_profile(source, str(tmp_path)).n_samples == true.n_samples


@pytest.mark.parametrize("n_samples", [1, 500, 8000])
def test_a_moment_of_audio_is_no_error(heard, n_samples):
    assert heard(talk(3)[:, -n_samples:] + 0.1).doubts == ()


@pytest.mark.slow
def test_no_real_recording_is_doubted(shared, cache_dir):
    paths = [path for path in shared.glob("data/*/*/*") if path.suffix in (".flac", ".mp3")]
    assert len(paths) > 50
    for path in paths:
        own, _ = judge_lines.heard(source_of(path), cache_dir)
        assert own.doubts == (), path
        assert own.warnings == () or "calls" not in path.parts, path


@pytest.mark.slow
def test_a_speaker_who_talks_at_the_wrong_times_is_not_doubted(heard, shared, cache_dir):
    for call in judge_lines.read_calls(str(shared / "data" / "natural.csv"), 0, cache_dir):
        for late_s in (2, 4, 7):
            user, agent = resample(call.samples, judge_lines.RATE, RATE)
            assert heard(np.stack([user, np.roll(agent, late_s * RATE)])).doubts == (), call.name


@pytest.mark.parametrize("case", ["hold_music_hides_wait", "background_talk", "echo_800ms"])
def test_the_reported_cases_give_the_clean_calls_figures(shared, case):
    own, true = (
        judge_lines.heard(source_of(shared / "cases" / name / "call.flac"), None)[0]
        for name in (case, "clean")
    )
    # The clean call ends on a faint word, which background talk may drown.
    assert latencies_ms(own)[:2] == pytest.approx(latencies_ms(true)[:2], abs=100)
    assert len(latencies_ms(own)) <= len(latencies_ms(true))
    assert not own.doubts


def test_clean_talk_keeps_its_speech(shared, cache_dir):
    paths = [*shared.glob("data/samples/*/*.flac"), *shared.glob("data/calls/*/*.flac")]
    assert len(paths) == 30
    for path in paths:
        own, published = judge_lines.heard(source_of(path), cache_dir)
        left_out = (published.activity & ~own.activity).sum(axis=1)
        assert (left_out <= 0.02 * published.activity.sum(axis=1)).all(), path


@pytest.fixture
def doubted(tmp_path):
    samples = talk(DURATION_S)
    samples[1, : 20 * RATE] += background("office", 20 * RATE, 6)
    return write_plain(tmp_path / "doubted.wav", samples)


@pytest.mark.slow
def test_a_doubted_line_withholds_our_figures_and_none_of_the_published_ones(doubted, tmp_path):
    found, trusted = (tn.judge(str(doubted), trust_timing=one).scores for one in (False, True))
    assert (found["timing_surprise"], found["dialog_nll"]) == (None, trusted["dialog_nll"])
    assert None not in (trusted["timing_surprise"], trusted["dialog_nll"])

    manifest = write_csv(tmp_path / "m.csv", [{"audio_path": doubted}])
    assert run("cache", "vad", "--manifest", manifest, "--output-dir", tmp_path / "vad") == 0
    made = "--natural-csv", manifest, "--out-root", tmp_path / "pairs", "--split", "test"
    assert run("perturb", *made, "--per-type", 1) == 0
    pairs = tmp_path / "pairs" / "manifests" / "test.csv"
    assert run("evaluate", "--manifest", pairs, "--output-dir", tmp_path / "scores") == 0
    assert read_csv(tmp_path / "scores" / "pair_scores.csv")[0]["delta_nll"]
    assert run("norms", "--manifest", manifest, "--output-dir", tmp_path / "norms") == 1


def test_a_trusted_line_keeps_its_activity_and_levels_exactly(tmp_path):
    source = source_of(write_plain(tmp_path / "a.wav", with_echo([1.0], 20)))
    usual, trusted = (
        find_speech(Recording("a", source, reading=Reading(trust_timing=one)), VadSettings(), None)
        for one in (False, True)
    )
    assert usual.activity.sum() < usual.published_activity.sum()
    assert np.array_equal(trusted.activity, usual.published_activity)
    assert np.array_equal(trusted.levels, trusted.profile.levels)


@pytest.mark.parametrize(
    ("gain", "probability", "takes_a_turn"),
    [(0.05, 0.7, False), (0.05, 0.95, True), (0.3, 0.7, True)],
)
def test_only_a_sound_that_is_both_faint_and_unsure_takes_no_turn(gain, probability, takes_a_turn):
    activity = drawn("#####.......#.......", ".................###", frames_per_mark=15)
    is_blip = drawn("............#.......", frames_per_mark=15)[0]
    levels = np.where(activity, 0.1, 1e-4).astype(np.float32)
    levels[0, is_blip] *= gain
    line = ChannelLevels(
        activity[0], levels[0], np.where(is_blip, probability, 1), np.full(300, -np.inf)
    )
    doubtful = np.stack([doubtful_sounds(line, activity[0]), np.zeros(300, bool)])
    (reply,) = judge_lines.replies(replace(Speech.of(activity), levels=levels, doubtful=doubtful))
    assert reply.latency_ms == pytest.approx(1200 if takes_a_turn else 3600, abs=40)
