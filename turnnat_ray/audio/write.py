"""Writing of clips."""

import io

import numpy as np
import scipy.io.wavfile

from turnnat_ray.arrays import Floats
from turnnat_ray.io import storage


def write_wav(location: str, samples: Floats, sample_rate: int) -> None:
    """Write [channels, n] samples as 32-bit float WAV."""
    # libsndfile stamps float WAVs with the time, so equal clips would differ in bytes.
    buffer = io.BytesIO()
    scipy.io.wavfile.write(buffer, sample_rate, np.stack(list(samples), axis=1))
    with storage.write_atomically(location) as stream:
        stream.write(buffer.getbuffer())
