import io
import json
import struct
import subprocess
import sys
import tarfile

import numpy as np
import pytest
import soundfile

from tests.audio.media import RATE, decode, source_of, speech_of, talk, write_coded, write_plain
from tests.support import DEMO_CALL
from turnnat_ray.audio.ffmpeg import FfmpegDecoder
from turnnat_ray.audio.resample import resample
from turnnat_ray.audio.sndfile import SndfileDecoder
from turnnat_ray.audio.source import open_audio
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.timing.activity import runs

PLAIN = {
    "u8.wav": (16_000, {"subtype": "PCM_U8"}),
    "24.wav": (96_000, {"subtype": "PCM_24"}),
    "32.wav": (44_100, {"subtype": "PCM_32"}),
    "float.wav": (22_050, {"subtype": "FLOAT"}),
    "ulaw.wav": (8000, {"subtype": "ULAW"}),
    "alaw.wav": (8000, {"subtype": "ALAW"}),
    "call.flac": (48_000, {}),
    "call.sph": (8000, {"format": "NIST", "subtype": "ULAW"}),
    "call.aiff": (16_000, {}),
    "call.ogg": (44_100, {}),
    "flac_by_another_name.mp3": (16_000, {"format": "FLAC"}),
}
CODED = {
    "call.mp3": (44_100, "libmp3lame", {}),
    "call.opus": (48_000, "libopus", {}),
    "call.webm": (48_000, "libopus", {}),
    "call.m4a": (16_000, "aac", {}),
    "video.mp4": (16_000, "aac", {"video": True}),
    "track_per_speaker.mkv": (16_000, "pcm_s16le", {"tracks": 2}),
    "webm_by_another_name.wav": (48_000, "libopus", {"format": "webm"}),
}


def written(folder, name):
    if name in PLAIN:
        rate, layout = PLAIN[name]
        return write_plain(folder / name, talk(rate=rate), rate, **layout)
    rate, codec, options = CODED[name]
    return write_coded(folder / name, talk(rate=rate), rate, codec, **options)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*PLAIN, *CODED])
def test_every_format_gives_the_clean_turns_and_any_range(tmp_path, name):
    path, rate = written(tmp_path, name), (PLAIN | CODED)[name][0]
    clean = speech_of(write_plain(tmp_path / "clean.wav", talk(rate=rate), rate))
    speech = speech_of(path)
    assert speech.warnings == ()
    for ours, expected in zip(speech.activity, clean.activity, strict=True):
        np.testing.assert_allclose(runs(ours), runs(expected), atol=5)

    whole, _ = decode(path)
    with open_audio(source_of(path)) as audio:
        for start_s in (15.3, 6.1, 6.3, 0, 19.7, 3.01, 40, 12):
            start = int(start_s * rate)
            expected = whole[:, start : start + rate]
            # AAC fills some bands with noise, which differs after a seek.
            tolerance = 0.05 if "aac" in audio.encoding else 1e-3
            np.testing.assert_allclose(audio.read(start, start + rate), expected, atol=tolerance)


def test_vorbis_ranges_are_exact():
    whole, _ = decode(DEMO_CALL)
    np.testing.assert_allclose(whole, soundfile.read(DEMO_CALL)[0].T, atol=1e-6)
    with open_audio(source_of(DEMO_CALL)) as audio:
        for start in [
            *np.random.default_rng(0).integers(whole.shape[1], size=40),
            len(whole.T) - 9,
        ]:
            np.testing.assert_array_equal(audio.read(start, start + 999), whole[:, start:][:, :999])


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.sph"])
def test_16_bit_samples_come_back_exactly(tmp_path, name):
    layout = {"format": "NIST"} if name.endswith("sph") else {}
    np.testing.assert_array_equal(decode(write_plain(tmp_path / name, talk(), **layout))[0], talk())


def test_gsm_is_read_by_ranges_though_it_cannot_seek(tmp_path):
    paths = [write_plain(tmp_path / f"{c}.wav", talk(9)[c], subtype="GSM610") for c in (0, 1)]
    whole, _ = decode(*paths)
    assert np.corrcoef(whole[0], talk(9)[0])[0, 1] > 0.9
    with open_audio(source_of(*paths)) as audio:
        for start in (90_000, 30_000, 31_000):
            np.testing.assert_array_equal(audio.read(start, start + 999), whole[:, start:][:, :999])


def test_plain_formats_load_no_heavy_library(tmp_path):
    path = write_plain(tmp_path / "a.flac", talk(1))
    script = (
        "import sys; from turnnat_ray.audio.source import *\n"
        f"with open_audio(AudioSource(({str(path)!r},))) as audio: list(audio.blocks())\n"
        "assert not {'av', 'scipy.signal'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("subtype", ["PCM_16", "ALAW", "FLOAT"])
@pytest.mark.parametrize("size", [0, 2**32 - 1, 2**31 - 1, 4096])
def test_a_streamed_wav_is_read_to_its_end(tmp_path, size, subtype):
    path = write_plain(tmp_path / "a.wav", talk(3), subtype=subtype)
    expected, content = decode(path)[0], bytearray(path.read_bytes())
    for offset in (4, content.index(b"data") + 4):
        struct.pack_into("<I", content, offset, size)
    path.write_bytes(content)
    samples, warnings = decode(path)
    np.testing.assert_array_equal(samples, expected)
    assert not warnings


def test_a_chunk_after_the_samples_is_not_audio(tmp_path):
    path = write_plain(tmp_path / "a.wav", talk(1))
    path.write_bytes(path.read_bytes() + b"LIST" + struct.pack("<I", 400) + b"INFO" * 100)
    np.testing.assert_array_equal(decode(path)[0], talk(1))


def test_a_streamed_flac_is_read_to_its_end(tmp_path):
    path = write_plain(tmp_path / "a.flac", talk())
    content = bytearray(path.read_bytes())
    content[22:26] = bytes(4)
    path.write_bytes(content)
    np.testing.assert_array_equal(decode(path)[0], talk())
    with open_audio(source_of(path)) as audio:
        assert audio.read(30 * RATE, 31 * RATE).size == 0
        np.testing.assert_array_equal(audio.read(RATE, 2 * RATE), talk()[:, RATE : 2 * RATE])


@pytest.mark.parametrize(
    ("name", "options"), [("a.webm", {}), ("a.opus", {"options": {"page_duration": "20000"}})]
)
def test_silence_without_packets_keeps_its_place(tmp_path, name, options):
    samples, rate = talk(rate=48_000), 48_000
    expected, _ = decode(write_coded(tmp_path / name, samples, rate, "libopus", **options))

    def dropped(time_s):
        return None if 4 < time_s < 6 else 0

    path = write_coded(tmp_path / name, samples, rate, "libopus", shift_s=dropped, **options)
    heard, warnings = decode(path)
    assert heard.shape == expected.shape
    assert "2.00 s without packets" in warnings
    assert not heard[:, int(4.1 * rate) : int(5.9 * rate)].any()
    np.testing.assert_allclose(heard[:, 7 * rate :], expected[:, 7 * rate :], atol=0.01)
    with open_audio(source_of(path)) as audio:
        for start in (15 * rate, 5 * rate, 7 * rate):
            part = audio.read(start, start + 2 * rate)
            np.testing.assert_allclose(part, heard[:, start : start + 2 * rate], atol=0.01)


def test_a_track_that_starts_late_starts_with_silence(tmp_path):
    path = write_coded(tmp_path / "a.mka", talk(2), RATE, "pcm_s16le", shift_s=lambda _: 3)
    samples, warnings = decode(path)
    np.testing.assert_array_equal(samples, np.pad(talk(2), ((0, 0), (3 * RATE, 0))))
    assert "starts at 3.00 s" in warnings


@pytest.mark.parametrize("name", ["24.wav", "call.flac", "call.sph", "call.mp3", "call.webm"])
def test_a_truncated_file_gives_what_it_has_and_a_warning(tmp_path, name):
    path = written(tmp_path, name)
    whole, _ = decode(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    samples, warnings = decode(path)
    n_sound = samples.shape[1] - 2000
    assert 0.3 < n_sound / whole.shape[1] < 0.7
    np.testing.assert_array_equal(samples[:, :n_sound], whole[:, :n_sound])
    assert "truncated" in warnings


def test_a_few_missing_samples_need_no_warning(tmp_path):
    path = write_plain(tmp_path / "a.wav", talk())
    path.write_bytes(path.read_bytes()[:-1001])
    assert decode(path)[1] == ""


@pytest.mark.parametrize("name", ["call.flac", "call.webm"])
def test_a_failing_stream_is_not_taken_for_the_end(tmp_path, name):
    class Failing(io.BytesIO):
        def read(self, size=-1):
            if 100_000 < self.tell() < 200_000:
                raise ConnectionError("gone")
            return super().read(size)

    stream = Failing(written(tmp_path, name).read_bytes())
    is_plain = name in PLAIN
    decoder = (
        SndfileDecoder(stream, name) if is_plain else FfmpegDecoder(stream, name, "matroska", 0)
    )
    with pytest.raises(ConnectionError):
        decoder.read(0, 20 * decoder.sample_rate)


def test_a_folder_and_its_files_may_be_uris(tmp_path):
    folder, names = f"memory://{tmp_path.name}", ["call.flac", "call.webm", "video.mp4"]
    for number, name in enumerate(names):
        storage.write_bytes(f"{folder}/{number}/{name}", written(tmp_path, name).read_bytes())
    for name, recording in zip(names, read_recordings(folder, InputSettings()), strict=True):
        np.testing.assert_array_equal(decode(*recording.paths)[0], decode(tmp_path / name)[0])


def test_speakers_files_may_differ_in_rate_and_length(tmp_path):
    first = write_plain(tmp_path / "a.wav", talk(rate=44_100)[0], 44_100)
    second = write_plain(tmp_path / "b.flac", talk(18, 8000)[1], 8000)
    samples, warnings = decode(first, second)
    raised = resample(talk(18, 8000)[1:], 8000, 44_100)[0]
    np.testing.assert_array_equal(samples[0], talk(rate=44_100)[0])
    np.testing.assert_allclose(samples[1], np.pad(raised, (0, 2 * 44_100)), atol=1e-6)
    assert "44100 and 8000 Hz" in warnings
    assert "speaker 1: the audio is 2.00 s shorter" in warnings


def test_mono_is_refused_unless_allowed(tmp_path):
    path = write_plain(tmp_path / "a.wav", talk(1)[0])
    with pytest.raises(InputError, match=r"is mono.*--allow-mono"):
        decode(path)
    samples, warnings = decode(path, allow_mono=True)
    np.testing.assert_array_equal(samples, talk(1)[[0, 0]])
    assert "doubled" in warnings


def test_two_of_many_channels_are_picked(tmp_path):
    path = write_plain(tmp_path / "a.wav", np.concatenate([0 * talk(2), talk(2)]))
    np.testing.assert_array_equal(decode(path, channels=(3, 2))[0], talk(2)[::-1])
    with pytest.raises(InputError, match="4 channels; pick two with --channels"):
        decode(path)
    with pytest.raises(InputError, match="no channel 4"):
        decode(path, channels=(0, 4))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"ffconcat version 1.0\nfile real.wav\n", "not in a known audio format"),
        (b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nreal.wav\n", "not in a known audio"),
        (b"ID3\4\0\0\0\0\0\0ffconcat version 1.0\nfile real.wav\n", "not in a known audio"),
        (b"NIST_1A\n   1024\nsample_coding -s26 pcm,embedded-shorten-v2.00\n", "sph2pipe"),
        (b"RIFF\0\0\0\0WAVEjunk", "cannot be decoded"),
        (b"\0\0\0\x10ftypM4A \0\0\0\0", "cannot be decoded"),
        (b"OggS" + bytes(100), "cannot be decoded"),
    ],
)
def test_other_files_are_refused_with_the_cause(tmp_path, content, message):
    write_plain(tmp_path / "real.wav", talk(1))
    (tmp_path / "a.mp3").write_bytes(content)
    with pytest.raises(InputError, match=rf"a\.mp3 .*{message}"):
        decode(tmp_path / "a.mp3")


def test_limits_are_found_before_decoding(tmp_path):
    path = write_plain(tmp_path / "a.flac", talk(1))
    content = bytearray(path.read_bytes())
    content[22:26] = (25 * 3600 * RATE).to_bytes(4)
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"25\.0 hours.*limit of 24"):
        decode(path)
    with pytest.raises(InputError, match="sample rate of 10 Hz"):
        decode(write_plain(tmp_path / "a.wav", talk(1), 10))


def test_a_tar_member_is_read_in_place_and_redacted(tmp_path):
    write_plain(tmp_path / "a.flac", talk(4))
    redacted = {"redacted_segments": [{"start_sec": 1, "end_sec": 2.5}]}
    (tmp_path / "a.json").write_text(json.dumps(redacted))
    for archive_name, mode in (("calls.tar", "w"), ("calls.tgz", "w:gz")):
        with tarfile.open(tmp_path / archive_name, mode) as archive:
            for name in ("a.json", "a.flac"):
                archive.add(tmp_path / name, f"./calls/{name}")
    expected = talk(4)
    expected[:, RATE : int(2.5 * RATE)] = 0
    samples, warnings = decode(tmp_path / "calls.tar", member="calls/a.flac")
    np.testing.assert_array_equal(samples, expected)
    assert "1.5 s are redacted" in warnings
    with open_audio(source_of(tmp_path / "a.flac")) as audio:
        np.testing.assert_array_equal(audio.read(2 * RATE, 4 * RATE), expected[:, 2 * RATE :])
    with pytest.raises(InputError, match=r"has no member b\.flac"):
        decode(tmp_path / "calls.tar", member="b.flac")
    with pytest.raises(InputError, match="decompress"):
        decode(tmp_path / "calls.tgz", member="calls/a.flac")


def test_a_speakers_sidecar_redacts_only_that_speaker(tmp_path):
    paths = [write_plain(tmp_path / f"{c}.wav", talk(9)[c]) for c in (0, 1)]
    (tmp_path / "1.json").write_text('{"redacted_segments": [{"start_sec": 0, "end_sec": 99}]}')
    np.testing.assert_array_equal(decode(*paths)[0], talk(9) * [[1], [0]])
    (tmp_path / "1.json").write_text('{"redacted_segments": [{"start": 0}]}')
    with pytest.raises(InputError, match="needs a start_sec"):
        decode(*paths)


def test_a_broken_transcript_does_not_hold_up_the_audio(tmp_path):
    (tmp_path / "a.json").write_bytes('{"text": "café'.encode("cp1252"))
    np.testing.assert_array_equal(decode(write_plain(tmp_path / "a.wav", talk(1)))[0], talk(1))
