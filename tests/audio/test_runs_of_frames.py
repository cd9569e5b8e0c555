"""Decoding in runs of frames, guessing a length, and writing clips."""

import io

import av
import numpy as np
import pytest
import scipy.io.wavfile

from tests.audio.media import RATE, source_of, talk, write_coded, write_plain
from turnnat_ray.audio.source import open_audio, write_wav
from turnnat_ray.commands.costs import read_header


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp3", "libmp3lame"), ("a.m4a", "aac"), ("a.mka", "flac")]
)
def test_runs_hold_every_frame_as_ffmpeg_decodes_it(tmp_path, name, codec):
    path, to_float = write_coded(tmp_path / name, talk(), RATE, codec), av.AudioResampler("fltp")
    with av.open(path) as container:
        frames = [one for frame in container.decode(audio=0) for one in to_float.resample(frame)]
    with open_audio(source_of(path)) as audio:
        decoded = np.hstack(list(audio.blocks()))
    np.testing.assert_array_equal(decoded, np.hstack([frame.to_ndarray() for frame in frames]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.m4a", "aac", {}),
        ("a.aac", "aac", {}),
        ("a.mp3", "libmp3lame", {"options": {"write_xing": "0"}}),
        ("a.webm", "libopus", {"options": {"live": "1"}}),
    ],
)
def test_a_length_is_told_whether_or_not_a_header_states_it(tmp_path, name, codec, options):
    path = write_coded(tmp_path / name, np.tile(talk(), 5), RATE, codec, **options)
    assert read_header(source_of(path)).duration_s == pytest.approx(100, rel=0.05)


def test_decoding_is_priced_by_codec_rate_and_channels(tmp_path):
    def rate(*paths):
        return read_header(source_of(*paths)).decoding_rate

    wav, flac = (write_plain(tmp_path / name, talk(2)) for name in ("a.wav", "a.flac"))
    opus = write_coded(tmp_path / "a.opus", talk(2), RATE, "libopus")
    assert 0 < rate(wav) < rate(flac) < rate(opus)
    wide = write_plain(tmp_path / "wide.flac", talk(2, 48_000), 48_000)
    assert rate(wide) == pytest.approx(3 * rate(flac))
    sides = [write_plain(tmp_path / f"{side}.flac", talk(2)[side]) for side in (0, 1)]
    assert rate(*sides) == pytest.approx(rate(flac))


@pytest.mark.parametrize("n_samples", [1, 70_001])
def test_a_clip_has_the_bytes_that_scipy_writes(tmp_path, n_samples):
    samples, expected = talk()[:, :n_samples].astype(np.float32), io.BytesIO()
    scipy.io.wavfile.write(expected, RATE, samples.T)
    write_wav(str(tmp_path / "clip.wav"), samples, RATE)
    assert (tmp_path / "clip.wav").read_bytes() == expected.getvalue()
