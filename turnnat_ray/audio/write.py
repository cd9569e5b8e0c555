"""Writing of clips."""

import struct

import numpy as np

from turnnat_ray.arrays import Floats
from turnnat_ray.io import storage

IEEE_FLOAT, SAMPLE_BYTES = 3, 4
FRAMES_AT_ONCE = 1 << 15


def _header(n_channels: int, n_frames: int, rate: int) -> bytes:
    frame_bytes = n_channels * SAMPLE_BYTES
    layout = IEEE_FLOAT, n_channels, rate, rate * frame_bytes, frame_bytes, 8 * SAMPLE_BYTES, 0
    chunks = (
        struct.pack("<4sIHHIIHHH", b"fmt ", 18, *layout)
        + struct.pack("<4sII", b"fact", 4, n_frames)
        + struct.pack("<4sI", b"data", n_frames * frame_bytes)
    )
    return (
        struct.pack("<4sI4s", b"RIFF", 4 + len(chunks) + n_frames * frame_bytes, b"WAVE") + chunks
    )


def write_wav(location: str, samples: Floats, sample_rate: int) -> None:
    """Write [channels, n] samples as 32-bit float WAV."""
    # libsndfile stamps float WAVs with the time, so equal clips would differ in bytes. SciPy takes
    # longer to import, and to get a whole interleaved copy, than the writing does.
    with storage.write_atomically(location) as stream:
        stream.write(_header(len(samples), samples.shape[1], sample_rate))
        for start in range(0, samples.shape[1], FRAMES_AT_ONCE):
            stream.write(
                np.stack([*samples[:, start : start + FRAMES_AT_ONCE]], 1, dtype="<f4").data
            )
