import struct

import numpy as np
import pytest

from tests.audio.media import (
    RATE,
    assert_ranges_agree,
    decode,
    doubts_of,
    talk,
    write_coded,
    write_plain,
)
from turnnat_ray.audio import chunks
from turnnat_ray.errors import InputError


def joined(path, write, samples, n_chunks=4):
    contents = [write(path, part).read_bytes() for part in np.array_split(samples, n_chunks, -1)]
    path.write_bytes(b"".join(contents))
    return path


def streamed(size):
    def write(path, samples):
        content = bytearray(write_plain(path, samples).read_bytes())
        for offset in (4, content.index(b"data") + 4):
            struct.pack_into("<I", content, offset, size)
        path.write_bytes(content)
        return path

    return write


def coded(rate, codec, **options):
    return lambda path, samples: write_coded(path, samples, rate, codec, **options)


@pytest.mark.parametrize("n_chunks", [2, 150])
@pytest.mark.parametrize("write", [write_plain, streamed(0), streamed(2**32 - 1)])
def test_joined_wav_is_read_without_its_headers(tmp_path, write, n_chunks):
    path = joined(tmp_path / "a.wav", write, talk(), n_chunks)
    samples, warnings = decode(path)
    np.testing.assert_array_equal(samples, talk())
    assert warnings.startswith(f"{n_chunks} joined chunks")
    assert not doubts_of(path)
    assert_ranges_agree(path)


@pytest.mark.parametrize("name", ["a.aiff", "a.w64", "a.nist"])
def test_other_plain_chunks_are_read_too(tmp_path, name):
    np.testing.assert_array_equal(decode(joined(tmp_path / name, write_plain, talk()))[0], talk())


def test_a_large_ogg_is_split_by_serial_number_or_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "SMALL_OGG_BYTES", 0)
    samples = talk(12, 48_000)
    path = joined(tmp_path / "a.opus", coded(48_000, "libopus"), samples, 2)
    assert decode(path)[0].shape == samples.shape
    one_serial = coded(48_000, "libopus", options={"fflags": "bitexact"})
    with pytest.raises(InputError, match=r"jumps back at 6\.0 s.*asetpts"):
        decode(joined(tmp_path / "b.opus", one_serial, samples, 2))


def test_a_header_across_two_scanned_blocks_is_found_once(tmp_path, monkeypatch):
    path = joined(tmp_path / "a.wav", write_plain, talk(1))
    for n_more in (-3, 0, 3):
        monkeypatch.setattr(chunks, "SCANNED_AT_ONCE", path.stat().st_size // 4 + n_more)
        with path.open("rb") as stream:
            assert list(chunks.find_all(stream, b"RIFF....WAVE")) == [0, 16_044, 32_088, 48_132]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "rate", "write"),
    [
        ("a.opus", 48_000, coded(48_000, "libopus")),
        ("one_serial.opus", 48_000, coded(48_000, "libopus", options={"fflags": "bitexact"})),
        ("a.ogg", RATE, write_plain),
        ("a.webm", 48_000, coded(48_000, "libopus")),
        ("live.webm", 48_000, coded(48_000, "libopus", options={"live": "1"})),
        ("a.mp3", 8000, coded(8000, "libmp3lame")),
        ("untagged.mp3", 44_100, coded(44_100, "libmp3lame", options={"id3v2_version": "0"})),
        ("a.m4a", RATE, coded(RATE, "alac")),
    ],
)
@pytest.mark.parametrize("n_chunks", [2, 16])
def test_coded_chunks_lose_their_headers_and_delays(tmp_path, name, rate, write, n_chunks):
    clean = talk(8, rate)
    path = joined(tmp_path / name, write, clean, n_chunks)
    samples, warnings = decode(path)
    assert samples.shape == clean.shape
    assert np.corrcoef(samples.ravel(), clean.ravel())[0, 1] > 0.95
    assert warnings.startswith(f"{n_chunks} joined chunks")
    assert ";" not in warnings
    assert not doubts_of(path)
    assert_ranges_agree(path, atol=0.01)


def test_chunks_whose_clock_runs_on_are_placed_by_it(tmp_path):
    clocks_s, path = iter([0, 10, 22]), tmp_path / "a.mka"

    def write(path, samples):
        clock_s = next(clocks_s)
        return write_coded(path, samples, RATE, "pcm_s16le", shift_s=lambda _: clock_s)

    samples, warnings = decode(joined(path, write, talk(30), 3))
    np.testing.assert_array_equal(samples, np.insert(talk(30), [20 * RATE] * 2 * RATE, 0, axis=1))
    assert "placed by their timestamps" in warnings


def test_chunks_that_may_have_lost_time_are_doubted(tmp_path):
    write = coded(48_000, "libopus", shift_s=lambda time_s: None if 1 < time_s < 2 else 0)
    assert "no packets in silence" in doubts_of(
        joined(tmp_path / "a.webm", write, talk(12, 48_000))
    )

    write = coded(8000, "libmp3lame", options={"write_xing": "0"})
    assert "encoder's delay" in doubts_of(joined(tmp_path / "a.mp3", write, talk(12, 8000)))

    whole = write_plain(tmp_path / "a.wav", talk(2)).read_bytes()
    (tmp_path / "a.wav").write_bytes(whole + whole[: -4 * RATE] + whole)
    assert "lacks 1.00 s" in doubts_of(tmp_path / "a.wav")


def test_one_speakers_chunks_must_add_up_to_the_others_length(tmp_path):
    first = write_plain(tmp_path / "a.wav", talk()[0])
    assert not doubts_of(first, joined(tmp_path / "b.wav", write_plain, talk()[1]))
    assert "8.00 s apart" in doubts_of(first, joined(tmp_path / "c.wav", write_plain, talk(12)[1]))


def test_a_tag_after_the_frames_is_no_join(tmp_path):
    path = write_coded(tmp_path / "a.mp3", talk(), RATE, "libmp3lame")
    path.write_bytes(path.read_bytes() + b"ID3\4\0\0\0\0\0\x0a" + bytes(10))
    assert "joined" not in decode(path)[1]


def test_the_tracks_of_one_ogg_are_not_chunks(tmp_path):
    path = write_coded(tmp_path / "a.ogg", talk(4, 48_000), 48_000, "libopus", tracks=2)
    assert decode(path)[1] == ""
    assert not doubts_of(path)
    path.write_bytes(2 * path.read_bytes())
    with pytest.raises(InputError, match="joins chunks that have several tracks"):
        decode(path)


def test_chunks_that_differ_are_refused(tmp_path):
    path = tmp_path / "a.wav"
    path.write_bytes(b"".join(write_plain(path, talk(1), r).read_bytes() for r in (8000, RATE)))
    with pytest.raises(InputError, match="differ in sample rate"):
        decode(path)


def streamed_flac(path, samples):
    content = bytearray(write_plain(path, samples).read_bytes())
    content[22:26] = bytes(4)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("duration_s", [2, 32])
@pytest.mark.parametrize(
    ("name", "write"),
    [
        *[(f"a.{suffix}", write_plain) for suffix in ("flac", "au", "caf", "rf64")],
        ("a.flac", streamed_flac),
    ],
)
def test_other_joined_files_are_not_read_as_their_first_chunk(tmp_path, name, write, duration_s):
    with pytest.raises(InputError, match=r"several files joined.*sox"):
        decode(joined(tmp_path / name, write, talk(duration_s), 2))
