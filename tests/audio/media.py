"""Builders of audio files in many formats."""

from fractions import Fraction
from functools import cache

import av
import numpy as np
import soundfile

from tests.support import DEMO_CALL
from turnnat_ray.audio.resample import resample
from turnnat_ray.audio.source import AudioSource, open_audio
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.vad.loading import load_speech
from turnnat_ray.vad.settings import VadSettings

RATE = 16_000


def talk(duration_s=20, rate=RATE):
    """Return the start of a demo call as [2, n], in steps that 16 bits hold exactly."""
    return _talk(duration_s, rate).copy()


@cache
def _talk(duration_s, rate):
    samples = soundfile.read(DEMO_CALL, duration_s * RATE, dtype="float32")[0].T
    return np.round(resample(samples, RATE, rate) * 32768) / 32768


def write_plain(path, samples, rate=RATE, **layout):
    is_float = layout.get("subtype") == "FLOAT"
    values = samples if is_float else np.round(np.clip(samples, -1, 0.999) * 32768).astype(np.int16)
    soundfile.write(path, values.T, rate, **layout)
    return path


def write_coded(path, samples, rate, codec, *, shift_s=None, video=False, tracks=1, **options):
    """Encode with FFmpeg. `shift_s` gives a packet's delay from its time, or None to drop it."""
    with av.open(str(path), "w", **options) as container:
        if video:
            picture = container.add_stream("mpeg4", rate=1, width=16, height=16)
        parts = np.split(np.atleast_2d(samples), tracks)
        layout = "mono" if len(parts[0]) == 1 else "stereo"
        streams = [container.add_stream(codec, rate=rate, layout=layout) for _ in parts]
        if video:
            container.mux([*picture.encode(av.VideoFrame(16, 16, "yuv420p")), *picture.encode()])
        for stream, part in zip(streams, parts, strict=True):
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(part), "fltp", layout)
            frame.sample_rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
            for packet in [*stream.encode(frame), *stream.encode()]:
                delay_s = shift_s(float(packet.pts * packet.time_base)) if shift_s else 0
                if delay_s is not None:
                    if delay_s:
                        packet.pts = packet.dts = packet.pts + int(delay_s / packet.time_base)
                    container.mux(packet)
    return path


def source_of(*paths, **fields):
    return AudioSource(tuple(map(str, paths)), **fields)


def decode(*paths, **fields):
    """Return all samples and the warnings."""
    with open_audio(source_of(*paths, **fields)) as audio:
        return np.concatenate(list(audio.blocks()), axis=1), "; ".join(audio.warnings)


def speech_of(*paths, **fields):
    return load_speech(Recording("call", source_of(*paths, **fields)), VadSettings(), None)


def doubts_of(*paths, **fields):
    with open_audio(source_of(*paths, **fields)) as audio:
        list(audio.blocks())
        return "; ".join(audio.doubts)


def assert_ranges_agree(*paths, atol=0.0, **fields):
    """Check that reads in any order give what a whole pass gives."""
    whole, _ = decode(*paths, **fields)
    with open_audio(source_of(*paths, **fields)) as audio:
        for share in (0.8, 0.3, 0, 0.97, 0.48, 1.5, 0.05):
            start, n_read = int(share * whole.shape[1]), audio.sample_rate
            expected = whole[:, start : start + n_read]
            np.testing.assert_allclose(audio.read(start, start + n_read), expected, atol=atol)
