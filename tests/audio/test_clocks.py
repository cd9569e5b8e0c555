import json
from fractions import Fraction

import av
import numpy as np
import pytest

from tests.audio.media import (
    RATE,
    assert_ranges_agree,
    decode,
    doubts_of,
    source_of,
    talk,
    write_coded,
    write_plain,
)
from turnnat_ray import migrations
from turnnat_ray.audio.ffmpeg import FfmpegDecoder
from turnnat_ray.audio.source import open_audio
from turnnat_ray.errors import InputError


def write_tracks(path, tracks, clocks_s):
    with av.open(str(path), "w") as container:
        streams = [container.add_stream("flac", rate=RATE, layout="mono") for _ in tracks]
        for stream, samples, clock_s in zip(streams, tracks, clocks_s, strict=True):
            values = np.round(samples[None] * 32768).astype(np.int16)
            frame = av.AudioFrame.from_ndarray(values, "s16", "mono")
            frame.sample_rate, frame.time_base = RATE, Fraction(1, RATE)
            frame.pts = round(clock_s * RATE)
            container.mux([*stream.encode(frame), *stream.encode()])
    return path


def call_on(folder, clocks_s, n_files):
    if n_files == 1:
        return [write_tracks(folder / "a.mka", talk(), clocks_s)]
    return [write_tracks(folder / f"{c}.mka", [talk()[c]], [clocks_s[c]]) for c in (0, 1)]


def delayed(samples, delays_s):
    n_before = [round(delay_s * RATE) for delay_s in delays_s]
    return np.stack(
        [np.pad(own, (n, max(n_before) - n)) for own, n in zip(samples, n_before, strict=True)]
    )


@pytest.mark.parametrize("n_files", [1, 2])
@pytest.mark.parametrize(
    ("clocks_s", "leads_s"),
    [
        ((3608, 3600), (8, 0)),
        ((80_000, 80_000.05), (0, 0.05)),
        ((0, 3), (0, 3)),
        ((595, 605), (595, 605)),
    ],
)
def test_tracks_on_one_clock_keep_their_distance(tmp_path, clocks_s, leads_s, n_files):
    paths = call_on(tmp_path, clocks_s, n_files)
    samples, warnings = decode(*paths)
    assert np.array_equal(samples, delayed(talk(), leads_s))
    assert f"starts at {clocks_s[1]:.2f} s" in warnings
    assert "truncated" not in warnings
    assert not doubts_of(*paths)
    assert_ranges_agree(*paths)


def test_a_track_may_join_a_long_call_after_ten_minutes(tmp_path):
    path = write_tracks(tmp_path / "a.mka", [np.zeros(620 * RATE), talk(5)[1]], (0, 610))
    with open_audio(source_of(path)) as audio:
        np.testing.assert_array_equal(audio.read(610 * RATE, 615 * RATE)[1], talk(5)[1])
    assert not doubts_of(path)


@pytest.mark.parametrize(
    ("clocks_s", "n_files"),
    [((0, 3600), 1), ((71_234, 905), 1), ((3600, 0), 2), ((71_234, 905), 2), ((0, 300), 2)],
)
def test_unrelated_clocks_are_doubted_until_the_offset_is_stated(tmp_path, clocks_s, n_files):
    paths = call_on(tmp_path, clocks_s, n_files)
    assert "--track-offset-s" in doubts_of(*paths)
    assert not doubts_of(*paths, track_offset_s=2)
    samples, warnings = decode(*paths, track_offset_s=2)
    np.testing.assert_array_equal(samples, delayed(talk(), (0, 2)))
    assert not warnings


def test_a_speakers_redaction_follows_the_shared_clock(tmp_path):
    paths = call_on(tmp_path, (3608, 3600), 2)
    (tmp_path / "0.json").write_text('{"redacted_segments": [{"start_sec": 0, "end_sec": 20}]}')
    np.testing.assert_array_equal(decode(*paths)[0], delayed(talk() * [[0], [1]], (8, 0)))


@pytest.mark.parametrize("rate", [8000, 11_025])
@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp3", "libmp3lame"), ("a.mka", "libmp3lame"), ("a.m4a", "aac")]
)
def test_a_codecs_delay_is_no_offset(tmp_path, name, codec, rate):
    clean = talk(8, rate)
    samples, warnings = decode(write_coded(tmp_path / name, clean, rate, codec))
    assert not warnings
    # Only MP3's own header says how much of the last frame is padding.
    assert 0 <= samples.shape[1] - clean.shape[1] <= (0 if name == "a.mp3" else 1024)
    assert np.corrcoef(samples[:, : clean.shape[1]].ravel(), clean.ravel())[0, 1] > 0.95


def test_a_length_guessed_from_the_bit_rate_is_no_truncation(tmp_path):
    quiet_start = np.pad(talk(), ((0, 0), (5 * RATE, 0)))
    assert not decode(write_coded(tmp_path / "a.aac", quiet_start, RATE, "aac"))[1]


LAYOUTS = {
    "channels": lambda folder: [write_plain(folder / "a.flac", talk())],
    "coded channels": lambda folder: [write_coded(folder / "a.mka", talk(), RATE, "pcm_s16le")],
    "tracks": lambda folder: call_on(folder, (0, 0), 1),
    "files": lambda folder: [write_plain(folder / f"{c}.wav", talk()[c]) for c in (0, 1)],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("offset_s", "delays_s"), [(2, (0, 2)), (-17.25, (17.25, 0))])
def test_a_stated_offset_delays_one_speaker(tmp_path, layout, offset_s, delays_s):
    paths = LAYOUTS[layout](tmp_path)
    assert source_of(*paths, track_offset_s=offset_s).delays_s == delays_s
    samples, warnings = decode(*paths, track_offset_s=offset_s)
    np.testing.assert_array_equal(samples, delayed(talk(), delays_s))
    assert not warnings
    assert_ranges_agree(*paths, track_offset_s=offset_s)


def test_an_offset_costs_no_seeking(tmp_path, monkeypatch):
    path = write_coded(tmp_path / "a.mka", talk(50), RATE, "pcm_s16le")
    monkeypatch.delattr(FfmpegDecoder, "_seek")
    decode(path, track_offset_s=30)


def test_an_offset_explains_only_its_own_difference_in_length(tmp_path):
    first = write_plain(tmp_path / "a.wav", talk()[0])
    second = write_plain(tmp_path / "b.wav", talk(18, 8000)[1], 8000)
    assert "shorter" not in decode(first, second, track_offset_s=2)[1]
    assert "speaker 1: the audio is 1.50 s shorter" in decode(first, second, track_offset_s=0.5)[1]
    assert_ranges_agree(first, second, track_offset_s=0.5, atol=1e-6)


def test_redactions_move_with_their_channel(tmp_path):
    path, expected = write_plain(tmp_path / "a.wav", talk()), talk()
    redacted = {"redacted_segments": [{"start_sec": 1, "end_sec": 9}]}
    (tmp_path / "a.json").write_text(json.dumps(redacted))
    expected[:, RATE : 9 * RATE] = 0
    samples, warnings = decode(path, track_offset_s=3)
    np.testing.assert_array_equal(samples, delayed(expected, (0, 3)))
    assert warnings == "8.0 s are redacted, and count as silence"


def test_an_offset_that_cannot_apply_is_refused(tmp_path):
    with pytest.raises(InputError, match="no track to move"):
        decode(write_plain(tmp_path / "a.wav", talk(1)[0]), allow_mono=True, track_offset_s=1)
    for offset_s in (1e9, float("nan")):
        with pytest.raises(InputError, match="give it in seconds"):
            decode(write_plain(tmp_path / "a.wav", talk(1)), track_offset_s=offset_s)


@pytest.mark.parametrize(
    ("encoding", "warning", "expected"),
    [
        ("mp3 mp3", "the audio's clock starts at 0.14 s, and silence was put before it", True),
        ("ogg opus", "speaker 1: 9.30 s without packets were filled with silence", True),
        ("mp3 mp3", "3 damaged packet(s) were skipped", True),
        ("matroska opus", "9.30 s without packets were filled with silence", False),
        ("ogg vorbis", "1.5 s are redacted, and count as silence", False),
    ],
)
def test_released_warnings_tell_what_to_decode_again(encoding, warning, expected):
    stored = {"encoding": encoding, "warnings": [warning], "doubts": [], "has_offset": None}
    assert migrations.must_measure_again(stored | {"levels": []}) == expected
