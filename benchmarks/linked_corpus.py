"""A corpus of any size on little disk: links to one file, each a cache entry of its own."""

from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import resample_poly

from benchmarks.harness import conversation, set_apart
from turnnat_ray.io import storage

SAMPLE_RATE = 8000
RECORDING_S = 360
CLIP_S = 20
N_DISTINCT_CLIPS = 250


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


def linked_clips(folder: Path, n_clips: int) -> Path:
    """Write 20 s 8 kHz FLAC clips of an agent in four versions, and return their manifest.

    The links share their originals' entries in the cache.
    """
    folder.mkdir(parents=True)
    talk = conversation(N_DISTINCT_CLIPS + CLIP_S, SAMPLE_RATE).T
    lines = ["id,audio_path,version"]
    for number in range(n_clips):
        path, start = folder / f"{number}.flac", number * SAMPLE_RATE
        if number < N_DISTINCT_CLIPS:
            soundfile.write(path, talk[start : start + CLIP_S * SAMPLE_RATE], SAMPLE_RATE)
        else:
            path.symlink_to(f"{number % N_DISTINCT_CLIPS}.flac")
        lines.append(f"clip{number:07d},{path.name},v{number // N_DISTINCT_CLIPS % 4 + 1}")
    (manifest := folder / "corpus.csv").write_text("\n".join(lines))
    return manifest
