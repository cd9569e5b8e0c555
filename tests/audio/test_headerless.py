import numpy as np
import pytest

from tests.audio.media import RATE, decode, talk, write_coded, write_plain
from turnnat_ray.errors import InputError


def write_bare(path, subtype="PCM_16"):
    return write_plain(path, talk(5, 8000), 8000, format="RAW", subtype=subtype)


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("my call.raw", "-f s16le -ar 8000 -ac 2 -i 'my call.raw' 'my call.wav'"),
        ("a.sln16", "-f s16le -ar 16000 -ac 1 -i a.sln16 a.wav"),
        ("a.ULAW", "-f mulaw -ar 8000 -ac 1 -i a.ULAW a.wav"),
        ("a.gsm", "-f gsm -i a.gsm a.wav"),
        ("a.wav", "-f s16le -ar 8000 -ac 2 -i a.wav a.flac"),
    ],
)
def test_bare_samples_are_refused_with_a_command(tmp_path, name, command):
    with pytest.raises(InputError, match=f"without a header.*`ffmpeg {command}`"):
        decode(write_bare(tmp_path / name))


@pytest.mark.parametrize("name", ["a.ulaw", "a.wav", "a.mp3", "a.aac"])
@pytest.mark.parametrize("start", [b"\xff\xfb\x78\x7e", b"\xff\xf1\x6c\x7e", b"\0\0\xff\xe3\x18"])
def test_samples_that_spell_a_sync_word_are_not_decoded(tmp_path, name, start):
    path = write_bare(tmp_path / name, "ULAW")
    line_noise = np.random.default_rng(0).choice([0xFF, 0xFB, 0xF9, 0xFA, 0x7E, 0x7B], 20_000)
    path.write_bytes(start + line_noise.astype(np.uint8).tobytes() + path.read_bytes())
    with pytest.raises(InputError, match="without a header"):
        decode(path)


@pytest.mark.parametrize(
    ("codec", "options"),
    [
        ("libmp3lame", {"format": "mp3", "options": {"id3v2_version": "0"}}),
        ("aac", {"format": "adts"}),
    ],
)
def test_true_frames_are_decoded_whatever_the_name(tmp_path, codec, options):
    samples, _ = decode(write_coded(tmp_path / "a.pcm", talk(3), RATE, codec, **options))
    assert samples.shape[1] / RATE == pytest.approx(3, abs=0.15)


def test_an_mp3_with_a_damaged_start_is_still_one(tmp_path):
    options = {"id3v2_version": "0", "write_xing": "0"}
    path = write_coded(tmp_path / "a.mp3", talk(5), RATE, "libmp3lame", options=options)
    content = path.read_bytes()
    path.write_bytes(content[:100] + content[150:])
    assert decode(path)[0].shape[1] / RATE == pytest.approx(5, abs=0.2)
