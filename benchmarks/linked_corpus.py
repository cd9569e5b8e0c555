"""A corpus of any size on little disk: links to one file, each a cache entry of its own."""

from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import resample_poly

from benchmarks.harness import set_apart
from turnnat_ray.io import storage

SAMPLE_RATE = 8000
RECORDING_S = 360


def linked_corpus(folder: Path, hours: float) -> Path:
    """Write six-minute 8 kHz FLAC calls, made of the demo's, and return their manifest."""
    folder.mkdir(parents=True)
    calls = [soundfile.read(path) for path in sorted((storage.ASSETS / "demo").glob("*.ogg"))]
    joined = np.concatenate([resample_poly(call, SAMPLE_RATE, rate) for call, rate in calls])
    original = folder / "original.flac"
    soundfile.write(original, np.resize(joined, (RECORDING_S * SAMPLE_RATE, 2)), SAMPLE_RATE)
    lines = ["id,audio_path,duration_s"]
    for number in range(round(hours * 3600 / RECORDING_S)):
        (folder / f"{number}.flac").symlink_to(original)
        set_apart(folder / f"{number}.flac", number)
        lines.append(f"call{number:07d},{number}.flac,{RECORDING_S}")
    (manifest := folder / "corpus.csv").write_text("\n".join(lines))
    return manifest
