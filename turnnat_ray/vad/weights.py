"""Silero's weight file, found without importing its package, which limits torch to one thread."""

from functools import cache
from importlib.metadata import distribution

from turnnat_ray.io import storage

SAMPLE_RATE = 16_000
WINDOW_SAMPLES = 512


def weights_path() -> str:
    """Return the path of Silero's weights in its package, without importing it."""
    file = "silero_vad/data/silero_vad_16k.safetensors"
    return str(distribution("silero-vad").locate_file(file))


@cache
def weights_sha256() -> str:
    """Return the SHA-256 of Silero's weights."""
    return storage.sha256(weights_path())
