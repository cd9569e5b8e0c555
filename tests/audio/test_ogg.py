from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from tests.audio.media import assert_ranges_agree, decode, doubts_of, source_of, talk, write_coded
from turnnat_ray.vad import cache

RATE = 48_000


def write_ogg(path, codec, gap_s=(0, 0), page_s=1.0, clock_s=0, **codec_options):
    with av.open(str(path), "w", options={"page_duration": str(int(page_s * 1e6))}) as container:
        options = {"strict": "experimental", **codec_options}
        stream = container.add_stream(codec, rate=RATE, layout="stereo", options=options)
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(talk(8, RATE)), "fltp", "stereo")
        frame.sample_rate, frame.pts, frame.time_base = RATE, clock_s * RATE, Fraction(1, RATE)
        for packet in [*stream.encode(frame), *stream.encode()]:
            if not gap_s[0] < packet.pts * packet.time_base < gap_s[1]:
                container.mux(packet)
    return path


@pytest.mark.parametrize("codec", ["libopus", "vorbis"])
@pytest.mark.parametrize("gap_s", [(2.5, 4), (3.3, 3.6), (7.3, 7.7)])
def test_a_gap_inside_a_long_page_is_doubted(tmp_path, codec, gap_s):
    path = write_ogg(tmp_path / "a.ogg", codec, gap_s, page_s=1.5)
    assert "inside 1 long Ogg page" in doubts_of(path)
    assert "filled" not in decode(path)[1]


@pytest.mark.parametrize("codec", ["libopus", "vorbis"])
@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"gap_s": (2.5, 2.56)},
        {"gap_s": (2.5, 2.65)},
        {"gap_s": (2.5, 4), "page_s": 0.04},
        {"clock_s": 3},
    ],
)
def test_what_cannot_move_speech_far_is_not_doubted(tmp_path, codec, layout):
    path = write_ogg(tmp_path / "a.ogg", codec, **layout)
    assert not doubts_of(path)
    assert decode(path)[0].shape[1] / RATE == pytest.approx(8 + layout.get("clock_s", 0), abs=0.03)


@pytest.mark.parametrize("packet_ms", ["20", "120"])
def test_a_packet_with_its_own_page_comes_after_the_gap(tmp_path, packet_ms):
    options = {"page_s": 1e-6, "frame_duration": packet_ms}
    whole, _ = decode(write_ogg(tmp_path / "whole.ogg", "libopus", **options))
    path = write_ogg(tmp_path / "a.ogg", "libopus", (2.39, 4.79), **options)
    samples, warnings = decode(path)
    assert warnings == "2.40 s without packets were filled with silence"
    assert not doubts_of(path)
    assert not samples[:, int(2.4 * RATE) : int(4.79 * RATE)].any()
    np.testing.assert_allclose(samples[:, 6 * RATE :], whole[:, 6 * RATE :], atol=0.01)
    assert_ranges_agree(path, atol=0.01)


def test_a_truncated_file_has_no_gap(tmp_path):
    path = write_coded(tmp_path / "a.opus", talk(8, RATE), RATE, "libopus")
    path.write_bytes(path.read_bytes()[:50_000])
    assert not doubts_of(path)


def test_a_cached_doubt_about_a_gap_that_is_now_tolerated_is_dropped(tmp_path):
    source, folder = source_of(write_ogg(tmp_path / "a.ogg", "libopus", (2.5, 2.65))), str(tmp_path)
    stored = replace(
        cache.cached_profile(source, folder), doubts=("speech may be up to 0.14 s off",)
    )
    Path(cache.entry_path(source, folder)).write_bytes(cache.PROFILE.to_bytes(stored))
    assert not cache.cached_profile(source, folder).doubts
